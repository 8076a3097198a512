/* A dim is an integer expression over the sizes of a model's inputs. Dims are kept in a canonical
 * form and interned, so two that are the same pointer are equal in every run.
 *
 * Symbols get their values in stages. Stage 0 has the inputs' sizes; another starts wherever a run
 * learns more, as from a tensor's data or on entering a loop. */
#ifndef PROA_GRAPH_DIM_H
#define PROA_GRAPH_DIM_H

#include "base/error.h"
#include "base/heap.h"

#include <stdio.h>

/* No tensor has a longer side. */
#define PROA_MAX_DIM ((int64_t)1 << 40)

enum { PROA_MAX_TERMS = 12 };

typedef enum proa_dim_kind {
    PROA_DIM_SUM,       /* number + the sum of weight * term; a constant has no terms */
    PROA_DIM_SYMBOL,    /* the input size with this number */
    PROA_DIM_PRODUCT,   /* of the terms */
    PROA_DIM_QUOTIENT,  /* of two terms, rounded down; 0 if the divisor is 0 */
    PROA_DIM_MIN,       /* of two terms */
    PROA_DIM_MAX,       /* of two terms */
    PROA_DIM_BROADCAST, /* the first term, unless that is 1 */
    PROA_DIM_GROUP,     /* the term: part of a sum or product that had too many */
    PROA_DIM_SCALED     /* the term times the double whose bits are in number, truncated */
} proa_dim_kind;

typedef struct proa_term {
    struct proa_dim *dim;
    int64_t weight;
} proa_term;

typedef struct proa_dim {
    proa_dim_kind kind;
    int index; /* in the table, above that of each term */
    int stage; /* the latest of its symbols' */
    int term_count;
    int64_t number;
    const proa_term *terms;
    int64_t least, most; /* bounds that hold in every run that passes its checks */
    struct proa_dim *next_in_bucket;
} proa_dim;

typedef struct proa_dims {
    proa_heap *heap;
    proa_error *error;
    proa_dim **all, **buckets;
    int count, symbol_count;
    int last_stage; /* new symbols belong to it */
    proa_dim *zero, *one;
} proa_dims;

proa_code proa_dims_init(proa_dims *dims, proa_heap *heap, proa_error *error);

/* These never return NULL. On overflow or lack of memory they set the table's error, if it is
 * clear, and return 1. */
proa_dim *proa_dim_constant(proa_dims *dims, int64_t number);
proa_dim *proa_dim_symbol(proa_dims *dims); /* a new one each time */
proa_dim *proa_dim_linear(proa_dims *dims, proa_dim *a, int64_t scale, int64_t offset);
proa_dim *proa_dim_add(proa_dims *dims, proa_dim *a, proa_dim *b);
proa_dim *proa_dim_sub(proa_dims *dims, proa_dim *a, proa_dim *b);
proa_dim *proa_dim_mul(proa_dims *dims, proa_dim *a, proa_dim *b);
proa_dim *proa_dim_product(proa_dims *dims, proa_dim *const *factors, int count);
/* Rounds down. Factors common to both are cancelled, as if they were not 0. */
proa_dim *proa_dim_div(proa_dims *dims, proa_dim *a, proa_dim *b);
proa_dim *proa_dim_min(proa_dims *dims, proa_dim *a, proa_dim *b);
proa_dim *proa_dim_max(proa_dims *dims, proa_dim *a, proa_dim *b);
proa_dim *proa_dim_broadcast(proa_dims *dims, proa_dim *a, proa_dim *b);
proa_dim *proa_dim_scale(proa_dims *dims, proa_dim *a, double scale); /* truncates */

/* A condition is a dim that is 1 or 0. */
proa_dim *proa_dim_is_positive(proa_dims *dims, proa_dim *a);
proa_dim *proa_dim_equals(proa_dims *dims, proa_dim *a, int64_t number);
proa_dim *proa_dim_choose(proa_dims *dims, proa_dim *condition, proa_dim *yes, proa_dim *no);

static inline bool proa_dim_is_constant(const proa_dim *dim) {
    return dim->kind == PROA_DIM_SUM && dim->term_count == 0;
}

static inline bool proa_dim_is(const proa_dim *dim, int64_t number) {
    return proa_dim_is_constant(dim) && dim->number == number;
}

/* Sets values[dim->index] from the values of its terms. On overflow it saturates, and is false. */
bool proa_dim_evaluate(const proa_dim *dim, const int64_t *symbols, int64_t *values);

/* Sets values[dim->index] for every dim. On overflow it saturates, goes on, and returns false. */
bool proa_dims_evaluate(const proa_dims *dims, const int64_t *symbols, int64_t *values);

/* The same for sizes that inputs often have, to weigh choices by. NULL if memory runs out. */
const int64_t *proa_typical_sizes(const proa_dims *dims, proa_heap *heap);

void proa_dim_print(FILE *out, const proa_dim *dim);

#endif
