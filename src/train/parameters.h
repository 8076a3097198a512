/* Which of a model's weights are trained, and their passage to an optimizer and back. */
#ifndef PROA_TRAIN_PARAMETERS_H
#define PROA_TRAIN_PARAMETERS_H

#include "train/trainee.h"

/* All of it lives in the trainee's heap. */
typedef struct proa_parameters {
    proa_trainee *trainee;
    struct proa_trained_weight *items;
    size_t count;
    proa_value **values; /* for each of the model's weights, while a graph is being built */
    int64_t trained_elements, frozen_elements;
} proa_parameters;

/* `freeze` is as in proa_train_options. It can be checked before the classes are known. */
proa_code proa_parameters_choose(proa_parameters *parameters, proa_trainee *trainee,
                                 const char *freeze, proa_error *error);

/* All ranks. */
proa_code proa_parameters_optimize(proa_parameters *parameters, const proa_step_options *options,
                                   const proa_options *model_options,
                                   proa_optimizer **out_optimizer, proa_error *error);

/* Copies the optimizer's present values into the trainee's weights. */
proa_code proa_parameters_fetch(const proa_parameters *parameters, const proa_optimizer *optimizer,
                                proa_error *error);

#endif
