#include "exec/context.h"

#include "base/system.h"
#include "graph/run.h"

#include <stdlib.h>

/* More than any machine has, and small enough that sums of such sizes cannot overflow. */
#define LARGEST_ARENA ((int64_t)1 << 50)

proa_code proa_context_from_plan(const proa_plan *plan, int threads, proa_context **out_context,
                                 proa_error *error) {
    const proa_graph *graph = plan->graph;
    proa_context *c = calloc(1, sizeof *c);
    *out_context = NULL;
    if (!c) return proa_fail_memory(error);
    c->plan = plan;
    c->threads = threads;
    c->symbols = PROA_NEW(&c->heap, int64_t, (size_t)graph->dims.symbol_count);
    c->dims = PROA_NEW(&c->heap, int64_t, (size_t)graph->dims.count);
    c->offsets = PROA_NEW(&c->heap, int64_t, (size_t)plan->buffer_count);
    c->addresses = PROA_NEW(&c->heap, char *, (size_t)plan->buffer_count);
    c->arrays = PROA_NEW(&c->heap, proa_array, (size_t)plan->most_arrays);
    c->outputs = PROA_NEW(&c->heap, proa_tensor, (size_t)graph->output_count);
    c->timings = PROA_NEW(&c->heap, proa_timing, (size_t)plan->step_count);
    if (!c->symbols || !c->dims || !c->offsets || !c->addresses || !c->arrays || !c->outputs ||
        !c->timings) {
        proa_context_free(c);
        return proa_fail_memory(error);
    }
    for (int i = 0; i < plan->buffer_count; i++) c->addresses[i] = plan->buffers[i].owner->data;
    *out_context = c;
    return PROA_OK;
}

void proa_context_free(proa_context *context) {
    if (!context) return;
    proa_context_trim(context);
    proa_heap_free(&context->heap);
    free(context);
}

void proa_context_trim(proa_context *context) {
    if (context->arena) context->plan->store.device->release(context->arena, context->arena_size);
    context->arena = NULL;
    context->arena_size = 0;
    context->has_outputs = false;
}

size_t proa_context_memory(const proa_context *context) {
    return context->arena_size;
}

void proa_context_set_output_allocator(proa_context *context, proa_output_allocator *allocate,
                                       void *user) {
    context->allocate_output = allocate;
    context->allocator_user = user;
}

const proa_tensor *proa_context_output(const proa_context *context, size_t index) {
    bool exists = context->has_outputs && index < (size_t)context->plan->graph->output_count;
    return exists ? &context->outputs[index] : NULL;
}

/* ---- Memory for one run ---- */

static int64_t buffer_size(const proa_context *context, int buffer) {
    return context->dims[context->plan->buffers[buffer].bytes->index];
}

static int64_t end_of(int64_t offset, int64_t size) {
    return proa_round_up(proa_min(offset + proa_min(size, LARGEST_ARENA), LARGEST_ARENA),
                         PROA_CACHE_LINE);
}

/* Returns where the last buffer ends. */
static int64_t stack_buffers(proa_context *context) {
    const proa_plan *plan = context->plan;
    int64_t *offsets = context->offsets, top = 0;
    for (int t = 0; t < plan->temporary_count; t++) {
        int index = plan->temporaries[t];
        const proa_buffer *buffer = &plan->buffers[index];
        offsets[index] = 0;
        for (int i = 0; i < buffer->beneath_count; i++) {
            int under = buffer->beneath[i];
            offsets[index] =
                proa_max(offsets[index], end_of(offsets[under], buffer_size(context, under)));
        }
        top = proa_max(top, end_of(offsets[index], buffer_size(context, index)));
    }
    for (int i = 0; i < plan->graph->output_count && !context->allocate_output; i++) {
        int index = plan->graph->input_count + i;
        offsets[index] = top;
        top = end_of(top, buffer_size(context, index));
    }
    return top;
}

static int64_t largest_scratch(const proa_context *context) {
    int64_t largest = 0;
    for (int i = 0; i < context->plan->step_count; i++) {
        const proa_step *step = &context->plan->steps[i];
        if (!step->kernel->scratch_size) continue;
        proa_launch launch = proa_bind_step(context, step);
        if (proa_array_count(launch.results))
            largest = proa_max(largest, (int64_t)step->kernel->scratch_size(&launch));
    }
    return largest;
}

