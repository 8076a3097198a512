#include "exec/plan.h"

#include "graph/bulk.h"

#include <string.h>

enum {
    SMALL_CONSTANT = 4096, /* elements */
    MOST_WAYS = 16,        /* earlier packings of some weights that a step is compared with */
    MOST_ABSORBED = 32     /* the bits in a step's `absorbed` */
};

void proa_add_index(proa_graph *graph, proa_indices *list, int index) {
    int *items = proa_graph_grow(graph, list->items, list->count, sizeof index);
    if (items) (list->items = items)[list->count++] = index;
}

/* ---- Buffers ---- */

static void add_buffer(proa_plan *plan, const proa_value *owner) {
    proa_dims *dims = &plan->graph->dims;
    proa_dim *count = proa_dim_product(dims, owner->type.dims, owner->type.rank);
    plan->buffers[plan->buffer_count] = (proa_buffer){
        .kind = owner->producer && !owner->producer->region_count ? PROA_TEMPORARY : PROA_BORROWED,
        .owner = owner,
        .side = proa_side_of(plan, owner),
        .bytes = proa_dim_linear(dims, count, (int64_t)proa_dtype_size(owner->type.dtype), 0),
        .output = -1,
        .first_step = -1,
        .cascade = -1};
    plan->locations[owner->id] = (proa_location){plan->buffer_count++, dims->zero};
}

/* Follows a value's bases to the buffer that it lies in. `path` has room for every value. */
static proa_buffer *locate(proa_plan *plan, const proa_value *value, const proa_value **path) {
    int depth = 0;
    for (; plan->locations[value->id].buffer < 0 && value->storage.base;
         value = value->storage.base)
        path[depth++] = value;
    if (plan->locations[value->id].buffer < 0) add_buffer(plan, value);
    proa_location location = plan->locations[value->id];
    while (depth--) {
        proa_dims *dims = &plan->graph->dims;
        int64_t size = (int64_t)proa_dtype_size(path[depth]->type.dtype);
        location.offset = proa_dim_add(dims, location.offset,
                                       proa_dim_linear(dims, path[depth]->storage.offset, size, 0));
        plan->locations[path[depth]->id] = location;
    }
    return &plan->buffers[location.buffer];
}

static void keep(proa_buffer *buffer) {
    if (buffer->kind == PROA_TEMPORARY) buffer->kind = PROA_KEPT;
}

static void locate_ports(proa_plan *plan, const proa_region *region, const proa_value **path) {
    for (int i = 0; i < region->input_count; i++) locate(plan, region->inputs[i], path);
    for (int i = 0; i < region->output_count; i++) {
        proa_buffer *buffer = locate(plan, region->outputs[i].value, path);
        keep(buffer);
        if (!region->owner) buffer->output = i;
    }
}

/* Has runs check what the graph could not: that no size is negative, and no tensor too large. A
 * dim's bounds tighten once it is listed, so that most are listed once. */
static void limit_size(proa_plan *plan, int stage, const proa_type *type) {
    proa_graph *graph = plan->graph;
    proa_dims *dims = &graph->dims;
    proa_dim *bulk = proa_bulk_of(graph, type);
    for (int axis = 0; axis < type->rank; axis++) {
        proa_dim *size = type->dims[axis];
        if (size->least < 0)
            proa_add_check(graph, (proa_check){PROA_AT_LEAST, size, dims->zero, graph->origin,
                                               "a size is negative", stage});
    }
    if (bulk->most <= PROA_MAX_TENSOR_BYTES) return;
    proa_add_index(graph, &plan->stages[stage].bulks, bulk->index);
    if (bulk->stage == stage) bulk->most = PROA_MAX_TENSOR_BYTES;
}

