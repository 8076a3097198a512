/* Paddle's ops for detectors: making boxes, choosing among them, and looking inside them. */
#include "import/paddle/rules.h"
#include "ops/support.h"
#include "ops/vision.h"

#include <math.h>

/* Along the last axis. */
static proa_value *columns(proa_call *call, proa_value *x, int64_t first, int64_t count) {
    return proa_slice(call->graph, x, x ? x->type.rank - 1 : 0,
                      proa_dim_constant(call->dims, first), proa_dim_constant(call->dims, count),
                      1);
}

static proa_value *join(proa_call *call, proa_value *x, proa_value *y) {
    return proa_concat(call->graph, (proa_value *[]){x, y}, 2, x ? x->type.rank - 1 : 0);
}

/* An operand of this rank, whose last axis must have `width` unless that is 0. */
static proa_value *operand(proa_call *call, const char *name, int rank, int64_t width) {
    proa_value *x = proa_arg_tensor(call, name);
    if (!x || !proa_require_rank(call->graph, x, rank, rank)) return NULL;
    if (width)
        proa_require(call->graph, x->type.dims[rank - 1], PROA_EQUAL,
                     proa_dim_constant(call->dims, width),
                     "an operand's last axis has the wrong size");
    return proa_call_failed(call) ? NULL : x;
}

static proa_value *number_of(proa_call *call, proa_dim *dim) {
    return proa_dims_vector(call->graph, PROA_I64, &dim, 1);
}

/* ---- Suppression ---- */

static proa_value *threshold(proa_call *call, const char *name, double fallback) {
    return proa_scalar(call->graph, PROA_F32, proa_arg_real(call, name, fallback));
}

static proa_dim *optional_limit(proa_call *call, const char *name) {
    int64_t limit = proa_arg_int(call, name, -1);
    return limit < 0 ? NULL : proa_dim_constant(call->dims, limit);
}

static proa_suppression read_suppression(proa_call *call) {
    return (proa_suppression){.overlap = threshold(call, "nms_threshold", 0.3),
                              .least_score = threshold(call, "score_threshold", 0),
                              .most_tried = optional_limit(call, "nms_top_k"),
                              .most_kept = optional_limit(call, "keep_top_k"), /* of all classes */
                              .decay = proa_arg_real(call, "nms_eta", 1),
                              .counts_pixels = !proa_arg_int(call, "normalized", 1),
                              .points_overlap = true};
}

/* The image of each of `count` boxes, which come in runs of the lengths in `rois_num`. */
static proa_value *images_of_boxes(proa_call *call, proa_value *lengths, proa_dim *count) {
    proa_graph *graph = call->graph;
    proa_value *ends =
        proa_accumulate(graph, cast(call, lengths, PROA_I64), 0, PROA_REDUCE_SUM, false, false);
    proa_value *is_past = is_at_most(call, ends, proa_iota_along(graph, count, 0, 2));
    return reduced(call, cast(call, is_past, PROA_I64), 1 << 1, PROA_REDUCE_SUM);
}

/* Candidates, with what the op reports of each. */
typedef struct detections {
    proa_candidates best;
    proa_value *labels, *indices;
    proa_value *order; /* the results are sorted by this, or by falling score if it is NULL */
} detections;

static detections with_labels(proa_call *call, proa_candidates best) {
    if (proa_call_failed(call)) return (detections){0};
    proa_value *labels = proa_iota_along(call->graph, best.scores->type.dims[1], 1, 3);
    double background = (double)proa_arg_int(call, "background_label", 0);
    best.is_live = both(call, best.is_live, with(call, PROA_NOT_EQUAL, labels, background));
    return (detections){best, .labels = labels};
}

/* From boxes [n, count, 4], which the classes share, and scores [n, classes, count]. */
static detections shared_boxes(proa_call *call, const proa_suppression *how) {
    proa_value *boxes = operand(call, "bboxes", 3, 4), *scores = operand(call, "scores", 3, 0);
    detections found = with_labels(call, proa_best_boxes(call->graph, boxes, scores, how));
    if (proa_call_failed(call)) return found;
    proa_value *image = proa_iota_along(call->graph, boxes->type.dims[0], 0, 3);
    found.indices =
        plus(call, times(call, image, number_of(call, boxes->type.dims[1])), found.best.indices);
    return found;
}