/* A slightly smaller input can be cut into larger tiles, so a new arena has scratch to spare. */
static proa_code reserve_arena(proa_context *context, int64_t buffers, int64_t scratch,
                               proa_error *error) {
    if (context->arena && (size_t)(buffers + scratch) <= context->arena_size) return PROA_OK;
    proa_context_trim(context);
    int64_t size = buffers + 2 * scratch;
    if (size < LARGEST_ARENA) context->arena = context->plan->store.device->allocate((size_t)size);
    if (!context->arena)
        return proa_fail(error, PROA_NO_MEMORY, "out of memory: these inputs need %.0f MB",
                         (double)size / 1e6);
    context->arena_size = (size_t)size;
    return PROA_OK;
}

static proa_code place_output(proa_context *context, int index, proa_error *error) {
    const proa_output *output = &context->plan->graph->outputs[index];
    const proa_type *type = &output->value->type;
    int buffer = context->plan->graph->input_count + index;
    proa_tensor *tensor = &context->outputs[index];
    *tensor = (proa_tensor){.dtype = type->dtype, .rank = type->rank};
    for (int axis = 0; axis < type->rank; axis++)
        tensor->shape[axis] = context->dims[type->dims[axis]->index];
    tensor->data = context->addresses[buffer] =
        !context->allocate_output
            ? context->arena + context->offsets[buffer]
            : context->allocate_output(context->allocator_user, (size_t)index, tensor,
                                       (size_t)buffer_size(context, buffer));
    if (tensor->data) return PROA_OK;
    return proa_fail(error, PROA_NO_MEMORY, "there is no memory for output '%s'", output->name);
}

/* ---- Running ---- */

static void run_step(proa_context *context, const proa_step *step, void *scratch,
                     proa_run_state *run) {
    proa_launch launch = proa_bind_step(context, step);
    if (!proa_array_count(launch.results)) return;
    launch.scratch = scratch;
    launch.run = run;
    for (int i = 0; i < step->node->operand_count + step->node->result_count; i++) {
        const proa_location *location =
            &context->plan->locations[proa_node_value(step->node, i)->id];
        proa_array *array = &context->arrays[i];
        char *address = context->addresses[location->buffer];
        int64_t offset = context->dims[location->offset->index];
        /* An array that is empty, or was packed at load, still gets an address that is valid. */
        array->data = address && proa_array_count(array)
                          ? address + offset * (int64_t)proa_dtype_size(array->dtype)
                          : scratch;
    }
    step->kernel->run(&launch);
}

proa_code proa_run(proa_context *context, const proa_tensor *inputs, size_t input_count,
                   proa_error *error) {
    error = PROA_ERROR_OR_SPARE(error);
    const proa_plan *plan = context->plan;
    int64_t run_start = context->is_profiling ? proa_now_ns() : 0;
    context->has_outputs = context->has_timings = false;
    PROA_TRY(proa_bind(context, inputs, input_count, error));

    int64_t buffers = stack_buffers(context);
    int64_t scratch_size = buffers < LARGEST_ARENA ? end_of(0, largest_scratch(context)) : 0;
    PROA_TRY(reserve_arena(context, buffers, scratch_size, error));
    char *scratch = context->arena + context->arena_size - scratch_size;
    for (size_t i = 0; i < input_count; i++) context->addresses[i] = inputs[i].data;
    for (int i = 0; i < plan->graph->output_count; i++) PROA_TRY(place_output(context, i, error));
    for (int i = 0; i < plan->temporary_count; i++)
        context->addresses[plan->temporaries[i]] =
            context->arena + context->offsets[plan->temporaries[i]];

    proa_run_state run = {.error = error};
    for (int i = 0; i < plan->step_count; i++) {
        int64_t start = context->is_profiling ? proa_now_ns() : 0;
        run_step(context, &plan->steps[i], scratch, &run);
        if (run.has_failed) return error->code;
        if (context->is_profiling)
            context->timings[i] = (proa_timing){start - run_start, proa_now_ns() - start};
    }
    context->has_outputs = true;
    context->has_timings = context->is_profiling;
    return PROA_OK;
}
