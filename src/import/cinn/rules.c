/* The table, and its translators. Most adjust an argument and then run one of Paddle's. */
#include "import/paddle/rules.h"
#include "import/cinn/cinn.h"
#include "import/cinn/layouts.h"

#include <assert.h>
#include <string.h>

/* Adds an argument that the row does not name. It hides any attribute of that name. */
static proa_call *given(proa_call *call, proa_argument argument) {
    assert(call->argument_count < PROA_MAX_ARGUMENTS);
    call->arguments[call->argument_count++] = argument;
    return call;
}

/* The same, for a number that lasts until the end of the block. */
#define GIVEN_NUMBER(call, name, number)                                                           \
    given(call,                                                                                    \
          (proa_argument){                                                                         \
              name, .attribute = &(proa_attribute){                                                \
                        .numbers = (proa_number[]){proa_number_from_integer((int64_t)(number))},   \
                        .count = 1}})

/* ---- Elementwise ops and constants ---- */

static proa_value *logical_right_shift(proa_call *call) {
    return proa_pd_shift_right(GIVEN_NUMBER(call, "is_arithmetic", false));
}

/* With no shape, it gives a vector. */
static proa_value *assign_value(proa_call *call) {
    const proa_attribute *values = proa_arg_attribute(call, "values");
    if (!values || proa_arg_attribute(call, "shape")) return proa_pd_assign_value(call);
    return proa_pd_assign_value(GIVEN_NUMBER(call, "shape", values->count));
}

static proa_value *arange(proa_call *call) {
    proa_dtype dtype = proa_pd_dtype(call, PROA_F32);
    if (!proa_arg_given(call, "stop")) return PROA_INVALID(call, "'stop' is missing");
    return proa_arange(call->graph, proa_pd_number(call, "start", dtype, 0),
                       proa_pd_number(call, "stop", dtype, 0),
                       proa_pd_number(call, "step", dtype, 1));
}

static proa_value *stop_gradient(proa_call *call) {
    return proa_detach(call->graph, call->x);
}

/* ---- Layers ---- */

/* CINN records a threshold, and clamps at 6 whatever that is. */
static proa_value *relu6(proa_call *call) {
    if (proa_arg_real(call, "threshold", 6) != 6) return PROA_REFUSE(call, "'threshold' must be 6");
    return proa_pd_relu6(call);
}

/* The other types are gradients. */
static proa_value *conv(proa_call *call) {
    proa_arg_choice(call, "conv_type", (const char *const[]){"forward", NULL});
    return proa_pd_conv(call);
}

/* It has a group for each channel, unless it says otherwise. */
static proa_value *depthwise_conv(proa_call *call) {
    if (proa_arg_given(call, "groups")) return proa_pd_conv(call);
    proa_value *x = proa_pd_image(call);
    if (!x || !proa_dim_is_constant(x->type.dims[1]))
        return PROA_REFUSE(call, "the number of channels must be fixed, or 'groups' be given");
    return proa_pd_conv(GIVEN_NUMBER(call, "groups", x->type.dims[1]->number));
}

/* The CPU backend packs weights and picks layouts itself, so this is a plain convolution. */
static proa_value *blocked_conv(proa_call *call) {
    proa_value *weights = proa_arg_tensor(call, "weights");
    proa_value *filter = proa_relayout(call, weights, "OIHWio", "OIHW", NULL);
    if (!(call->x = proa_relayout(call, call->x, "NCHWc", "NCHW", NULL))) return NULL;
    given(call, (proa_argument){.name = "data_format"});
    given(call, (proa_argument){"filter", .tensors = &(proa_list){&filter, 1}});
    return proa_relayout(call, proa_pd_conv(call), "NCHW", "NCHWc", weights->type.dims[5]);
}

/* padding_size has all that goes before the axes, and then all that goes after them. */
static proa_value *pool(proa_call *call) {
    int64_t sizes[PROA_MAX_RANK];
    int count = proa_arg_ints(call, "padding_size", sizes), axes = call->variant;
    proa_number pairs[PROA_MAX_RANK];
    for (int i = 0; i < count; i++)
        pairs[i] = proa_number_from_integer(sizes[count == 2 * axes ? i % 2 * axes + i / 2 : i]);
    proa_attribute paddings = {.numbers = pairs, .count = (size_t)count};
    if (count) given(call, (proa_argument){"paddings", .attribute = &paddings});
    return proa_pd_pool(call);
}

static proa_value *batch_norm(proa_call *call) {
    return proa_pd_batch_norm(GIVEN_NUMBER(call, "is_test", true));
}

