/* The rules in the `gradient` column of the op table. The rules of ops/build.h hold here too. */
#ifndef PROA_OPS_GRADIENTS_H
#define PROA_OPS_GRADIENTS_H

#include "ops/build.h"

typedef proa_value *proa_gradient_rule(proa_graph *graph, const proa_node *node, int index,
                                       proa_value *outer);

/* slopes.c */
proa_gradient_rule proa_grad_map;
/* gradients.c */
proa_gradient_rule proa_grad_reshape, proa_grad_transpose, proa_grad_slice, proa_grad_put_spans,
    proa_grad_broadcast, proa_grad_concat, proa_grad_pad, proa_grad_gather, proa_grad_scatter,
    proa_grad_reduce, proa_grad_accumulate, proa_grad_softmax, proa_grad_layer_norm,
    proa_grad_matmul;
/* window_gradients.c */
proa_gradient_rule proa_grad_conv, proa_grad_pool;
/* lstm_gradient.c */
proa_gradient_rule proa_grad_recur;

/* The pool that a launch of its gradient undoes, for proa_pooled_cells. It points at `node`. */
proa_launch proa_pool_before(const proa_launch *launch, proa_node *node);

/* Undoes broadcasting, by sums. */
proa_value *proa_sum_to(proa_graph *graph, proa_value *x, const proa_type *type);

proa_value *proa_zeros_like(proa_graph *graph, const proa_value *x);

/* Fails the graph, and returns NULL. */
proa_value *proa_refuse_gradient(proa_graph *graph, const char *what);

#endif
