#include "exec/context.h"

#include "exec/streams.h"

#include <stdlib.h>

proa_code proa_context_from_plan(const proa_plan *plan, int threads, proa_context **out_context,
                                 proa_error *error) {
    const proa_graph *graph = plan->graph;
    proa_context *c = calloc(1, sizeof *c);
    *out_context = NULL;
    if (!c) return proa_fail_memory(error);
    c->plan = plan;
    c->threads = threads;
    proa_context_set_limits(c, plan->max_memory, plan->timeout);
    c->run.symbols = PROA_NEW(&c->heap, int64_t, (size_t)graph->dims.symbol_count);
    c->dims = PROA_NEW(&c->heap, int64_t, (size_t)graph->dims.count);
    c->slots = PROA_NEW(&c->heap, proa_buffer_slot, (size_t)plan->buffer_count);
    c->bindings = PROA_NEW(&c->heap, proa_binding, (size_t)graph->dims.last_stage + 1);
    c->arrays = PROA_NEW(&c->heap, proa_array, (size_t)plan->most_arrays);
    c->outputs = PROA_NEW(&c->heap, proa_tensor, (size_t)graph->body.output_count);
    c->timings = PROA_NEW(&c->heap, proa_timing, (size_t)plan->step_count);
    c->bands = PROA_NEW(&c->heap, proa_band_memory, (size_t)plan->step_count);
    if (!c->run.symbols || !c->dims || !c->slots || !c->bindings || !c->arrays || !c->outputs ||
        !c->timings || !c->bands) {
        proa_context_free(c);
        return proa_fail_memory(error);
    }
    for (int lane = 0; lane < plan->lane_count; lane++)
        c->arenas[lane].side = plan->lanes[lane].side;
    for (int i = 0; i < plan->buffer_count; i++) {
        const proa_buffer *buffer = &plan->buffers[i];
        bool is_weight = buffer->side && buffer->owner->is_constant && plan->store.weights;
        c->slots[i].address =
            is_weight ? plan->store.weights + buffer->staged : buffer->owner->data;
        c->slots[i].block.side = buffer->side;
    }
    if (proa_open_streams(c, error)) {
        proa_context_free(c);
        return error->code;
    }
    *out_context = c;
    return PROA_OK;
}

void proa_context_free(proa_context *context) {
    if (!context) return;
    proa_context_trim(context);
    proa_close_streams(context);
    proa_heap_free(&context->heap);
    free(context);
}

static void release_block(proa_context *context, proa_block *block) {
    proa_budget_give_back(&context->run.budget, block->size);
    proa_device_release(context->plan->places[block->side], block->memory, block->size);
    *block = (proa_block){.side = block->side};
}

proa_code proa_reserve_block(proa_context *context, proa_block *block, int64_t size,
                             proa_error *error) {
    if (block->memory && (size_t)size <= block->size) return PROA_OK;
    release_block(context, block);
    const proa_device *device = context->plan->places[block->side];
    void *memory;
    if (!proa_budget_take(&context->run.budget, (size_t)size)) return proa_fail_memory(error);
    if (size >= PROA_LARGEST_BLOCK || proa_device_allocate(device, (size_t)size, &memory, NULL)) {
        proa_budget_give_back(&context->run.budget, (size_t)size);
        return proa_fail(error, PROA_NO_MEMORY, "out of memory: these inputs need %.0f MB on %s",
                         (double)size / 1e6, device->name);
    }
    block->memory = memory;
    block->size = (size_t)size;
    return PROA_OK;
}

void proa_context_trim(proa_context *context) {
    for (int lane = 0; lane < context->plan->lane_count; lane++)
        release_block(context, &context->arenas[lane]);
    for (int i = 0; context->slots && i < context->plan->buffer_count; i++)
        release_block(context, &context->slots[i].block);
    proa_run_reset(&context->run, false);
    context->has_outputs = false;
}

size_t proa_context_memory(const proa_context *context) {
    return context->run.budget.bytes;
}

void proa_context_set_limits(proa_context *context, size_t max_memory, double timeout) {
    context->max_memory = max_memory;
    context->timeout = timeout;
}

void proa_context_set_threads(proa_context *context, int threads) {
    threads = (int)proa_limit(threads, 1, PROA_MAX_THREADS);
    if (threads != context->threads) context->bindings[0].version = 0; /* scratch depends on it */
    context->threads = threads;
}

void proa_context_set_interrupt(proa_context *context, bool (*should_stop)(void *user),
                                void *user) {
    context->should_stop = should_stop;
    context->interrupt_user = user;
}

void proa_context_set_output_allocator(proa_context *context, proa_output_allocator *allocate,
                                       void *user) {
    context->allocate_output = allocate;
    context->allocator_user = user;
}

const proa_tensor *proa_context_output(const proa_context *context, size_t index) {
    bool exists = context->has_outputs && index < (size_t)context->plan->graph->body.output_count;
    return exists ? &context->outputs[index] : NULL;
}