static proa_value *dropout(proa_call *call) {
    return proa_pd_dropout(GIVEN_NUMBER(call, "is_test", true));
}

/* With is_infer, y comes transposed. */
static proa_value *flattened_matmul(proa_call *call) {
    if (proa_arg_int(call, "is_infer", 0)) return PROA_REFUSE(call, "'is_infer' is not supported");
    return proa_pd_flattened_matmul(call);
}

/* ---- Moving data ---- */

/* broadcast_axes says where x's axes go. Without it they go last, as in NumPy. */
static proa_value *broadcast_to(proa_call *call) {
    int64_t axes[PROA_MAX_RANK], order[PROA_MAX_RANK];
    proa_dim *shape[PROA_MAX_RANK], *placed[PROA_MAX_RANK];
    int count = proa_arg_ints(call, "broadcast_axes", axes), next = 0;
    int rank = proa_arg_dims(call, "shape", shape);
    if (!count) return proa_broadcast(call->graph, call->x, shape, rank);
    if (!proa_call_has_count(call, "broadcast_axes", count, call->x->type.rank)) return NULL;
    for (int axis = 0; axis < rank; axis++) {
        int own = 0;
        while (own < count && proa_call_axis(call, axes[own], rank) != axis) own++;
        placed[axis] = own < count ? call->x->type.dims[own] : call->dims->one;
        if (own < count) order[next++] = own;
    }
    if (next < count) return PROA_INVALID(call, "'broadcast_axes' repeats an axis");
    proa_value *x = proa_transpose(call->graph, call->x, order);
    return proa_broadcast(call->graph, proa_reshape(call->graph, x, placed, rank), shape, rank);
}

/* The axes are those of the result. */
static proa_value *expand_dims(proa_call *call) {
    int64_t axes[PROA_MAX_RANK], added = 0;
    int count = proa_arg_ints(call, "axes", axes), rank = call->x->type.rank + count;
    for (int i = 0; i < count; i++) added |= 1 << proa_call_axis(call, axes[i], rank);
    if (__builtin_popcountll((uint64_t)added) != count)
        return PROA_INVALID(call, "'axes' repeats an axis");
    proa_value *x = call->x;
    for (int axis = 0; axis < rank; axis++)
        if (added >> axis & 1) x = proa_insert_axis(call->graph, x, axis);
    return x;
}

static proa_value *layout_transform(proa_call *call) {
    const proa_attribute *from = proa_arg_attribute(call, "src_layout");
    const proa_attribute *to = proa_arg_attribute(call, "dst_layout");
    if (!from || !from->text || !to || !to->text)
        return PROA_INVALID(call, "'src_layout' and 'dst_layout' must be text");
    return proa_relayout(call, call->x, from->text, to->text, NULL);
}

/* One number counts equal parts, and several are their sizes. */
static proa_value *split(proa_call *call) {
    const proa_attribute *parts = proa_arg_attribute(call, "num_or_sections");
    if (!parts || !parts->numbers) return PROA_INVALID(call, "'num_or_sections' must be numeric");
    bool is_count = parts->count == 1 && parts->numbers->integer > 0;
    given(call, (proa_argument){is_count ? "num" : "sections", .attribute = parts});
    return proa_pd_split(call);
}

/* An index of x's rank picks elements, and any other picks slices. */
static proa_value *gather(proa_call *call) {
    proa_value *index = proa_arg_tensor(call, "index");
    bool picks_elements = index && index->type.rank > 1 && index->type.rank == call->x->type.rank;
    return (picks_elements ? proa_gather_elements : proa_gather)(call->graph, call->x, index,
                                                                 proa_arg_axis(call, "axis", 0));
}

/* The variant is the kind of update. */
static proa_value *scatter(proa_call *call) {
    return proa_scatter(call->graph, call->x, proa_arg_tensor(call, "index"),
                        proa_arg_tensor(call, "updates"), proa_arg_axis(call, "axis", 0),
                        (proa_update)call->variant);
}

/* ---- The table ---- */

static const struct {
    const char *name;
    proa_rule rule;
} rows[] = {
#define RULE(name, translator, variant, operands, attributes)                                      \
    {name, {translator, variant, operands, "", attributes}},
#include "import/cinn/rules.def"
};

const proa_rule *proa_cinn_rule(const char *name) {
    for (int i = 0; i < PROA_COUNT(rows); i++)
        if (!strcmp(rows[i].name, name)) return &rows[i].rule;
    return NULL;
}
