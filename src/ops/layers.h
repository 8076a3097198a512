/* Normalisation, attention and recurrence. The rules of ops/build.h hold here too. Wherever there
 * is a scale or a bias, it may be NULL. */
#ifndef PROA_OPS_LAYERS_H
#define PROA_OPS_LAYERS_H

#include "ops/build.h"

/* Over the axes from `axis` on. The scale and bias broadcast to x. An RMS norm is not centred. */
proa_value *proa_layer_norm(proa_graph *graph, proa_value *x, int axis, proa_value *scale,
                            proa_value *bias, double epsilon, bool centred);

/* x is [n, c, ...], and the others are [c]. An instance norm has a group for each channel. */
proa_value *proa_batch_norm(proa_graph *graph, proa_value *x, proa_value *mean,
                            proa_value *variance, proa_value *scale, proa_value *bias,
                            double epsilon);
proa_value *proa_group_norm(proa_graph *graph, proa_value *x, proa_dim *groups, proa_value *scale,
                            proa_value *bias, double epsilon);

typedef enum proa_cell { PROA_CELL_PLAIN, PROA_CELL_GRU, PROA_CELL_LSTM } proa_cell;

/* One layer in one direction. Gates are in the order reset, update, new for a GRU, and input,
 * forget, cell, output for an LSTM. Whatever is not marked as needed may be NULL. */
typedef struct proa_recurrence {
    proa_cell cell;
    bool reverse;
    bool uses_relu;    /* a plain cell's activation, in place of tanh */
    bool resets_first; /* a GRU resets its state before the product, not after */
    proa_value *input_weights, *state_weights; /* needed: [gates * hidden, input or hidden] */
    proa_value *input_bias, *state_bias;       /* [gates * hidden] */
    proa_value *peepholes;                     /* [3 * hidden]: input, forget, output */
    proa_value *state, *memory;                /* at the start: [batch, hidden] */
    proa_value *lengths; /* [batch]; past its length a sequence gives zeros, and keeps its state */
} proa_recurrence;

typedef struct proa_recurred {
    proa_value *steps;          /* [time, batch, hidden] */
    proa_value *state, *memory; /* at the end; only an LSTM has a memory */
} proa_recurred;

/* x is [time, batch, input]. */
proa_recurred proa_recur(proa_graph *graph, proa_value *x, const proa_recurrence *how);

#endif
