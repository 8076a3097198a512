#include "import/translate.h"

#include "import/translation.h"
#include "ops/sparse.h"

#include <assert.h>
#include <string.h>

/* ---- Arguments ---- */

/* A lone tensor that is absent counts as not given. */
static void check_members(proa_call *call, proa_argument *argument) {
    const proa_list *list = argument->tensors;
    for (int i = 0; list && i < list->count; i++)
        if (!list->items[i] && list->count == 1)
            *argument = (proa_argument){.name = argument->name};
        else if (!list->items[i])
            PROA_INVALID(call, "member %d of '%s' is absent", i, argument->name);
}

/* `entry` is "name=Alias|Alias", and is cut up. Marks each slot that it accounts for. */
static void bind_argument(proa_call *call, char *entry, const proa_slot *positional,
                          bool *is_known) {
    const proa_program_op *op = call->op;
    proa_variables *variables = &call->translation->variables;
    assert(call->argument_count < PROA_MAX_ARGUMENTS);
    proa_argument *argument = &call->arguments[call->argument_count++];
    argument->name = strsep(&entry, "=");
    if (positional) is_known[positional - op->operands] = true;
    const proa_slot *chosen = positional && positional->count ? positional : NULL;
    for (const char *alias = ""; alias != argument->name;) {
        alias = entry ? strsep(&entry, "|") : argument->name;
        const proa_slot *slot = proa_find_slot(op->operands, op->operand_count, alias);
        if (slot) is_known[slot - op->operands] = true;
        if (chosen || argument->attribute) continue;
        if (slot && slot->count)
            chosen = slot;
        else
            argument->attribute = proa_find_attribute(op, alias);
    }
    argument->slot = chosen;
    if (*argument->name == '_') return;
    if (chosen) argument->tensors = proa_read_slot(variables, chosen);
    if (argument->tensors && argument->tensors->count > 1)
        variables->listed_tensors += argument->tensors->count;
    if (strcmp(argument->name, "members") != 0) check_members(call, argument);
    if (!strcmp(argument->name, "x")) call->x = proa_arg_tensor(call, "x");
}

static char *copy_of(proa_variables *variables, const char *text) {
    char *copy = proa_scratch(variables, strlen(text) + 1, 1);
    return copy ? memcpy(copy, text, strlen(text) + 1) : NULL;
}

static void bind_arguments(proa_call *call) {
    const proa_program_op *op = call->op;
    proa_variables *variables = &call->translation->variables;
    char *operands = copy_of(variables, op->rule->operands);
    char *attributes = copy_of(variables, op->rule->attributes);
    bool *is_known = proa_scratch(variables, op->operand_count, sizeof(bool));
    if (!is_known) return;
    for (size_t i = 0; operands && *operands; i++) {
        bool is_positional = i < op->operand_count && !op->operands[i].name;
        bind_argument(call, strsep(&operands, " "), is_positional ? &op->operands[i] : NULL,
                      is_known);
    }
    while (attributes && *attributes) bind_argument(call, strsep(&attributes, " "), NULL, is_known);
    for (size_t i = 0; i < op->operand_count; i++) {
        const proa_slot *slot = &op->operands[i];
        if (slot->count && !is_known[i])
            PROA_REFUSE(call, "the operand '%s' is not supported",
                        slot->name ? slot->name : slot->variables[0]);
    }
}

/* Fills in the call. The translator's own result becomes the first of `more_results`. */
static void apply_rule(proa_translation *t, const proa_program_op *op, proa_call *call) {
    proa_graph *graph = t->variables.graph;
    *call = (proa_call){graph,
                        &graph->dims,
                        op,
                        op->rule->variant,
                        .translation = t,
                        .shared_count = proa_notes_on(t, op)->shared_count};
    bind_arguments(call);
    if (!graph->error.code) call->more_results[0] = op->rule->translate(call);
}

/* ---- Items ---- */

static const proa_slot *result_slot(const proa_program_op *op, size_t index) {
    if (op->result_count && !op->results[0].name)
        return index < op->result_count ? &op->results[index] : NULL;
    const char *name = op->rule->results;
    for (; index && *name; name++) index -= *name == ' ';
    size_t length = strcspn(name, " ");
    for (const proa_slot *slot = op->results; slot != op->results + op->result_count; slot++)
        if (strlen(slot->name) == length && !memcmp(slot->name, name, length)) return slot;
    return NULL;
}

