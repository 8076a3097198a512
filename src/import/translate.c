#include "import/translate.h"

#include "import/call.h"
#include "import/views.h"
#include "ops/sparse.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

/* A program may assign to a variable many times; this is what it holds now. */
typedef struct variable {
    const char *name;
    proa_list tensors;
    const proa_declaration *weight; /* copied into the graph when it is first read */
    const char *side_result_of;     /* the op that would have set it */
    struct variable *alias;    /* the result of an in-place op is its operand, by another name */
    struct variable **members; /* for each tensor of a list, if they are variables too */
    /* A view is read from and written to the `tensors` of its storage, which may since have become
     * a view of something else itself. */
    struct variable *storage;
    const proa_view *view;
    int64_t birth;
} variable;

typedef struct variable_list {
    variable **items;
    int count;
} variable_list;

/* How to undo a change that a block made. */
typedef struct change {
    variable *changed, before;
    struct change *earlier;
    bool moves; /* the variable to other memory */
} change;

typedef struct proa_translation {
    proa_graph *graph;
    const proa_program *program;
    variable_list *shared; /* for each op */
    change *changes;
    int depth;
    proa_heap *scratch;
    variable *variables; /* by name; of several with one name, a search always finds the same */
    size_t variable_count;
    variable absent; /* has no name, and holds NULL */
    int64_t listed_tensors, translated_ops;
} translation;

static void *fail_memory(translation *t) {
    return proa_graph_fail(t->graph, PROA_NO_MEMORY, "out of memory");
}

static void *allocate(translation *t, size_t count, size_t size) {
    void *memory = proa_heap_alloc(t->scratch, count, size);
    return memory ? memory : fail_memory(t);
}

/* ---- Variables ---- */

static int by_name(const void *a, const void *b) {
    return strcmp(((const variable *)a)->name, ((const variable *)b)->name);
}

static variable *find_name(translation *t, const char *name) {
    variable key = {.name = name};
    return bsearch(&key, t->variables, t->variable_count, sizeof key, by_name);
}

static variable *find_variable(translation *t, const char *name) {
    variable *v = name ? find_name(t, name) : &t->absent;
    return v && v->alias ? v->alias : v;
}

static variable *to_change(translation *t, variable *v) {
    change *c = t->depth ? allocate(t, 1, sizeof *c) : NULL;
    if (c) *c = (change){v, *v, t->changes}, t->changes = c;
    return v;
}

/* Counts the variables that the program sets, and names them if there is a list to fill. */
static size_t list_variables(const proa_program *program, variable *list) {
    size_t count = 0;
    const proa_declarations *given[] = {&program->inputs, &program->weights};
    for (int i = 0; i < PROA_COUNT(given); i++)
        for (size_t j = 0; j < given[i]->count; j++, count++)
            if (list) list[count].name = given[i]->items[j].variable;
    for (size_t i = 0; i < program->block_count; i++)
        for (size_t j = 0; j < program->blocks[i].arguments.count; j++, count++)
            if (list) list[count].name = program->blocks[i].arguments.variables[j];
    for (size_t i = 0; i < program->op_count; i++) {
        const proa_program_op *op = &program->ops[i];
        for (size_t j = 0; j < op->result_count; j++)
            for (size_t k = 0; k < op->results[j].count; k++, count++)
                if (list) list[count].name = op->results[j].variables[k];
    }
    return count;
}

static proa_list list_of_one(translation *t, proa_value *value) {
    proa_value **item = allocate(t, 1, sizeof(proa_value *));
    if (!item || !value) return (proa_list){0};
    *item = value;
    return (proa_list){item, 1};
}

static bool has_dtype(translation *t, const char *role, const proa_declaration *declaration) {
    if (declaration->tensor.dtype != PROA_NO_DTYPE) return true;
    return proa_graph_fail(t->graph, PROA_UNSUPPORTED, "%s '%s' has the unsupported type %s", role,
                           declaration->name, declaration->type);
}

/* The file's pages go as soon as they are copied, or loading would hold the model twice. */
static proa_value *copy_weight(translation *t, const proa_declaration *weight) {
    if (weight->given) return weight->given;
    proa_value *constant = proa_add_constant(t->graph, weight->name, &weight->tensor);
    size_t bytes;
    if (t->program->mapped && !proa_tensor_bytes(&weight->tensor, &bytes, NULL))
        proa_file_evict(t->program->mapped, weight->tensor.data, bytes);
    return constant;
}

