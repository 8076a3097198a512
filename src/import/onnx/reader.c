/* Reads an ONNX model into a program. Local functions are inlined, and the names inside them and
 * inside subgraphs get a suffix, so that each name in the program means one thing. */
#include "base/utf8.h"
#include "import/call.h"
#include "import/onnx/messages.h"
#include "import/protobuf.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef proa_onnx_reader reader;

enum attribute_kind { REAL = 1, INTEGER = 2, TEXT = 3, REALS = 6, INTEGERS = 7, TEXTS = 8 };

/* ---- Scopes ---- */

typedef struct binding {
    const char *name, *variable;
} binding;

/* The main graph, a subgraph, or one call of a function. */
typedef struct scope {
    const struct scope *outer; /* around a subgraph, or where a function was called */
    const Onnx__Node *call;    /* these two are NULL unless it is a function's */
    const Onnx__Function *function;
    binding *bindings; /* by name: a subgraph's own names, or a function's ports */
    size_t binding_count;
    int suffix, depth;
    int64_t opset;
    size_t block; /* where its ops go */
} scope;

proa_code proa_onnx_spend(reader *r, size_t bytes) {
    if (bytes > r->budget)
        return proa_fail(r->error, PROA_UNSUPPORTED,
                         "the model's functions or sparse tensors expand to too much");
    r->budget -= bytes;
    return PROA_OK;
}

/* These two return NULL after an error. */
static void *allocate(reader *r, size_t count, size_t size) {
    if (proa_onnx_spend(r, count * size)) return NULL;
    void *memory = proa_heap_alloc(r->heap, count, size);
    if (!memory) proa_fail_memory(r->error);
    return memory;
}

static const char *with_suffix(reader *r, const char *name, int suffix) {
    size_t size = strlen(name) + sizeof "@-2147483648";
    char *text = allocate(r, size, 1);
    if (text) snprintf(text, size, "%s@%d", name, suffix);
    return text;
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const binding *)a)->name, ((const binding *)b)->name);
}

/* The program's name for a value, which is empty if it is absent. NULL after an error. */
static const char *resolve(reader *r, const scope *s, const char *name) {
    if (proa_onnx_spend(r, strlen(name) + 1)) return NULL;
    for (; *name && s->outer; s = s->outer) {
        const binding *found =
            bsearch(&(binding){name, NULL}, s->bindings, s->binding_count, sizeof *found, by_name);
        if (found && found->variable) return found->variable;
        if (found || s->function) return with_suffix(r, name, s->suffix);
    }
    return name;
}

static proa_code open_scope(reader *r, const scope *outer, size_t room, scope *s) {
    *s = (scope){.outer = outer, .suffix = ++r->suffix_count, .depth = outer->depth + 1};
    s->opset = outer->opset;
    s->block = outer->block;
    if (s->depth > PROA_MAX_NESTING)
        return proa_fail(r->error, PROA_UNSUPPORTED, PROA_TOO_DEEP, PROA_MAX_NESTING);
    return (s->bindings = allocate(r, room, sizeof(binding))) ? PROA_OK : r->error->code;
}

static bool is_standard(const char *domain) {
    return !*domain || !strcmp(domain, "ai.onnx");
}

static proa_code read_opset(reader *r, Onnx__Opset *const *opsets, size_t count, scope *s) {
    for (size_t i = 0; i < count; i++)
        if (is_standard(opsets[i]->domain)) s->opset = opsets[i]->version;
    if (s->opset <= PROA_ONNX_NEWEST_OPSET) return proa_onnx_spend(r, count);
    return proa_fail(r->error, PROA_UNSUPPORTED, "opset %" PRId64 " is newer than %d, proa's last",
                     s->opset, PROA_ONNX_NEWEST_OPSET);
}

/* ---- Attributes ---- */

static const Onnx__Attribute *find_attribute(reader *r, Onnx__Attribute *const *list, size_t count,
                                             const char *name) {
    for (size_t i = 0; i < count && r->budget; i++, r->budget--)
        if (!strcmp(list[i]->name, name)) return list[i];
    return NULL;
}

/* Follows references out through the calls, and sets the scope in which the value was written. NULL
 * if nobody gave one. */
static const Onnx__Attribute *follow(reader *r, const Onnx__Attribute *a, const scope **where) {
    if (!a || !*a->reference) return a;
    const scope *s = *where;
    while (s && !s->function) s = s->outer;
    if (!s) return NULL;
    *where = s->outer;
    const Onnx__Attribute *given = follow(
        r, find_attribute(r, s->call->attributes, s->call->n_attributes, a->reference), where);
    if (given) return given;
    *where = s;
    return find_attribute(r, s->function->defaults, s->function->n_defaults, a->reference);
}

