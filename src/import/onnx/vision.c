/* ONNX's ops that sample images and choose among boxes. */
#include "ops/vision.h"
#include "import/onnx/rules.h"

#include <math.h>

static proa_filter read_filter(proa_call *call, proa_filter fallback) {
    static const char *const names[] = {"nearest", "linear", "cubic", "bilinear", "bicubic", NULL};
    static const proa_filter filters[] = {PROA_NEAREST, PROA_LINEAR, PROA_CUBIC, PROA_LINEAR,
                                          PROA_CUBIC};
    return proa_arg_given(call, "mode") ? filters[proa_arg_choice(call, "mode", names)] : fallback;
}

/* ---- Resizing. Positions are worked out in float32, step by step as ONNX Runtime does, since a
 * last bit can decide which neighbour is the nearest. ---- */

enum mapping { HALF_PIXEL, SYMMETRIC, PYTORCH, ALIGN_CORNERS, ASYMMETRIC, CROP, OLD_HALF_PIXEL };
enum rounding { HALF_DOWN, HALF_UP, DOWN, UP };

typedef struct resized_axis {
    int index;
    proa_dim *from, *to;
    proa_value *scale;       /* a float32 of rank 0 */
    proa_value *start, *end; /* of the crop, as fractions */
    double whole_scale;      /* if `to` is a fixed power of two times `from`; else 0 */
} resized_axis;

typedef struct resizing {
    proa_filter filter;
    enum mapping mapping;
    enum rounding rounding;
    resized_axis axes[PROA_MAX_RANK];
    int count;
} resizing;

static proa_value *float_of(proa_call *call, proa_dim *dim) {
    return dim_as(call, PROA_F32, dim);
}

static proa_dim *as_dim(proa_call *call, proa_value *number) {
    proa_dim *dim = proa_dim_of(call->graph, cast(call, number, PROA_I64));
    return proa_call_failed(call) ? call->dims->one : dim;
}

static bool has_items(proa_call *call, const char *name, const proa_value *x, int count) {
    if (!x || x->type.rank != 1 || !proa_dim_is(x->type.dims[0], count))
        PROA_INVALID(call, "'%s' must be a vector of %d numbers", name, count);
    return !proa_call_failed(call);
}

static void read_scales(proa_call *call, const char *name, resizing *r) {
    proa_value *scales = proa_arg_optional_tensor(call, name);
    double known[PROA_MAX_RANK];
    int count =
        scales ? proa_known_numbers(scales, known, r->count) : proa_arg_reals(call, name, known);
    if (count != r->count && !has_items(call, name, scales, r->count)) return;
    for (int i = 0; i < r->count; i++) {
        resized_axis *axis = &r->axes[i];
        axis->scale = count < 0 ? cast(call, item_of(call, scales, 0, i), PROA_F32)
                                : proa_scalar(call->graph, PROA_F32, known[i]);
        /* A float product that falls just short of a whole number is rounded up to it. */
        if (count >= 0 && !proa_dim_is_constant(axis->from))
            axis->to = proa_dim_scale(call->dims, axis->from,
                                      known[i] * (known[i] == floor(known[i]) ? 1 : 1 + 0x1p-24));
        else
            axis->to = as_dim(call, times(call, float_of(call, axis->from), axis->scale));
    }
}

static void read_sizes(proa_call *call, resizing *r) {
    static const char *const policies[] = {"stretch", "not_larger", "not_smaller", NULL};
    enum { STRETCH, NOT_LARGER, NOT_SMALLER };
    proa_graph *graph = call->graph;
    int policy = proa_arg_choice(call, "keep_aspect_ratio_policy", policies);
    proa_dim *sizes[PROA_MAX_RANK];
    if (!has_items(call, "sizes", proa_arg_tensor(call, "sizes"), r->count) ||
        !proa_onnx_dims(call, "sizes", sizes, r->count))
        return;
    proa_value *common = NULL;
    for (int i = 0; i < r->count; i++) {
        resized_axis *axis = &r->axes[i];
        axis->to = sizes[i];
        axis->scale = over(call, float_of(call, axis->to), float_of(call, axis->from));
        for (int factor = 64; factor; factor /= 2) /* an empty axis fits them all */
            if (axis->to == proa_dim_linear(call->dims, axis->from, factor, 0))
                axis->scale = proa_scalar(graph, PROA_F32, factor);
        common = proa_onnx_apply_optional(call, policy == NOT_LARGER ? PROA_MINIMUM : PROA_MAXIMUM,
                                          axis->scale, common);
    }
    for (int i = 0; policy != STRETCH && i < r->count; i++) {
        proa_value *size = times(call, float_of(call, r->axes[i].from), common);
        r->axes[i].scale = common;
        r->axes[i].to = as_dim(call, proa_affine(graph, size, 1, 0.5));
    }
}

