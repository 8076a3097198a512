/* Tensors that share a storage. The graph's values never change, so the importer keeps a storage as
 * one value: a view is cut from it at each read, and a write gives the storage's next value. */
#ifndef PROA_IMPORT_VIEWS_H
#define PROA_IMPORT_VIEWS_H

#include "ops/build.h"

/* Adjacent elements of a storage, in row-major order. */
typedef struct proa_view {
    proa_type type;
    proa_dtype stored; /* the storage's */
    proa_dtype unit;   /* that the offset counts; it is no wider than the other two */
    proa_dim *offset;
} proa_view;

proa_view proa_whole_view(proa_graph *graph, const proa_value *storage);
/* `offset` counts the elements of `outer`. */
proa_view proa_view_inside(proa_graph *graph, const proa_view *outer, proa_dim *offset,
                           const proa_type *type);

proa_value *proa_read_view(proa_graph *graph, proa_value *storage, const proa_view *view);
proa_value *proa_write_view(proa_graph *graph, proa_value *storage, const proa_view *view,
                            proa_value *value);
/* Whether what is written plainly has another shape. If not, each run checks that it has not. */
bool proa_reshapes_view(proa_graph *graph, const proa_view *view, const proa_type *type);

/* A vector of all the elements of each piece in turn. Reading and writing keep the pieces apart,
 * so that each can be computed where it is to lie. Their work grows with the number of pieces. */
proa_value *proa_join_pieces(proa_graph *graph, proa_value **pieces, int count);
int proa_count_pieces(proa_value *storage);

#endif
