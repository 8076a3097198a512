#include "import/variables.h"

#include <stdlib.h>
#include <string.h>

static void *allocated(proa_variables *variables, void *memory) {
    return memory ? memory : proa_graph_fail(variables->graph, PROA_NO_MEMORY, "out of memory");
}

void *proa_scratch(proa_variables *variables, size_t count, size_t size) {
    return allocated(variables, proa_heap_alloc(&variables->program->heap, count, size));
}

void *proa_scratch_grow(proa_variables *variables, void *items, int count, size_t size) {
    return allocated(variables,
                     proa_heap_grow(&variables->program->heap, items, (size_t)count, size));
}

proa_list proa_list_of_one(proa_variables *variables, proa_value *value) {
    proa_value **item = value ? proa_scratch(variables, 1, sizeof(proa_value *)) : NULL;
    if (!item) return (proa_list){0};
    *item = value;
    return (proa_list){item, 1};
}

/* ---- Names ---- */

static int by_name(const void *a, const void *b) {
    return strcmp(((const proa_variable *)a)->name, ((const proa_variable *)b)->name);
}

proa_variable *proa_variable_named(proa_variables *variables, const char *name) {
    proa_variable key = {.name = name};
    return bsearch(&key, variables->all, variables->count, sizeof key, by_name);
}

proa_variable *proa_variable_meant(proa_variables *variables, const char *name) {
    proa_variable *v = name ? proa_variable_named(variables, name) : &variables->absent;
    return v && v->alias ? v->alias : v;
}