static proa_list *own_tensors(translation *t, variable *v) {
    if (v->weight && !v->tensors.count && has_dtype(t, "weight", v->weight))
        v->tensors = list_of_one(t, copy_weight(t, v->weight));
    return v->tensors.count ? &v->tensors : NULL;
}

static bool is_absent(const variable *v) {
    return !v->view && v->tensors.count == 1 && !v->tensors.items[0];
}

static proa_value *own_tensor(translation *t, variable *v) {
    const proa_list *list = own_tensors(t, v);
    if (!list || is_absent(v))
        return proa_graph_fail(t->graph, PROA_BAD_MODEL, "'%s' has no value", v->name);
    if (list->count == 1) return list->items[0];
    return proa_graph_fail(t->graph, PROA_UNSUPPORTED, "'%s' is a list, not a tensor", v->name);
}

static proa_value *storage_of(translation *t, const variable *v) {
    enum { PIECES_PER_TENSOR = 64 }; /* in what they cost */
    proa_value *storage = own_tensor(t, v->storage);
    t->listed_tensors += proa_count_pieces(storage) / PIECES_PER_TENSOR;
    return storage;
}

static proa_value *tensor_of(translation *t, variable *v) {
    return v->view ? proa_read_view(t->graph, storage_of(t, v), v->view) : own_tensor(t, v);
}

/* Views and members may have been written since the variable was set. */
static proa_list *read_afresh(translation *t, variable *v) {
    int count = v->view ? 1 : v->tensors.count;
    proa_list *list = allocate(t, 1, sizeof *list);
    if (!list || !(list->items = allocate(t, (size_t)count, sizeof(proa_value *)))) return NULL;
    for (; list->count < count; list->count++)
        if (v->view || !is_absent(v->members[list->count]))
            list->items[list->count] = tensor_of(t, v->view ? v : v->members[list->count]);
    return t->graph->error.code ? NULL : list;
}

/* NULL after an error. */
static proa_list *read_variable(translation *t, const char *name) {
    variable *v = find_variable(t, name);
    if (v && (v->view || v->members)) return read_afresh(t, v);
    if (v && own_tensors(t, v)) return &v->tensors;
    if (v && v->side_result_of)
        return proa_graph_fail(t->graph, PROA_UNSUPPORTED,
                               "'%s' is a side result of %s, which proa does not compute", name,
                               v->side_result_of);
    return proa_graph_fail(t->graph, PROA_BAD_MODEL, "'%s' is read before it has a value", name);
}

static proa_value *read_tensor(translation *t, const char *name) {
    const proa_list *list = read_variable(t, name);
    if (list && list->count == 1 && list->items[0]) return list->items[0];
    if (list && list->count == 1)
        return proa_graph_fail(t->graph, PROA_BAD_MODEL, "'%s' is absent", name ? name : "%0");
    return proa_graph_fail(t->graph, PROA_UNSUPPORTED, "'%s' is a list, not a tensor", name);
}

static void make_view(translation *t, variable *v, variable *storage, proa_view view) {
    proa_view *kept = allocate(t, 1, sizeof view);
    if (!kept) return;
    *kept = view;
    to_change(t, v)->storage = storage;
    v->view = kept;
}

/* Each tensor of a list can be written, or viewed, by itself. */
static variable **make_members(translation *t, const variable *list) {
    size_t count = (size_t)list->tensors.count;
    variable *items = allocate(t, count, sizeof *items);
    variable **members = items ? allocate(t, count, sizeof(variable *)) : NULL;
    for (size_t i = 0; members && i < count; i++)
        *to_change(t, members[i] = &items[i]) =
            (variable){list->name, {list->tensors.items + i, 1}, .birth = list->birth};
    return members;
}

static void write_variable(translation *t, variable *v, proa_list list) {
    if (!v->view) {
        to_change(t, v)->tensors = list;
        v->members = list.count > 1 ? make_members(t, v) : NULL;
        return;
    }
    proa_value *value = list.count == 1 && list.items ? list.items[0] : NULL;
    if (!value) proa_graph_fail(t->graph, PROA_BAD_MODEL, "a list is written to a view");
    if (!value || t->graph->error.code) return;
    proa_view view = *v->view;
    proa_value *written = proa_write_view(t->graph, storage_of(t, v), &view, value);
    to_change(t, v->storage)->tensors = list_of_one(t, written);
    view.type = value->type;
    if (proa_reshapes_view(t->graph, v->view, &view.type)) make_view(t, v, v->storage, view);
}

