#include "graph/op.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

const proa_primitive_info proa_primitives[PROA_PRIMITIVE_COUNT] = {
#define PROA_PRIMITIVE(id, name, operands, numbers, ...) {name, operands, numbers},
#include "graph/primitives.def"
};

proa_graph *proa_graph_create(void) {
    proa_graph *graph = calloc(1, sizeof *graph);
    if (graph) graph->region = &graph->body, graph->heap.budget = &graph->budget;
    if (!graph || !proa_dims_init(&graph->dims, &graph->heap, &graph->error)) return graph;
    proa_graph_free(graph);
    return NULL;
}

void proa_graph_free(proa_graph *graph) {
    if (!graph) return;
    for (proa_value *value = graph->constants; value; value = value->next_constant)
        free(value->data);
    proa_heap_free(&graph->heap);
    free(graph);
}

void *proa_graph_fail(proa_graph *graph, proa_code code, const char *format, ...) {
    if (graph->error.code) return NULL;
    va_list arguments;
    va_start(arguments, format);
    proa_vfail(&graph->error, code, format, arguments);
    va_end(arguments);
    if (graph->origin) proa_wrap(&graph->error, "%s", graph->origin);
    return NULL;
}

void *proa_graph_fail_memory(proa_graph *graph) {
    return proa_graph_fail(graph, PROA_NO_MEMORY, "out of memory");
}

static void *allocated(proa_graph *graph, void *memory) {
    return memory ? memory : proa_graph_fail_memory(graph);
}

bool proa_graph_goes_on(proa_graph *graph) {
    if (!graph->error.code && proa_is_late(&graph->budget))
        proa_fail_late(&graph->budget, &graph->error);
    return !graph->error.code;
}

void *proa_graph_alloc(proa_graph *graph, size_t count, size_t size) {
    if (!proa_graph_goes_on(graph)) return NULL;
    return allocated(graph, proa_heap_alloc(&graph->heap, count, size));
}

void *proa_graph_grow(proa_graph *graph, void *items, int count, size_t size) {
    return allocated(graph, proa_heap_grow(&graph->heap, items, (size_t)count, size));
}

const char *proa_graph_printf(proa_graph *graph, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = proa_heap_vprintf(&graph->heap, format, arguments);
    va_end(arguments);
    return allocated(graph, text);
}

static const char *copy_name(proa_graph *graph, const char *name) {
    return name ? proa_graph_printf(graph, "%s", name) : NULL;
}

/* ---- Types and storage ---- */

bool proa_allows_rank(proa_graph *graph, int64_t rank) {
    if (rank >= 0 && rank <= PROA_MAX_RANK) return true;
    return proa_graph_fail(graph, PROA_UNSUPPORTED, "rank %" PRId64 " is above the limit of %d",
                           rank, PROA_MAX_RANK);
}

bool proa_same_shape(const proa_type *a, const proa_type *b) {
    return a->rank == b->rank && !memcmp(a->dims, b->dims, (size_t)a->rank * sizeof(proa_dim *));
}

int64_t proa_static_count(const proa_type *type) {
    int64_t count = 1;
    for (int axis = 0; axis < type->rank; axis++)
        if (!proa_dim_is_constant(type->dims[axis]) ||
            __builtin_mul_overflow(count, type->dims[axis]->number, &count))
            return -1;
    return count;
}

int proa_axis_in_memory(proa_layout layout, int rank, int place) {
    if (layout != PROA_LAYOUT_CHANNELS_LAST || place == 0) return place;
    return place == rank - 1 ? 1 : place + 1;
}

static void packed_strides(proa_graph *graph, const proa_type *type, proa_layout layout,
                           proa_dim **strides) {
    proa_dim *stride = graph->dims.one;
    for (int place = type->rank - 1; place >= 0; place--) {
        int axis = proa_axis_in_memory(layout, type->rank, place);
        strides[axis] = stride;
        if (place) stride = proa_dim_mul(&graph->dims, stride, type->dims[axis]);
    }
    for (int axis = 2; layout == PROA_LAYOUT_NCHW8C && axis < type->rank; axis++)
        strides[axis] = proa_dim_linear(&graph->dims, strides[axis], PROA_CHANNEL_BLOCK, 0);
}

void proa_set_layout(proa_graph *graph, proa_value *value, proa_layout layout) {
    value->type.layout = layout;
    value->storage = (proa_storage){.offset = graph->dims.zero};
    packed_strides(graph, &value->type, layout, value->storage.strides);
}