/* From the boxes [count, classes, 4] and scores [count, classes] of all the images together. The
 * classes stand in for images, as it is they that have boxes of their own. */
static detections boxes_by_class(proa_call *call, const proa_suppression *how) {
    proa_graph *graph = call->graph;
    proa_value *boxes = operand(call, "bboxes", 3, 4), *scores = operand(call, "scores", 2, 0);
    proa_value *lengths = operand(call, "rois_num", 1, 0);
    if (proa_call_failed(call)) return (detections){0};
    proa_dim *count = scores->type.dims[0], *classes = scores->type.dims[1];
    proa_value *is_own = is_equal(call, images_of_boxes(call, lengths, count),
                                  proa_iota_along(graph, lengths->type.dims[0], 0, 2));
    scores = choose(call, is_own, proa_insert_axis(graph, proa_swap_last_axes(graph, scores), 1),
                    proa_scalar(graph, scores->type.dtype, -INFINITY));
    proa_candidates best = proa_best_boxes(graph, proa_move_axis(graph, boxes, 1, 0), scores, how);
    proa_value **parts[] = {&best.indices, &best.boxes, &best.scores, &best.is_live};
    for (int i = 0; i < PROA_COUNT(parts); i++) *parts[i] = proa_move_axis(graph, *parts[i], 1, 0);

    detections found = with_labels(call, best);
    found.indices = plus(call, times(call, best.indices, number_of(call, classes)), found.labels);
    found.order = plus(call, times(call, found.labels, number_of(call, count)), best.indices);
    return found;
}

/* [n, classes * count], from what broadcasts to the candidates' shape. */
static proa_value *by_image(proa_call *call, const detections *found, proa_value *x) {
    if (proa_call_failed(call)) return NULL;
    proa_dim *const *dims = found->best.scores->type.dims;
    return proa_reshape(call->graph, proa_broadcast(call->graph, x, dims, 3),
                        (proa_dim *[]){dims[0], proa_dim_mul(call->dims, dims[1], dims[2])}, 2);
}

/* Gives rows of label, score and box; and then the boxes' indices, and how many each image has. */
static proa_value *report(proa_call *call, const detections *found) {
    proa_graph *graph = call->graph;
    proa_value *scores = by_image(call, found, found->best.scores);
    proa_value *is_live = by_image(call, found, found->best.is_live);
    if (proa_call_failed(call)) return NULL;
    proa_dim *const *dims = scores->type.dims, *most = optional_limit(call, "keep_top_k");
    most = most ? proa_dim_min(call->dims, most, dims[1]) : dims[1];
    proa_value *top =
        proa_argsort(graph, choose(call, is_live, scores, proa_scalar(graph, PROA_F32, -INFINITY)),
                     1, most, true);
    if (found->order) {
        proa_value *order =
            proa_gather_elements(graph, by_image(call, found, found->order), top, 1);
        top = proa_gather_elements(graph, top, proa_argsort(graph, order, 1, most, false), 1);
    }
    is_live = proa_gather_elements(graph, is_live, top, 1);
    proa_value *kept = proa_nonzero(graph, is_live);
    kept = join(call, columns(call, kept, 0, 1),
                proa_insert_axis(graph, proa_gather_nd(graph, top, kept, 0), 1));

    proa_value *labels = proa_gather_nd(graph, by_image(call, found, found->labels), kept, 0);
    proa_value *indices = proa_gather_nd(graph, by_image(call, found, found->indices), kept, 0);
    proa_dim *rows[] = {dims[0], dims[1], proa_dim_constant(call->dims, 4)};
    proa_value *boxes = proa_reshape(graph, found->best.boxes, rows, 3);
    proa_value *counts = proa_reduce(graph, cast(call, is_live, PROA_I32), 1 << 1, PROA_REDUCE_SUM);
    call->more_results[1] = proa_insert_axis(graph, cast(call, indices, PROA_I32), 1);
    call->more_results[2] = proa_drop_axes(graph, counts, 1 << 1);
    proa_value *fields[] = {proa_insert_axis(graph, cast(call, labels, PROA_F32), 1),
                            proa_insert_axis(graph, proa_gather_nd(graph, scores, kept, 0), 1),
                            proa_gather_nd(graph, boxes, kept, 0)};
    return proa_concat(graph, fields, 3, 1);
}

