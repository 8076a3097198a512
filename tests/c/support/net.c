#include "support/net.h"

#include <stdlib.h>
#include <string.h>

static proa_value *checked(const net *n, proa_value *value) {
    EXPECT(value, "cannot build: %s", n->graph->error.message);
    return value;
}

static proa_tensor random_tensor(net *n, shape s) {
    proa_tensor tensor = {.dtype = PROA_F32, .rank = s.rank};
    memcpy(tensor.shape, s.sizes, sizeof s.sizes);
    size_t bytes;
    EXPECT(!proa_tensor_bytes(&tensor, &bytes, NULL), "a bad shape");
    float *data = tensor.data = poisoned(bytes);
    for (size_t i = 0; i < bytes / sizeof(float); i++)
        data[i] = n->has_reals ? random_real(&n->rng) : (float)random_int(&n->rng, -3, 3);
    return tensor;
}

static proa_value *add_input(net *n, shape given, shape declared) {
    int index = n->graph->body.input_count;
    char name[16];
    EXPECT(index < MOST_INPUTS, "too many inputs");
    snprintf(name, sizeof name, "x%d", index);
    n->inputs[index] = random_tensor(n, given);
    return checked(n, proa_add_input(n->graph, name, PROA_F32, declared.rank, declared.sizes));
}

proa_value *net_input(net *n, shape s) {
    return add_input(n, s, s);
}

proa_value *net_weights(net *n, shape s) {
    proa_tensor tensor = random_tensor(n, s);
    proa_value *weights = proa_add_constant(n->graph, NULL, &tensor);
    free(tensor.data);
    return checked(n, weights);
}

proa_dim *net_fixed_dim(net *n, int64_t size) {
    return proa_dim_constant(&n->graph->dims, size);
}

/* An empty input is there only to give the symbol its value. */
proa_dim *net_dim(net *n, int64_t size) {
    if (!n->is_dynamic) return net_fixed_dim(n, size);
    proa_dim *symbol = add_input(n, SHAPE(size, 0), SHAPE(-1, 0))->type.dims[0];
    n->symbols[symbol->number] = size;
    return symbol;
}

int64_t net_size(const net *n, const proa_dim *dim) {
    if (proa_dim_is_constant(dim)) return dim->number;
    int64_t *values = poisoned((size_t)n->graph->dims.count * sizeof *values);
    proa_dims_evaluate(&n->graph->dims, n->symbols, values);
    int64_t size = values[dim->index];
    free(values);
    return size;
}

proa_type net_type(net *n, shape s, unsigned fixed) {
    proa_type type = {.dtype = PROA_F32, .rank = s.rank};
    for (int axis = 0; axis < s.rank; axis++)
        type.dims[axis] = (fixed >> axis & 1 ? net_fixed_dim : net_dim)(n, s.sizes[axis]);
    return type;
}

/* A flat input, seen as this type with its axes in memory in this order. */
static proa_value *stored(net *n, const proa_type *type, const int64_t *order) {
    proa_dim *dims[PROA_MAX_RANK];
    int64_t count = 1, inverse[PROA_MAX_RANK];
    for (int place = 0; place < type->rank; place++) {
        dims[place] = type->dims[order[place]];
        inverse[order[place]] = place;
        count *= net_size(n, dims[place]);
    }
    proa_value *flat = net_input(n, SHAPE(count));
    return proa_transpose(n->graph, proa_reshape(n->graph, flat, dims, type->rank), inverse);
}

form net_any_form(net *n) {
    return (form)random_int(&n->rng, 0, FORM_COUNT - 1);
}

proa_value *net_operand(net *n, proa_type type, form f) {
    proa_graph *graph = n->graph;
    proa_dims *dims = &graph->dims;
    int last = type.rank - 1;
    if (type.rank == 0) f = PLANAR;
    bool channels_last = f == CHANNELS_LAST || f == SLICED;
    int64_t order[PROA_MAX_RANK] = {0};
    for (int place = 0; place <= last; place++)
        order[place] = proa_axis_in_memory(
            channels_last ? PROA_LAYOUT_CHANNELS_LAST : PROA_LAYOUT_ROWS, type.rank, place);
    if (f == TRANSPOSED && last > 0) order[last] = last - 1, order[last - 1] = last;

    proa_type whole = type;
    for (int axis = 0; axis <= last && f == SLICED; axis++)
        whole.dims[axis] = proa_dim_linear(dims, type.dims[axis], 1, 2);
    if (f == STEPPED) whole.dims[last] = proa_dim_linear(dims, type.dims[last], 2, 1);
    if (f == BROADCAST) whole.dims[last] = dims->one;
    proa_value *x = stored(n, &whole, order);
    for (int axis = 0; axis <= last && f == SLICED; axis++)
        x = proa_slice(graph, x, axis, dims->one, type.dims[axis], 1);
    if (f == STEPPED)
        x = proa_slice(graph, x, last, proa_dim_linear(dims, type.dims[last], 2, 0),
                       type.dims[last], -2);
    if (f == BROADCAST) x = proa_broadcast(graph, x, type.dims, type.rank);
    return checked(n, x);
}

proa_value *net_any_operand(net *n, proa_type type) {
    return net_operand(n, type, net_any_form(n));
}

void net_output(net *n, proa_value *value) {
    char name[16];
    snprintf(name, sizeof name, "y%d", n->graph->body.output_count);
    proa_add_output(n->graph, name, checked(n, value));
}

void net_nested_output(net *n, proa_value *value, int axis) {
    proa_type type = checked(n, value)->type;
    type.dims[axis] = n->graph->dims.one;
    proa_value *filler = net_operand(n, type, PLANAR);
    net_output(n, proa_concat(n->graph, (proa_value *[]){filler, value, filler}, 3, axis));
}

proa_window net_window(net *n, int count, const span *spans) {
    proa_window window = {.size = {0}};
    for (int i = 0; i < count; i++) {
        window.size[i] = spans[i].size;
        window.stride[i] = proa_max(spans[i].stride, 1);
        window.dilation[i] = proa_max(spans[i].dilation, 1);
        window.before[i] = net_fixed_dim(n, spans[i].before);
        window.after[i] = net_fixed_dim(n, spans[i].after);
    }
    return window;
}

proa_value *net_conv(net *n, const proa_op *op, proa_value *x, int64_t outputs, int64_t groups,
                     const span *spans) {
    int64_t inputs = checked(n, x)->type.dims[1]->number;
    shape filter =
        op == &proa_op_conv ? SHAPE(outputs, inputs / groups) : SHAPE(inputs, outputs / groups);
    for (; filter.rank < x->type.rank; filter.rank++)
        filter.sizes[filter.rank] = spans[filter.rank - 2].size;
    proa_value *operands[3] = {x, net_weights(n, filter)};
    operands[2] = net_weights(n, SHAPE(outputs));
    proa_attrs attrs = {.conv = {net_window(n, x->type.rank - 2, spans), .groups = groups}};
    return checked(n, proa_build(n->graph, op, operands, one_in(&n->rng, 4) ? 2 : 3, &attrs));
}

proa_value *net_upsample(net *n, proa_value *x, int64_t factor) {
    proa_attrs attrs = {.resize.align_corners = false};
    for (int axis = 2; axis < checked(n, x)->type.rank; axis++)
        attrs.resize.size[axis - 2] =
            proa_dim_linear(&n->graph->dims, x->type.dims[axis], factor, 0);
    return checked(n, proa_build(n->graph, &proa_op_resize, &x, 1, &attrs));
}