bool proa_is_packed(proa_graph *graph, const proa_value *value, proa_layout layout) {
    proa_dim *strides[PROA_MAX_RANK] = {0};
    packed_strides(graph, &value->type, layout, strides);
    for (int axis = 0; axis < value->type.rank; axis++)
        if (value->storage.strides[axis] != strides[axis] && value->type.dims[axis]->most > 1)
            return false;
    return true;
}

/* ---- Values ---- */

/* As far as its sizes are known. The executor checks the others. */
static void check_size(proa_graph *graph, const proa_type *type) {
    double bytes = (double)proa_dtype_size(type->dtype);
    for (int axis = 0; axis < type->rank; axis++) {
        if (!proa_dim_is_constant(type->dims[axis])) continue;
        int64_t size = type->dims[axis]->number;
        if (size < 0 || size > PROA_MAX_DIM)
            proa_graph_fail(graph, PROA_BAD_MODEL, "a dim is %" PRId64, size);
        bytes *= (double)proa_max(size, 1);
    }
    if (bytes > (double)PROA_MAX_TENSOR_BYTES)
        proa_graph_fail(graph, PROA_BAD_MODEL, "a tensor is too large: the limit is %d TiB",
                        (int)(PROA_MAX_TENSOR_BYTES >> 40));
}

proa_value *proa_add_value(proa_graph *graph, const proa_type *type) {
    if (type->kind == PROA_KIND_DENSE) check_size(graph, type);
    proa_value *value = proa_graph_alloc(graph, 1, sizeof *value);
    if (!value) return NULL;
    value->type = *type;
    value->id = graph->value_count++;
    value->region = graph->region;
    proa_set_layout(graph, value, PROA_LAYOUT_ROWS);
    return graph->error.code ? NULL : value;
}

static bool make_type(proa_graph *graph, proa_dtype dtype, int rank, const int64_t *shape,
                      int64_t least, proa_type *type) {
    if (!proa_allows_rank(graph, rank)) return false;
    *type = (proa_type){.dtype = dtype, .rank = rank};
    for (int axis = 0; axis < rank; axis++) {
        if (shape[axis] < least || shape[axis] > PROA_MAX_DIM) {
            proa_graph_fail(graph, PROA_BAD_MODEL, "a dim is %" PRId64, shape[axis]);
            return false;
        }
        type->dims[axis] = shape[axis] < 0 ? proa_dim_symbol(&graph->dims)
                                           : proa_dim_constant(&graph->dims, shape[axis]);
    }
    return !graph->error.code;
}

static bool has_room_for_port(proa_graph *graph, int count) {
    if (count < PROA_MAX_PORTS) return true;
    return proa_graph_fail(graph, PROA_UNSUPPORTED, "there are over %d inputs or outputs",
                           PROA_MAX_PORTS);
}

proa_value *proa_add_input(proa_graph *graph, const char *name, proa_dtype dtype, int rank,
                           const int64_t *shape) {
    proa_type type;
    if (!has_room_for_port(graph, graph->body.input_count)) return NULL;
    for (int i = 0; i < graph->body.input_count; i++)
        if (strcmp(graph->body.inputs[i]->name, name) == 0)
            return proa_graph_fail(graph, PROA_BAD_MODEL, "two inputs are named '%s'", name);
    int stage = graph->dims.last_stage;
    graph->dims.last_stage = 0; /* the executor takes all the inputs' sizes before it starts */
    bool is_sound = make_type(graph, dtype, rank, shape, -1, &type);
    graph->dims.last_stage = stage;
    if (!is_sound) return NULL;
    proa_value *value = proa_add_value(graph, &type);
    proa_value **inputs =
        proa_graph_grow(graph, graph->body.inputs, graph->body.input_count, sizeof(proa_value *));
    name = copy_name(graph, name);
    if (graph->error.code) return NULL;
    value->name = name;
    graph->body.inputs = inputs;
    return inputs[graph->body.input_count++] = value;
}

void proa_add_output(proa_graph *graph, const char *name, proa_value *value) {
    if (!has_room_for_port(graph, graph->body.output_count)) return;
    for (int i = 0; i < graph->body.output_count; i++)
        if (strcmp(graph->body.outputs[i].name, name) == 0)
            proa_graph_fail(graph, PROA_BAD_MODEL, "two outputs are named '%s'", name);
    if (value && value->type.kind != PROA_KIND_DENSE)
        proa_graph_fail(graph, PROA_UNSUPPORTED, "output '%s' is an array of tensors", name);
    proa_output *outputs =
        proa_graph_grow(graph, graph->body.outputs, graph->body.output_count, sizeof *outputs);
    name = copy_name(graph, name);
    if (!value || graph->error.code) return;
    graph->body.outputs = outputs;
    outputs[graph->body.output_count++] = (proa_output){name, value};
    value->uses++;
}