proa_value *proa_pd_multiclass_nms(proa_call *call) {
    proa_graph *graph = call->graph;
    proa_suppression how = read_suppression(call);
    const proa_value *scores = proa_arg_tensor(call, "scores");
    bool is_by_class = scores && scores->type.rank == 2;
    if (is_by_class && !proa_arg_given(call, "rois_num"))
        return PROA_REFUSE(call, "scores of rank 2 need 'rois_num', since LoD is not supported");
    detections found = is_by_class ? boxes_by_class(call, &how) : shared_boxes(call, &how);
    found.best.is_live = proa_survivors(graph, &found.best, &how);
    if (!found.best.scores) return NULL;
    proa_dim *const *dims = found.best.scores->type.dims;
    if (!is_by_class)
        found.order = proa_reshape(
            graph, proa_iota(graph, proa_dim_mul(call->dims, dims[1], dims[2])), dims + 1, 2);
    return report(call, &found);
}

/* The first version gives [[-1]] if it finds nothing. */
proa_value *proa_pd_first_multiclass_nms(proa_call *call) {
    proa_dims *dims = call->dims;
    proa_value *rows = proa_pd_multiclass_nms(call);
    if (!rows) return NULL;
    proa_dim *any = proa_dim_min(dims, rows->type.dims[0], dims->one);
    proa_dim *before[] = {dims->zero, dims->zero};
    proa_dim *after[] = {proa_dim_sub(dims, dims->one, any), proa_dim_linear(dims, any, 5, -5)};
    return proa_pad(call->graph, rows, before, after, PROA_PAD_CONSTANT,
                    proa_scalar(call->graph, PROA_F32, -1));
}

proa_value *proa_pd_matrix_nms(proa_call *call) {
    proa_suppression how = read_suppression(call);
    detections found = shared_boxes(call, &how);
    proa_candidates *best = &found.best;
    best->scores = proa_faded_scores(call->graph, best, how.counts_pixels,
                                     proa_arg_int(call, "use_gaussian", 0),
                                     proa_arg_real(call, "gaussian_sigma", 2));
    best->is_live = both(call, best->is_live,
                         is_less(call, threshold(call, "post_threshold", 0), best->scores));
    return report(call, &found);
}

/* The boxes come best first. One that is inside out overlaps nothing. */
proa_value *proa_pd_nms(proa_call *call) {
    proa_graph *graph = call->graph;
    proa_value *boxes = operand(call, "x", 2, 4), *least = columns(call, boxes, 0, 2);
    boxes = join(call, least, larger(call, least, columns(call, boxes, 2, 2)));
    if (!boxes) return NULL;
    proa_dim *shape[] = {call->dims->one, call->dims->one, boxes->type.dims[0],
                         boxes->type.dims[1]};
    proa_candidates all = {.boxes = proa_reshape(graph, boxes, shape, 4),
                           .is_live = filled(call, PROA_BOOL, 1, shape, 3)};
    proa_value *stays = proa_survivors(
        graph, &all, &(proa_suppression){.overlap = threshold(call, "threshold", 1)});
    return proa_drop_axes(graph, proa_nonzero(graph, proa_drop_axes(graph, stays, 3)), 1 << 1);
}

/* ---- Sampling ---- */

proa_value *proa_pd_roi_align(proa_call *call) {
    proa_graph *graph = call->graph;
    proa_value *x = operand(call, "x", 4, 0), *boxes = operand(call, "boxes", 2, 4);
    if (!proa_arg_given(call, "boxes_num"))
        return PROA_REFUSE(call, "'boxes_num' is needed, since LoD is not supported");
    proa_value *lengths = operand(call, "boxes_num", 1, 0);
    if (proa_call_failed(call)) return NULL;
    proa_require(graph, lengths->type.dims[0], PROA_EQUAL, x->type.dims[0],
                 "the batch sizes differ");
    proa_roi_alignment how = {
        .size = {proa_arg_int(call, "pooled_height", 1), proa_arg_int(call, "pooled_width", 1)},
        .samples = proa_arg_int(call, "sampling_ratio", -1),
        .scale = proa_arg_real(call, "spatial_scale", 1),
        .half_pixel = proa_arg_int(call, "aligned", 0)};
    return proa_roi_align(graph, x, boxes, images_of_boxes(call, lengths, boxes->type.dims[0]),
                          &how);
}