/* ---- Slots: a list is the tensors of each variable in turn ---- */

static proa_list *read_slot(translation *t, const proa_slot *slot) {
    if (slot->count == 1) return read_variable(t, slot->variables[0]);
    proa_list *list = allocate(t, 1, sizeof *list);
    for (size_t i = 0; list && i < slot->count; i++) {
        const proa_list *own = read_variable(t, slot->variables[i]);
        if (!own) return NULL;
        if (list->count + own->count > PROA_MAX_LIST)
            return proa_graph_fail(t->graph, PROA_UNSUPPORTED, "a list has more than %d tensors",
                                   PROA_MAX_LIST);
        for (int j = 0; j < own->count; j++) {
            list->items =
                proa_heap_grow(t->scratch, list->items, (size_t)list->count, sizeof(proa_value *));
            if (!list->items) return fail_memory(t);
            list->items[list->count++] = own->items[j];
        }
    }
    return list;
}

static void write_slot(translation *t, const proa_slot *slot, proa_list list) {
    if (slot->count > 1 && proa_slot_width(slot) != (size_t)list.count)
        proa_graph_fail(t->graph, PROA_BAD_MODEL,
                        "it gives %d tensors, but the program expects %zu", list.count,
                        proa_slot_width(slot));
    for (size_t i = 0; i < slot->count && !t->graph->error.code; i++, list.items += list.count) {
        if (slot->count > 1) list.count = slot->widths ? slot->widths[i] : 1;
        write_variable(t, find_variable(t, slot->variables[i]), list);
    }
}

/* Weights keep their values: a legacy batch norm names its statistics as results too. A legacy op
 * that names a view writes to it, unless it is to lie elsewhere. */
static void forget_results(translation *t, const proa_call *call) {
    const proa_program_op *op = call->op;
    for (size_t i = 0; i < op->result_count; i++) {
        for (size_t j = 0; j < op->results[i].count; j++) {
            variable *v = find_name(t, op->results[i].variables[j]);
            if (v->view && call->alias_count) to_change(t, v)->view = NULL;
            if (v->weight || v->view) continue;
            *to_change(t, v) =
                (variable){.name = v->name, .side_result_of = op->type, .birth = t->translated_ops};
        }
    }
}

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
static void bind_argument(translation *t, proa_call *call, char *entry, const proa_slot *positional,
                          bool *is_known) {
    const proa_program_op *op = call->op;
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
    if (chosen && (argument->tensors = read_slot(t, chosen)) && argument->tensors->count > 1)
        t->listed_tensors += argument->tensors->count;
    if (strcmp(argument->name, "members") != 0) check_members(call, argument);
    if (!strcmp(argument->name, "x")) call->x = proa_arg_tensor(call, "x");
}

static void bind_arguments(translation *t, proa_call *call) {
    const proa_program_op *op = call->op;
    char *operands = proa_heap_printf(t->scratch, "%s", op->rule->operands);
    char *attributes = proa_heap_printf(t->scratch, "%s", op->rule->attributes);
    bool *is_known = allocate(t, op->operand_count, sizeof(bool));
    if (!operands || !attributes || !is_known) {
        fail_memory(t);
        return;
    }
    for (size_t i = 0; operands && *operands; i++) {
        bool is_positional = i < op->operand_count && !op->operands[i].name;
        bind_argument(t, call, strsep(&operands, " "), is_positional ? &op->operands[i] : NULL,
                      is_known);
    }
    while (attributes && *attributes)
        bind_argument(t, call, strsep(&attributes, " "), NULL, is_known);
    for (size_t i = 0; i < op->operand_count; i++) {
        const proa_slot *slot = &op->operands[i];
        if (slot->count && !is_known[i])
            PROA_REFUSE(call, "the operand '%s' is not supported",
                        slot->name ? slot->name : slot->variables[0]);
    }
}

/* ---- Ops ---- */

