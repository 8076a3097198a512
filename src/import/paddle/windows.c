/* The windows that Paddle's ops slide over images. */
#include "import/paddle/rules.h"
#include "ops/support.h"

#include <inttypes.h>

proa_value *proa_pd_image(proa_call *call) {
    int rank = call->x->type.rank;
    if (rank == call->variant + 2) return proa_pd_channels_first(call);
    return PROA_REFUSE(call, "the input has rank %d, not %d", rank, call->variant + 2);
}

bool proa_pd_is_per_axis(proa_call *call, const char *name, int count) {
    if (count != call->variant)
        PROA_INVALID(call, "'%s' has %d items, not %d", name, count, call->variant);
    return !proa_call_failed(call);
}

static int64_t within_window(proa_call *call, const char *name, int64_t number, int64_t least) {
    if (number >= least && number <= PROA_MAX_WINDOW) return number;
    PROA_INVALID(call, "'%s' has %" PRId64 ", which is not between %" PRId64 " and %d", name,
                 number, least, PROA_MAX_WINDOW);
    return least;
}

void proa_pd_read_per_axis(proa_call *call, const char *name, int64_t least, int64_t *numbers) {
    int64_t given[PROA_MAX_RANK];
    int count = proa_arg_ints(call, name, given);
    bool is_given = count && proa_pd_is_per_axis(call, name, count);
    for (int i = 0; i < call->variant; i++)
        numbers[i] = is_given ? within_window(call, name, given[i], least) : least;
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
    bool has_both_ends = count == 2 * call->variant;
    if (count && !has_both_ends) proa_pd_is_per_axis(call, "paddings", count);
    for (int i = 0; i < call->variant; i++) {
        int64_t before = pads[has_both_ends ? 2 * i : i],
                after = pads[has_both_ends ? 2 * i + 1 : i];
        window->before[i] =
            proa_dim_constant(call->dims, within_window(call, "paddings", before, 0));
        window->after[i] = proa_dim_constant(call->dims, within_window(call, "paddings", after, 0));
        if (algorithm == SAME) pad_same(call->dims, x->type.dims[2 + i], window, i);
    }
}

proa_dim *proa_pd_padding(proa_dims *dims, const proa_window *window, int axis) {
    return proa_dim_add(dims, window->before[axis], window->after[axis]);
}
