/* A matrix of weights that is kept in some other form than plain floats, in slabs of its depth. A
 * product first brings a few rows of a to the same form. */
#ifndef PROA_BACKEND_CPU_SLABS_H
#define PROA_BACKEND_CPU_SLABS_H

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

/* Floats as they are, or balanced as in crossed.h; and words of two int16s, or of four bytes. */
typedef enum proa_slab_form { PROA_PLAIN, PROA_CROSSED, PROA_PAIRS, PROA_QUADS } proa_slab_form;

typedef struct proa_slabs {
    proa_slab_form form;
    bool is_exact;
    float *row_scales; /* of b, and so the factors of a's elements */
    int64_t count;
    void (*narrow)(const proa_narrowing *narrowing, int64_t count, const float *const *rows);
    void (*multiply)(const proa_gemm *gemm);
    bool has_unsigned_rows; /* of a */
    proa_slab at[];
} proa_slabs;

/* Calls for each row of each panel; `x` then has `width` elements, from column `first` on. */
#define PROA_EACH_PANEL_ROW(b, rows, k, x, first, width)                                           \
    for (int64_t first = 0, width; first < (b)->columns; first += width)                           \
        for (float *x = proa_packed_column(b, first, &width) + (rows).first * width, *once = x;    \
             once; once = NULL)                                                                    \
            for (int64_t k = (rows).first; k < (rows).first + (rows).count; k++, x += width)

static inline float proa_inverse_size(float size) {
    return size ? 1 / size : 0;
}

static inline bool proa_is_in_bytes(const proa_packed *b) {
    return b->slabs && b->slabs->form == PROA_QUADS;
}

/* No piece is longer than `most`. The granule counts unless the matrix's tiles need another. */
proa_cut proa_cut_rows(const proa_packed *b, int64_t rows, int64_t granule, int64_t most);

/* One piece, which may then be cut finer. */
proa_cut proa_cut_panels(const proa_packed *b);

/* proa_multiply, for a matrix that is in slabs. */
void proa_multiply_slabs(const proa_product *product, const proa_packed *b, proa_range panels);

#endif