static proa_code read_numbers(reader *r, const Onnx__Attribute *a, proa_attribute *attribute) {
    bool is_real = a->kind == REAL || a->kind == REALS;
    const float *reals = a->kind == REALS ? a->reals : &a->real;
    const int64_t *integers = a->kind == INTEGERS ? a->integers : &a->integer;
    size_t count = a->kind == REALS ? a->n_reals : a->kind == INTEGERS ? a->n_integers : 1;
    proa_number *numbers = allocate(r, count, sizeof *numbers);
    if (!numbers) return r->error->code;
    for (size_t i = 0; i < count; i++)
        numbers[i] =
            is_real ? proa_number_from_real(reals[i]) : proa_number_from_integer(integers[i]);
    attribute->numbers = numbers;
    attribute->count = count;
    return PROA_OK;
}

/* A list of texts is joined by commas. */
static proa_code read_texts(reader *r, const Onnx__Attribute *a, proa_attribute *attribute) {
    size_t size = 1;
    for (size_t i = 0; i < a->n_texts; i++) size += strlen(a->texts[i]) + 1;
    char *end = allocate(r, size, 1);
    if (!(attribute->text = end)) return r->error->code;
    for (size_t i = 0; i < a->n_texts; i++) end += sprintf(end, "%s%s", i ? "," : "", a->texts[i]);
    return PROA_OK;
}

/* An attribute that is a tensor becomes a weight, and an operand with the attribute's name. */
static proa_code read_tensor(reader *r, const Onnx__Attribute *a, const char *name,
                             proa_program_op *op) {
    const char *hint = op->result_count && op->results->count ? *op->results->variables : name;
    const char **variable = allocate(r, 1, sizeof(char *));
    if (!variable || !(*variable = with_suffix(r, hint, ++r->suffix_count))) return r->error->code;
    op->operands[op->operand_count++] = (proa_slot){name, variable, 1};
    return proa_onnx_add_weight(r, *variable, a->tensor, a->sparse);
}

static proa_code read_attribute(reader *r, const char *name, const Onnx__Attribute *a,
                                proa_program_op *op) {
    if (a->tensor || a->sparse) return read_tensor(r, a, name, op);
    proa_attribute *attribute = &op->attributes[op->attribute_count++];
    attribute->name = name;
    switch (a->kind) {
    case TEXT: attribute->text = a->text; return PROA_OK;
    case TEXTS: return read_texts(r, a, attribute);
    case REAL:
    case REALS:
    case INTEGER:
    case INTEGERS: return read_numbers(r, a, attribute);
    default: return PROA_OK;
    }
}

typedef struct subgraph {
    const Onnx__Graph *graph;
    const scope *written_in;
} subgraph;

static proa_code read_subgraph(reader *r, subgraph given, int depth, size_t block);

/* Those that are graphs become the op's blocks, of which a then_branch is the first. */
static proa_code read_attributes(reader *r, const scope *s, const Onnx__Node *node,
                                 proa_program_op *op) {
    subgraph *graphs = allocate(r, node->n_attributes, sizeof *graphs);
    if (!graphs) return r->error->code;
    for (size_t i = 0; i < node->n_attributes; i++) {
        const char *name = node->attributes[i]->name;
        const scope *where = s;
        const Onnx__Attribute *a = follow(r, node->attributes[i], &where);
        PROA_TRY(proa_onnx_spend(r, strlen(name) + 1));
        if (a && !a->graph) PROA_TRY(read_attribute(r, name, a, op));
        if (!a || !a->graph) continue;
        size_t place = strcmp(name, "then_branch") ? op->block_count : 0;
        graphs[op->block_count++] = graphs[place];
        graphs[place] = (subgraph){a->graph, where};
    }
    PROA_TRY(proa_program_add_blocks(r->program, op->block_count, &op->first_block, r->error));
    for (size_t i = 0; i < op->block_count; i++)
        PROA_TRY(read_subgraph(r, graphs[i], s->depth, op->first_block + i));
    return PROA_OK;
}

/* ---- Nodes ---- */

/* The place of a word among those in one of a rule's lists, aliases included, or -1. */
static int word_index(const char *words, const char *word) {
    for (int index = 0; *words; index++) {
        size_t length = strcspn(words, " =|");
        if (length == strlen(word) && !memcmp(words, word, length)) return index;
        words += length + !!words[length];
    }
    return -1;
}