proa_value *proa_pd_deformable_conv(proa_call *call) {
    proa_attrs attrs = {.conv.groups = proa_arg_int(call, "groups", 1)};
    proa_window *window = &attrs.conv.window;
    int64_t paddings[2];
    proa_read_window_numbers(call, "strides", 2, 1, window->stride);
    proa_read_window_numbers(call, "dilations", 2, 1, window->dilation);
    proa_read_window_numbers(call, "paddings", 2, 0, paddings);
    for (int i = 0; i < 2; i++)
        window->before[i] = window->after[i] = proa_dim_constant(call->dims, paddings[i]);
    return proa_deformable_conv(
        call->graph, call->x, proa_arg_tensor(call, "filter"), proa_arg_tensor(call, "offset"),
        proa_arg_optional_tensor(call, "mask"), proa_arg_int(call, "deformable_groups", 1), &attrs);
}

/* ---- Making boxes. A pair along the last axis is x and then y. ---- */

static proa_value *constant(proa_call *call, const double *numbers, int64_t count,
                            proa_dtype dtype) {
    proa_tensor tensor = {.dtype = PROA_F64, .rank = 1, .shape = {count}, .data = (void *)numbers};
    return cast(call, proa_add_constant(call->graph, NULL, &tensor), dtype);
}

/* A list of any length, as a vector. */
static proa_value *listed(proa_call *call, const char *name, proa_dtype dtype) {
    const proa_attribute *list = proa_arg_attribute(call, name);
    if (!list || !list->numbers || !list->count)
        return PROA_INVALID(call, "'%s' must list some numbers", name);
    double *numbers = proa_graph_alloc(call->graph, list->count, sizeof *numbers);
    for (size_t i = 0; numbers && i < list->count; i++) numbers[i] = list->numbers[i].real;
    return constant(call, numbers, (int64_t)list->count, dtype);
}

static proa_value *size_of_image(proa_call *call, const proa_value *image, proa_dtype dtype) {
    proa_dim *sides[] = {image->type.dims[3], image->type.dims[2]};
    return cast(call, proa_dims_vector(call->graph, PROA_I64, sides, 2), dtype);
}

/* [h, w, 2]: where each of an image's cells is. */
static proa_value *cells_of_image(proa_call *call, const proa_value *image) {
    proa_dim *shape[] = {image->type.dims[2], image->type.dims[3], call->dims->one};
    proa_value *along[2];
    for (int axis = 0; axis < 2; axis++)
        along[axis] = proa_broadcast(call->graph,
                                     proa_iota_along(call->graph, shape[axis], axis, 3), shape, 3);
    return cast(call, join(call, along[1], along[0]), image->type.dtype);
}

/* x as [n, anchors, h, w, fields], from the channels that start at `first`. */
static proa_value *by_anchor(proa_call *call, proa_dim *first, proa_dim *anchors, int64_t fields) {
    proa_dim *const *dims = call->x->type.dims;
    proa_value *part = proa_slice(call->graph, call->x, 1, first,
                                  proa_dim_linear(call->dims, anchors, fields, 0), 1);
    proa_dim *shape[] = {dims[0], anchors, proa_dim_constant(call->dims, fields), dims[2], dims[3]};
    return proa_move_axis(call->graph, proa_reshape(call->graph, part, shape, 5), 2, 4);
}

/* [n, anchors * h * w, fields], with zeros in the rows that are dropped. */
static proa_value *as_rows(proa_call *call, proa_value *x, proa_value *is_dropped) {
    if (proa_call_failed(call)) return NULL;
    proa_dim *const *dims = x->type.dims;
    x = choose(call, is_dropped, proa_zero(call->graph, x->type.dtype), x);
    return proa_reshape(call->graph, x,
                        (proa_dim *[]){dims[0], proa_dim_product(call->dims, dims + 1, 3), dims[4]},
                        3);
}

