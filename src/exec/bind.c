/* From the inputs' shapes to every size in the graph. A stage remembers only its last shapes: doing
 * it all afresh is so quick that there is no cache to grow. */
#include "base/numbers.h"
#include "exec/bands.h"
#include "graph/advice.h"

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

static bool is_own_output(const proa_context *context, proa_side side, const void *data) {
    const proa_region *body = &context->plan->graph->body;
    for (int i = 0; i < body->output_count; i++) {
        const proa_block *block = &proa_slot_of(context, body->outputs[i].value)->block;
        if (block->side == side && (uintptr_t)data - (uintptr_t)block->memory < block->size)
            return true;
    }
    return false;
}

static proa_code bind_input(proa_context *context, const proa_value *input,
                            const proa_tensor *tensor, proa_error *error) {
    const proa_type *type = &input->type;
    size_t bytes;
    if (proa_tensor_bytes(tensor, &bytes, error)) return error->code = PROA_BAD_INPUT;
    if (tensor->dtype != type->dtype)
        return proa_fail(error, PROA_BAD_INPUT, "its dtype is %s, but the model takes %s",
                         proa_dtype_name(tensor->dtype), proa_dtype_name(type->dtype));
    if (tensor->rank != type->rank) return refuse_shape(type, tensor, error);
    for (int axis = 0; axis < type->rank; axis++) {
        const proa_dim *dim = type->dims[axis];
        if (dim->kind == PROA_DIM_SYMBOL && tensor->shape[axis] <= PROA_MAX_DIM)
            proa_set_symbol(&context->run, dim, tensor->shape[axis]);
        else if (!proa_dim_is(dim, tensor->shape[axis]))
            return refuse_shape(type, tensor, error);
    }
    if (bytes && !tensor->data) return proa_fail(error, PROA_BAD_INPUT, "its data is NULL");
    if ((uintptr_t)tensor->data % proa_dtype_size(proa_part_dtype(tensor->dtype)))
        return proa_fail(error, PROA_BAD_INPUT, "its data is not aligned to its elements");
    if (is_own_output(context, proa_side_of(context->plan, input), tensor->data))
        return proa_fail(error, PROA_BAD_INPUT, "it is an output of this context; pass a copy");
    return PROA_OK;
}

static proa_code check_dims(proa_context *context, const proa_stage *stage, proa_error *error) {
    const proa_graph *graph = context->plan->graph;
    int64_t *dims = context->dims;
    bool fits = true;
    for (int i = 0; i < stage->dims.count; i++)
        fits &=
            proa_dim_evaluate(graph->dims.all[stage->dims.items[i]], context->run.symbols, dims);
    for (int i = 0; i < stage->checks.count; i++) {
        const proa_check *c = &graph->checks[stage->checks.items[i]];
        PROA_TRY(proa_check_holds(c, dims[c->a->index], dims[c->b->index], error));
    }
    if (!fits) return proa_fail(error, PROA_BAD_INPUT, "a size is too large");
    for (int i = 0; i < stage->bulks.count; i++)
        if (dims[stage->bulks.items[i]] > PROA_MAX_TENSOR_BYTES)
            return proa_fail(error, PROA_BAD_INPUT, "a tensor is too large: the limit is %d TiB",
                             (int)(PROA_MAX_TENSOR_BYTES >> 40));
    return PROA_OK;
}

static int64_t end_of(int64_t offset, int64_t size) {
    return proa_round_up(proa_min(offset + proa_min(size, PROA_LARGEST_BLOCK), PROA_LARGEST_BLOCK),
                         PROA_CACHE_LINE);
}

/* Returns where the last temporary ends. */
static int64_t stack_temporaries(proa_context *context, const proa_stage *stage, int lane) {
    int64_t top = 0;
    for (int t = 0; t < stage->temporaries.count; t++) {
        int index = stage->temporaries.items[t];
        const proa_buffer *buffer = &context->plan->buffers[index];
        if (buffer->lane != lane) continue;
        int64_t offset = 0;
        for (int i = 0; i < buffer->beneath_count; i++) {
            int under = buffer->beneath[i];
            offset = proa_max(
                offset, end_of(context->slots[under].offset, proa_buffer_size(context, under)));
        }
        context->slots[index].offset = offset;
        top = proa_max(top, end_of(offset, proa_buffer_size(context, index)));
    }
    return top;
}

static int64_t largest_scratch(const proa_context *context, const proa_stage *stage, int lane) {
    int64_t largest = 0;
    int end = stage->first_step + stage->step_count;
    for (int i = stage->first_step; i < end; i += proa_steps_at_once(context, i)) {
        const proa_step *step = &context->plan->steps[i];
        if (step->lane != lane || !step->kernel || !step->kernel->scratch_size ||
            context->bands[i].bytes)
            continue;
        proa_launch launch = proa_bind_step(context, step);
        if (proa_array_count(launch.results))
            largest = proa_max(largest, (int64_t)step->kernel->scratch_size(&launch));
    }
    return largest;
}