static void locate_step(proa_plan *plan, int stage, int step, const proa_value **path) {
    const proa_node *node = plan->steps[step].node;
    int arrays = node->operand_count + node->result_count;
    plan->most_arrays = (int)proa_max(plan->most_arrays, arrays);
    plan->graph->origin = node->origin;
    for (int i = 0; i < arrays; i++) {
        if (!node->region_count) limit_size(plan, stage, &proa_node_value(node, i)->type);
        proa_buffer *buffer = locate(plan, proa_node_value(node, i), path);
        if (buffer->first_step < 0) buffer->first_step = step, buffer->stage = stage;
        if (buffer->stage != stage || node->region_count) keep(buffer);
        buffer->last_step = step;
    }
    for (int i = 0; i < node->region_count; i++) locate_ports(plan, node->regions[i], path);
}

static void find_buffers(proa_plan *plan) {
    proa_graph *graph = plan->graph;
    size_t count = (size_t)graph->value_count;
    plan->locations = proa_graph_alloc(graph, count, sizeof *plan->locations);
    plan->buffers = proa_graph_alloc(graph, count, sizeof *plan->buffers);
    const proa_value **path = proa_graph_alloc(graph, count, sizeof(proa_value *));
    if (!path) return;
    for (size_t id = 0; id < count; id++) plan->locations[id].buffer = -1;
    for (int stage = 0; stage <= graph->dims.last_stage; stage++)
        for (int i = 0; i < plan->stages[stage].step_count; i++)
            locate_step(plan, stage, plan->stages[stage].first_step + i, path);
    graph->origin = NULL;
    locate_ports(plan, &graph->body, path);
    for (int i = 0; i < plan->buffer_count; i++) {
        proa_stage *stage = &plan->stages[plan->buffers[i].stage];
        if (plan->buffers[i].kind != PROA_BORROWED)
            proa_add_index(
                graph, plan->buffers[i].kind == PROA_KEPT ? &stage->kept : &stage->temporaries, i);
    }
}

/* ---- Steps ---- */

static const char *make_label(proa_graph *graph, const proa_node *node) {
    enum { ROOM = 256 };
    char *label = proa_graph_alloc(graph, ROOM, 1);
    FILE *out = label ? fmemopen(label, ROOM - 1, "w") : NULL;
    if (!out) return proa_graph_fail_memory(graph);
    proa_node_print_label(out, node);
    fclose(out);
    return label;
}

static void free_if_unused(proa_graph *graph, proa_value *value) {
    if (!value->uses) proa_free_elements(&graph->budget, value);
}

/* Small constants, such as biases, outlive their packing so that twins can be told by them. */
static bool is_small(const proa_value *constant) {
    return proa_static_count(&constant->type) <= SMALL_CONSTANT;
}

static bool look_alike(const proa_value *a, const proa_value *b) {
    if (a == b) return true;
    if (a->type.dtype != b->type.dtype || a->type.layout != b->type.layout ||
        a->is_constant != b->is_constant || !proa_same_shape(&a->type, &b->type) ||
        memcmp(a->storage.strides, b->storage.strides, (size_t)a->type.rank * sizeof(proa_dim *)) !=
            0)
        return false;
    if (!a->is_constant) return true;
    size_t bytes = (size_t)proa_static_count(&a->type) * proa_dtype_size(a->type.dtype);
    return is_small(a) && a->data && b->data && memcmp(a->data, b->data, bytes) == 0;
}

static bool same_chain(const proa_chain *a, const proa_chain *b) {
    if (!a || !b) return a == b;
    return a->input_count == b->input_count && a->length == b->length &&
           memcmp(a->stretch, b->stretch, sizeof a->stretch) == 0 &&
           memcmp(a->code, b->code, (size_t)a->length * sizeof *a->code) == 0;
}

/* Whether two nodes differ only in which activations they take, so that one preparation serves. */
static bool are_twins(const proa_store *store, const proa_node *a, const proa_node *b,
                      proa_side side) {
    bool same = a->op == b->op && a->operand_count == b->operand_count &&
                same_chain(a->chain, b->chain) &&
                proa_is_sensitive(store, a) == proa_is_sensitive(store, b);
    for (int i = 0; same && i <= a->operand_count; i++) {
        const proa_value *x = proa_node_value(a, i), *y = proa_node_value(b, i);
        /* The CPU's kernels take any alignment, but a GPU's are generated for one. */
        same = look_alike(x, y) &&
               (side == PROA_HOST || proa_known_alignment(x) == proa_known_alignment(y));
    }
    for (const proa_attr_field *field = a->op->attrs; same && field && field->name; field++) {
        int count;
        const void *items = proa_attr_items(a, field, &count);
        same =
            memcmp(items, proa_attr_items(b, field, &count), (size_t)count * sizeof(int64_t)) == 0;
    }
    return same;
}