/* A slot for each name, save that those from `list_start` on, unless it is -1, make one. */
static proa_slot *read_slots(reader *r, const scope *s, char *const *names, size_t count,
                             int list_start, size_t spare, size_t *out_count) {
    const char **variables = allocate(r, count, sizeof(char *));
    proa_slot *slots = allocate(r, count + spare, sizeof *slots);
    if (!variables || !slots) return NULL;
    for (size_t i = 0; i < count; i++) {
        bool is_listed = list_start >= 0 && i >= (size_t)list_start;
        variables[i] = is_listed && !*names[i] ? with_suffix(r, "", ++r->suffix_count)
                                               : resolve(r, s, names[i]);
        if (!variables[i]) return NULL;
        if (!is_listed || i == (size_t)list_start)
            slots[(*out_count)++] = (proa_slot){.variables = &variables[i]};
        slots[*out_count - 1].count += is_listed || *variables[i];
    }
    return slots;
}

/* An attribute that the rule does not know may change what the op means. */
static const char *unknown_attribute(const Onnx__Node *node, const proa_rule *rule) {
    for (size_t i = 0; i < node->n_attributes; i++) {
        const char *name = node->attributes[i]->name;
        if (word_index(rule->attributes, name) < 0 && word_index(rule->operands, name) < 0)
            return name;
    }
    return NULL;
}

static proa_code name_op(reader *r, const Onnx__Node *node, proa_program_op *op) {
    if (!*node->type) return proa_fail(r->error, PROA_BAD_MODEL, "an op has no name");
    op->type = is_standard(node->domain)
                   ? node->type
                   : proa_heap_printf(r->heap, "%s.%s", node->domain, node->type);
    op->rule = op->type ? proa_onnx_rule(op->type) : NULL;
    const char *unknown = op->rule ? unknown_attribute(node, op->rule) : NULL;
    if (unknown) {
        op->rule = NULL;
        op->type = proa_heap_printf(r->heap, "%s with %s", op->type, unknown);
    } else if (op->rule && proa_onnx_is_obsolete(op->type, op->version)) {
        op->rule = NULL;
        op->type = proa_heap_printf(r->heap, "%s of opset %d", op->type, op->version);
    }
    return op->type ? proa_onnx_spend(r, sizeof *op + strlen(op->type))
                    : proa_fail_memory(r->error);
}

static proa_code read_op(reader *r, const scope *s, const Onnx__Node *node) {
    proa_program_op op = {.version = (int)proa_max(s->opset, 0), .block = s->block};
    PROA_TRY(name_op(r, node, &op));
    if (is_standard(node->domain) && !op.version)
        return proa_fail(r->error, PROA_BAD_MODEL, "the file is truncated, or names no opset");
    int listed_operands = op.rule ? word_index(op.rule->operands, "inputs") : -1;
    int listed_results = op.rule ? word_index(op.rule->results, "outputs") : -1;
    op.operands = read_slots(r, s, node->inputs, node->n_inputs, listed_operands,
                             node->n_attributes, &op.operand_count);
    op.results =
        read_slots(r, s, node->outputs, node->n_outputs, listed_results, 0, &op.result_count);
    op.attributes = allocate(r, node->n_attributes, sizeof(proa_attribute));
    if (!op.operands || !op.results || !op.attributes) return r->error->code;
    PROA_TRY(read_attributes(r, s, node, &op));
    return proa_program_add_op(r->program, &op, r->error);
}

static int by_identity(const void *a, const void *b) {
    const Onnx__Function *f = *(Onnx__Function *const *)a, *g = *(Onnx__Function *const *)b;
    int order = strcmp(f->name, g->name);
    if (!order) order = strcmp(f->domain, g->domain);
    return order ? order : strcmp(f->overload, g->overload);
}

static const Onnx__Function *find_function(const Onnx__Model *model, const Onnx__Node *node) {
    if (!model->n_functions) return NULL;
    Onnx__Function *key =
        &(Onnx__Function){.name = node->type, .domain = node->domain, .overload = node->overload};
    Onnx__Function **found =
        bsearch(&key, model->functions, model->n_functions, sizeof(Onnx__Function *), by_identity);
    return found ? *found : NULL;
}

static proa_code read_nodes(reader *r, const scope *s, Onnx__Node *const *nodes, size_t count);