void proa_add_metadata(proa_graph *graph, const proa_metadata *entry) {
    proa_metadata *entries =
        proa_graph_grow(graph, graph->metadata, graph->metadata_count, sizeof *entry);
    proa_metadata copy = {copy_name(graph, entry->key), copy_name(graph, entry->value)};
    if (graph->error.code) return;
    graph->metadata = entries;
    entries[graph->metadata_count++] = copy;
}

static size_t static_bytes(const proa_type *type) {
    return (size_t)proa_static_count(type) * proa_dtype_size(type->dtype);
}

void proa_free_elements(proa_budget *budget, proa_value *constant) {
    if (constant->data) proa_budget_give_back(budget, static_bytes(&constant->type));
    free(constant->data);
    constant->data = NULL;
}

static proa_value *add_constant(proa_graph *graph, const proa_type *type, bool with_data) {
    if (proa_static_count(type) < 0)
        return proa_graph_fail(graph, PROA_BAD_MODEL, "a constant is too large");
    proa_value *value = proa_add_value(graph, type);
    if (!value) return NULL;
    value->is_constant = true;
    value->next_constant = graph->constants;
    graph->constants = value;
    size_t bytes = static_bytes(type);
    if (with_data && proa_budget_take(&graph->budget, bytes)) value->data = malloc(bytes + !bytes);
    if (with_data) allocated(graph, value->data);
    return graph->error.code ? NULL : value;
}

proa_value *proa_add_blank_constant(proa_graph *graph, const proa_type *type) {
    return add_constant(graph, type, true);
}

proa_value *proa_add_constant(proa_graph *graph, const char *name, const proa_tensor *tensor) {
    proa_type type;
    if (!make_type(graph, tensor->dtype, tensor->rank, tensor->shape, 0, &type)) return NULL;
    name = copy_name(graph, name);
    proa_value *value = add_constant(graph, &type, tensor->data != NULL);
    if (!value) return NULL;
    value->name = name;
    if (tensor->data) memcpy(value->data, tensor->data, static_bytes(&type));
    return value;
}

/* ---- Nodes ---- */

const void *proa_attr_items(const proa_node *node, const proa_attr_field *field, int *out_count) {
    int rank = node->operands[0]->type.rank;
    switch (field->extent) {
    default: *out_count = 1; break;
    case PROA_ATTR_PER_AXIS: *out_count = rank; break;
    case PROA_ATTR_PER_SPATIAL: *out_count = rank - 2; break;
    case PROA_ATTR_PER_RANK: *out_count = (int)node->attrs.shape.rank; break;
    }
    return (const char *)&node->attrs + field->offset;
}

bool proa_is_image(const proa_node *node, int index) {
    const proa_type *type = &proa_node_value(node, index)->type;
    if (index >= node->operand_count || strcmp(node->op->name, "concat") == 0) return true;
    bool feeds_chain = node->op->fusion == PROA_FUSE_ANCHOR ? index >= proa_own_operands(node)
                                                            : node->chain != NULL;
    return feeds_chain ? proa_static_count(type) != 1 : index == 0;
}

bool proa_infer(proa_graph *graph, proa_node *node, proa_type *result) {
    const proa_op *op = node->op;
    int count = proa_own_operands(node);
    if (count < op->fewest_operands || count > op->most_operands)
        return proa_graph_fail(graph, PROA_BAD_MODEL, "%s cannot take %d operands", op->name,
                               count);
    for (int i = 0; i < node->operand_count; i++)
        if (node->operands[i]->type.sparse)
            return proa_graph_fail(graph, PROA_UNSUPPORTED,
                                   "an operand is %s, where dense is needed",
                                   proa_form_name(node->operands[i]->type.sparse->form));
    for (int i = 0; i < node->operand_count && !op->takes_arrays; i++)
        if (node->operands[i]->type.kind != PROA_KIND_DENSE)
            return proa_graph_fail(graph, PROA_UNSUPPORTED, "%s cannot take an array of tensors",
                                   op->name);
    *result = node->operands[0]->type;
    if (op->infer) op->infer(graph, node, result);
    return !graph->error.code;
}

