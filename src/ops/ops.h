/* The core ops, and what their kernels on any device share. */
#ifndef PROA_OPS_OPS_H
#define PROA_OPS_OPS_H

#include "graph/op.h"

#define PROA_OP(name) extern const proa_op proa_op_##name;
#include "ops/ops.def"

enum proa_recur_operand {
    PROA_RECUR_INPUTS,    /* [time, batch, gates * hidden]: what the input adds to each gate */
    PROA_RECUR_WEIGHTS,   /* [gates * hidden, hidden] */
    PROA_RECUR_BIAS,      /* [gates * hidden] */
    PROA_RECUR_STATE,     /* [batch, hidden] */
    PROA_RECUR_MEMORY,    /* [batch, hidden] */
    PROA_RECUR_LENGTHS,   /* [batch], int32 or int64 */
    PROA_RECUR_PEEPHOLES, /* [3 * hidden]; optional */
};
/* The steps that a sequence of the batch takes. Fails the run, and gives 0, if there cannot be so
 * many. */
int64_t proa_sequence_length(const proa_launch *launch, int64_t sequence);

/* The primitive that joins two elements in a reduction, and what an empty one gives as a float. */
proa_primitive proa_reducing_primitive(int64_t reduction);
double proa_empty_reduction(int64_t reduction);

/* The dtype and shape of what a reduce reduces, which with a prologue is never stored. */
proa_array proa_reduced_terms(const proa_launch *launch);

/* Runs a node's reference kernel, and then its epilogue. */
void proa_run_reference(const proa_launch *launch);

/* Concat, put_spans and pad are each a few copies. A copier reads `from` by the shape of `to`. */
typedef void proa_copier(const proa_launch *launch, const proa_array *to, const proa_array *from);
void proa_copy_plainly(const proa_launch *launch, const proa_array *to, const proa_array *from);
void proa_copy_parts(const proa_launch *launch, proa_copier *copy);
void proa_copy_into_spans(const proa_launch *launch, proa_copier *copy);
void proa_copy_padded(const proa_launch *launch, proa_copier *copy);

/* A gather or a scatter, seen over the shape of the elements that it picks. Each is at its offset
 * in `rest`, moved along `count` axes of x by its indices. Only `rest` has the shape filled in. */
typedef struct proa_picking {
    int axis, count;
    proa_array rest, indices[PROA_MAX_RANK];
} proa_picking;
proa_picking proa_start_picking(const proa_launch *launch, const proa_array *x);

/* Fails the run, for an index that lies outside an axis of the node's first operand. */
void proa_fail_index(const proa_launch *launch, int64_t index, int axis);

/* 0 if the box is inside out. `extra` is added to the length of each side. */
float proa_box_area(const float *box, float extra);

/* The inputs that an output of a pool or an adaptive pool covers, along one spatial axis. */
typedef struct proa_cells {
    int64_t first, count, step, divisor;
} proa_cells;
proa_cells proa_pooled_cells(const proa_launch *launch, int spatial_axis, int64_t index);
int64_t proa_pool_reduction(const proa_node *node);

/* The input that an output of a resize reads, along one spatial axis. */
int64_t proa_nearest_source(const proa_launch *launch, int spatial_axis, int64_t index);

/* Computes a node now, if its operands are constants and no size changes from run to run. Returns
 * the constant, or NULL. */
proa_value *proa_fold(proa_graph *graph, const proa_node *node);

/* The primitive that a node applies, if it is a map with one instruction and plain inputs. */
const proa_instruction *proa_sole_instruction(const proa_node *node);

#endif