static bool read_resizing(proa_call *call, resizing *r) {
    static const char *const mappings[] = {
        "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",   "align_corners",
        "asymmetric", "tf_crop_and_resize",   "tf_half_pixel_for_nn", NULL};
    static const char *const roundings[] = {"round_prefer_floor", "round_prefer_ceil", "floor",
                                            "ceil", NULL};
    bool is_old = call->op->version < 11;
    proa_dim *axes[PROA_MAX_RANK];
    r->filter = read_filter(call, PROA_NEAREST);
    r->mapping =
        is_old ? ASYMMETRIC : proa_arg_choice(call, "coordinate_transformation_mode", mappings);
    r->rounding = is_old ? DOWN : proa_arg_choice(call, "nearest_mode", roundings);
    r->count = proa_onnx_axes_or_all(call, call->x->type.rank, axes);
    proa_value *roi = r->mapping == CROP ? proa_arg_tensor(call, "roi") : NULL;
    if (roi && has_items(call, "roi", roi, 2 * r->count)) roi = cast(call, roi, PROA_F32);
    for (int i = 0; i < r->count; i++) {
        int index = (int)axes[i]->number;
        r->axes[i] = (resized_axis){.index = index, .from = call->x->type.dims[index]};
        if (!roi) continue;
        r->axes[i].start = item_of(call, roi, 0, i);
        r->axes[i].end = item_of(call, roi, 0, r->count + i);
    }
    if (proa_onnx_unless_empty(call, "sizes"))
        read_sizes(call, r);
    else /* in opset 10 they come second */
        read_scales(call, is_old && proa_arg_given(call, "roi") ? "roi" : "scales", r);
    for (int i = 0; i < r->count && !proa_call_failed(call); i++) {
        double scale;
        int exponent;
        if (proa_known_numbers(r->axes[i].scale, &scale, 1) == 1 && scale >= 1 &&
            frexp(scale, &exponent) == 0.5)
            r->axes[i].whole_scale = scale;
    }
    return !proa_call_failed(call);
}

static proa_value *source_positions(proa_call *call, enum mapping mapping,
                                    const resized_axis *axis) {
    proa_graph *graph = call->graph;
    proa_value *i = cast(call, proa_iota(graph, axis->to), PROA_F32);
    proa_value *from = float_of(call, axis->from), *to = float_of(call, axis->to);
    proa_value *last = proa_affine(graph, from, 1, -1), *last_out = proa_affine(graph, to, 1, -1);
    proa_value *is_lone = with(call, PROA_EQUAL, to, 1);
    proa_value *centres = over(call, proa_affine(graph, i, 1, 0.5), axis->scale);
    proa_value *zero = proa_scalar(graph, PROA_F32, 0),
               *plain = proa_affine(graph, centres, 1, -0.5);
    switch (mapping) {
    case SYMMETRIC: {
        proa_value *covered = over(call, to, axis->scale);
        return plus(call, plain, proa_affine(graph, minus(call, from, covered), 0.5, 0));
    }
    case PYTORCH: return choose(call, is_lone, zero, plain);
    case ALIGN_CORNERS:
        return choose(call, is_lone, zero, over(call, times(call, i, last), last_out));
    case ASYMMETRIC: return over(call, i, axis->scale);
    case CROP: {
        proa_value *width = minus(call, axis->end, axis->start);
        proa_value *inside = over(call, times(call, times(call, i, width), last), last_out);
        proa_value *middle = proa_affine(graph, times(call, width, last), 0.5, 0);
        return plus(call, times(call, axis->start, last), choose(call, is_lone, middle, inside));
    }
    case OLD_HALF_PIXEL: return centres;
    default: return plain;
    }
}

