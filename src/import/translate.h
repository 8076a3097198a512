/* Turns a program into a graph, one op at a time, by each op's rule. */
#ifndef PROA_IMPORT_TRANSLATE_H
#define PROA_IMPORT_TRANSLATE_H

#include "graph/graph.h"
#include "import/program.h"

/* Every op must have a rule. Failure is the graph's error. */
proa_code proa_translate(proa_program *program, proa_graph *graph);

#endif