/* Counts the variables that the program sets, and names them if there is a list to fill. */
static size_t list_variables(const proa_program *program, proa_variable *list) {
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

bool proa_variables_start(proa_variables *variables, proa_program *program, proa_graph *graph) {
    *variables = (proa_variables){graph, program, .count = list_variables(program, NULL)};
    variables->all = proa_scratch(variables, variables->count, sizeof(proa_variable));
    variables->absent =
        (proa_variable){"%0", {proa_scratch(variables, 1, sizeof(proa_value *)), 1}};
    if (graph->error.code) return false;
    list_variables(program, variables->all);
    qsort(variables->all, variables->count, sizeof(proa_variable), by_name);
    for (size_t i = 0; i < program->weights.count; i++) {
        const proa_declaration *weight = &program->weights.items[i];
        proa_variable_named(variables, weight->variable)->weight = weight;
    }
    return true;
}

/* ---- Reading ---- */

bool proa_has_dtype(proa_graph *graph, const char *role, const proa_declaration *declaration) {
    if (declaration->tensor.dtype != PROA_NO_DTYPE) return true;
    return proa_graph_fail(graph, PROA_UNSUPPORTED, "%s '%s' has the unsupported type %s", role,
                           declaration->name, declaration->type);
}

/* The file's pages go as soon as they are copied, or loading would hold the model twice. */
static proa_value *copy_weight(proa_variables *variables, const proa_declaration *weight) {
    if (weight->given) return weight->given;
    proa_value *constant = proa_add_constant(variables->graph, weight->name, &weight->tensor);
    size_t bytes;
    if (variables->program->mapped && !proa_tensor_bytes(&weight->tensor, &bytes, NULL))
        proa_file_evict(variables->program->mapped, weight->tensor.data, bytes);
    return constant;
}

static proa_list *own_tensors(proa_variables *variables, proa_variable *v) {
    if (v->weight && !v->tensors.count && proa_has_dtype(variables->graph, "weight", v->weight))
        v->tensors = proa_list_of_one(variables, copy_weight(variables, v->weight));
    return v->tensors.count ? &v->tensors : NULL;
}

static bool is_absent(const proa_variable *v) {
    return !v->view && v->tensors.count == 1 && !v->tensors.items[0];
}

static proa_value *sole_tensor(proa_graph *graph, const proa_list *list, const char *name) {
    if (list && list->count > 1)
        return proa_graph_fail(graph, PROA_UNSUPPORTED, "'%s' is a list, not a tensor", name);
    if (list && list->items[0]) return list->items[0];
    return proa_graph_fail(graph, PROA_BAD_MODEL, "'%s' %s", name,
                           list ? "is absent" : "has no value");
}

proa_value *proa_own_tensor(proa_variables *variables, proa_variable *v) {
    return sole_tensor(variables->graph, own_tensors(variables, v), v->name);
}

static proa_value *storage_of(proa_variables *variables, const proa_variable *view) {
    enum { PIECES_PER_TENSOR = 64 }; /* in what they cost */
    proa_value *storage = proa_own_tensor(variables, view->storage);
    variables->listed_tensors += proa_count_pieces(storage) / PIECES_PER_TENSOR;
    return storage;
}

proa_value *proa_tensor_of(proa_variables *variables, proa_variable *v) {
    return v->view ? proa_read_view(variables->graph, storage_of(variables, v), v->view)
                   : proa_own_tensor(variables, v);
}

/* Views and members may have been written since the variable was set. */
static proa_list *read_afresh(proa_variables *variables, proa_variable *v) {
    int count = v->view ? 1 : v->tensors.count;
    proa_list *list = proa_scratch(variables, 1, sizeof *list);
    proa_value **items = proa_scratch(variables, (size_t)count, sizeof(proa_value *));
    if (!list || !items) return NULL;
    for (int i = 0; i < count; i++) {
        proa_variable *source = v->view ? v : v->members[i];
        if (!is_absent(source)) items[i] = proa_tensor_of(variables, source);
    }
    *list = (proa_list){items, count};
    return variables->graph->error.code ? NULL : list;
}

static proa_list *read_variable(proa_variables *variables, const char *name) {
    proa_variable *v = proa_variable_meant(variables, name);
    if (v && (v->view || v->members)) return read_afresh(variables, v);
    if (v && own_tensors(variables, v)) return &v->tensors;
    if (v && v->side_result_of)
        return proa_graph_fail(variables->graph, PROA_UNSUPPORTED,
                               "'%s' is a side result of %s, which proa does not compute", name,
                               v->side_result_of);
    return proa_graph_fail(variables->graph, PROA_BAD_MODEL, "'%s' is read before it has a value",
                           name);
}

proa_value *proa_read_tensor(proa_variables *variables, const char *name) {
    return sole_tensor(variables->graph, read_variable(variables, name), name);
}

proa_list *proa_read_slot(proa_variables *variables, const proa_slot *slot) {
    if (slot->count == 1) return read_variable(variables, slot->variables[0]);
    proa_list *list = proa_scratch(variables, 1, sizeof *list);
    for (size_t i = 0; list && i < slot->count; i++) {
        const proa_list *own = read_variable(variables, slot->variables[i]);
        if (!own) return NULL;
        if (list->count + own->count > PROA_MAX_LIST)
            return proa_graph_fail(variables->graph, PROA_UNSUPPORTED,
                                   "a list has more than %d tensors", PROA_MAX_LIST);
        for (int j = 0; j < own->count; j++) {
            list->items =
                proa_scratch_grow(variables, list->items, list->count, sizeof(proa_value *));
            if (!list->items) return NULL;
            list->items[list->count++] = own->items[j];
        }
    }
    return list;
}

/* ---- Writing ---- */

proa_variable *proa_to_change(proa_variables *variables, proa_variable *v) {
    proa_change *change =
        variables->open_scopes ? proa_scratch(variables, 1, sizeof *change) : NULL;
    if (!change) return v;
    *change = (proa_change){v, *v, variables->changes};
    variables->changes = change;
    return v;
}

void proa_make_view(proa_variables *variables, proa_variable *v, proa_variable *storage,
                    proa_view view) {
    proa_view *kept = proa_scratch(variables, 1, sizeof view);
    if (!kept) return;
    *kept = view;
    proa_to_change(variables, v)->storage = storage;
    v->view = kept;
}

/* Each tensor of a list can be written, or viewed, by itself. */
static proa_variable **make_members(proa_variables *variables, const proa_variable *list) {
    size_t count = (size_t)list->tensors.count;
    proa_variable *items = proa_scratch(variables, count, sizeof *items);
    proa_variable **members = proa_scratch(variables, count, sizeof(proa_variable *));
    if (!items || !members) return NULL;
    for (size_t i = 0; i < count; i++) {
        members[i] = proa_to_change(variables, &items[i]);
        items[i] = (proa_variable){list->name, {list->tensors.items + i, 1}, .birth = list->birth};
    }
    return members;
}

static void write_through(proa_variables *variables, proa_variable *v, proa_list list) {
    proa_graph *graph = variables->graph;
    proa_value *value = list.count == 1 && list.items ? list.items[0] : NULL;
    if (!value) proa_graph_fail(graph, PROA_BAD_MODEL, "a list is written to a view");
    if (!value || graph->error.code) return;
    proa_view view = *v->view;
    proa_value *written = proa_write_view(graph, storage_of(variables, v), &view, value);
    proa_to_change(variables, v->storage)->tensors = proa_list_of_one(variables, written);
    view.type = value->type;
    if (proa_reshapes_view(graph, v->view, &view.type))
        proa_make_view(variables, v, v->storage, view);
}

void proa_write_variable(proa_variables *variables, proa_variable *v, proa_list list) {
    if (v->view) {
        write_through(variables, v, list);
    } else {
        proa_to_change(variables, v)->tensors = list;
        v->members = list.count > 1 ? make_members(variables, v) : NULL;
    }
}

void proa_write_slot(proa_variables *variables, const proa_slot *slot, proa_list list) {
    proa_graph *graph = variables->graph;
    if (slot->count > 1 && proa_slot_width(slot) != (size_t)list.count)
        proa_graph_fail(graph, PROA_BAD_MODEL, "it gives %d tensors, but the program expects %zu",
                        list.count, proa_slot_width(slot));
    for (size_t i = 0; i < slot->count && !graph->error.code; i++, list.items += list.count) {
        if (slot->count > 1) list.count = slot->widths ? slot->widths[i] : 1;
        proa_write_variable(variables, proa_variable_meant(variables, slot->variables[i]), list);
    }
}

/* ---- Scopes ---- */

proa_change *proa_open_scope(proa_variables *variables) {
    variables->open_scopes++;
    return variables->changes;
}

const proa_change *proa_close_scope(proa_variables *variables, proa_change *mark) {
    proa_change *latest = variables->changes;
    for (proa_change *change = latest; change != mark; change = change->earlier) {
        change->moved = change->changed->view != change->before.view;
        *change->changed = change->before;
    }
    variables->changes = mark;
    variables->open_scopes--;
    return latest;
}
