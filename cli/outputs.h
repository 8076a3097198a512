/* Chooses the files that a model's outputs go to. */
#ifndef PROA_CLI_OUTPUTS_H
#define PROA_CLI_OUTPUTS_H

#include "status.h"

/* A path for each output. Whatever the model calls them, no two are alike and all lie directly in
 * `folder`. The caller frees the paths and the array. */
char **output_paths(const proa_model *model, const char *folder);

#endif
