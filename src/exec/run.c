/* The run: stage after stage, through branches and loops. */
#include "base/rehearsal.h"
#include "base/system.h"
#include "device/job.h"
#include "exec/bands.h"
#include "exec/courier.h"
#include "exec/streams.h"

#include <string.h>

static proa_code run_region(proa_context *context, const proa_region *region);

static proa_code time_out(proa_context *context) {
    proa_error late;
    proa_fail_late(&context->run.budget, &late);
    return proa_abandon_run(context, &late);
}

static proa_code poll_interrupt(proa_context *context) {
    if (proa_is_late(&context->run.budget)) return time_out(context);
    if (!context->should_stop || !context->should_stop(context->interrupt_user)) return PROA_OK;
    static const proa_error cancelled = {PROA_CANCELLED, "the run was cancelled"};
    return proa_abandon_run(context, &cancelled);
}

/* ---- Memory ---- */

char *proa_address_of(const proa_context *context, const proa_value *value) {
    const proa_location *location = &context->plan->locations[value->id];
    char *address = context->slots[location->buffer].address;
    int64_t offset = context->dims[location->offset->index];
    /* An array that is empty, or was packed at load, still gets an address that is valid. */
    for (int axis = 0; offset && axis < value->type.rank; axis++)
        if (!context->dims[value->type.dims[axis]->index]) offset = 0;
    return address ? address + offset : context->arenas[proa_side_of(context->plan, value)].memory;
}

static int64_t bytes_of(const proa_context *context, const proa_type *type) {
    int64_t bytes = (int64_t)proa_dtype_size(type->dtype);
    for (int axis = 0; axis < type->rank; axis++) bytes *= context->dims[type->dims[axis]->index];
    return bytes;
}

/* In a loop sizes often creep up, so past stage 0 a block at least doubles. Under a budget,
 * nothing is taken to spare. */
static proa_code reserve(proa_context *context, int stage, proa_block *block, int64_t size) {
    if (stage && !context->max_memory && (size_t)size > block->size)
        size = proa_max(size, 2 * (int64_t)block->size);
    return proa_reserve_block(context, block, size, context->run.error);
}

static proa_code place_kept(proa_context *context, int stage, int index) {
    const proa_buffer *buffer = &context->plan->buffers[index];
    proa_buffer_slot *slot = &context->slots[index];
    int64_t size = proa_buffer_size(context, index);
    if (buffer->output < 0 || !context->allocate_output) {
        PROA_TRY(reserve(context, stage, &slot->block, size));
        slot->address = slot->block.memory;
    }
    if (buffer->output < 0) return PROA_OK;

    const proa_type *type = &buffer->owner->type;
    proa_tensor *tensor = &context->outputs[buffer->output];
    *tensor = (proa_tensor){.dtype = type->dtype, .rank = type->rank};
    for (int axis = 0; axis < type->rank; axis++)
        tensor->shape[axis] = context->dims[type->dims[axis]->index];
    if (context->allocate_output) {
        if (!proa_budget_take(&context->run.budget, (size_t)size))
            return proa_fail_memory(context->run.error);
        context->lent_bytes += (size_t)size;
        slot->address = context->allocate_output(context->allocator_user, (size_t)buffer->output,
                                                 tensor, (size_t)size);
    }
    if ((tensor->data = slot->address)) return PROA_OK;
    return proa_fail(context->run.error, PROA_NO_MEMORY, "there is no memory for output '%s' on %s",
                     context->plan->graph->body.outputs[buffer->output].name,
                     context->plan->places[buffer->side]->name);
}

/* What earlier runs left must not count against this one, so it goes if it might be in the way. */
static void make_room(proa_context *context) {
    const proa_plan *plan = context->plan;
    double bytes = (double)proa_context_memory(context);
    for (int lane = 0; lane < plan->lane_count; lane++)
        bytes += (double)proa_max(
            context->bindings->arena_size[lane] - (int64_t)context->arenas[lane].size, 0);
    for (int i = 0; i < plan->stages->kept.count; i++) {
        int buffer = plan->stages->kept.items[i];
        bytes += (double)proa_max(
            proa_buffer_size(context, buffer) - (int64_t)context->slots[buffer].block.size, 0);
    }
    if (bytes > (double)context->max_memory || plan->graph->dims.last_stage)
        proa_context_trim(context);
}

/* A broadcast takes no memory, but a kernel's time goes by its size all the same. */
static proa_code afford_broadcasts(proa_context *context, const proa_node *node) {
    for (int i = 0; i < node->operand_count; i++) {
        const proa_value *x = node->operands[i];
        int64_t bytes = bytes_of(context, &x->type);
        const proa_buffer *buffer = &context->plan->buffers[context->plan->locations[x->id].buffer];
        if ((size_t)bytes <= context->max_memory || bytes <= context->dims[buffer->bytes->index])
            continue;
        proa_error cause;
        context->run.budget.wanted_bytes = (size_t)bytes;
        proa_fail(&cause, PROA_NO_MEMORY, "%s: a broadcast is too large", node->origin);
        return proa_abandon_run(context, &cause);
    }
    return PROA_OK;
}

