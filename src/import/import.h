/* From a model's files to a graph. */
#ifndef PROA_IMPORT_IMPORT_H
#define PROA_IMPORT_IMPORT_H

#include "base/file.h"
#include "graph/graph.h"

/* A model's files. One made from memory has names such as "program", and is not closed. */
typedef struct proa_source {
    proa_file program;
    proa_file weights; /* its data is NULL if there is none, and its name is the one looked for */
    bool is_on_disk;
    bool invents_weights; /* if they are missing; the graph is then only to be looked at */
} proa_source;

/* Finds and opens the files of the model at `path`, in any form that proa_model_load takes. */
proa_code proa_source_open(proa_source *source, const char *path, proa_error *error);
void proa_source_close(proa_source *source);

/* Fills an empty graph, which keeps no pointer into the source. Errors name the file. */
proa_code proa_import(const proa_source *source, proa_graph *graph, proa_error *error);

/* Adds a model to a graph that is being built, with its metadata if that is wanted. */
proa_code proa_import_call(const proa_source *source, proa_graph *graph, proa_values inputs,
                           bool with_metadata, proa_values *outputs, proa_error *error);

/* Adds one op by its name, as proa_builder_op does. Failure is the graph's error. */
proa_values proa_import_op(proa_graph *graph, const char *name, const proa_arg *args,
                           size_t arg_count);

/* Whether any format, or the builder, has an op of this name. */
bool proa_can_import(const char *name);

/* Writes PROA_REPORT_SUMMARY or PROA_REPORT_JSON. It tries to fill the empty graph. */
proa_code proa_summarise(const proa_source *source, proa_graph *graph, proa_report report,
                         FILE *out, proa_error *error);

#endif