static proa_value *nearest_indices(proa_call *call, enum rounding rounding,
                                   const resized_axis *axis, proa_value *positions) {
    /* What is within rounding of a tie counts as one. */
    static const double shifts[] = {
        [HALF_DOWN] = -0.500001, [HALF_UP] = 0.500001, [DOWN] = 0, [UP] = 0};
    proa_graph *graph = call->graph;
    proa_value *index =
        apply(call, rounding == HALF_DOWN || rounding == UP ? PROA_CEIL : PROA_FLOOR,
              proa_affine(graph, positions, 1, shifts[rounding]));
    if (call->op->version < 11) /* ONNX Runtime rounds up when it shrinks */
        index = choose(call, with(call, PROA_LESS, axis->scale, 1),
                       apply(call, PROA_CEIL, positions), index);
    proa_value *last = float_of(call, proa_dim_linear(call->dims, axis->from, 1, -1));
    index = smaller(call, proa_clamp(graph, index, 0, INFINITY), last);
    return cast(call, index, PROA_I64);
}

static proa_value *resize_axis(proa_call *call, proa_value *x, const resizing *r,
                               const resized_axis *axis) {
    proa_graph *graph = call->graph;
    proa_value *positions = source_positions(call, r->mapping, axis);
    if (r->filter == PROA_NEAREST) {
        x = proa_gather(graph, x, nearest_indices(call, r->rounding, axis, positions), axis->index);
    } else {
        proa_resampling how = {r->filter, proa_arg_real(call, "cubic_coeff_a", -0.75),
                               proa_arg_int(call, "exclude_outside", 0), NULL};
        if (proa_arg_int(call, "antialias", 0))
            how.widening = proa_clamp(
                graph, over(call, proa_scalar(graph, PROA_F32, 1), axis->scale), 1, INFINITY);
        x = proa_resample(graph, x, axis->index, positions, &how);
    }
    if (!x || r->mapping != CROP) return x;
    proa_value *last = float_of(call, proa_dim_linear(call->dims, axis->from, 1, -1));
    proa_value *is_outside =
        either(call, with(call, PROA_LESS, positions, 0), is_less(call, last, positions));
    return choose(call, proa_onnx_along(call, is_outside, axis->index, x->type.rank),
                  proa_onnx_number(call, "extrapolation_value", x->type.dtype, 0), x);
}

/* The usual upsampling only repeats pixels, which the next op can do as it reads them. */
static bool only_repeats(proa_call *call, const resizing *r, proa_attrs *attrs) {
    const proa_type *type = &call->x->type;
    bool is_centred = r->mapping <= PYTORCH && r->rounding <= HALF_UP;
    if (r->filter != PROA_NEAREST ||
        !(is_centred || (r->mapping == ASYMMETRIC && r->rounding == DOWN)) ||
        type->dtype != PROA_F32 || type->rank < 3 || type->rank > 2 + PROA_MAX_SPATIAL)
        return false;
    for (int i = 2; i < type->rank; i++) attrs->resize.size[i - 2] = type->dims[i];
    for (const resized_axis *axis = r->axes; axis < r->axes + r->count; axis++) {
        if (!axis->whole_scale || (axis->index < 2 && axis->whole_scale != 1)) return false;
        if (axis->index >= 2) attrs->resize.size[axis->index - 2] = axis->to;
    }
    return true;
}

proa_value *proa_onnx_resize(proa_call *call) {
    resizing r;
    proa_attrs attrs = {.resize.align_corners = 0};
    proa_value *x = call->x;
    if (!read_resizing(call, &r)) return NULL;
    if (only_repeats(call, &r, &attrs))
        return proa_build(call->graph, &proa_op_resize, &x, 1, &attrs);
    for (int i = r.count; i--;)
        if (r.axes[i].whole_scale != 1 || r.mapping == CROP)
            x = resize_axis(call, x, &r, &r.axes[i]);
    return x;
}

/* ---- Grids and boxes ---- */

