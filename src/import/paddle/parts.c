/* Paddle's ops that take tensors apart and put them together. */
#include "import/paddle/rules.h"

#include <inttypes.h>

/* Packing and unpacking differ only in how many variables their slots have. */
proa_value *proa_pd_same_list(proa_call *call) {
    call->results = proa_arg_tensors(call, "members");
    call->passed_on.operand = "members";
    return NULL;
}

proa_value *proa_pd_list_item(proa_call *call) {
    proa_list list = proa_arg_tensors(call, "members");
    int64_t index = proa_arg_int(call, "index", -1);
    if (index < 0 || index >= list.count)
        return PROA_INVALID(call, "a list of %d has no item %" PRId64, list.count, index);
    call->passed_on = (proa_item){"members", .index = (int)index};
    call->results = (proa_list){list.items + index, 1};
    return NULL;
}

static proa_value *join(proa_call *call, proa_value *const *parts, int count) {
    if (!parts || proa_call_failed(call)) return NULL;
    int axis = proa_call_axis(call, proa_arg_int(call, "axis", 0), parts[0]->type.rank);
    return proa_concat(call->graph, parts, count, axis);
}

proa_value *proa_pd_concat(proa_call *call) {
    proa_list list = proa_arg_tensors(call, "inputs");
    return join(call, list.items, list.count);
}

proa_value *proa_pd_stack(proa_call *call) {
    proa_list list = proa_arg_tensors(call, "inputs");
    int64_t axis = proa_arg_int(call, "axis", 0);
    proa_value **parts = proa_call_values(call, (size_t)list.count);
    for (int i = 0; parts && i < list.count; i++)
        parts[i] = proa_insert_axis(call->graph, list.items[i],
                                    proa_call_axis(call, axis, list.items[i]->type.rank + 1));
    return join(call, parts, list.count);
}

/* One section may be -1, for all that the others leave. */
static int read_sections(proa_call *call, proa_dim *extent, proa_dim ***out_sections) {
    int count = proa_pd_many_dims(call, "sections", out_sections);
    proa_dims *dims = call->dims;
    proa_dim *rest = extent, **sections = *out_sections;
    for (int i = 0; i < count; i++)
        rest = proa_dim_sub(dims, rest, proa_pd_size_or(dims, sections[i], dims->zero));
    for (int i = 0; i < count; i++) sections[i] = proa_pd_size_or(dims, sections[i], rest);
    return count;
}

/* Into `num` equal parts, or else into `sections`. */
proa_value *proa_pd_split(proa_call *call) {
    proa_dims *dims = call->dims;
    int axis = proa_arg_axis(call, "axis", 0);
    int64_t equal_parts = proa_arg_int(call, "num", 0);
    if (proa_call_failed(call)) return NULL;
    proa_dim *extent = call->x->type.dims[axis], **sizes = NULL;
    int64_t count = equal_parts > 0 ? equal_parts : read_sections(call, extent, &sizes);
    if (!proa_call_results(call, count)) return NULL;
    if (equal_parts > 0) sizes = proa_graph_alloc(call->graph, (size_t)count, sizeof(proa_dim *));
    for (int i = 0; sizes && i < equal_parts; i++)
        sizes[i] = proa_dim_div(dims, extent, proa_dim_constant(dims, count));
    if (sizes) proa_split_x(call, axis, sizes);
    return NULL;
}

proa_value *proa_pd_unbind(proa_call *call) {
    int axis = proa_arg_axis(call, "axis", 0);
    if (proa_call_failed(call)) return NULL;
    proa_dim *extent = call->x->type.dims[axis];
    if (proa_arg_int(call, "num", 0) > 0) {
        proa_dim *stated = proa_pd_dim(call, "num", 0);
        proa_require(call->graph, extent, PROA_EQUAL, stated, "the axis has the wrong size");
        extent = stated;
    }
    if (!proa_dim_is_constant(extent)) return PROA_REFUSE(call, "the axis must have a fixed size");
    proa_value **parts = proa_call_results(call, extent->number);
    for (int i = 0; parts && i < extent->number; i++) parts[i] = item_of(call, call->x, axis, i);
    return NULL;
}