static proa_value *yolo_corners(proa_call *call, proa_value *fields, proa_value *anchors) {
    proa_graph *graph = call->graph;
    proa_dim *one = call->dims->one, *two = proa_dim_constant(call->dims, 2);
    proa_dtype dtype = call->x->type.dtype;
    proa_value *image = cast(call, proa_flip(graph, operand(call, "img_size", 2, 2), 1), dtype);
    image =
        proa_reshape(graph, image, (proa_dim *[]){call->x->type.dims[0], one, one, one, two}, 5);
    proa_value *cell = over(call, image, size_of_image(call, call->x, dtype));
    double scale = proa_arg_real(call, "scale_x_y", 1),
           pixels = proa_arg_real(call, "downsample_ratio", 32);
    proa_value *within = proa_affine(graph, apply(call, PROA_SIGMOID, columns(call, fields, 0, 2)),
                                     scale, (1 - scale) / 2);
    proa_value *centre = times(call, plus(call, within, cells_of_image(call, call->x)), cell);
    proa_value *reach = times(call, apply(call, PROA_EXP, columns(call, fields, 2, 2)),
                              times(call, proa_affine(graph, anchors, 0.5 / pixels, 0), cell));
    proa_value *least = minus(call, centre, reach), *most = plus(call, centre, reach);
    if (!proa_arg_int(call, "clip_bbox", 1)) return join(call, least, most);
    return join(call, proa_clamp(graph, least, 0, INFINITY),
                smaller(call, most, proa_affine(graph, image, 1, -1)));
}

proa_value *proa_pd_yolo_box(proa_call *call) {
    proa_graph *graph = call->graph;
    proa_dims *dims = call->dims;
    proa_value *x = operand(call, "x", 4, 0),
               *anchors = listed(call, "anchors", call->x->type.dtype);
    int64_t classes = proa_arg_int(call, "class_num", 1);
    bool has_iou = proa_arg_int(call, "iou_aware", 0);
    if (classes < 1 || classes > PROA_MAX_DIM) PROA_INVALID(call, "'class_num' is out of range");
    if (proa_call_failed(call)) return NULL;
    proa_dim *two = proa_dim_constant(dims, 2),
             *count = proa_dim_div(dims, anchors->type.dims[0], two);
    proa_require(graph, x->type.dims[1], PROA_EQUAL,
                 proa_dim_linear(dims, count, 5 + classes + has_iou, 0),
                 "the channels do not match the anchors and classes");
    anchors = proa_reshape(graph, anchors, (proa_dim *[]){count, dims->one, dims->one, two}, 4);

    proa_value *fields = by_anchor(call, has_iou ? count : dims->zero, count, 5 + classes);
    proa_value *confidence = apply(call, PROA_SIGMOID, columns(call, fields, 4, 1));
    if (has_iou) {
        double share = proa_arg_real(call, "iou_aware_factor", 0.5);
        proa_value *iou = apply(call, PROA_SIGMOID, by_anchor(call, dims->zero, count, 1));
        confidence = times(call, with(call, PROA_POWER, confidence, 1 - share),
                           with(call, PROA_POWER, iou, share));
    }
    proa_value *is_dropped =
        with(call, PROA_LESS, confidence, proa_arg_real(call, "conf_thresh", 0.01));
    proa_value *scores =
        times(call, apply(call, PROA_SIGMOID, columns(call, fields, 5, classes)), confidence);
    call->more_results[1] = as_rows(call, scores, is_dropped);
    return as_rows(call, yolo_corners(call, fields, anchors), is_dropped);
}

proa_value *proa_pd_box_coder(proa_call *call) {
    proa_graph *graph = call->graph;
    bool decodes = proa_arg_choice(
        call, "code_type", (const char *[]){"encode_center_size", "decode_center_size", NULL});
    double extra = !proa_arg_int(call, "box_normalized", 1);
    proa_value *prior = operand(call, "prior_box", 2, 4),
               *target = operand(call, "target_box", 2 + decodes, 4);
    if (proa_call_failed(call)) return NULL;
    int new_axis = decodes && proa_arg_int(call, "axis", 0);
    proa_value *variance =
        proa_arg_given(call, "prior_box_var")
            ? proa_insert_axis(graph, operand(call, "prior_box_var", 2, 4), new_axis)
        : proa_arg_given(call, "variance") ? listed(call, "variance", prior->type.dtype)
                                           : proa_scalar(graph, prior->type.dtype, 1);
    prior = proa_insert_axis(graph, prior, new_axis);
    proa_value *size = proa_affine(
        graph, minus(call, columns(call, prior, 2, 2), columns(call, prior, 0, 2)), 1, extra);
    proa_value *centre = plus(call, columns(call, prior, 0, 2), scaled(call, size, 0.5));

    target = decodes ? times(call, target, variance) : proa_insert_axis(graph, target, 1);
    proa_value *first = columns(call, target, 0, 2), *second = columns(call, target, 2, 2);
    if (decodes) {
        proa_value *reach = scaled(call, times(call, apply(call, PROA_EXP, second), size), 0.5);
        centre = plus(call, times(call, first, size), centre);
        return join(call, minus(call, centre, reach),
                    proa_affine(graph, plus(call, centre, reach), 1, -extra));
    }
    proa_value *shift =
        over(call, minus(call, scaled(call, plus(call, first, second), 0.5), centre), size);
    proa_value *growth = over(call, proa_affine(graph, minus(call, second, first), 1, extra), size);
    return over(call, join(call, shift, apply(call, PROA_LOG, apply(call, PROA_ABS, growth))),
                variance);
}