proa_value *proa_onnx_affine_grid(proa_call *call) {
    proa_value *x = proa_onnx_ranked(call, "x", 3, 3);
    proa_dim *size[2 + PROA_MAX_SPATIAL];
    int count = proa_onnx_dims(call, "size", size, PROA_COUNT(size));
    if (!x || count < 3) return PROA_INVALID(call, "'size' is too short");
    proa_dim *shape[] = {x->type.dims[0], proa_dim_constant(call->dims, count - 2),
                         proa_dim_constant(call->dims, count - 1)};
    for (int i = 1; i < 3; i++)
        proa_require(call->graph, x->type.dims[i], PROA_EQUAL, shape[i],
                     "the size does not fit the matrices");
    x = proa_reshape(call->graph, x, shape, 3);
    return proa_affine_grid(call->graph, x, size + 2, proa_arg_int(call, "align_corners", 0));
}

proa_value *proa_onnx_grid_sample(proa_call *call) {
    static const char *const borders[] = {[PROA_BORDER_ZEROS] = "zeros",
                                          [PROA_BORDER_EDGE] = "border",
                                          [PROA_BORDER_REFLECT] = "reflection",
                                          NULL};
    return proa_grid_sample(
        call->graph, call->x, proa_arg_tensor(call, "grid"), read_filter(call, PROA_LINEAR),
        proa_arg_choice(call, "padding_mode", borders), proa_arg_int(call, "align_corners", 0));
}

proa_value *proa_onnx_roi_align(proa_call *call) {
    static const char *const modes[] = {"avg", "max", NULL};
    static const char *const mappings[] = {"half_pixel", "output_half_pixel", NULL};
    proa_roi_alignment how = {
        .size = {proa_arg_int(call, "output_height", 1), proa_arg_int(call, "output_width", 1)},
        .samples = proa_arg_int(call, "sampling_ratio", 0),
        .scale = proa_arg_real(call, "spatial_scale", 1),
        .half_pixel = call->op->version >= 16 &&
                      !proa_arg_choice(call, "coordinate_transformation_mode", mappings),
        .is_max = proa_arg_choice(call, "mode", modes)};
    return proa_roi_align(call->graph, call->x, proa_arg_tensor(call, "boxes"),
                          proa_arg_tensor(call, "images"), &how);
}

/* A box is any two opposite corners, or its centre and size. */
static proa_value *read_corners(proa_call *call) {
    proa_graph *graph = call->graph;
    proa_dim *two = proa_dim_constant(call->dims, 2);
    proa_value *boxes = proa_onnx_ranked(call, "boxes", 3, 3);
    proa_value *a = proa_slice(graph, boxes, 2, call->dims->zero, two, 1);
    proa_value *b = proa_slice(graph, boxes, 2, two, two, 1);
    if (proa_arg_int(call, "center_point_box", 0)) {
        proa_value *half = proa_affine(graph, b, 0.5, 0);
        b = plus(call, a, half);
        a = minus(call, a, half);
    }
    proa_value *corners[] = {smaller(call, a, b), larger(call, a, b)};
    return proa_concat(graph, corners, 2, 2);
}

proa_value *proa_onnx_suppress(proa_call *call) {
    proa_dim *zero = call->dims->zero;
    proa_suppression how = {.overlap = proa_onnx_number(call, "overlap", PROA_F32, 0),
                            .most_kept =
                                proa_dim_max(call->dims, proa_onnx_dim(call, "most", zero), zero),
                            .decay = 1};
    if (proa_onnx_unless_empty(call, "least_score"))
        how.least_score = proa_onnx_number(call, "least_score", PROA_F32, 0);
    return proa_suppress(call->graph, read_corners(call), proa_arg_tensor(call, "scores"), &how);
}

/* The variant says whether they move from depth to space. */
proa_value *proa_onnx_move_blocks(proa_call *call) {
    static const char *const orders[] = {"DCR", "CRD", NULL};
    return (call->variant ? proa_depth_to_space : proa_space_to_depth)(
        call->graph, call->x, proa_arg_int(call, "blocksize", 0),
        proa_arg_choice(call, "mode", orders));
}