static void choose_bands(proa_context *context, const proa_stage *stage) {
    for (int i = stage->first_step; i < stage->first_step + stage->step_count; i++)
        if (context->plan->steps[i].cascade)
            context->bands[i].bytes = proa_measure_bands(context, i);
}

/* A cascade's bands lie above the temporaries that are live with it. Returns the arena's new top.
 */
static int64_t place_bands(proa_context *context, const proa_stage *stage, int64_t top) {
    for (int i = stage->first_step; i < stage->first_step + stage->step_count; i++) {
        proa_band_memory *bands = &context->bands[i];
        if (!bands->bytes) continue;
        bands->offset = 0;
        for (int t = 0; t < stage->temporaries.count; t++) {
            int index = stage->temporaries.items[t];
            const proa_buffer *buffer = &context->plan->buffers[index];
            int64_t size = proa_buffer_size(context, index);
            if (size && buffer->last_step >= i &&
                buffer->first_step < i + proa_steps_at_once(context, i))
                bands->offset = proa_max(bands->offset, end_of(context->slots[index].offset, size));
        }
        top = proa_max(top, end_of(bands->offset, bands->bytes));
    }
    return top;
}

proa_code proa_bind_stage(proa_context *context, int index, proa_error *error) {
    const proa_stage *stage = &context->plan->stages[index];
    proa_binding *binding = &context->bindings[index];
    int64_t basis = stage->before < 0 ? 0 : context->bindings[stage->before].version;
    bool is_current = binding->version && binding->basis == basis && !context->run.symbols_changed;
    context->run.symbols_changed = false;
    if (is_current) return PROA_OK;

    binding->version = 0;
    PROA_TRY(check_dims(context, stage, error));
    choose_bands(context, stage);
    for (int lane = 0; lane < context->plan->lane_count; lane++) {
        int64_t top = binding->scratch[lane] =
            place_bands(context, stage, stack_temporaries(context, stage, lane));
        binding->arena_size[lane] = end_of(top, largest_scratch(context, stage, lane));
    }
    binding->basis = basis;
    binding->version = ++context->last_version;
    return PROA_OK;
}

proa_code proa_bind_inputs(proa_context *context, const proa_tensor *inputs, size_t input_count,
                           proa_error *error) {
    const proa_graph *graph = context->plan->graph;
    if (input_count != (size_t)graph->body.input_count)
        return proa_fail(error, PROA_BAD_INPUT, "the model takes %d input%s, and was given %zu",
                         graph->body.input_count, graph->body.input_count == 1 ? "" : "s",
                         input_count);
    if (input_count && !inputs) return proa_fail(error, PROA_BAD_INPUT, "the inputs are NULL");
    for (size_t i = 0; i < input_count; i++)
        if (bind_input(context, graph->body.inputs[i], &inputs[i], error))
            return proa_wrap(error, "input '%s'", graph->body.inputs[i]->name);
    if (!proa_bind_stage(context, 0, error)) return PROA_OK;

    proa_error cause = *error;
    proa_fail(error, PROA_BAD_INPUT, "the model cannot take");
    for (size_t i = 0, listed = 0; i < input_count; i++) {
        if (graph->body.inputs[i]->is_state)
            continue; /* its shape is fixed, so it is not at fault */
        proa_append(error, "%s '%s' of shape ", listed++ ? "," : "", graph->body.inputs[i]->name);
        append_shape(error, &inputs[i]);
    }
    proa_append(error, ": %s", cause.message);
    return proa_suggest_sizes(graph, inputs, error);
}

/* [n, c, h, w] becomes [n, c / 8, h, w, 8]. */
static void split_channels(proa_array *array, proa_layout layout) {
    array->shape[1] /= PROA_CHANNEL_BLOCK;
    array->shape[array->rank] = PROA_CHANNEL_BLOCK;
    array->strides[array->rank++] = layout == PROA_LAYOUT_NCHW8C ? 1 : array->strides[1];
    array->strides[1] *= PROA_CHANNEL_BLOCK;
}

/* Shows a device's kernel its arrays as it asked for them. */
static void adapt_arrays(const proa_context *context, const proa_step *step) {
    const proa_node *node = step->node;
    proa_dtype dtype = proa_kernel_dtype(context->plan->places[PROA_DEVICE], node);
    for (int i = 0; i < node->operand_count + node->result_count; i++) {
        bool is_index = node->op == &proa_op_gather && i > 0 && i < node->operand_count;
        if (node->op->only_moves && !is_index) context->arrays[i].dtype = dtype;
        if (step->is_blocked && proa_is_image(node, i))
            split_channels(&context->arrays[i], proa_node_value(node, i)->type.layout);
    }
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
    if (step->side == PROA_DEVICE) adapt_arrays(context, step);
    const char *weights = context->plan->store.weights;
    return (proa_launch){.node = node,
                         .operands = context->arrays,
                         .results = context->arrays + node->operand_count,
                         .dims = context->dims,
                         .state = step->state,
                         .threads = context->threads,
                         .operand_count = node->operand_count,
                         .result_count = node->result_count,
                         .packed = weights ? weights + step->packed : NULL,
                         .device = context->plan->places[step->side]->context};
}
