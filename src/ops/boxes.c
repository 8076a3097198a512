/* Builds non-maximum suppression. */
#include "ops/control.h"
#include "ops/indexing.h"
#include "ops/math.h"
#include "ops/support.h"
#include "ops/vision.h"

#include <math.h>

proa_candidates proa_best_boxes(proa_graph *graph, proa_value *boxes, proa_value *scores,
                                const proa_suppression *how) {
    if (graph->error.code || !proa_require_rank(graph, boxes, 3, 3) ||
        !proa_require_rank(graph, scores, 3, 3))
        return (proa_candidates){0};
    proa_dims *dims = &graph->dims;
    proa_dim *images = scores->type.dims[0], *count = scores->type.dims[2];
    proa_require(graph, boxes->type.dims[0], PROA_EQUAL, images, "the batch sizes differ");
    proa_require(graph, boxes->type.dims[1], PROA_EQUAL, count,
                 "the boxes and scores differ in number");
    if (how->most_tried) count = proa_dim_min(dims, count, how->most_tried);
    proa_value *least = how->least_score ? proa_reshape(graph, how->least_score, NULL, 0) : NULL;
    if (least) { /* most scores are low, so sort no more than the busiest class needs */
        proa_value *passes = proa_binary(graph, PROA_LESS, least, scores);
        proa_value *totals =
            proa_reduce(graph, proa_cast(graph, passes, PROA_I32), 1 << 2, PROA_REDUCE_SUM);
        proa_dim *most =
            proa_dim_of(graph, proa_reduce(graph, totals, 1 << 0 | 1 << 1, PROA_REDUCE_MAX));
        count = proa_dim_min(dims, count, proa_dim_max(dims, most, dims->zero));
        scores =
            proa_select(graph, passes, scores, proa_scalar(graph, scores->type.dtype, -INFINITY));
    }
    proa_candidates best = {.indices = proa_argsort(graph, scores, 2, count, true)};
    best.boxes = proa_gather_each(
        graph, boxes, (proa_value *[]){proa_iota_along(graph, images, 0, 3), best.indices}, 2, 0);
    best.scores = proa_gather_elements(graph, scores, best.indices, 2);
    if (graph->error.code) return (proa_candidates){0};
    best.is_live =
        least ? proa_binary(graph, PROA_LESS, least, best.scores)
              : proa_broadcast(graph, proa_scalar(graph, PROA_BOOL, 1), best.scores->type.dims, 3);
    return best;
}

proa_value *proa_survivors(proa_graph *graph, const proa_candidates *candidates,
                           const proa_suppression *how) {
    if (!candidates->is_live) return NULL;
    proa_value *operands[] = {candidates->boxes, candidates->is_live,
                              proa_reshape(graph, how->overlap, NULL, 0)};
    proa_attrs attrs = {
        .boxes = {how->most_kept ? how->most_kept : candidates->is_live->type.dims[2],
                  how->decay > 0 && how->decay < 1 ? how->decay : 1, how->counts_pixels,
                  how->points_overlap}};
    return proa_build(graph, &proa_op_suppress, operands, 3, &attrs);
}

proa_value *proa_faded_scores(proa_graph *graph, const proa_candidates *candidates,
                              bool counts_pixels, bool is_gaussian, double sigma) {
    proa_value *operands[] = {candidates->boxes, candidates->is_live};
    proa_attrs attrs = {
        .boxes = {.decay = sigma, .counts_pixels = counts_pixels, .is_gaussian = is_gaussian}};
    return proa_binary(graph, PROA_MULTIPLY, proa_build(graph, &proa_op_fade, operands, 2, &attrs),
                       candidates->scores);
}

proa_value *proa_suppress(proa_graph *graph, proa_value *boxes, proa_value *scores,
                          const proa_suppression *how) {
    proa_candidates best = proa_best_boxes(graph, boxes, scores, how);
    proa_value *kept = proa_nonzero(graph, proa_survivors(graph, &best, how));
    proa_value *columns[] = {
        proa_slice(graph, kept, 1, graph->dims.zero, proa_dim_constant(&graph->dims, 2), 1),
        proa_insert_axis(graph, proa_gather_nd(graph, best.indices, kept, 0), 1)};
    return proa_concat(graph, columns, 2, 1);
}
