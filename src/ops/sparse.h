/* Sparse values. The rules of ops/build.h hold here too.
 *
 * One is a type and a few dense fields. It is no node's operand: these functions take it apart as
 * they build, so the passes and the executor see dense values alone. Entries may come in any order,
 * and those at one place add up. */
#ifndef PROA_OPS_SPARSE_H
#define PROA_OPS_SPARSE_H

#include "ops/build.h"

/* ---- sparse_ports.c: fields that come from outside are checked ---- */

proa_value *proa_sparse_from_fields(proa_graph *graph, proa_sparse fields, proa_dim *const *dims,
                                    int rank);

/* These two take every form, the dense one included. */
proa_value *proa_add_any_input(proa_graph *graph, const proa_port *port);
void proa_add_any_output(proa_graph *graph, const char *name, proa_value *value);

proa_port proa_port_of(const char *name, const proa_type *type);

/* A branch or a loop passes a sparse value as dense parts: its fields, and for each sparse axis an
 * empty tensor that has its size. `like` gives the form and the ranks. */
int proa_count_sparse_parts(const proa_value *x);
void proa_sparse_to_parts(proa_graph *graph, const proa_value *x, proa_value **parts);
proa_value *proa_sparse_from_parts(proa_graph *graph, const proa_value *like,
                                   proa_value *const *parts);

/* ---- sparse.c ---- */

static inline int proa_sparse_rank(const proa_value *x) {
    return x->type.rank - (x->type.sparse->values->type.rank - 1);
}

/* As proa_sparse_from_fields, for fields that are known to be sound. */
proa_value *proa_sparse_value(proa_graph *graph, const proa_sparse *fields, proa_dim *const *dims,
                              int rank);

/* NULL, with an error, if x is not sparse. */
const proa_sparse *proa_sparse_fields(proa_graph *graph, const proa_value *x);

/* From any form to any other. A dense x gives an entry for each slice that is not all zeros;
 * `sparse_rank` is how many axes its indices then cover, and matters only for COO. */
proa_value *proa_convert_form(proa_graph *graph, proa_value *x, proa_form form, int sparse_rank);

/* Sorts the entries, and sums those at one place. */
proa_value *proa_coalesce(proa_graph *graph, proa_value *x);

/* `order` moves the sparse axes among themselves, and the dense ones likewise. */
proa_value *proa_sparse_transpose(proa_graph *graph, proa_value *x, const int64_t *order);

/* The entries of x, with other values. */
proa_value *proa_with_values(proa_graph *graph, proa_value *x, proa_value *values);

/* Has an entry wherever x or y has; a quotient has one everywhere, since 0 / 0 is not 0. */
proa_value *proa_sparse_binary(proa_graph *graph, proa_primitive primitive, proa_value *x,
                               proa_value *y);

/* x [..., m, k] is sparse. y is dense: [k], [k, n], or [..., k, n] with x's leading dims. */
proa_value *proa_sparse_matmul(proa_graph *graph, proa_value *x, proa_value *y);

/* Dense x, or the product of dense x and y, at the entries of the mask. */
proa_value *proa_mask_as(proa_graph *graph, proa_value *x, proa_value *mask);
proa_value *proa_masked_matmul(proa_graph *graph, proa_value *x, proa_value *y, proa_value *mask);

/* Among the entries of each line; where there is none counts as minus infinity. */
proa_value *proa_sparse_softmax(proa_graph *graph, proa_value *x, int axis);

#endif
