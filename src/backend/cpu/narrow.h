/* Products in int16 for precision="fast", which needs no calibration, and in int16 or bytes for
 * quantised models, which need no scales.
 *
 * Rounding is fair only if the terms of a sum are of like size. So at load each row and column of b
 * is scaled to one size. In a run, each row of a takes on the sizes of b's rows, and is then scaled
 * to a length at which no sum can overflow. That leaves about 12 bits for an element, and a row's
 * bits depend on that row alone. */
#ifndef PROA_BACKEND_CPU_NARROW_H
#define PROA_BACKEND_CPU_NARROW_H

#include "backend/cpu/product.h"

#define PROA_SMALLEST_SIZE 0x1p-50f

/* b[k][j] / (of_rows[k] * of_columns[j]) is about 1. A size is 0 if it is below the smallest. */
typedef struct proa_sizes {
    float *of_rows, *of_columns;
} proa_sizes;

/* A slab of the depth. It is a matrix by itself, with its own scales. */
typedef struct proa_slab {
    proa_range rows;
    int64_t words; /* of a column, with the sum that follows it */
    float *panels, *column_scales;
    int32_t *limits; /* of a proa_guard, or NULL */
} proa_slab;

/* Zeroed, to be filled and then finished. Its panels are NULL if memory runs out. If the rows of a
 * will not come in long runs of adjacent elements, the matrix is kept as it is. */
proa_packed proa_start_weights(proa_preparation *preparation, int64_t depth, int64_t columns,
                               bool rows_are_adjacent);
bool proa_finish_weights(proa_preparation *preparation, proa_packed *b);

/* All of that for the weights and bias of a matmul or a 1x1 convolution, which it absorbs. */
bool proa_keep_weight_matrix(proa_preparation *preparation, proa_packed *b);

/* No piece is longer than `most`. The granule counts unless the matrix's tiles need another. */
proa_cut proa_cut_rows(const proa_packed *b, int64_t rows, int64_t granule, int64_t most);

/* proa_multiply, for a matrix that has been narrowed. */
void proa_multiply_narrowed(const proa_product *product, const proa_packed *b, proa_range panels);

#endif
