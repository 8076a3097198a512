/* Chooses the form in which a product's constant weights are kept, and keeps them so. */
#ifndef PROA_BACKEND_CPU_WEIGHTS_H
#define PROA_BACKEND_CPU_WEIGHTS_H

#include "backend/cpu/slabs.h"

/* Zeroed, to be filled and then finished. Its panels are NULL if memory runs out. The rows of a
 * will come in runs of so many adjacent elements. */
proa_packed proa_start_weights(proa_preparation *preparation, int64_t depth, int64_t columns,
                               int64_t run);
bool proa_finish_weights(proa_preparation *preparation, proa_packed *b);
/* The same, where the rows of a are elements of the first operand as they are. */
bool proa_finish_layer(proa_preparation *preparation, proa_packed *b);

/* All of that for the weights and bias of a matmul or a 1x1 convolution, which it absorbs. */
bool proa_keep_weight_matrix(proa_preparation *preparation, proa_packed *b);

/* Where an element lies in the panel of a twinned matrix. */
static inline int64_t proa_twin_at(const proa_packed *b, int64_t row, int64_t column) {
    return row / 2 * proa_round_up(2 * b->columns, b->isa->lanes) + 2 * column + row % 2;
}

bool proa_is_worth_twinning(const proa_isa *isa, int64_t columns, int64_t run);

#endif