static proa_code enter_stage(proa_context *context, int index) {
    const proa_stage *stage = &context->plan->stages[index];
    PROA_TRY(proa_bind_stage(context, index, context->run.error));
    const proa_binding *binding = &context->bindings[index];
    for (int lane = 0; lane < context->plan->lane_count; lane++) {
        /* A slightly smaller input can have larger tiles, so a new arena has spare scratch. */
        int64_t size = binding->arena_size[lane];
        if (!context->max_memory && (size_t)size > context->arenas[lane].size)
            size += size - binding->scratch[lane];
        PROA_TRY(reserve(context, index, &context->arenas[lane], size));
    }
    for (int i = 0; i < stage->temporaries.count; i++) {
        int buffer = stage->temporaries.items[i];
        proa_buffer_slot *slot = &context->slots[buffer];
        slot->address = context->arenas[context->plan->buffers[buffer].lane].memory + slot->offset;
    }
    for (int i = 0; i < stage->kept.count; i++)
        PROA_TRY(place_kept(context, index, stage->kept.items[i]));
    return PROA_OK;
}

/* ---- Control flow ---- */

static bool is_true(const proa_context *context, const proa_value *condition) {
    return *proa_address_of(context, condition);
}

/* Gives the symbols that a value has from `stage` on the sizes of another value. */
static void take_shape(proa_context *context, const proa_value *to, const proa_value *from,
                       int stage) {
    for (int axis = 0; axis < to->type.rank; axis++)
        if (to->type.dims[axis]->stage >= stage)
            proa_set_symbol(&context->run, to->type.dims[axis],
                            context->dims[from->type.dims[axis]->index]);
}

static void pass_on(proa_context *context, const proa_value *to, const proa_value *from,
                    int stage) {
    take_shape(context, to, from, stage);
    proa_slot_of(context, to)->address = proa_address_of(context, from);
}

static void pass_operands(proa_context *context, const proa_region *region) {
    for (int i = 0; i < region->input_count; i++)
        pass_on(context, region->inputs[i], region->owner->operands[region->first_operand + i],
                region->stage);
}

static proa_code run_if(proa_context *context, const proa_node *node) {
    const proa_region *branch = node->regions[!is_true(context, node->operands[0])];
    pass_operands(context, branch);
    PROA_TRY(run_region(context, branch));
    for (int i = 0; i < branch->output_count; i++)
        pass_on(context, node->results[i], branch->outputs[i].value, node->next_stage);
    return PROA_OK;
}

/* A carried value that the body updates in place gets memory that the loop may write. */
static proa_code copy_if_updated(proa_context *context, const proa_region *body, int index) {
    const proa_value *next = body->outputs[1 + index].value,
                     *first = body->owner->operands[1 + index];
    proa_buffer_slot *slot = proa_slot_of(context, body->inputs[index]);
    if (next == body->inputs[index] || proa_slot_of(context, next) != slot) return PROA_OK;
    int64_t size = bytes_of(context, &first->type);
    PROA_TRY(reserve(context, body->stage, &slot->block, size));
    const char *before = slot->address;
    slot->address = slot->block.memory;
    return proa_device_copy(context->plan->places[slot->block.side], PROA_WITHIN_DEVICE,
                            slot->address, before, (size_t)size, context->run.error);
}

/* The next value's block becomes the carried one, and the next turn writes over the old one. */
static void carry(proa_context *context, const proa_region *body, int index) {
    const proa_value *argument = body->inputs[index], *next = body->outputs[1 + index].value;
    proa_buffer_slot *to = proa_slot_of(context, argument), *from = proa_slot_of(context, next);
    pass_on(context, argument, next, body->stage);
    proa_block spare = to->block;
    to->block = from->block;
    from->block = spare;
}

static proa_code run_while(proa_context *context, const proa_node *node) {
    const proa_region *body = node->regions[0];
    bool takes_turns = is_true(context, node->operands[0]);
    if (takes_turns) pass_operands(context, body);
    for (int i = 0; takes_turns && i < body->carried_count; i++)
        PROA_TRY(copy_if_updated(context, body, i));
    for (bool again = takes_turns; again;) {
        PROA_TRY(poll_interrupt(context));
        PROA_TRY(run_region(context, body));
        again = is_true(context, body->outputs[0].value);
        for (int i = 0; again && i < body->carried_count; i++) carry(context, body, i);
    }
    for (int i = 0; i < body->carried_count; i++)
        pass_on(context, node->results[i],
                takes_turns ? body->outputs[1 + i].value : node->operands[1 + i], node->next_stage);
    return PROA_OK;
}

static proa_code run_control(proa_context *context, const proa_node *node) {
    PROA_TRY(poll_interrupt(context));
    return (node->op == &proa_op_if ? run_if : run_while)(context, node);
}

/* ---- Steps ---- */