/* Tied weights, as in an unrolled loop, are packed once for each way in which they are used. */
static void prepare(proa_plan *plan, proa_step *step) {
    const proa_node *node = step->node;
    const proa_step **packers = node->operand_count > 1 && node->operands[1]->is_constant
                                    ? &plan->packers[node->operands[1]->id]
                                    : NULL;
    const proa_step *twin = packers ? *packers : NULL;
    for (int tries = 0; twin && !(twin->kernel == step->kernel &&
                                  are_twins(&plan->store, twin->node, node, step->side));
         tries++)
        twin = tries < MOST_WAYS ? twin->earlier_packer : NULL;
    if (twin) {
        step->state = twin->state;
        step->packed = twin->packed;
        step->absorbed = twin->absorbed;
        return;
    }
    const proa_device *device = plan->places[step->side];
    proa_error error;
    error.code = PROA_OK, error.message[0] = '\0';
    proa_preparation preparation = {node, device->context, &plan->store, .error = &error};
    bool is_prepared = step->kernel->prepare(&preparation);
    proa_heap_free(&plan->store.drafts);
    if (!is_prepared) {
        if (step->side == PROA_DEVICE) proa_blame(device, error.code, &error);
        if (!error.code) proa_fail_memory(&error);
        proa_graph_fail(plan->graph, error.code, "%s", error.message);
        return;
    }
    step->packed = plan->store.last_staged;
    step->state = preparation.state;
    step->absorbed = preparation.absorbed;
    if (packers) step->earlier_packer = *packers, *packers = step;
}

/* A constant's elements go as soon as its last user has packed them, so that loading never holds a
 * whole model twice. */
static void add_step(proa_plan *plan, const proa_node *node) {
    proa_step *step = &plan->steps[plan->step_count++];
    step->node = node;
    step->label = make_label(plan->graph, node);
    plan->has_collectives |= node->op->is_collective;
    if (node->region_count) return;
    if (node->op == &proa_op_transfer || proa_side_of(plan, node->results[0]))
        step->side = PROA_DEVICE;
    for (int i = 0; i < node->operand_count + node->result_count; i++)
        step->is_blocked |= node->op == &proa_op_copy &&
                            proa_node_value(node, i)->type.layout == PROA_LAYOUT_NCHW8C;
    step->is_blocked |= node->kernel && node->kernel->layout == PROA_LAYOUT_NCHW8C;
    plan->graph->origin = node->origin;
    if (!(step->kernel = proa_select_kernel(plan->graph, node, step->side == PROA_HOST))) {
        proa_graph_fail(plan->graph, PROA_DEVICE_ERROR, "%s took the op, but has no kernel for %s",
                        plan->places[PROA_DEVICE]->name, step->label);
        return;
    }
    if (step->kernel->prepare) prepare(plan, step);
    for (int i = 0; i < proa_min(node->operand_count, MOST_ABSORBED); i++) {
        if (!(step->absorbed >> i & 1) || !node->operands[i]->is_constant) continue;
        node->operands[i]->uses--;
        if (!is_small(node->operands[i])) free_if_unused(plan->graph, node->operands[i]);
    }
}

static void start_stage(proa_plan *plan, int stage, int before) {
    plan->stages[stage] = (proa_stage){.first_step = plan->step_count, .before = before};
}

/* Whether a result's elements are where they belong as soon as its operands' are. */
static bool is_laid_out(const proa_node *node) {
    bool is_view = node->op->layout_rule == PROA_RULE_VIEW;
    if (!is_view && node->op != &proa_op_concat) return false;
    if (is_view && node->results[0]->storage.base) return true;
    for (int i = 0; i < node->operand_count; i++)
        if (node->operands[i]->storage.base != node->results[0]) return false;
    return true;
}

