/* Which nodes oneDNN computes as proa does. */
#ifndef PROA_ONEDNN_CLAIMS_H
#define PROA_ONEDNN_CLAIMS_H

#include "library.h"

typedef enum kind {
    UNFIT,
    CONV,
    CONV_TRANSPOSE,
    MATMUL,
    ATTENTION,
    POOL,
    AVERAGE, /* of tiles that cover an image: an adaptive pool, or a mean of all its pixels */
    RESIZE,
    UNARY,
    BINARY,
    SOFTMAX,
    LAYER_NORM,
    CONCAT,
    RESHAPE,
    TRANSPOSE,
    SLICE
} kind;

/* At load `dims` is NULL, and sizes that are not known yet get the benefit of the doubt. */
kind kind_of(const proa_node *node, const int64_t *dims);

/* What nodes of those kinds ask for, in oneDNN's terms. */
step step_of(const proa_node *map); /* without its operand */
window window_of(const proa_node *node, const int64_t *dims);
dnnl_alg_kind_t pooling_of(const proa_node *pool);
int64_t integer_of(const proa_node *node, const char *name);

#endif
