/* A subgraph that has been given to an engine, and the op that stands for it. */
#ifndef PROA_GRAPH_PARTITION_H
#define PROA_GRAPH_PARTITION_H

#include "graph/op.h"

/* Its nodes are in no region. They hold their uses of constants until the engine has taken those,
 * and no others. Its outputs are the very results of the engine's node, whereas its inputs only
 * stand for the operands, which later passes may replace. */
typedef struct proa_partition {
    proa_subgraph subgraph;
    const proa_engine *engine;
    const proa_dim **sizes; /* each dim of its values and attributes that is not a constant */
    int size_count;
} proa_partition;

/* (the subgraph's inputs...), with a result for each of its outputs */
extern const proa_op proa_op_engine;

/* NULL for a node of any other op. */
static inline const proa_partition *proa_partition_of(const proa_node *node) {
    return node->op == &proa_op_engine ? node->attrs.partition : NULL;
}

/* Gives up its uses of constants, and frees those that have no other. */
void proa_release_constants(proa_budget *budget, const proa_partition *partition);

#endif