static const proa_slot *slot_of(const proa_call *call, proa_item item) {
    for (int i = 0; item.operand && i < call->argument_count; i++)
        if (!strcmp(call->arguments[i].name, item.operand)) return call->arguments[i].slot;
    return item.operand ? NULL : result_slot(call->op, (size_t)item.result);
}

/* NULL if the tensor has none of its own. */
static proa_variable *variable_of(const proa_call *call, proa_item item) {
    const proa_slot *slot = slot_of(call, item);
    if (!slot || !slot->count || (slot->count > 1 && (size_t)item.index >= slot->count))
        return NULL;
    proa_variable *v = proa_variable_meant(&call->translation->variables,
                                           slot->variables[slot->count > 1 ? item.index : 0]);
    if (!v || slot->count > 1) return v;
    if (v->members) return item.index < v->tensors.count ? v->members[item.index] : NULL;
    return item.index == 0 && v->tensors.count <= 1 ? v : NULL;
}

proa_value *proa_call_held(proa_call *call, proa_item item) {
    proa_variable *v = variable_of(call, item);
    if (!v || !(v->view || proa_is_set(v))) return NULL;
    return proa_tensor_of(&call->translation->variables, v);
}

int64_t proa_call_birth(proa_call *call, proa_item item) {
    const proa_variable *v = variable_of(call, item);
    return v ? (v->view ? v->storage : v)->birth : 0;
}

/* ---- Results ---- */

static void add_alias(proa_call *call, const proa_alias *alias) {
    proa_variables *variables = &call->translation->variables;
    proa_variable *v = variable_of(call, alias->view), *base = variable_of(call, alias->base);
    if (v && !base) PROA_INVALID(call, "its storage is not named");
    if (!v || !base || v == base) return;
    proa_value *value = proa_tensor_of(variables, v);
    proa_value *whole = base->view ? NULL : proa_own_tensor(variables, base);
    if (!value || (!whole && !base->view) || proa_call_failed(call)) return;
    proa_view outer = whole ? proa_whole_view(call->graph, whole) : *base->view;
    if (!alias->view.operand) proa_to_change(variables, v)->tensors = (proa_list){0};
    proa_make_view(variables, v, whole ? base : base->storage,
                   proa_view_inside(call->graph, &outer, alias->offset, &value->type));
    if (alias->is_moved) proa_write_variable(variables, v, proa_list_of_one(variables, value));
}

static void give_other_name(proa_variables *variables, proa_variable *v, const char *name) {
    proa_variable *other = proa_variable_named(variables, name);
    if (other != v) proa_to_change(variables, other)->alias = v;
}

/* Packing tensors in a list, or unpacking them, makes no new ones. */
static void pass_on(proa_call *call, int count) {
    proa_variables *variables = &call->translation->variables;
    const proa_slot *slot = result_slot(call->op, 0);
    proa_variable **members = proa_scratch(variables, (size_t)count, sizeof(proa_variable *));
    if (!slot || !slot->count || !members || proa_call_failed(call)) return;
    proa_item item = call->passed_on;
    for (int i = 0; i < count; i++, item.index++)
        if (!(members[i] = variable_of(call, item))) return;
    if (slot->count < (size_t)count)
        proa_to_change(variables, proa_variable_named(variables, *slot->variables))->members =
            members;
    for (int i = 0; slot->count == (size_t)count && i < count; i++)
        give_other_name(variables, members[i], slot->variables[i]);
}

static void overwrite_operand(proa_call *call, proa_list value) {
    proa_variables *variables = &call->translation->variables;
    const proa_slot *operand = call->overwritten, *result = result_slot(call->op, 0);
    proa_write_slot(variables, operand, value);
    if (operand->count == 1 && result && result->count == 1)
        give_other_name(variables, proa_variable_meant(variables, *operand->variables),
                        *result->variables);
}

/* Weights keep their values: a legacy batch norm names its statistics as results too. A legacy op
 * that names a view writes to it, unless it is to lie elsewhere. */
static void forget_results(proa_call *call) {
    const proa_program_op *op = call->op;
    proa_translation *t = call->translation;
    for (size_t i = 0; i < op->result_count; i++) {
        for (size_t j = 0; j < op->results[i].count; j++) {
            proa_variable *v = proa_variable_named(&t->variables, op->results[i].variables[j]);
            if (v->view && call->alias_count) proa_to_change(&t->variables, v)->view = NULL;
            if (v->weight || v->view) continue;
            *proa_to_change(&t->variables, v) =
                (proa_variable){v->name, .side_result_of = op->type, .birth = t->translated_ops};
        }
    }
}