static const proa_slot *result_slot(const proa_program_op *op, size_t index) {
    if (op->result_count && !op->results[0].name)
        return index < op->result_count ? &op->results[index] : NULL;
    const char *name = op->rule->results;
    while (index-- && *name) name += strcspn(name, " "), name += *name == ' ';
    size_t length = strcspn(name, " ");
    for (const proa_slot *slot = op->results; slot != op->results + op->result_count; slot++)
        if (strlen(slot->name) == length && !memcmp(slot->name, name, length)) return slot;
    return NULL;
}

/* The first variable that an op sets, by which a user can find it. */
static const char *first_result(const proa_program_op *op) {
    for (size_t i = 0; i < PROA_MAX_RESULTS; i++) {
        const proa_slot *slot = result_slot(op, i);
        if (slot && slot->count) return slot->variables[0];
    }
    return "op";
}

/* ---- Aliases ---- */

static const proa_slot *slot_of(const proa_call *call, proa_item item) {
    for (int i = 0; item.operand && i < call->argument_count; i++)
        if (!strcmp(call->arguments[i].name, item.operand)) return call->arguments[i].slot;
    return item.operand ? NULL : result_slot(call->op, (size_t)item.result);
}

/* NULL if the tensor has none of its own. */
static variable *variable_of(const proa_call *call, proa_item item) {
    const proa_slot *slot = slot_of(call, item);
    if (!slot || !slot->count || (slot->count > 1 && (size_t)item.index >= slot->count))
        return NULL;
    variable *v =
        find_variable(call->translation, slot->variables[slot->count > 1 ? item.index : 0]);
    if (!v || slot->count > 1) return v;
    if (v->members) return item.index < v->tensors.count ? v->members[item.index] : NULL;
    return item.index == 0 && v->tensors.count <= 1 ? v : NULL;
}

static void add_alias(translation *t, const proa_call *call, const proa_alias *alias) {
    variable *v = variable_of(call, alias->view), *base = variable_of(call, alias->base);
    if (v && !base) proa_graph_fail(t->graph, PROA_BAD_MODEL, "its storage is not named");
    if (!v || !base || v == base) return;
    proa_value *value = tensor_of(t, v), *whole = base->view ? NULL : own_tensor(t, base);
    if (!value || (!whole && !base->view) || t->graph->error.code) return;
    proa_view outer = whole ? proa_whole_view(t->graph, whole) : *base->view;
    if (!alias->view.operand) to_change(t, v)->tensors = (proa_list){0};
    make_view(t, v, whole ? base : base->storage,
              proa_view_inside(t->graph, &outer, alias->offset, &value->type));
    if (alias->is_moved) write_variable(t, v, list_of_one(t, value));
}

/* Packing tensors in a list, or unpacking them, makes no new ones. */
static void pass_on(translation *t, const proa_call *call, int count) {
    const proa_slot *slot = result_slot(call->op, 0);
    variable **members = allocate(t, (size_t)count, sizeof(variable *));
    if (!slot || !slot->count || !members || t->graph->error.code) return;
    proa_item item = call->passed_on;
    for (int i = 0; i < count; i++, item.index++)
        if (!(members[i] = variable_of(call, item))) return;
    if (slot->count < (size_t)count)
        to_change(t, find_name(t, *slot->variables))->members = members;
    for (int i = 0; slot->count == (size_t)count && i < count; i++) {
        variable *v = find_name(t, slot->variables[i]);
        if (v != members[i]) to_change(t, v)->alias = members[i];
    }
}

/* What a block takes or gives is a copy, which would miss what is written to the view later. */
static void refuse_views(translation *t, const proa_slot *slot) {
    for (size_t i = 0; i < slot->count; i++) {
        const variable *v = find_variable(t, slot->variables[i]);
        bool has_view = v && v->view;
        for (int j = 0; v && v->members && j < v->tensors.count; j++)
            has_view = has_view || v->members[j]->view;
        if (has_view)
            proa_graph_fail(t->graph, PROA_UNSUPPORTED,
                            "the view '%s' is carried by a loop or given by a block; assign it to "
                            "a tensor first",
                            slot->variables[i]);
    }
}

/* ---- Results ---- */

static void overwrite_operand(translation *t, const proa_call *call, proa_list value) {
    const proa_slot *result = result_slot(call->op, 0);
    write_slot(t, call->overwritten, value);
    if (call->overwritten->count != 1 || !result || result->count != 1) return;
    variable *operand = find_variable(t, call->overwritten->variables[0]);
    variable *same = find_name(t, result->variables[0]);
    if (same != operand) to_change(t, same)->alias = operand;
}