static void add_steps(proa_plan *plan, const proa_region *region, int before) {
    int stage = region->stage;
    start_stage(plan, stage, before);
    PROA_EACH_NODE (node, region) {
        for (int i = 0; i < node->operand_count + node->result_count; i++) {
            proa_value *value = proa_node_value(node, i);
            value->type.place = plan->places[proa_side_of(plan, value)];
        }
        if (is_laid_out(node) || plan->graph->error.code) continue;
        add_step(plan, node);
        plan->stages[stage].step_count++;
        for (int i = 0; i < node->region_count; i++) add_steps(plan, node->regions[i], stage);
        if (!node->next_stage) continue;
        start_stage(plan, node->next_stage, stage);
        stage = node->next_stage;
    }
}

/* ---- The device's weights ---- */

static void stage_constant(proa_plan *plan, proa_value *constant) {
    int buffer = plan->locations[constant->id].buffer;
    if (buffer < 0 || !constant->uses || proa_side_of(plan, constant) == PROA_HOST) return;
    size_t bytes = (size_t)plan->buffers[buffer].bytes->number;
    void *staged = proa_store_stage(&plan->store, bytes);
    if (staged)
        memcpy(staged, constant->data, bytes);
    else
        proa_graph_fail_memory(plan->graph);
    plan->buffers[buffer].staged = plan->store.last_staged;
    proa_free_elements(&plan->graph->budget, constant);
}

static proa_code load_device(proa_plan *plan, const proa_device *device, proa_error *error) {
    for (proa_value *value = plan->graph->constants; value; value = value->next_constant)
        if (!error->code) stage_constant(plan, value);
    PROA_TRY(error->code);
    PROA_TRY(proa_store_upload(&plan->store, error));
    if (!device->driver.finish_loading) return PROA_OK;
    proa_error own = {PROA_OK}; /* a driver may write in it and still succeed; not so the graph's */
    if (proa_blame(device, device->driver.finish_loading(device->context, &own), &own))
        *error = own;
    return error->code;
}

proa_code proa_plan_create(proa_plan *plan, proa_graph *graph, const proa_device *host) {
    const proa_device *device = graph->target ? graph->target->device : NULL;
    *plan =
        (proa_plan){graph, {host, device}, .store = {host, device, &graph->dims, &graph->budget}};
    plan->store.drafts.budget = &graph->budget;
    for (proa_value *value = graph->constants; value; value = value->next_constant)
        free_if_unused(graph, value);
    if (host->is_fast) plan->store.leads_to_rounding = proa_find_what_leads_to_rounding(graph);
    plan->steps = proa_graph_alloc(graph, (size_t)graph->value_count, sizeof *plan->steps);
    plan->packers = proa_graph_alloc(graph, (size_t)graph->value_count, sizeof(proa_step *));
    plan->stages =
        proa_graph_alloc(graph, (size_t)graph->dims.last_stage + 1, sizeof *plan->stages);
    if (graph->error.code) return graph->error.code;
    add_steps(plan, &graph->body, -1);
    graph->origin = NULL;
    find_buffers(plan);
    if (!device && !graph->error.code && !proa_exchange_stream(plan)) proa_plan_cascades(plan);
    if (device && !graph->error.code) load_device(plan, device, &graph->error);
    for (int i = 0; i < graph->dims.count; i++)
        proa_add_index(graph, &plan->stages[graph->dims.all[i]->stage].dims, i);
    for (int i = 0; i < graph->check_count; i++)
        proa_add_index(graph, &plan->stages[graph->checks[i].stage].checks, i);
    if (!graph->error.code) proa_plan_streams(plan);
    if (!graph->error.code) proa_plan_memory(plan);
    return graph->error.code;
}

void proa_plan_free(proa_plan *plan) {
    proa_store_free(&plan->store);
    proa_graph_free(plan->graph);
}