/* A block that is known not to run sets nothing, but a select_input will name what it would. */
static void write_shared(proa_call *call, proa_value *const *values) {
    proa_variables *variables = &call->translation->variables;
    proa_variable *const *shared = proa_notes_on(call->translation, call->op)->shared;
    for (int i = 0; i < call->shared_count; i++) {
        proa_value *value = values[i] ? values[i] : proa_scalar(call->graph, PROA_BOOL, 0);
        proa_to_change(variables, shared[i])->tensors = proa_list_of_one(variables, value);
    }
}

/* Empty if the translator did not compute it. */
static proa_list result_at(proa_call *call, size_t index) {
    if (call->results.items && index == call->results_index) return call->results;
    return proa_list_of_one(&call->translation->variables, call->more_results[index]);
}

static void write_results(proa_call *call) {
    proa_list first = result_at(call, 0);
    first.count -= call->shared_count;
    if (call->shared_count) write_shared(call, first.items + first.count);
    if (!call->op->block_count) forget_results(call);
    if (call->overwritten) overwrite_operand(call, first);
    for (size_t i = 0; i < PROA_MAX_RESULTS; i++) {
        proa_list result = i ? result_at(call, i) : first;
        const proa_slot *slot = result.count ? result_slot(call->op, i) : NULL;
        if (slot && slot->count) proa_write_slot(&call->translation->variables, slot, result);
        if (!i && call->passed_on.operand) pass_on(call, first.count);
    }
    for (int i = 0; i < call->alias_count; i++) add_alias(call, &call->aliases[i]);
}

/* ---- Ops ---- */

/* The first variable that an op sets, by which a user can find it. */
static const char *first_result(const proa_program_op *op) {
    for (size_t i = 0; i < PROA_MAX_RESULTS; i++) {
        const proa_slot *slot = result_slot(op, i);
        if (slot && slot->count) return slot->variables[0];
    }
    return "op";
}

/* An op that names no stream has that of the op or call around it. */
static void label_new_nodes(proa_graph *graph, const proa_program_op *op, const char *outer) {
    const proa_attribute *name = proa_find_attribute(op, "execution_stream");
    bool has_stream = name && name->text && *name->text && strcmp(name->text, "DefaultStream") != 0;
    graph->stream = has_stream ? proa_heap_printf(&graph->heap, "%s", name->text) : outer;
    graph->origin = proa_heap_printf(&graph->heap, "%s %s", op->type, first_result(op));
    if (!graph->origin || (has_stream && !graph->stream))
        proa_graph_fail(graph, PROA_NO_MEMORY, "out of memory");
}

/* The legacy form names, as results, the variables that a block sets. */
static void share_named_results(proa_translation *t, const proa_program_op *op) {
    const proa_slot *set = proa_find_slot(op->results, op->result_count, "Out");
    for (size_t i = 0; set && i < set->count && !t->variables.graph->error.code; i++) {
        proa_variable *v = proa_variable_meant(&t->variables, set->variables[i]);
        proa_share(t, op, v->view ? v->storage : v);
    }
}

static void translate_op(proa_translation *t, const proa_program_op *op) {
    enum { MOST_OPS = 4 * PROA_MAX_TENSORS }; /* counting each time that one is translated */
    proa_graph *graph = t->variables.graph;
    const proa_program *program = t->variables.program;
    if (op->block_count) share_named_results(t, op);
    proa_call call;
    apply_rule(t, op, &call);
    while (graph->error.code == PROA_INTERNAL &&
           proa_notes_on(t, op)->shared_count > call.shared_count) {
        graph->error.code = PROA_OK;
        apply_rule(t, op, &call);
    }
    if (call.shared_count > call.results.count) PROA_INVALID(&call, "it takes no block");
    if (graph->value_count + t->variables.listed_tensors > PROA_MAX_TENSORS ||
        ++t->translated_ops > MOST_OPS)
        PROA_REFUSE(&call, "the program has more than %d tensors", PROA_MAX_TENSORS);
    if (graph->error.code) return;
    if (program->observe) program->observe(program->observer, &call);
    write_results(&call);
}