static void write_results(translation *t, const proa_call *call, proa_value *value) {
    const proa_program_op *op = call->op;
    bool is_list = call->results.items && !call->results_index;
    proa_list results = is_list ? call->results : list_of_one(t, value);
    const variable_list *shared = &t->shared[op - t->program->ops];
    results.count -= shared->count;
    for (int i = 0; i < shared->count; i++) {
        /* A block that is known not to run sets nothing, but a select_input will name it. */
        proa_value *set = results.items[results.count + i];
        to_change(t, shared->items[i])->tensors =
            list_of_one(t, set ? set : proa_scalar(t->graph, PROA_BOOL, 0));
    }
    if (!op->block_count) forget_results(t, call);
    if (call->overwritten) overwrite_operand(t, call, results);
    for (size_t i = 0; i < PROA_MAX_RESULTS; i++) {
        const proa_slot *slot = result_slot(op, i);
        if (i)
            results =
                call->more_results[i] ? list_of_one(t, call->more_results[i]) : (proa_list){0};
        if (i && i == call->results_index) results = call->results;
        if (slot && slot->count && results.count) write_slot(t, slot, results);
        if (!i && call->passed_on.operand) pass_on(t, call, results.count);
    }
    for (int i = 0; i < call->alias_count; i++) add_alias(t, call, &call->aliases[i]);
}

static void share(translation *t, variable_list *shared, variable *v) {
    for (int i = 0; i < shared->count; i++)
        if (shared->items[i] == v) return;
    variable **items =
        proa_heap_grow(t->scratch, shared->items, (size_t)shared->count, sizeof(variable *));
    if (shared->count == PROA_MAX_LIST)
        proa_graph_fail(t->graph, PROA_UNSUPPORTED, "a block sets over %d variables",
                        PROA_MAX_LIST);
    else if (items)
        (shared->items = items)[shared->count++] = v;
    else
        fail_memory(t);
}

static void translate_op(translation *t, const proa_program_op *op) {
    proa_graph *graph = t->graph;
    graph->origin = proa_heap_printf(&graph->heap, "%s %s", op->type, first_result(op));
    if (!graph->origin) fail_memory(t);

    /* The legacy form names, as results, the variables that a block sets. */
    variable_list *shared = &t->shared[op - t->program->ops];
    const proa_slot *set =
        op->block_count ? proa_find_slot(op->results, op->result_count, "Out") : NULL;
    for (size_t i = 0; set && i < set->count && !graph->error.code; i++) {
        variable *v = find_variable(t, set->variables[i]);
        share(t, shared, v->view ? v->storage : v);
    }

    proa_call call;
    proa_value *value;
    do {
        call = (proa_call){.graph = graph,
                           .dims = &graph->dims,
                           .op = op,
                           .variant = op->rule->variant,
                           .translation = t,
                           .shared_count = shared->count};
        bind_arguments(t, &call);
        if (graph->error.code) return;
        value = op->rule->translate(&call);
        if (shared->count > call.shared_count && graph->error.code == PROA_INTERNAL)
            graph->error.code = PROA_OK;
    } while (shared->count > call.shared_count);
    if (graph->value_count + t->listed_tensors > PROA_MAX_TENSORS ||
        ++t->translated_ops > 4 * (int64_t)PROA_MAX_TENSORS)
        PROA_REFUSE(&call, "the program has more than %d tensors", PROA_MAX_TENSORS);
    if (graph->error.code) return;
    if (t->program->observe) t->program->observe(t->program->observer, &call, value);
    write_results(t, &call, value);
}

/* ---- Blocks ---- */

/* An op that names no stream has that of the op or call around it. */
static const char *stream_of(translation *t, const proa_program_op *op, const char *outer) {
    const proa_attribute *name = proa_find_attribute(op, "execution_stream");
    if (!name || !name->text || !*name->text || !strcmp(name->text, "DefaultStream")) return outer;
    const char *kept = proa_heap_printf(&t->graph->heap, "%s", name->text);
    return kept ? kept : fail_memory(t);
}

static void translate_block(translation *t, const proa_program_block *block) {
    const char *outer = t->graph->stream;
    for (size_t i = 0, at = block->first_op; i < block->op_count && proa_graph_goes_on(t->graph);
         i++) {
        t->graph->stream = stream_of(t, &t->program->ops[at], outer);
        translate_op(t, &t->program->ops[at]);
        at = t->program->ops[at].next;
    }
    t->graph->stream = outer;
}

