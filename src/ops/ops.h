/* The core ops. Each row is defined beside its inference and its reference kernel; graph/attrs.h
 * has the attributes. Ops that compute take float32 or float64, and maps, reductions and matmul
 * integers too; those that move data take any dtype. */
#ifndef PROA_OPS_OPS_H
#define PROA_OPS_OPS_H

#include "graph/op.h"

/* (inputs...): runs the node's chain on each element */
extern const proa_op proa_op_map;

/* (x): the same elements, in memory of their own */
extern const proa_op proa_op_copy;
/* (x without gaps): the same bytes, on the other side of the bus. The executor runs it itself. */
extern const proa_op proa_op_transfer;
extern const proa_op proa_op_reshape, proa_op_transpose, proa_op_slice, proa_op_broadcast;
/* (x): the same bytes. A narrower dtype adds a last axis, and a wider one takes that away. */
extern const proa_op proa_op_reinterpret;
/* (parts...) */
extern const proa_op proa_op_concat;
/* (an int32 or int64 constant, whose type the result takes): the values of dims */
extern const proa_op proa_op_dims;

/* (x, values): x, with the values broadcast over a slice of it */
extern const proa_op proa_op_put_spans;
/* (x, a filler of rank 0) */
extern const proa_op proa_op_pad;

/* (x, indices...) and (x, updates, indices...): as in NumPy's x[:, i, j], the indices broadcast
 * together, and their shape takes the place of the adjacent axes that they index */
extern const proa_op proa_op_gather, proa_op_scatter;
/* (an int64 of rank 0): it and the integers that follow */
extern const proa_op proa_op_iota;
/* (x [..., rows, columns]): the indices of the rows that come first in dictionary order */
extern const proa_op proa_op_argsort;
/* (x): each row of its last axis in order, with -0 below 0 and NaN above every number */
extern const proa_op proa_op_sort;
/* (bools): the coordinates of the true ones */
extern const proa_op proa_op_nonzero;

/* (x, first [outputs], weights [outputs, taps]): sums of the cells from each `first` on, along an
 * axis whose end cells go on for ever */
extern const proa_op proa_op_resample;
/* (x, coordinates [n, spatial of the result..., axes]) */
extern const proa_op proa_op_sample;
/* (x, boxes [count, 4], the image of each) */
extern const proa_op proa_op_roi_align;
/* (boxes [n, classes, count, 4] best first, bools for those that take part): which of them stay,
 * given a third operand for the IoU allowed; and what Matrix NMS scales their scores by */
extern const proa_op proa_op_suppress, proa_op_fade;

/* (x, filter [out, in / groups, window...], optional bias [out]) */
extern const proa_op proa_op_conv;
/* (x, filter [in, out / groups, window...], optional bias [out]) */
extern const proa_op proa_op_conv_transpose;
/* (x) */
extern const proa_op proa_op_pool, proa_op_adaptive_pool, proa_op_resize;

/* (a [..., m, k], b [..., k, n], optional bias [n]); the leading axes broadcast */
extern const proa_op proa_op_matmul;
/* (q [..., m, d], k transposed [..., d, n], v [..., n, e], optional mask, optional keep):
 * softmax((keep ? scale * q k : 0) + mask) v. The last two broadcast to q k. */
extern const proa_op proa_op_attention;
/* (a, b, optional bias), as for matmul: [..., m, 2], the max and the arg-max of each row of
 * softmax(a b + bias). A row with no finite max has NaN and 0. */
extern const proa_op proa_op_likeliest;

/* (x) */
extern const proa_op proa_op_reduce, proa_op_arg_reduce, proa_op_accumulate, proa_op_softmax;
/* (x, optional scale, optional bias): vectors with an element for each one normalised together */
extern const proa_op proa_op_layer_norm;

/* (real or complex x): the discrete Fourier transform along an axis */
extern const proa_op proa_op_fft;

/* The time loop of a recurrent layer. Its result is [time + 2, batch, hidden]: each step, and then
 * the last state and memory. */
extern const proa_op proa_op_recur;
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
/* (a small int32 or int64 tensor): its elements become the symbols in `shape`; the result is spare
 */
extern const proa_op proa_op_read_dims;
/* (condition, captured values...), with a region for each branch */
extern const proa_op proa_op_if;
/* (condition, first values..., captured values...), with a region that gives the next condition and
 * values. The executor runs these two itself. */
extern const proa_op proa_op_while;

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
