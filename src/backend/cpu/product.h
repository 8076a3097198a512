/* Matrix products of any size, from the one-panel inner loop. */
#ifndef PROA_BACKEND_CPU_PRODUCT_H
#define PROA_BACKEND_CPU_PRODUCT_H

#include "backend/cpu/epilogue.h"

/* The right-hand matrix, as panels of columns one after another, padded to whole vectors. */
typedef struct proa_packed {
    const proa_isa *isa;
    int64_t depth, columns;
    float *panels, *bias;
    bool is_draft;       /* these five are weights.h's */
    bool is_twinned;     /* for proa_isa's gemm_twinned */
    bool expects_zeros;  /* in a, so many that they may be worth skipping */
    bool keeps_integers; /* an exact product's sums are stored as int32s */
    const struct proa_slabs *slabs;
} proa_packed;

/* The floats that the bias and the panels take, and the matrix in such memory. */
int64_t proa_packed_size(const proa_isa *isa, int64_t depth, int64_t columns);
proa_packed proa_packed_at(const proa_isa *isa, int64_t depth, int64_t columns, float *memory);

/* A zeroed matrix in the store. Its panels are NULL if memory runs out. */
proa_packed proa_packed_in_store(proa_preparation *preparation, int64_t depth, int64_t columns);

int64_t proa_panel_count(const proa_packed *b);
/* The columns of some panels. */
proa_range proa_panel_columns(const proa_packed *b, proa_range panels);

/* Fills some rows of the matrix from a strided one, whose strides are {row, column}. */
void proa_pack_rows(const proa_packed *b, proa_range rows, const float *from,
                    const int64_t strides[2]);
/* Fills all of it, in memory that is not zeroed, with no bias. */
void proa_pack_all(const proa_packed *b, const float *from, const int64_t strides[2]);

/* The first element of a column. The next row's is `*out_step` further on. */
float *proa_packed_column(const proa_packed *b, int64_t column, int64_t *out_step);

/* The pointers to rows are kept on the stack, so there is a limit. */
enum { PROA_MOST_ROWS = 192, PROA_ROW_GRANULE = 24 };

typedef struct proa_product {
    int64_t rows;
    const int64_t *offsets;
    int64_t column; /* where b's first column goes in the rows of c and of the addends */
    const proa_epilogue *epilogue; /* its head is applied */
    float *a[PROA_MOST_ROWS], *c[PROA_MOST_ROWS];
    float *factor[PROA_MOST_ROWS], *addend_before[PROA_MOST_ROWS], *addend_after[PROA_MOST_ROWS];
} proa_product;

extern const proa_epilogue proa_no_epilogue;

/* Leaves the pointers alone, since clearing them would cost as much as a small product. The
 * epilogue may be NULL. */
static inline void proa_start_product(proa_product *product, const int64_t *offsets,
                                      const proa_epilogue *epilogue) {
    product->rows = product->column = 0;
    product->offsets = offsets;
    product->epilogue = epilogue ? epilogue : &proa_no_epilogue;
}

/* Appends rows of an anchor's grid to c and the addends. The caller sets those of a. */
void proa_add_product_rows(proa_product *product, const proa_grid *grid, proa_range rows);

/* The inner loop's view of some rows. Only the last slab of the depth gets the epilogue. */
proa_gemm proa_gemm_of(const proa_product *product, proa_range rows, bool is_last_slab);

/* Has one of several panels fetch its share of the rows that follow the last, whose last element
 * this is. */
void proa_fetch_after_row(proa_gemm *gemm, const float *last, int64_t elements_per_word,
                          int64_t panel, int64_t panels);

void proa_multiply(const proa_product *product, const proa_packed *b, proa_range panels);

static inline void proa_multiply_all(const proa_product *product, const proa_packed *b) {
    proa_multiply(product, b, (proa_range){0, proa_panel_count(b)});
}

/* offsets[k] = k * stride */
void proa_fill_offsets(int64_t *offsets, int64_t depth, int64_t stride);

/* Whether an anchor's weights and bias are constants, which its kernel can then pack. */
bool proa_has_constant_weights(const proa_node *node);
bool proa_has_weight_matrix(const proa_node *node); /* and the weights are one matrix */

/* An operand as a launch has it or, if `launch` is NULL, as the constant that it is at load. It has
 * no data if the node lacks it. */
proa_array proa_weights_of(const proa_node *node, const proa_launch *launch, int index);

/* Copies part of the third operand, if there is one. */
void proa_copy_bias(const proa_node *node, const proa_launch *launch, proa_range part, float *to);

/* Notes that launches will read neither the weights nor the bias. */
void proa_absorb_weights(proa_preparation *preparation);

#endif