const proa_program_op *proa_translate_ops(proa_translation *t, const proa_program_op *first) {
    proa_graph *graph = t->variables.graph;
    const char *outer = graph->stream;
    const proa_program_op *op = first;
    for (; op && proa_graph_goes_on(graph); op = op->next) {
        label_new_nodes(graph, op, outer);
        translate_op(t, op);
        if (graph->error.code) break;
    }
    graph->stream = outer;
    return op;
}

/* ---- The program ---- */

static proa_value *check_given_input(proa_graph *graph, const proa_declaration *input,
                                     proa_value *given) {
    const proa_tensor *wanted = &input->tensor;
    const proa_type *type = &given->type;
    proa_form form = type->sparse ? type->sparse->form : PROA_DENSE;
    if (form != input->form)
        return proa_graph_fail(graph, PROA_BAD_INPUT, "input '%s' is %s, but the model takes %s",
                               input->name, proa_form_name(form), proa_form_name(input->form));
    if (type->dtype != wanted->dtype || type->rank != wanted->rank || type->kind == PROA_KIND_ARRAY)
        return proa_graph_fail(
            graph, PROA_BAD_INPUT, "input '%s' is %s of rank %d, but the model takes %s",
            input->name, proa_dtype_name(type->dtype), type->rank, proa_declared_type(input).text);
    proa_dim *dims[PROA_MAX_RANK]; /* the model is compiled for the sizes that it fixes */
    for (int axis = 0; axis < type->rank; axis++) {
        int64_t size = wanted->shape[axis];
        dims[axis] = size < 0 ? type->dims[axis] : proa_dim_constant(&graph->dims, size);
        proa_require(graph, type->dims[axis], PROA_EQUAL, dims[axis],
                     "an input of the called model has the wrong shape");
    }
    return type->sparse ? given : proa_reshape(graph, given, dims, type->rank);
}

static proa_value *add_input(const proa_program *program, proa_graph *graph, size_t index) {
    const proa_declaration *input = &program->inputs.items[index];
    if (!proa_has_dtype(graph, "input", input)) return NULL;
    if (program->given_outputs)
        return check_given_input(graph, input, program->given_inputs[index]);
    proa_port port = {input->name, input->tensor.dtype, input->tensor.rank, .form = input->form,
                      .index_dtype = PROA_I64};
    memcpy(port.shape, input->tensor.shape, sizeof port.shape);
    return proa_add_any_input(graph, &port);
}

static void set_input(proa_variables *variables, size_t index, proa_value *value) {
    proa_variable_named(variables, variables->program->inputs.items[index].variable)->tensors =
        proa_list_of_one(variables, value);
}

static bool start(proa_translation *t, proa_program *program, proa_graph *graph) {
    *t = (proa_translation){.depth = 0};
    if (!proa_variables_start(&t->variables, program, graph)) return false;
    t->notes = proa_scratch(&t->variables, program->op_count, sizeof *t->notes);
    return t->notes != NULL;
}

proa_code proa_translate(proa_program *program, proa_graph *graph) {
    proa_translation t;
    if (!start(&t, program, graph)) return graph->error.code;
    for (size_t i = 0; i < program->inputs.count; i++)
        set_input(&t.variables, i, add_input(program, graph, i));
    const proa_program_op *failed = proa_translate_ops(&t, program->blocks->first);
    if (proa_choose_branches(&t, failed)) proa_translate_ops(&t, failed);
    graph->origin = NULL;
    for (size_t i = 0; i < program->outputs.count; i++) {
        const proa_declaration *output = &program->outputs.items[i];
        proa_value *value = proa_read_tensor(&t.variables, output->variable);
        if (program->given_outputs)
            program->given_outputs[i] = value;
        else
            proa_add_any_output(graph, output->name, value);
    }
    return graph->error.code;
}

proa_values proa_translate_lone_op(proa_program *program, proa_graph *graph) {
    proa_translation t;
    if (!start(&t, program, graph)) return (proa_values){0};
    for (size_t i = 0; i < program->inputs.count; i++)
        set_input(&t.variables, i, program->given_inputs[i]);
    proa_call call;
    apply_rule(&t, program->ops, &call);
    proa_value **all = proa_call_values(&call, (size_t)call.results.count + PROA_MAX_RESULTS);
    size_t count = 0;
    for (size_t i = 0; all && i < PROA_MAX_RESULTS; i++) {
        proa_list result = result_at(&call, i);
        for (int j = 0; j < result.count; j++) all[count++] = result.items[j];
    }
    return (proa_values){all, count};
}
