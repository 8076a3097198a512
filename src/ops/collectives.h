/* The collectives of <proa/job.h>, as core ops. Each takes (x), whose parts lie along its first
 * axis. They have no reference kernels: the job runs them. */
#ifndef PROA_OPS_COLLECTIVES_H
#define PROA_OPS_COLLECTIVES_H

#include "graph/op.h"

extern const proa_op proa_collective_ops[PROA_BROADCAST + 1]; /* by proa_collective */

#define PROA_COMBINED_DTYPES                                                                       \
    (PROA_DTYPE(PROA_F16) | PROA_DTYPE(PROA_BF16) | PROA_DTYPE(PROA_F32) | PROA_DTYPE(PROA_F64) |  \
     PROA_DTYPE(PROA_I32) | PROA_DTYPE(PROA_I64))

static inline bool proa_combines(proa_collective collective) {
    return collective == PROA_ALL_REDUCE || collective == PROA_REDUCE_SCATTER;
}

/* A node's collective, with no count or addresses. */
proa_exchange proa_exchange_of(const proa_node *node);

/* Checks all but the count and the addresses. */
proa_code proa_check_exchange(const proa_exchange *x, int ranks, proa_error *error);

/* Whether a node is a collective, or holds one in a region. */
bool proa_involves_ranks(const proa_node *node);

/* See proa_host's `combine`. */
void proa_combine(const proa_exchange *x, int part_count);

#endif
