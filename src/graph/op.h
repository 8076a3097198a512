/* One row describes an op to the builder, verifier, printer, passes and executor. */
#ifndef PROA_GRAPH_OP_H
#define PROA_GRAPH_OP_H

#include "graph/graph.h"

typedef enum proa_fusion {
    PROA_FUSE_NEVER,
    PROA_FUSE_MAP,       /* elementwise, with broadcasting */
    PROA_FUSE_INJECTIVE, /* each element of the result is one of an operand */
    PROA_FUSE_ANCHOR,    /* heavy work that takes a chain as its epilogue */
    PROA_FUSE_REDUCTION  /* given a chain, it reduces what a map of its operands would give */
} proa_fusion;

typedef enum proa_layout_rule {
    PROA_RULE_FOLLOW,           /* reads any layout, and writes that of its largest operand */
    PROA_RULE_TO_ROWS,          /* reads any layout, and writes rows */
    PROA_RULE_TO_CHANNELS_LAST, /* reads any layout, and writes channels last */
    PROA_RULE_TO_HEADS,      /* reads any layout, and writes [n, heads, m, e] as [n, m, heads, e] */
    PROA_RULE_ROWS,          /* reads its first operand as packed rows, and writes rows */
    PROA_RULE_CHANNELS_LAST, /* reads and writes channels last */
    PROA_RULE_VIEW           /* needs no memory of its own */
} proa_layout_rule;

/* Index i along an axis of the result moves (i >> stretch) * step along `source` in the operand,
 * from `start`. A source of -1 is an axis that the operand lacks. */
typedef struct proa_index_map {
    struct {
        int source, stretch;
        proa_dim *step;
    } axes[PROA_MAX_RANK];
    proa_dim *start[PROA_MAX_RANK];
} proa_index_map;

typedef struct proa_run_state proa_run_state;

/* Fails the run because of its data, as with an index out of range. Any thread may call it, and the
 * first message is kept. The kernel may then leave its result unfinished. */
void proa_launch_fail(const proa_launch *launch, const char *format, ...) PROA_PRINTF(2, 3);

/* The same, for any other cause. */
void proa_launch_raise(const proa_launch *launch, const proa_error *cause);

/* Whether the run's deadline has passed, which fails it. A kernel whose work may be far more than
 * the memory that it touches asks often, from any thread, and may then stop at once. */
bool proa_launch_is_late(const proa_launch *launch);

static inline int64_t proa_dim_value(const proa_launch *launch, const proa_dim *dim) {
    return proa_dim_is_constant(dim) ? dim->number : launch->dims[dim->index];
}

static inline int64_t proa_array_count(const proa_array *array) {
    int64_t count = 1;
    for (int axis = 0; axis < array->rank; axis++) count *= array->shape[axis];
    return count;
}

struct proa_op {
    const char *name;
    int fewest_operands, most_operands; /* not counting an epilogue's */
    const proa_attr_field *attrs;       /* NULL if it has none */
    proa_fusion fusion;
    proa_layout_rule layout_rule;
    bool takes_arrays;
    bool only_moves; /* it sees the width of its first operand's elements, and not their meaning */
    bool needs_run;  /* it cannot be computed at load */
    bool is_collective; /* other ranks wait for it, so it is never dropped, merged or reordered */
    bool in_place;      /* the result may overwrite an operand that has its shape and strides */

    /* Optional. Checks the operands and attributes, and sets the result's dtype and dims, which
     * start as those of the first operand. Failure is the graph's error. */
    void (*infer)(proa_graph *graph, proa_node *node, proa_type *result);

    /* Optional. Returns false if this node's indexing has no such form. */
    bool (*index_map)(proa_graph *graph, const proa_node *node, proa_index_map *map);

    /* Optional. Builds the gradient by the float operand at `index`, in its shape, from `outer`,
     * the gradient by the result. NULL with no error is zero. The node has not been fused. What is
     * built alike for several operands is merged later. */
    proa_value *(*gradient)(proa_graph *graph, const proa_node *node, int index, proa_value *outer);

    /* Plain and slow, for any strides. It leaves the epilogue to its caller. */
    void (*reference)(const proa_launch *launch);

    /* The arithmetic for each element of the result; NULL if the op only moves data. */
    double (*flops_per_element)(const proa_launch *launch);
};

/* The number of a node's operands that are the op's own, and not its epilogue's. */
static inline int proa_own_operands(const proa_node *node) {
    bool has_epilogue = node->chain && node->op->fusion == PROA_FUSE_ANCHOR;
    return node->operand_count - (has_epilogue ? node->chain->input_count - 1 : 0);
}

static inline const proa_array *proa_chain_input(const proa_launch *launch, int index) {
    const proa_node *node = launch->node;
    if (index == 0 && node->op->fusion == PROA_FUSE_ANCHOR) return launch->results;
    return &launch->operands[node->operand_count - node->chain->input_count + index];
}

/* Whether proa_node_value(node, index) is laid out as its kernel's key says. */
bool proa_is_image(const proa_node *node, int index);

/* Checks a node's operand count, and runs its op's inference. */
bool proa_infer(proa_graph *graph, proa_node *node, proa_type *result);

/* One field of a node's attributes. Its items take 8 bytes each. */
const void *proa_attr_items(const proa_node *node, const proa_attr_field *field, int *out_count);

#endif
