/* The stages of an import, for those who want them one at a time. Errors name the file. */
#ifndef PROA_IMPORT_STAGES_H
#define PROA_IMPORT_STAGES_H

#include "import/import.h"
#include "import/program.h"

/* Fills a zeroed program, which the caller frees even after a failure. */
proa_code proa_read_program(const proa_source *source, proa_program *program, proa_error *error);

/* If the source has no weights, the graph's have a type alone. */
proa_code proa_build_graph(const proa_source *source, proa_program *program, proa_graph *graph,
                           proa_error *error);

/* The same, but missing weights are an error. */
proa_code proa_build_with_weights(const proa_source *source, proa_program *program,
                                  proa_graph *graph, proa_error *error);

/* Adds a program that has been built before to another graph. Its errors do not name the file. */
proa_code proa_build_again(proa_program *program, proa_graph *graph, proa_values inputs,
                           proa_values *outputs, proa_error *error);

#endif
