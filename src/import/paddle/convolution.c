/* Paddle's convolutions. The call's variant is the number of spatial axes. */
#include "import/paddle/rules.h"

static bool read_conv(proa_call *call, proa_value *operands[2], proa_attrs *attrs) {
    proa_value *x = operands[0] = proa_pd_image(call);
    proa_value *filter = operands[1] = proa_arg_tensor(call, "filter");
    if (!x || !filter) return false;
    if (filter->type.rank != x->type.rank)
        return PROA_REFUSE(call, "the filter has rank %d, not %d", filter->type.rank, x->type.rank);
    for (int i = 0; i < call->variant; i++) /* the core op refuses a size that is out of range */
        attrs->conv.window.size[i] =
            proa_limit(filter->type.dims[2 + i]->number, 1, PROA_MAX_WINDOW);
    proa_pd_read_window(call, x, &attrs->conv.window);
    attrs->conv.groups = proa_arg_int(call, "groups", 1);
    return !proa_call_failed(call);
}

proa_value *proa_pd_conv(proa_call *call) {
    proa_value *operands[2];
    proa_attrs attrs = {0};
    if (!read_conv(call, operands, &attrs)) return NULL;
    return proa_pd_restore_format(call,
                                  proa_build(call->graph, &proa_op_conv, operands, 2, &attrs));
}

/* How far `wanted` is past what a transposed convolution gives by itself. */
static proa_dim *extension_to(proa_call *call, proa_dim *wanted, const proa_value *x,
                              const proa_window *window, int axis) {
    proa_dims *dims = call->dims;
    int64_t stride = window->stride[axis];
    proa_dim *plain = proa_spread_size(dims, x, window, axis);
    proa_dim *extension = proa_dim_sub(dims, wanted, plain);
    proa_require(call->graph, wanted, PROA_AT_LEAST, plain, "output_size is too small");
    proa_require(call->graph, proa_dim_linear(dims, plain, 1, stride - 1), PROA_AT_LEAST, wanted,
                 "output_size is too large");
    return extension;
}

proa_value *proa_pd_conv_transpose(proa_call *call) {
    proa_value *operands[2];
    proa_attrs attrs = {0};
    if (!read_conv(call, operands, &attrs)) return NULL;
    proa_window *window = &attrs.conv.window;
    int64_t output_padding[PROA_MAX_SPATIAL];
    proa_pd_read_per_axis(call, "output_padding", 0, output_padding);
    proa_dim *wanted[PROA_MAX_RANK];
    int count = proa_arg_dims(call, "output_size", wanted);
    if (count && !proa_pd_is_per_axis(call, "output_size", count)) return NULL;
    for (int i = 0; i < call->variant; i++) {
        proa_dim *extension = count ? extension_to(call, wanted[i], operands[0], window, i)
                                    : proa_dim_constant(call->dims, output_padding[i]);
        window->after[i] = proa_dim_sub(call->dims, window->after[i], extension);
    }
    proa_value *result = proa_build(call->graph, &proa_op_conv_transpose, operands, 2, &attrs);
    return proa_pd_restore_format(call, result);
}