static bool is_set(const variable *v) {
    return v->tensors.count || v->weight;
}

proa_value *proa_call_held(proa_call *call, proa_item item) {
    variable *v = variable_of(call, item);
    return v && (v->view || is_set(v)) ? tensor_of(call->translation, v) : NULL;
}

int64_t proa_call_birth(proa_call *call, proa_item item) {
    const variable *v = variable_of(call, item);
    return v ? (v->view ? v->storage : v)->birth : 0;
}

proa_value *proa_call_shared(proa_call *call, int index) {
    translation *t = call->translation;
    variable *v = t->shared[call->op - t->program->ops].items[index];
    if (v->view && !is_set(v))
        return PROA_REFUSE(call, "the view '%s' is made in a block and read outside it", v->name);
    return is_set(v) ? own_tensor(t, v) : NULL;
}

const proa_program_block *proa_call_block_at(proa_call *call, size_t index) {
    if (index >= call->op->block_count) return PROA_INVALID(call, "a block is missing");
    return &call->translation->program->blocks[call->op->first_block + index];
}

/* Undoes the changes since `mark`, and shares each variable that was set before them. */
static void leave_block(translation *t, const proa_call *call, change *mark) {
    variable_list *shared = &t->shared[call->op - t->program->ops];
    change *newest = t->changes;
    for (; t->changes != mark; t->changes = t->changes->earlier) {
        t->changes->moves = t->changes->changed->view != t->changes->before.view;
        *t->changes->changed = t->changes->before;
    }
    for (const change *c = newest; c != mark && !t->graph->error.code; c = c->earlier) {
        if (c->moves && (is_set(c->changed) || c->changed->view))
            PROA_REFUSE(call, "a block moves or reshapes the view '%s', which is from outside it",
                        c->changed->name);
        if (is_set(c->changed)) share(t, shared, c->changed);
    }
    if (shared->count > call->shared_count) proa_graph_fail(t->graph, PROA_INTERNAL, "start again");
}

void proa_call_block(proa_call *call, size_t index, proa_value *const *arguments,
                     proa_value **results) {
    translation *t = call->translation;
    const proa_program_block *block = proa_call_block_at(call, index);
    if (t->depth == PROA_MAX_NESTING)
        PROA_REFUSE(call, "blocks are nested more than %d deep", PROA_MAX_NESTING);
    if (block && block->arguments.count && !arguments) PROA_INVALID(call, "a branch has arguments");
    if (!block || proa_call_failed(call)) return;

    if (block->arguments.count && call->op->operand_count) refuse_views(t, call->op->operands);
    change *mark = t->changes;
    t->depth++;
    for (size_t i = 0; arguments && i < block->arguments.count; i++) {
        variable *v = to_change(t, find_name(t, block->arguments.variables[i]));
        *v = (variable){.name = v->name};
    }
    size_t width = proa_slot_width(&block->arguments);
    if (arguments) {
        write_slot(t, &block->arguments, (proa_list){(proa_value **)arguments, (int)width});
        arguments += width;
    }
    for (int i = 0; arguments && i < call->shared_count; i++)
        to_change(t, t->shared[call->op - t->program->ops].items[i])->tensors =
            list_of_one(t, arguments[i]);
    const char *origin = t->graph->origin;
    translate_block(t, block);
    t->graph->origin = origin;
    refuse_views(t, &block->results);
    const proa_list *yields = read_slot(t, &block->results);
    size_t count = proa_call_yield_count(call, block);
    t->listed_tensors += (int64_t)(count - block->results.count);
    if (yields && (size_t)yields->count != count)
        PROA_INVALID(call, "a block gives %d tensors, not %zu", yields->count, count);
    for (size_t i = 0; i < count; i++)
        *results++ = yields && !proa_call_failed(call) ? yields->items[i] : NULL;
    for (int i = 0; i < call->shared_count; i++) results[i] = proa_call_shared(call, i);
    t->depth--;
    leave_block(t, call, mark);
}

/* ---- The program ---- */