enum { MOST_RATIOS = 1 + 2 * PROA_MAX_RANK };

/* 1 comes first, and none comes twice. */
static int read_ratios(proa_call *call, double ratios[MOST_RATIOS]) {
    double given[PROA_MAX_RANK];
    int count = 1, given_count = proa_arg_reals(call, "aspect_ratios", given);
    ratios[0] = 1;
    for (int i = 0; i < given_count; i++) {
        bool is_new = true;
        for (int j = 0; j < count; j++) is_new &= !(fabs(given[i] - ratios[j]) < 1e-6);
        if (is_new) ratios[count++] = given[i];
        if (is_new && proa_arg_int(call, "flip", 1)) ratios[count++] = 1 / given[i];
    }
    return count;
}

/* [priors, 2]: half the size of each box that a cell has. */
static proa_value *prior_reaches(proa_call *call) {
    double least[PROA_MAX_RANK], most[PROA_MAX_RANK], ratios[MOST_RATIOS];
    double reaches[PROA_MAX_RANK * (MOST_RATIOS + 1) * 2];
    int sizes = proa_arg_reals(call, "min_sizes", least),
        larger = proa_arg_reals(call, "max_sizes", most);
    int ratio_count = read_ratios(call, ratios), count = 0;
    if (larger && larger != sizes)
        return PROA_INVALID(call, "'min_sizes' and 'max_sizes' differ in length");
    int square_after = proa_arg_int(call, "min_max_aspect_ratios_order", 0) ? 0 : ratio_count - 1;
    for (int size = 0; size < sizes; size++) {
        for (int i = 0; i < ratio_count; i++) {
            reaches[count++] = least[size] * sqrt(ratios[i]) / 2;
            reaches[count++] = least[size] / sqrt(ratios[i]) / 2;
            for (int side = 0; larger && i == square_after && side < 2; side++)
                reaches[count++] = sqrt(least[size] * most[size]) / 2;
        }
    }
    proa_dim *shape[] = {proa_dim_constant(call->dims, count / 2),
                         proa_dim_constant(call->dims, 2)};
    return proa_reshape(call->graph, constant(call, reaches, count, call->x->type.dtype), shape, 2);
}

proa_value *proa_pd_prior_box(proa_call *call) {
    proa_graph *graph = call->graph;
    proa_value *x = operand(call, "x", 4, 0), *image = operand(call, "image", 4, 0);
    if (proa_call_failed(call)) return NULL;
    proa_dtype dtype = x->type.dtype;
    double steps[] = {proa_arg_real(call, "step_w", 0), proa_arg_real(call, "step_h", 0)};
    proa_value *size = size_of_image(call, image, dtype), *reach = prior_reaches(call);
    proa_value *step = steps[0] != 0 && steps[1] != 0
                           ? constant(call, steps, 2, dtype)
                           : over(call, size, size_of_image(call, x, dtype));
    proa_value *cells =
        proa_affine(graph, cells_of_image(call, x), 1, proa_arg_real(call, "offset", 0.5));
    proa_value *centre = proa_insert_axis(graph, times(call, cells, step), 2);
    proa_value *boxes = join(call, over(call, minus(call, centre, reach), size),
                             over(call, plus(call, centre, reach), size));
    if (!boxes) return NULL;
    call->more_results[1] =
        proa_broadcast(graph, listed(call, "variances", dtype), boxes->type.dims, 4);
    return proa_arg_int(call, "clip", 1) ? proa_clamp(graph, boxes, 0, 1) : boxes;
}
