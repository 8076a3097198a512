/* Puts each value on the host or on the device, and a transfer wherever a use is on the other side.
 *
 * What the device cannot run is on the host, and heavy work that it can run is on the device. That
 * leaves light ops, and the ports of branches and loops, to go where the least crosses the bus: a
 * minimum cut, in which a value costs one transfer however many uses it has on the far side. */
#include "passes/place.h"

#include "device/kernels.h"
#include "graph/partition.h"
#include "passes/min_cut.h"
#include "passes/passes.h"

#include <string.h>

enum { DEVICE = PROA_SOURCE, HOST = PROA_SINK };

/* Costs are in bytes moved. */
enum {
    LATENCY = 64 << 10, /* of a transfer */
    SPEED_UP = 4,       /* the host runs a light op this many times as fast as the bus moves it */
    TURNS = 8,          /* of a loop */
    MOST_TURNS = 512,
    FEW_ELEMENTS = 64
};

typedef struct site {
    int vertex;       /* that stands for where the value is made */
    int net;          /* the first of the two vertices that join it to its uses; or 0 */
    bool is_shape;    /* it is computed from sizes alone */
    proa_value *twin; /* on the other side */
} site;

typedef struct placer {
    proa_graph *graph;
    const proa_target *target;
    proa_network network;
    site *sites;
    const int64_t *sizes; /* typical, of each dim */
    const bool *is_on_host;
    int64_t turns; /* that the current region is expected to take */
} placer;

static int64_t typical_bytes(const placer *p, const proa_value *value) {
    double bytes = (double)proa_dtype_size(value->type.dtype), most = 0x1p36;
    for (int axis = 0; axis < value->type.rank; axis++)
        bytes *= (double)proa_max(p->sizes[value->type.dims[axis]->index], 1);
    return (int64_t)(bytes < most ? bytes : most);
}

/* ---- Who has a choice ---- */

static bool is_small(const proa_value *value) {
    int64_t count = proa_static_count(&value->type);
    return count >= 0 && count <= FEW_ELEMENTS;
}

static bool is_shape_arithmetic(const placer *p, const proa_node *node) {
    bool reads_shape = node->op == &proa_op_dims;
    for (int i = 0; i < node->operand_count; i++) {
        if (node->operands[i]->is_constant) continue;
        if (!p->sites[node->operands[i]->id].is_shape) return false;
        reads_shape = true;
    }
    return reads_shape && !node->op->is_collective && is_small(node->results[0]);
}

bool proa_is_light(const proa_node *node) {
    if (node->op->fusion == PROA_FUSE_MAP || node->op->fusion == PROA_FUSE_INJECTIVE ||
        node->op->only_moves)
        return true;
    bool all_are_small = node->op->fusion != PROA_FUSE_ANCHOR && !node->op->is_collective;
    for (int i = 0; i < node->operand_count + node->result_count; i++)
        all_are_small &= is_small(proa_node_value(node, i));
    return all_are_small;
}

static bool is_in_list(const char *list, const char *name, size_t length) {
    while (list && *(list += strspn(list, ", "))) {
        size_t item = strcspn(list, ", ");
        if (item == length && memcmp(list, name, length) == 0) return true;
        list += item;
    }
    return false;
}

/* By the name of the core op or primitive, or by that of the op in the user's program. The builder
 * may put "paddle." before that, and Paddle's in-place forms end in an underscore. */
static bool is_kept_by_user(const char *list, const proa_node *node) {
    static const char prefix[] = "paddle.";
    const char *primitive = proa_listed_name(node), *origin = node->origin;
    size_t length = strcspn(origin, " ");
    size_t start = strncmp(origin, prefix, strlen(prefix)) == 0 ? strlen(prefix) : 0;
    size_t end = length - (length > start && origin[length - 1] == '_');
    return is_in_list(list, node->op->name, strlen(node->op->name)) ||
           is_in_list(list, primitive, strlen(primitive)) || is_in_list(list, origin, length) ||
           is_in_list(list, origin + start, end - start);
}

static bool touches_array(const proa_node *node) {
    for (int i = 0; i < node->operand_count + node->result_count; i++)
        if (proa_node_value(node, i)->type.kind == PROA_KIND_ARRAY) return true;
    return false;
}