static proa_code inline_call(reader *r, const scope *caller, const Onnx__Node *call,
                             const Onnx__Function *f) {
    if (call->n_inputs > f->n_inputs || call->n_outputs > f->n_outputs)
        return proa_fail(r->error, PROA_BAD_MODEL, "a call does not fit the function '%s'",
                         f->name);
    scope s;
    PROA_TRY(open_scope(r, caller, f->n_inputs + call->n_outputs, &s));
    PROA_TRY(read_opset(r, f->opsets, f->n_opsets, &s));
    s.call = call;
    s.function = f;
    for (size_t i = 0; i < f->n_inputs + call->n_outputs; i++) {
        bool is_input = i < f->n_inputs;
        const char *actual = !is_input            ? call->outputs[i - f->n_inputs]
                             : i < call->n_inputs ? call->inputs[i]
                                                  : "";
        if (!(actual = resolve(r, caller, actual))) return r->error->code;
        /* An output that the caller leaves out may still be read inside. */
        s.bindings[s.binding_count++] =
            (binding){is_input ? f->inputs[i] : f->outputs[i - f->n_inputs],
                      is_input || *actual ? actual : NULL};
    }
    qsort(s.bindings, s.binding_count, sizeof(binding), by_name);
    return read_nodes(r, &s, f->nodes, f->n_nodes);
}

static proa_code read_nodes(reader *r, const scope *s, Onnx__Node *const *nodes, size_t count) {
    for (size_t i = 0; i < count; i++) {
        PROA_TRY(proa_onnx_spend(r, sizeof(Onnx__Node) + strlen(nodes[i]->type)));
        const Onnx__Function *function = find_function(r->model, nodes[i]);
        PROA_TRY(function ? inline_call(r, s, nodes[i], function) : read_op(r, s, nodes[i]));
    }
    return PROA_OK;
}

/* ---- Graphs ---- */

static size_t count_initializers(const Onnx__Graph *graph) {
    return graph->n_initializers + graph->n_sparse_initializers;
}

/* These go through the dense initializers, and then the sparse. */
static const char *initializer_name(const Onnx__Graph *graph, size_t index) {
    if (index < graph->n_initializers) return graph->initializers[index]->name;
    const Onnx__Tensor *values = graph->sparse_initializers[index - graph->n_initializers]->values;
    return values ? values->name : "";
}

static proa_code read_initializers(reader *r, const scope *s, const Onnx__Graph *graph) {
    for (size_t i = 0, dense = graph->n_initializers; i < count_initializers(graph); i++) {
        const char *name = resolve(r, s, initializer_name(graph, i));
        if (!name) return r->error->code;
        PROA_TRY(proa_onnx_add_weight(r, name, i < dense ? graph->initializers[i] : NULL,
                                      i < dense ? NULL : graph->sparse_initializers[i - dense]));
    }
    return PROA_OK;
}

/* Counts the names that a graph defines, and lists them if there is a list to fill. */
static size_t list_names(const Onnx__Graph *graph, binding *list) {
    size_t count = 0;
    for (size_t i = 0; i < count_initializers(graph); i++, count++)
        if (list) list[count].name = initializer_name(graph, i);
    for (size_t i = 0; i < graph->n_inputs; i++, count++)
        if (list) list[count].name = graph->inputs[i]->name;
    for (size_t i = 0; i < graph->n_nodes; i++)
        for (size_t j = 0; j < graph->nodes[i]->n_outputs; j++, count++)
            if (list) list[count].name = graph->nodes[i]->outputs[j];
    return count;
}

static proa_code name_ports(reader *r, const scope *s, Onnx__Port *const *ports, size_t count,
                            proa_slot *slot) {
    const char **variables = allocate(r, count, sizeof(char *));
    if (!variables) return r->error->code;
    for (size_t i = 0; i < count; i++)
        if (!(variables[i] = resolve(r, s, ports[i]->name))) return r->error->code;
    *slot = (proa_slot){NULL, variables, count};
    return PROA_OK;
}

static const Onnx__TensorType *tensor_type_of(const Onnx__Port *port) {
    return port->type ? port->type->tensor : NULL;
}

