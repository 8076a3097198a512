/* Turns a program into a graph, one op at a time, by each op's rule. */
#ifndef PROA_IMPORT_TRANSLATE_H
#define PROA_IMPORT_TRANSLATE_H

#include "import/call.h"

/* Every op must have a rule. Failure is the graph's error. */
proa_code proa_translate(proa_program *program, proa_graph *graph);

/* For a program of one op, whose inputs are given: all that it computes, in the graph's memory. */
proa_values proa_translate_lone_op(proa_program *program, proa_graph *graph);

#endif