static void launch_kernel(proa_context *context, const proa_step *step, int stage) {
    proa_launch launch = proa_bind_step(context, step);
    /* Another rank's part may not be empty. */
    if (!proa_has_work(&launch) && !step->node->op->is_collective) return;
    /* At the very end, where a sanitizer sees an overrun. */
    const proa_binding *binding = &context->bindings[stage];
    const proa_block *arena = &context->arenas[step->lane];
    launch.scratch = arena->memory + arena->size -
                     (binding->arena_size[step->lane] - binding->scratch[step->lane]);
    launch.stream = context->streams[step->lane];
    launch.run = &context->run;
    for (int i = 0; i < step->node->operand_count + step->node->result_count; i++)
        context->arrays[i].data = proa_address_of(context, proa_node_value(step->node, i));
    if (step->lane && step->lane == context->plan->exchange_lane)
        proa_courier_send(step->kernel, &launch);
    else
        step->kernel->run(&launch);
}

static void count_launch(proa_context *context, int index, int64_t start) {
    proa_timing *timing = &context->timings[index];
    if (!timing->launches++) timing->start_ns = start - context->start_ns;
}

static proa_code run_step(proa_context *context, int index, int stage) {
    const proa_step *step = &context->plan->steps[index];
    PROA_TRY(poll_interrupt(context));
    if (context->max_memory) PROA_TRY(afford_broadcasts(context, step->node));
    if (step->waits.count) PROA_TRY(proa_await_events(context, step));
    int64_t start = context->is_profiling ? proa_rehearsed_now_ns() : 0;
    launch_kernel(context, step, stage);
    if (context->is_profiling) {
        PROA_TRY(proa_join_lanes(context, 1U << step->lane)); /* or only queueing would be timed */
        context->timings[index].duration_ns += proa_rehearsed_now_ns() - start;
        count_launch(context, index, start);
    }
    if (step->event >= 0) PROA_TRY(proa_record_event(context, step));
    return proa_check_kernels(context);
}

/* A profile shows the layers one after another, each with the time of all its bands. */
static proa_code run_cascade(proa_context *context, int first, int end) {
    PROA_TRY(poll_interrupt(context));
    int64_t start = context->is_profiling ? proa_rehearsed_now_ns() : 0;
    proa_run_bands(context, first);
    for (int index = first; context->is_profiling && index < end; index++) {
        count_launch(context, index, start);
        start += context->timings[index].duration_ns;
    }
    return proa_check_kernels(context);
}

static proa_code run_region(proa_context *context, const proa_region *region) {
    const proa_plan *plan = context->plan;
    int index = region->stage;
    do {
        const proa_stage *stage = &plan->stages[index];
        int step = stage->first_step, end = step + stage->step_count;
        PROA_TRY(enter_stage(context, index));
        for (int count; step < end && plan->steps[step].kernel; step += count) {
            count = proa_steps_at_once(context, step);
            PROA_TRY(count > 1 ? run_cascade(context, step, step + count)
                               : run_step(context, step, index));
        }
        if (stage->joins) PROA_TRY(proa_join_lanes(context, stage->joins));
        if (step < end) PROA_TRY(run_control(context, plan->steps[step].node));
        index = stage->step_count ? plan->steps[end - 1].node->next_stage : 0;
    } while (index);
    return PROA_OK;
}

static proa_code run_model(proa_context *context, const proa_tensor *inputs, size_t input_count) {
    const proa_region *body = &context->plan->graph->body;
    PROA_TRY(proa_bind_inputs(context, inputs, input_count, context->run.error));
    for (size_t i = 0; i < input_count; i++) {
        int buffer = context->plan->locations[body->inputs[i]->id].buffer;
        int update = context->plan->buffers[buffer].output;
        context->slots[buffer].address = inputs[i].data;
        if (update >= 0) context->outputs[update] = inputs[i];
    }
    if (context->max_memory) make_room(context);
    return run_region(context, body);
}

static proa_code run_in_job(proa_context *context, const proa_tensor *inputs, size_t input_count) {
    PROA_TRY(proa_job_begin_run(context->run.error));
    return proa_job_end_run(run_model(context, inputs, input_count), context->run.error);
}

proa_code proa_run(proa_context *context, const proa_tensor *inputs, size_t input_count,
                   proa_error *error) {
    context->run.error = PROA_ERROR_OR_SPARE(error);
    context->run.has_failed = false;
    proa_budget_start(&context->run.budget, context->max_memory, context->timeout);
    if (context->is_profiling) {
        memset(context->timings, 0, (size_t)context->plan->step_count * sizeof *context->timings);
        context->start_ns = proa_now_ns();
    }
    proa_code code =
        (context->plan->has_collectives ? run_in_job : run_model)(context, inputs, input_count);
    if (code) proa_blame_budget(&context->run.budget, context->run.error);
    proa_budget_give_back(&context->run.budget, context->lent_bytes);
    context->lent_bytes = 0;
    proa_run_reset(&context->run, true);
    /* Some symbols may be newer than their stage's dims. All other stages rest on the first. */
    if (code) context->bindings[0].version = 0;
    context->has_outputs = !code;
    context->has_timings = !code && context->is_profiling;
    return code;
}
