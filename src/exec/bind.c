/* From the inputs' shapes to every size in the graph. It is all done afresh for each run, which is
 * so quick that there is no cache of shapes to grow. */
#include "exec/context.h"

#include <inttypes.h>

static proa_code append_shape(proa_error *error, const proa_tensor *tensor) {
    for (int axis = 0; axis < tensor->rank; axis++)
        proa_append(error, "%s%" PRId64, axis ? ", " : "[", tensor->shape[axis]);
    return proa_append(error, tensor->rank ? "]" : "[]");
}

static proa_code refuse_shape(const proa_type *type, const proa_tensor *tensor, proa_error *error) {
    proa_fail(error, PROA_BAD_INPUT, "its shape is ");
    append_shape(error, tensor);
    proa_append(error, ", but the model takes [");
    for (int axis = 0; axis < type->rank; axis++) {
        if (axis) proa_append(error, ", ");
        if (proa_dim_is_constant(type->dims[axis]))
            proa_append(error, "%" PRId64, type->dims[axis]->number);
        else
            proa_append(error, "?");
    }
    return proa_append(error, "]");
}

static proa_code bind_input(proa_context *context, const proa_type *type, const proa_tensor *tensor,
                            proa_error *error) {
    size_t bytes;
    if (proa_tensor_bytes(tensor, &bytes, error)) return error->code = PROA_BAD_INPUT;
    if (tensor->dtype != type->dtype)
        return proa_fail(error, PROA_BAD_INPUT, "its dtype is %s, but the model takes %s",
                         proa_dtype_name(tensor->dtype), proa_dtype_name(type->dtype));
    if (tensor->rank != type->rank) return refuse_shape(type, tensor, error);
    for (int axis = 0; axis < type->rank; axis++) {
        const proa_dim *dim = type->dims[axis];
        if (dim->kind == PROA_DIM_SYMBOL && tensor->shape[axis] <= PROA_MAX_DIM)
            context->symbols[dim->number] = tensor->shape[axis];
        else if (!proa_dim_is(dim, tensor->shape[axis]))
            return refuse_shape(type, tensor, error);
    }
    if (bytes && !tensor->data) return proa_fail(error, PROA_BAD_INPUT, "its data is NULL");
    if ((uintptr_t)tensor->data % proa_dtype_size(tensor->dtype))
        return proa_fail(error, PROA_BAD_INPUT, "its data is not aligned to its elements");
    if ((uintptr_t)tensor->data - (uintptr_t)context->arena < context->arena_size)
        return proa_fail(error, PROA_BAD_INPUT, "it is an output of this context; pass a copy");
    return PROA_OK;
}

static proa_code check_dims(proa_context *context, proa_error *error) {
    const proa_graph *graph = context->plan->graph;
    int64_t *dims = context->dims;
    bool fits = proa_dims_evaluate(&graph->dims, context->symbols, dims);
    for (int i = 0; i < graph->check_count; i++) {
        const proa_check *c = &graph->checks[i];
        PROA_TRY(proa_check_holds(c, dims[c->a->index], dims[c->b->index], error));
    }
    return fits ? PROA_OK : proa_fail(error, PROA_BAD_INPUT, "a size is too large");
}

proa_code proa_bind(proa_context *context, const proa_tensor *inputs, size_t input_count,
                    proa_error *error) {
    const proa_graph *graph = context->plan->graph;
    if (input_count != (size_t)graph->input_count)
        return proa_fail(error, PROA_BAD_INPUT, "the model takes %d input%s, and was given %zu",
                         graph->input_count, graph->input_count == 1 ? "" : "s", input_count);
    if (input_count && !inputs) return proa_fail(error, PROA_BAD_INPUT, "the inputs are NULL");
    for (size_t i = 0; i < input_count; i++)
        if (bind_input(context, &graph->inputs[i]->type, &inputs[i], error))
            return proa_wrap(error, "input '%s'", graph->inputs[i]->name);
    if (!check_dims(context, error)) return PROA_OK;

    proa_error cause = *error;
    proa_fail(error, PROA_BAD_INPUT, "the model cannot take");
    for (size_t i = 0; i < input_count; i++) {
        proa_append(error, "%s '%s' of shape ", i ? "," : "", graph->inputs[i]->name);
        append_shape(error, &inputs[i]);
    }
    return proa_append(error, ": %s", cause.message);
}

proa_launch proa_bind_step(const proa_context *context, const proa_step *step) {
    const proa_node *node = step->node;
    for (int i = 0; i < node->operand_count + node->result_count; i++) {
        const proa_value *value = proa_node_value(node, i);
        proa_array *array = &context->arrays[i];
        array->data = NULL;
        array->dtype = value->type.dtype;
        array->rank = value->type.rank;
        for (int axis = 0; axis < array->rank; axis++) {
            array->shape[axis] = context->dims[value->type.dims[axis]->index];
            array->strides[axis] = context->dims[value->storage.strides[axis]->index];
        }
    }
    return (proa_launch){.node = node,
                         .operands = context->arrays,
                         .results = context->arrays + node->operand_count,
                         .dims = context->dims,
                         .state = step->state,
                         .threads = context->threads};
}
