/* The windows that Paddle's ops slide over images. */
#include "import/paddle/rules.h"
#include "ops/support.h"

proa_value *proa_pd_image(proa_call *call) {
    int rank = call->x->type.rank;
    if (rank == call->variant + 2) return proa_pd_channels_first(call);
    return PROA_REFUSE(call, "the input has rank %d, not %d", rank, call->variant + 2);
}

bool proa_pd_is_per_axis(proa_call *call, const char *name, int count) {
    return proa_call_has_count(call, name, count, call->variant);
}

void proa_pd_read_per_axis(proa_call *call, const char *name, int64_t least, int64_t *numbers) {
    proa_read_window_numbers(call, name, call->variant, least, numbers);
}

/* SAME pads so that the result has ceil(size / stride) cells, and forgets the dilation. */
static void pad_same(proa_dims *dims, proa_dim *size, proa_window *window, int axis) {
    proa_dim *total = proa_same_padding(dims, size, window->size[axis], window->stride[axis]);
    window->before[axis] = proa_dim_div(dims, total, proa_dim_constant(dims, 2));
    window->after[axis] = proa_dim_sub(dims, total, window->before[axis]);
    window->dilation[axis] = 1;
}

void proa_pd_read_window(proa_call *call, const proa_value *x, proa_window *window) {
    static const char *const algorithms[] = {"EXPLICIT", "VALID", "SAME", NULL};
    enum { EXPLICIT, VALID, SAME };
    int algorithm = x ? proa_arg_choice(call, "padding_algorithm", algorithms) : EXPLICIT;
    proa_pd_read_per_axis(call, "strides", 1, window->stride);
    proa_pd_read_per_axis(call, "dilations", 1, window->dilation);

    int64_t pads[PROA_MAX_RANK] = {0};
    int count = algorithm == EXPLICIT ? proa_arg_ints(call, "paddings", pads) : 0;
    int per_axis = count == 2 * call->variant ? 2 : 1;
    if (count) proa_read_window_numbers(call, "paddings", per_axis * call->variant, 0, pads);
    for (int i = 0; i < call->variant; i++) {
        window->before[i] = proa_dim_constant(call->dims, pads[per_axis * i]);
        window->after[i] = proa_dim_constant(call->dims, pads[per_axis * (i + 1) - 1]);
        if (algorithm == SAME) pad_same(call->dims, x->type.dims[2 + i], window, i);
    }
}
