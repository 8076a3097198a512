/* Reads a classifier's or a detector's outputs. */
#ifndef PROA_VISION_PREDICT_ITEMS_H
#define PROA_VISION_PREDICT_ITEMS_H

#include "vision/predict/recipe.h"

#include <proa/predict.h>

/* Refuses a model whose outputs are not those that the recipe is for. */
proa_code proa_items_check(const proa_recipe *recipe, const proa_model *model, proa_error *error);

/* Fills in the items of a prediction that has its size, from the last run. They live in `heap`. */
proa_code proa_items_read(const proa_recipe *recipe, const proa_context *context, proa_heap *heap,
                          proa_prediction *prediction, proa_error *error);

#endif
