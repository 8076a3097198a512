/* Ifs. A value has one rank, but PyTorch exports squeeze(dim) of a size that it does not know as an
 * if whose branches differ in theirs. So where the condition follows from sizes, such an if keeps
 * just one branch, and each run checks that it would have taken that one.
 *
 * Which one is found by trying the rest of the program on it. A choice decides which inputs are
 * refused, and never a result. */
#include "import/translation.h"
#include "ops/control.h"
#include "ops/math.h"

typedef struct branch {
    proa_call *call;
    size_t index;
    proa_value **results; /* once it has been built */
} branch;

/* The legacy form has no second block: there the shared variables keep their values. */
static void build_branch(proa_graph *graph, proa_value *const *arguments, proa_value **results,
                         void *user) {
    branch *b = user;
    if (b->index < b->call->op->block_count)
        proa_call_block(b->call, b->index, arguments, results);
    else
        for (int i = 0; i < b->call->shared_count; i++) results[i] = proa_call_shared(b->call, i);
    if (!graph->error.code) b->results = results;
}

static bool differ_in_rank(const branch *first, const branch *second) {
    for (int i = 0; first->results && second->results && i < first->call->results.count; i++) {
        const proa_value *a = first->results[i], *b = second->results[i];
        if (a && b && a->type.rank != b->type.rank) return true;
    }
    return false;
}

/* Returns false if one branch has been chosen instead. */
static bool build_both(proa_call *call) {
    proa_translation *t = call->translation;
    branch first = {call, 0}, second = {call, 1};
    proa_build_if(call->graph, call->x, build_branch, &first, &second, call->results.items,
                  call->results.count);
    bool tests_sizes = call->x->producer && call->x->producer->op == &proa_op_dims;
    if (call->graph->error.code != PROA_UNSUPPORTED || !tests_sizes || call->op->block_count != 2 ||
        !differ_in_rank(&first, &second))
        return true;
    t->must_choose = true;
    if (!t->may_choose) return true;
    call->graph->error.code = PROA_OK;
    proa_op_notes *notes = proa_notes_on(t, call->op);
    notes->kept = PROA_FIRST_BRANCH;
    notes->earlier_choice = t->last_choice;
    t->last_choice = notes;
    return false;
}

static void build_kept(proa_call *call) {
    proa_graph *graph = call->graph;
    bool is_first = proa_notes_on(call->translation, call->op)->kept == PROA_FIRST_BRANCH;
    proa_require(graph, proa_dim_of(graph, proa_cast(graph, call->x, PROA_I64)), PROA_EQUAL,
                 proa_dim_constant(call->dims, is_first),
                 "its branches differ in rank, so only one was compiled, and for these sizes its "
                 "condition is wrong");
    proa_build_if(graph, proa_scalar(graph, PROA_BOOL, is_first), build_branch, &(branch){call, 0},
                  &(branch){call, 1}, call->results.items, call->results.count);
}

proa_value *proa_call_if(proa_call *call) {
    const proa_program_block *then = proa_call_block_at(call, 0);
    if (!then) return NULL;
    size_t count =
        call->op->block_count > 1 ? proa_call_yield_count(call, proa_call_block_at(call, 1)) : 0;
    if (count != proa_call_yield_count(call, then))
        return PROA_INVALID(call, "the branches differ in their number of results");
    if (!proa_call_block_results(call, count)) return NULL;
    bool is_chosen = proa_notes_on(call->translation, call->op)->kept != PROA_BOTH_BRANCHES;
    if ((is_chosen && !call->x->data) || !build_both(call)) build_kept(call);
    return NULL;
}

/* ---- Choosing ---- */

typedef struct trial {
    proa_translation *translation;
    const proa_program_op *first;
    bool minds_ranks; /* that the outputs are declared with */
} trial;

static void build_the_rest(proa_graph *graph, void *user) {
    const trial *attempt = user;
    proa_variables *variables = &attempt->translation->variables;
    const proa_declarations *outputs = &variables->program->outputs;
    proa_change *mark = proa_open_scope(variables);
    proa_translate_ops(attempt->translation, attempt->first);
    for (size_t i = 0; attempt->minds_ranks && i < outputs->count; i++) {
        const proa_tensor *declared = &outputs->items[i].tensor;
        const proa_value *value = proa_read_tensor(variables, outputs->items[i].variable);
        if (value && declared->dtype != PROA_NO_DTYPE && declared->rank != value->type.rank)
            proa_graph_fail(graph, PROA_BAD_MODEL, "an output has another rank");
    }
    proa_close_scope(variables, mark);
}

static void forget_last_choice(proa_translation *t) {
    t->last_choice->kept = PROA_BOTH_BRANCHES;
    t->last_choice = t->last_choice->earlier_choice;
}

/* The latest choice is the first to be doubted. Leaves none if it finds no set that will do. */
static bool search(trial attempt) {
    enum { MOST_VALUES = PROA_MAX_TENSORS / 8 }; /* in the trials after which it gives up */
    proa_translation *t = attempt.translation;
    proa_graph *graph = t->variables.graph;
    int first_value = graph->value_count;
    while (!proa_can_build(graph, build_the_rest, &attempt)) {
        bool gives_up = graph->error.code || graph->value_count - first_value > MOST_VALUES;
        while (t->last_choice && (gives_up || t->last_choice->kept == PROA_SECOND_BRANCH))
            forget_last_choice(t);
        if (!t->last_choice) return false;
        t->last_choice->kept = PROA_SECOND_BRANCH;
    }
    return true;
}

bool proa_choose_branches(proa_translation *t, const proa_program_op *failed) {
    proa_error *error = &t->variables.graph->error;
    if (!t->must_choose || error->code != PROA_UNSUPPORTED || !failed->block_count) return false;
    error->code = PROA_OK;
    t->may_choose = true;
    if (!search((trial){t, failed, true})) search((trial){t, failed, false});
    return true;
}