static proa_value *check_given_input(translation *t, const proa_declaration *input,
                                     proa_value *given) {
    const proa_tensor *wanted = &input->tensor;
    const proa_type *type = &given->type;
    proa_form form = type->sparse ? type->sparse->form : PROA_DENSE;
    if (form != input->form)
        return proa_graph_fail(t->graph, PROA_BAD_INPUT, "input '%s' is %s, but the model takes %s",
                               input->name, proa_form_name(form), proa_form_name(input->form));
    if (type->dtype != wanted->dtype || type->rank != wanted->rank || type->kind == PROA_KIND_ARRAY)
        return proa_graph_fail(
            t->graph, PROA_BAD_INPUT, "input '%s' is %s of rank %d, but the model takes %s",
            input->name, proa_dtype_name(type->dtype), type->rank, proa_declared_type(input).text);
    proa_dim *dims[PROA_MAX_RANK]; /* the model is compiled for the sizes that it fixes */
    for (int axis = 0; axis < type->rank; axis++) {
        int64_t size = wanted->shape[axis];
        dims[axis] = size < 0 ? type->dims[axis] : proa_dim_constant(&t->graph->dims, size);
        proa_require(t->graph, type->dims[axis], PROA_EQUAL, dims[axis],
                     "an input of the called model has the wrong shape");
    }
    return type->sparse ? given : proa_reshape(t->graph, given, dims, type->rank);
}

static void add_input(translation *t, size_t index) {
    const proa_declaration *input = &t->program->inputs.items[index];
    const proa_tensor *type = &input->tensor;
    if (!has_dtype(t, "input", input)) return;
    proa_port port = {input->name, type->dtype, type->rank, .form = input->form,
                      .index_dtype = PROA_I64};
    memcpy(port.shape, type->shape, sizeof port.shape);
    proa_value *value = t->program->given_outputs
                            ? check_given_input(t, input, t->program->given_inputs[index])
                            : proa_add_any_input(t->graph, &port);
    find_variable(t, input->variable)->tensors = list_of_one(t, value);
}

static bool start(translation *t, proa_program *program, proa_graph *graph) {
    *t = (translation){.graph = graph, .program = program, .scratch = &program->heap};
    t->absent = (variable){"%0", {allocate(t, 1, sizeof(proa_value *)), 1}};
    t->shared = allocate(t, program->op_count, sizeof *t->shared);
    t->variables = allocate(t, list_variables(program, NULL), sizeof(variable));
    if (graph->error.code) return false;
    t->variable_count = list_variables(program, t->variables);
    qsort(t->variables, t->variable_count, sizeof(variable), by_name);
    return true;
}

proa_code proa_translate(proa_program *program, proa_graph *graph) {
    translation t;
    if (!start(&t, program, graph)) return graph->error.code;
    for (size_t i = 0; i < program->weights.count; i++)
        find_variable(&t, program->weights.items[i].variable)->weight = &program->weights.items[i];
    for (size_t i = 0; i < program->inputs.count; i++) add_input(&t, i);
    translate_block(&t, program->blocks);
    graph->origin = NULL;
    for (size_t i = 0; i < program->outputs.count; i++) {
        const proa_declaration *output = &program->outputs.items[i];
        proa_value *value = read_tensor(&t, output->variable);
        if (program->given_outputs)
            program->given_outputs[i] = value;
        else
            proa_add_any_output(graph, output->name, value);
    }
    return graph->error.code;
}

proa_list proa_translate_lone_op(proa_program *program, proa_graph *graph) {
    const proa_program_op *op = program->ops;
    translation t;
    if (!start(&t, program, graph)) return (proa_list){0};
    for (size_t i = 0; i < program->inputs.count; i++)
        find_variable(&t, program->inputs.items[i].variable)->tensors =
            list_of_one(&t, program->given_inputs[i]);
    proa_call call = {.graph = graph,
                      .dims = &graph->dims,
                      .op = op,
                      .variant = op->rule->variant,
                      .translation = &t};
    bind_arguments(&t, &call);
    proa_value *value = graph->error.code ? NULL : op->rule->translate(&call);
    proa_list list = call.results;
    proa_list all = {allocate(&t, (size_t)list.count + PROA_MAX_RESULTS, sizeof(proa_value *))};
    call.more_results[0] = value;
    for (size_t i = 0; all.items && i < PROA_MAX_RESULTS; i++) {
        if (list.items && i == call.results_index)
            for (int j = 0; j < list.count; j++) all.items[all.count++] = list.items[j];
        else if (!i || call.more_results[i])
            all.items[all.count++] = call.more_results[i];
    }
    return all;
}
