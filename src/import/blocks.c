/* The blocks that ops hold, and the variables that those share with what is around them. */
#include "import/translation.h"

void proa_share(proa_translation *t, const proa_program_op *op, proa_variable *v) {
    proa_op_notes *notes = proa_notes_on(t, op);
    for (int i = 0; i < notes->shared_count; i++)
        if (notes->shared[i] == v) return;
    proa_variable **shared = notes->shared_count < PROA_MAX_LIST
                                 ? proa_scratch_grow(&t->variables, notes->shared,
                                                     notes->shared_count, sizeof(proa_variable *))
                                 : proa_graph_fail(t->variables.graph, PROA_UNSUPPORTED,
                                                   "a block sets over %d variables", PROA_MAX_LIST);
    if (!shared) return;
    notes->shared = shared;
    shared[notes->shared_count++] = v;
}

static proa_variable *shared_variable(const proa_call *call, int index) {
    return proa_notes_on(call->translation, call->op)->shared[index];
}

proa_value *proa_call_shared(proa_call *call, int index) {
    proa_variable *v = shared_variable(call, index);
    if (proa_is_set(v)) return proa_own_tensor(&call->translation->variables, v);
    if (!v->view) return NULL;
    return PROA_REFUSE(call, "the view '%s' is made in a block and read outside it", v->name);
}

const proa_program_block *proa_call_block_at(proa_call *call, size_t index) {
    if (index >= call->op->block_count) return PROA_INVALID(call, "a block is missing");
    return &call->translation->variables.program->blocks[call->op->first_block + index];
}

size_t proa_call_yield_count(const proa_call *call, const proa_program_block *block) {
    const proa_program_op *op = call->op;
    return block->results.count +
           (op->result_count ? proa_slot_width(op->results) - op->results->count : 0);
}

proa_value **proa_call_block_results(proa_call *call, size_t own) {
    size_t count = own + (size_t)call->shared_count;
    call->results = (proa_list){proa_call_values(call, count), (int)count};
    return call->results.items;
}

/* What a block takes or gives is a copy, which would miss what is written to the view later. */
static void refuse_views(proa_call *call, const proa_slot *slot) {
    for (size_t i = 0; i < slot->count; i++) {
        const proa_variable *v =
            proa_variable_meant(&call->translation->variables, slot->variables[i]);
        bool has_view = v && v->view;
        for (int j = 0; v && v->members && j < v->tensors.count; j++)
            has_view = has_view || v->members[j]->view;
        if (has_view)
            PROA_REFUSE(call,
                        "the view '%s' is carried by a loop or given by a block; assign it to a "
                        "tensor first",
                        slot->variables[i]);
    }
}

static void take_arguments(proa_call *call, const proa_slot *slot, proa_value *const *arguments) {
    proa_variables *variables = &call->translation->variables;
    for (size_t i = 0; i < slot->count; i++) {
        proa_variable *v = proa_variable_named(variables, slot->variables[i]);
        *proa_to_change(variables, v) = (proa_variable){.name = v->name};
    }
    size_t own = proa_slot_width(slot);
    proa_write_slot(variables, slot, (proa_list){(proa_value **)arguments, (int)own});
    for (int i = 0; i < call->shared_count; i++)
        proa_to_change(variables, shared_variable(call, i))->tensors =
            proa_list_of_one(variables, arguments[own + i]);
}

static void give_results(proa_call *call, const proa_program_block *block, proa_value **results) {
    proa_variables *variables = &call->translation->variables;
    refuse_views(call, &block->results);
    const proa_list *yields = proa_read_slot(variables, &block->results);
    size_t own = proa_call_yield_count(call, block);
    variables->listed_tensors += (int64_t)(own - block->results.count);
    if (yields && (size_t)yields->count != own)
        PROA_INVALID(call, "a block gives %d tensors, not %zu", yields->count, own);
    for (size_t i = 0; i < own; i++)
        results[i] = yields && !proa_call_failed(call) ? yields->items[i] : NULL;
    for (int i = 0; i < call->shared_count; i++) results[own + i] = proa_call_shared(call, i);
}

/* Undoes what a block changed, and shares each of those variables that was set before it. */
static void leave_block(proa_call *call, proa_change *mark) {
    proa_translation *t = call->translation;
    for (const proa_change *change = proa_close_scope(&t->variables, mark);
         change != mark && !proa_call_failed(call); change = change->earlier) {
        proa_variable *v = change->changed;
        if (change->moved && (proa_is_set(v) || v->view))
            PROA_REFUSE(call, "a block moves or reshapes the view '%s', which is from outside it",
                        v->name);
        if (proa_is_set(v)) proa_share(t, call->op, v);
    }
    if (proa_notes_on(t, call->op)->shared_count > call->shared_count)
        proa_graph_fail(call->graph, PROA_INTERNAL, "start again");
}

void proa_call_block(proa_call *call, size_t index, proa_value *const *arguments,
                     proa_value **results) {
    proa_translation *t = call->translation;
    const proa_program_block *block = proa_call_block_at(call, index);
    if (t->depth == PROA_MAX_NESTING) PROA_REFUSE(call, PROA_TOO_DEEP, PROA_MAX_NESTING);
    if (block && block->arguments.count && !arguments) PROA_INVALID(call, "a branch has arguments");
    if (!block || proa_call_failed(call)) return;
    if (block->arguments.count && call->op->operand_count) refuse_views(call, call->op->operands);

    proa_change *mark = proa_open_scope(&t->variables);
    const char *origin = call->graph->origin;
    if (arguments) take_arguments(call, &block->arguments, arguments);
    t->depth++;
    proa_translate_ops(t, block->first);
    t->depth--;
    call->graph->origin = origin;
    give_results(call, block, results);
    leave_block(call, mark);
}
