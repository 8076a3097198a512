/* Paddle's interpolations. */
#include "import/paddle/rules.h"
#include "ops/vision.h"

enum { NEAREST, BICUBIC };

typedef struct resizing {
    proa_attrs attrs;
    int method;
    bool is_antialiased;
    proa_value *is_same_size;
} resizing;

/* Returns whether there is a scale. The op's first version always has one, but 0 if unused. */
static bool read_scale(proa_call *call, double scale[PROA_MAX_SPATIAL]) {
    double given[PROA_MAX_RANK];
    int count = proa_arg_reals(call, "scale", given);
    if (count == 0 || (count == 1 && given[0] <= 0)) return false;
    if (count > 1 && !proa_pd_is_per_axis(call, "scale", count)) return false;
    for (int i = 0; i < call->variant; i++) {
        scale[i] = given[count > 1 ? i : 0];
        if (!(scale[i] > 0 && scale[i] <= PROA_MAX_WINDOW))
            PROA_INVALID(call, "a scale of %g makes no sense", scale[i]);
    }
    return !proa_call_failed(call);
}

/* The size is that of the list, else of out_size, the scale, or out_h and its like. A scale that
 * out_size overrides still decides which pixels are read. */
static bool read_size(proa_call *call, const proa_value *x, proa_attrs *attrs) {
    static const char *const names[PROA_MAX_SPATIAL] = {"out_d", "out_h", "out_w"};
    bool has_list = proa_arg_given(call, "size_tensor");
    bool has_scale = !has_list && read_scale(call, attrs->resize.scale);
    const char *source = has_list ? "size_tensor" : "out_size";
    proa_dim *given[PROA_MAX_RANK];
    int count = proa_arg_dims(call, source, given);
    if (count && !proa_pd_is_per_axis(call, source, count)) return false;
    for (int i = 0; i < call->variant; i++) {
        proa_dim **size = &attrs->resize.size[i];
        if (count)
            *size = given[i];
        else if (has_scale)
            *size = proa_dim_scale(call->dims, x->type.dims[2 + i], attrs->resize.scale[i]);
        else
            *size = proa_pd_dim(call, names[PROA_MAX_SPATIAL - call->variant + i], -1);
    }
    return !proa_call_failed(call);
}

/* How far apart the samples are. An image whose size is unchanged is copied, whatever the scale. */
static proa_value *spacing(proa_call *call, const resizing *r, proa_dim *size, int axis) {
    proa_value *in = dim_as(call, PROA_F32, size);
    proa_value *out = dim_as(call, PROA_F32, r->attrs.resize.size[axis]);
    double scale = r->attrs.resize.scale[axis];
    if (r->attrs.resize.align_corners)
        return over(call, with(call, PROA_SUBTRACT, in, 1),
                    with(call, PROA_MAXIMUM, with(call, PROA_SUBTRACT, out, 1), 1));
    proa_value *ratio = scale == 0 ? over(call, in, out) : number_like(call, in, 1 / scale);
    if (call->variant == 2 && !r->is_antialiased) /* the other kernels do not do this */
        ratio = number_where(call, with(call, PROA_EQUAL, out, 1), 0, ratio);
    return number_where(call, r->is_same_size, 1, ratio);
}

static proa_value *resample_axis(proa_call *call, const resizing *r, proa_value *x, int axis) {
    proa_value *ratio = spacing(call, r, x->type.dims[2 + axis], axis);
    proa_value *at = cast(call, proa_iota(call->graph, r->attrs.resize.size[axis]), PROA_F32);
    bool is_centred =
        !r->attrs.resize.align_corners &&
        (r->method == BICUBIC || r->is_antialiased || !proa_arg_int(call, "align_mode", 1));
    if (is_centred) at = with(call, PROA_ADD, at, 0.5);
    at = times(call, at, ratio);
    if (is_centred) at = with(call, PROA_SUBTRACT, at, 0.5);
    proa_resampling how = {.filter = r->method == BICUBIC ? PROA_CUBIC : PROA_LINEAR,
                           .cubic_slope = r->is_antialiased ? -0.5 : -0.75,
                           .exclude_outside = r->is_antialiased};
    if (r->is_antialiased) how.widening = with(call, PROA_MAXIMUM, ratio, 1);
    return proa_resample(call->graph, x, 2 + axis, at, &how);
}

/* The variant says whether it antialiases. As in Paddle, the rank and interp_method matter, and the
 * op's name does not. */
proa_value *proa_pd_interpolate(proa_call *call) {
    static const char *const methods[] = {
        [NEAREST] = "nearest", [BICUBIC] = "bicubic", "linear", "bilinear", "trilinear", NULL};
    resizing r = {.attrs.resize.align_corners = proa_arg_int(call, "align_corners", 1) != 0,
                  .method = proa_arg_choice(call, "interp_method", methods),
                  .is_antialiased = call->variant};
    if (r.is_antialiased && r.attrs.resize.align_corners)
        return PROA_REFUSE(call, "align_corners is not supported");
    call->variant = (int)proa_limit(call->x->type.rank - 2, 1, PROA_MAX_SPATIAL);
    proa_value *x = proa_pd_image(call);
    if (!x || !read_size(call, x, &r.attrs)) return NULL;
    if (r.method == NEAREST)
        return proa_pd_restore_format(call,
                                      proa_build(call->graph, &proa_op_resize, &x, 1, &r.attrs));

    proa_value *in = proa_dims_vector(call->graph, PROA_I64, x->type.dims + 2, call->variant);
    proa_value *out = proa_dims_vector(call->graph, PROA_I64, r.attrs.resize.size, call->variant);
    r.is_same_size = wholly_reduced(call, is_equal(call, in, out), PROA_REDUCE_MIN);
    for (int axis = call->variant - 1; x && axis >= 0; axis--) x = resample_axis(call, &r, x, axis);
    return proa_pd_restore_format(call, x);
}