/* A graph that was passed to a function sees the caller's names, but lies at the callee's depth. */
static proa_code read_subgraph(reader *r, subgraph given, int depth, size_t block) {
    const Onnx__Graph *graph = given.graph;
    scope around = *given.written_in, s;
    around.block = block;
    around.depth = depth;
    PROA_TRY(open_scope(r, &around, list_names(graph, NULL), &s));
    s.binding_count = list_names(graph, s.bindings);
    qsort(s.bindings, s.binding_count, sizeof(binding), by_name);
    proa_program_block *own = &r->program->blocks[block];
    PROA_TRY(name_ports(r, &s, graph->inputs, graph->n_inputs, &own->arguments));
    for (size_t i = 0; i < 2 && i < graph->n_inputs; i++) {
        const Onnx__TensorType *type = tensor_type_of(graph->inputs[i]);
        if (type && type->shape && type->shape->n_dims == 1) own->vector_arguments |= 1U << i;
    }
    PROA_TRY(name_ports(r, &s, graph->outputs, graph->n_outputs, &own->results));
    PROA_TRY(read_initializers(r, &s, graph));
    return read_nodes(r, &s, graph->nodes, graph->n_nodes);
}

static proa_code read_port(reader *r, const Onnx__Port *port, proa_declarations *list) {
    if (!proa_is_utf8(port->name))
        return proa_fail(r->error, PROA_BAD_MODEL, "the name of an input or output is not UTF-8");
    const Onnx__TensorType *type = tensor_type_of(port);
    proa_declaration declaration = {port->name,
                                    port->name,
                                    type ? "tensor of unknown rank" : "other than a tensor",
                                    {.dtype = PROA_NO_DTYPE},
                                    .position = (int64_t)list->count};
    if (type && type->shape) {
        int64_t dims[PROA_MAX_RANK];
        /* Dims that share a name stay apart, since ONNX Runtime lets them differ. */
        for (size_t i = 0; i < type->shape->n_dims && i < PROA_MAX_RANK; i++) {
            const Onnx__Dim *dim = type->shape->dims[i];
            dims[i] = dim->value_case == ONNX__DIM__VALUE_SIZE ? proa_max(dim->size, -1) : -1;
        }
        PROA_TRY(
            proa_onnx_set_type(&declaration, type->dtype, dims, type->shape->n_dims, r->error));
    }
    return proa_program_declare(r->program, list, &declaration, r->error);
}

/* An input that has an initializer is a constant. */
static proa_code read_ports(reader *r, const Onnx__Graph *graph) {
    size_t count = count_initializers(graph);
    binding *constants = allocate(r, count, sizeof *constants);
    if (!constants) return r->error->code;
    for (size_t i = 0; i < count; i++) constants[i].name = initializer_name(graph, i);
    qsort(constants, count, sizeof *constants, by_name);
    for (size_t i = 0; i < graph->n_inputs; i++)
        if (!bsearch(&(binding){graph->inputs[i]->name, NULL}, constants, count, sizeof *constants,
                     by_name))
            PROA_TRY(read_port(r, graph->inputs[i], &r->program->inputs));
    for (size_t i = 0; i < graph->n_outputs; i++)
        PROA_TRY(read_port(r, graph->outputs[i], &r->program->outputs));
    return PROA_OK;
}

static proa_code read_metadata(reader *r) {
    size_t count = r->model->n_metadata;
    proa_metadata *entries = r->program->metadata = allocate(r, count, sizeof *entries);
    if (!entries) return r->error->code;
    for (size_t i = 0; i < count; i++)
        entries[i] = (proa_metadata){r->model->metadata[i]->key, r->model->metadata[i]->value};
    r->program->metadata_count = count;
    return PROA_OK;
}

proa_code proa_read_onnx(const proa_file *file, proa_program *program, proa_error *error) {
    Onnx__Model *model;
    PROA_TRY(proa_onnx_parse(file, &program->heap, &model, error));
    reader r = {file,  program, &program->heap,
                error, model,   .budget = 64 * file->size + (64 << 20)};
    if (model->n_functions)
        qsort(model->functions, model->n_functions, sizeof(Onnx__Function *), by_identity);
    scope top = {0};
    PROA_TRY(read_opset(&r, model->opsets, model->n_opsets, &top));
    program->format = "ONNX";
    program->version =
        proa_heap_printf(r.heap, "%" PRId64 ", opset %" PRId64, model->ir_version, top.opset);
    if (!program->version) return proa_fail_memory(error);
    program->holds_weights = true;
    PROA_TRY(read_metadata(&r));
    PROA_TRY(read_initializers(&r, &top, model->graph));
    PROA_TRY(read_ports(&r, model->graph));
    PROA_TRY(read_nodes(&r, &top, model->graph->nodes, model->graph->n_nodes));
    return proa_onnx_order_ops(program, error);
}