const char *proa_tie_to_cpu(const proa_target *target, const proa_node *node) {
    if (touches_array(node)) return "tensor arrays are kept on the host";
    return is_kept_by_user(target->cpu_ops, node) ? "asked for by name" : NULL;
}

static int settle(proa_node *node, int vertex, const char *why) {
    node->why = why;
    return vertex;
}

static int vertex_of_node(placer *p, proa_node *node) {
    if (proa_partition_of(node))
        return p->target->engine->driver ? DEVICE : settle(node, HOST, "the engine works there");
    if ((p->sites[node->results[0]->id].is_shape = is_shape_arithmetic(p, node)) ||
        node->op == &proa_op_read_dims)
        return settle(node, HOST, "shape arithmetic");
    const char *tie = proa_tie_to_cpu(p->target, node);
    if (tie) return settle(node, HOST, tie);
    const char *refusal = proa_refusal(p->target->device, node);
    if (refusal && p->target->placement == PROA_PLACE_STRICT) {
        p->graph->origin = node->origin;
        proa_graph_fail(p->graph, PROA_UNSUPPORTED, "%s cannot run %s of %s: %s",
                        p->target->device->name, proa_listed_name(node),
                        proa_dtype_name(node->operands[0]->type.dtype), refusal);
    }
    if (refusal) return settle(node, HOST, refusal);
    if (p->target->placement != PROA_PLACE_AUTO || !proa_is_light(node)) return DEVICE;

    int vertex = p->network.vertex_count++;
    if (node->op->layout_rule != PROA_RULE_VIEW)
        proa_add_edge(&p->network, DEVICE, vertex,
                      p->turns * typical_bytes(p, node->results[0]) / SPEED_UP);
    return vertex;
}

static int vertex_of_port(placer *p, const proa_value *port) {
    return port->type.kind == PROA_KIND_ARRAY ? HOST : p->network.vertex_count++;
}

static void add_vertices(placer *p, proa_node *node) {
    int vertex = node->region_count ? HOST : vertex_of_node(p, node);
    for (int i = 0; i < node->result_count; i++)
        p->sites[node->results[i]->id].vertex =
            node->region_count ? vertex_of_port(p, node->results[i]) : vertex;
    for (int r = 0; r < node->region_count; r++) {
        const proa_region *region = node->regions[r];
        for (int i = 0; i < region->input_count; i++) {
            site *input = &p->sites[region->inputs[i]->id];
            bool is_carried = i < region->carried_count;
            input->vertex = is_carried ? p->sites[node->results[i]->id].vertex
                                       : vertex_of_port(p, region->inputs[i]);
            input->is_shape =
                !is_carried && p->sites[node->operands[region->first_operand + i]->id].is_shape;
        }
    }
}

/* ---- Uses ---- */

/* `vertex` stands for where the use is. */
typedef void use_visitor(placer *p, proa_value **use, int vertex);

static int vertex_of_output(const placer *p, const proa_region *region, int index) {
    if (!region->owner)
        return p->target->outputs_on_device || region->outputs[index].state ? DEVICE : HOST;
    if (region->owner->op == &proa_op_while && !index--) return HOST;
    return p->sites[region->owner->results[index]->id].vertex;
}

static void walk(placer *p, proa_region *region, void (*visit_node)(placer *p, proa_node *node),
                 use_visitor *visit_use) {
    int64_t turns = p->turns;
    PROA_EACH_NODE (node, region) {
        if (node->op == &proa_op_transfer || p->graph->error.code) continue;
        p->graph->region = region;
        visit_node(p, node);
        int vertex = node->region_count ? HOST : p->sites[node->results[0]->id].vertex;
        for (int i = 0; i < (node->region_count ? 1 : node->operand_count); i++)
            visit_use(p, &node->operands[i], vertex);
        for (int r = 0; r < node->region_count; r++) {
            proa_region *inner = node->regions[r];
            for (int i = 0; i < inner->input_count; i++)
                visit_use(p, &node->operands[inner->first_operand + i],
                          p->sites[inner->inputs[i]->id].vertex);
            if (node->op == &proa_op_while) p->turns = proa_min(turns * TURNS, MOST_TURNS);
            walk(p, inner, visit_node, visit_use);
            p->turns = turns;
            p->graph->region = region;
        }
    }
    p->graph->region = region;
    for (int i = 0; i < region->output_count && !p->graph->error.code; i++)
        visit_use(p, &region->outputs[i].value, vertex_of_output(p, region, i));
}