proa_value *proa_add_node(proa_graph *graph, const proa_node *model) {
    if (graph->error.code) return NULL;
    proa_node draft = *model;
    proa_type type = {0};
    if (!proa_infer(graph, &draft, &type)) return NULL;

    size_t count = (size_t)draft.operand_count;
    proa_node *node = proa_graph_alloc(graph, 1, sizeof *node);
    proa_value **values = proa_graph_alloc(graph, count + 1, sizeof(proa_value *));
    proa_chain *chain = draft.chain ? proa_graph_alloc(graph, 1, sizeof *chain) : NULL;
    proa_value *result = proa_add_value(graph, &type);
    if (!result) return NULL;
    *node = draft;
    node->origin = graph->origin ? graph->origin : node->op->name;
    if (!node->stream) node->stream = graph->cursor ? graph->cursor->stream : graph->stream;
    if (!node->why && graph->cursor) node->why = graph->cursor->why;
    result->type.place = draft.operands[0]->type.place;
    if (chain) node->chain = memcpy(chain, draft.chain, sizeof *chain);
    node->operands = memcpy(values, draft.operands, count * sizeof(proa_value *));
    for (size_t i = 0; i < count; i++) values[i]->uses++;
    node->results = values + count;
    node->results[0] = result;
    node->result_count = 1;
    result->producer = node;
    proa_link_node(graph, node);
    return result;
}

void proa_link_node(proa_graph *graph, proa_node *node) {
    node->next = graph->cursor;
    proa_node **after = node->next ? &node->next->previous : &graph->region->last;
    node->previous = *after;
    *(node->previous ? &node->previous->next : &graph->region->first) = *after = node;
}

void proa_unlink_node(proa_region *region, proa_node *node) {
    *(node->previous ? &node->previous->next : &region->first) = node->next;
    *(node->next ? &node->next->previous : &region->last) = node->previous;
    node->next = NULL;
}

void proa_each_region(proa_graph *graph, void (*visit)(proa_graph *graph)) {
    proa_region *region = graph->region;
    if (proa_graph_goes_on(graph)) visit(graph);
    PROA_EACH_NODE (node, region)
        for (int i = 0; i < node->region_count; i++) {
            graph->region = node->regions[i];
            proa_each_region(graph, visit);
        }
    graph->region = region;
}

/* ---- Checks ---- */

proa_code proa_check_holds(const proa_check *check, int64_t a, int64_t b, proa_error *error) {
    static const char *const wanted[] = {
        [PROA_EQUAL] = "", [PROA_AT_LEAST] = "at least ", [PROA_EQUAL_OR_ONE] = "1 or "};
    if (a == b || (check->relation == PROA_AT_LEAST && a > b) ||
        (check->relation == PROA_EQUAL_OR_ONE && a == 1))
        return PROA_OK;
    proa_fail(error, PROA_BAD_INPUT, "%s (%" PRId64 " should be %s%" PRId64 ")", check->what, a,
              wanted[check->relation], b);
    return check->origin ? proa_wrap(error, "%s", check->origin) : error->code;
}

bool proa_add_check(proa_graph *graph, proa_check check) {
    proa_check *checks = proa_graph_grow(graph, graph->checks, graph->check_count, sizeof *checks);
    if (!checks) return false;
    graph->checks = checks;
    checks[graph->check_count++] = check;
    /* What a branch requires of an outer dim need not hold outside it. */
    proa_dim *a = check.a, *b = check.b;
    if (check.relation == PROA_AT_LEAST && b->least <= a->most && a->stage == check.stage)
        a->least = proa_max(a->least, b->least);
    return true;
}

bool proa_require(proa_graph *graph, proa_dim *a, proa_relation relation, proa_dim *b,
                  const char *what) {
    int stage = (int)proa_max(graph->region->stage, proa_max(a->stage, b->stage));
    proa_check check = {relation, a, b, graph->origin, what, stage};
    if (graph->error.code) return false;
    if (proa_dim_is_constant(a) && proa_dim_is_constant(b)) {
        if (proa_check_holds(&check, a->number, b->number, &graph->error))
            graph->error.code = PROA_BAD_MODEL;
        return !graph->error.code;
    }
    if (a == b || (relation == PROA_AT_LEAST && a->least >= b->most) ||
        (relation == PROA_EQUAL_OR_ONE && proa_dim_is(a, 1)))
        return true;
    return proa_add_check(graph, check);
}
