/* Turns --input and --shape into a model's inputs. */
#ifndef PROA_CLI_INPUTS_H
#define PROA_CLI_INPUTS_H

#include "arguments.h"

typedef enum missing_inputs { REFUSE_MISSING, MAKE_UP_MISSING } missing_inputs;

/* Fills the zeroed `inputs`, in the model's order. The caller frees their data, even after a
 * failure. Whether they fit the model is for the run to say. */
status gather_inputs(const proa_model *model, const arguments *args, missing_inputs missing,
                     proa_tensor *inputs);

#endif