static void join_net(placer *p, int net, int vertex) {
    proa_add_edge(&p->network, vertex, net, PROA_UNCUTTABLE);
    proa_add_edge(&p->network, net + 1, vertex, PROA_UNCUTTABLE);
}

static void add_use(placer *p, proa_value **use, int vertex) {
    site *s = &p->sites[(*use)->id];
    if ((*use)->is_constant || s->vertex == vertex) return;
    if (!s->net) {
        s->net = p->network.vertex_count;
        p->network.vertex_count += 2;
        proa_add_edge(&p->network, s->net, s->net + 1,
                      p->turns * (LATENCY + typical_bytes(p, *use)));
        join_net(p, s->net, s->vertex);
    }
    join_net(p, s->net, vertex);
}

/* ---- Carrying out the cut ---- */

static const proa_device *place_of(const placer *p, int vertex) {
    return p->is_on_host[vertex] ? NULL : p->target->device;
}

static void place_values(const placer *p, proa_value *const *values, int count) {
    for (int i = 0; i < count; i++)
        values[i]->type.place = place_of(p, p->sites[values[i]->id].vertex);
}

static void place_node(placer *p, proa_node *node) {
    place_values(p, node->results, node->result_count);
    for (int r = 0; r < node->region_count; r++)
        place_values(p, node->regions[r]->inputs, node->regions[r]->input_count);
    if (!node->why && !node->region_count && !node->results[0]->type.place)
        node->why = "too little work to be worth a copy";
}

static proa_value *make_twin(proa_graph *graph, proa_value *value) {
    if (!value->is_constant) {
        graph->cursor = value->producer ? value->producer->next : graph->region->first;
        graph->origin = value->producer ? value->producer->origin : value->name;
        proa_value *twin = proa_add_node(
            graph, &(proa_node){&proa_op_transfer, .operands = &value, .operand_count = 1});
        if (twin) twin->producer->why = twin->producer->stream = NULL;
        return twin;
    }
    proa_value *twin = value->data
                           ? proa_reshape_constant(graph, value, value->type.dims, value->type.rank)
                           : proa_graph_fail(graph, PROA_BAD_MODEL, "the weights are missing");
    if (twin) twin->name = value->name;
    return twin;
}

static void bring_over(placer *p, proa_value **use, int vertex) {
    proa_value *value = *use, **twin = &p->sites[value->id].twin;
    const proa_device *place = place_of(p, vertex);
    if (value->type.place == place) return;
    if (!*twin && value->is_constant && value->uses == 1) {
        value->type.place = place;
        return;
    }
    if (!*twin && !(*twin = make_twin(p->graph, value))) return;
    (*twin)->type.place = place;
    (*twin)->uses++;
    value->uses--;
    *use = *twin;
}

/* Returns false if memory runs out. */
static bool place_all(placer *p, proa_region *body) {
    site *sites = PROA_NEW(&p->network.heap, site, (size_t)p->graph->value_count);
    p->sizes = proa_typical_sizes(&p->graph->dims, &p->network.heap);
    if (!(p->sites = sites) || !p->sizes) return false;
    for (int i = 0; i < body->input_count; i++)
        sites[body->inputs[i]->id].vertex =
            p->target->inputs_on_device || body->inputs[i]->is_state ? DEVICE : HOST;
    walk(p, body, add_vertices, add_use);
    if (!(p->is_on_host = proa_min_cut(&p->network))) return false;
    place_values(p, body->inputs, body->input_count);
    walk(p, body, place_node, bring_over);
    return true;
}

void proa_place(proa_graph *graph) {
    if (!graph->target || !graph->target->device || graph->region != &graph->body) return;
    placer p = {graph, graph->target, .network.vertex_count = PROA_FIRST_VERTEX, .turns = 1};
    if (!place_all(&p, &graph->body)) proa_graph_fail_memory(graph);
    graph->cursor = NULL;
    graph->origin = NULL;
    proa_heap_free(&p.network.heap);
}
