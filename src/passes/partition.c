/* Gives the engine the largest subgraphs that it claims, each as one node.
 *
 * Nodes are taken in order, and kept as a list of units that could run in that order. A claimed
 * node joins each claimed unit that it reads, unless it also depends on that unit by way of a
 * third, which would make a cycle. One walk back along the list settles that for all its operands,
 * and stops as soon as it has. So no two subgraphs that touch could be joined. */
#include "device/engine.h"
#include "device/kernels.h"
#include "ops/collectives.h"
#include "passes/passes.h"
#include "passes/place.h"

/* Walks are short in real graphs. So that no graph takes quadratic time they are rationed, and one
 * that is cut short only leaves two subgraphs apart. */
enum { FIRST_STEPS = 1 << 20, STEPS_PER_NODE = 256 };

typedef struct source {
    struct unit *unit; /* or one that has since joined another */
    struct source *next;
} source;

/* A subgraph, or one node that the engine does not get. */
typedef struct unit {
    struct unit *previous, *next;
    struct unit *joined; /* the unit that it is now part of, or NULL */
    proa_node *first, *last;
    source *sources, **sources_end;
    bool is_claimed, has_work;
    int stage;
    const struct unit *feeds, *reaches; /* the last units found to read it, and to need it anyhow */
    struct unit *last_collective;       /* in the head of a list */
} unit;

typedef struct fact {
    unit *maker;
    bool is_bookkeeping; /* it is computed from constants and sizes alone */
    const unit *reader;  /* the last subgraph to list it as an input */
} fact;

typedef struct partitioner {
    proa_graph *graph;
    const proa_target *target;
    const proa_kernel *kernel;
    proa_heap heap;
    fact *facts;                 /* by value id */
    const proa_partition **seen; /* by dim index: the last to list it */
    int64_t steps;
} partitioner;

static void *allocate(partitioner *p, size_t count, size_t size) {
    void *memory = proa_heap_alloc(&p->heap, count, size);
    return memory ? memory : proa_graph_fail_memory(p->graph);
}

/* ---- Claims ---- */

static bool is_bookkeeping(const partitioner *p, const proa_node *node) {
    for (int i = 0; i < node->operand_count; i++)
        if (!node->operands[i]->is_constant && !p->facts[node->operands[i]->id].is_bookkeeping)
            return false;
    return !node->region_count;
}

/* Where there is a device too, the place pass has the last word. */
static bool leave(const partitioner *p, proa_node *node, const char *why) {
    if (!p->target->device) node->why = why;
    return false;
}

static bool offer(partitioner *p, proa_node *node) {
    const proa_target *target = p->target;
    if (node->region_count || node->op->is_collective) return false;
    if ((p->facts[node->results[0]->id].is_bookkeeping = is_bookkeeping(p, node)) ||
        node->next_stage)
        return leave(p, node, "shape arithmetic");
    const char *tie = proa_tie_to_cpu(target, node);
    if (tie || !node->results[0]->uses) return leave(p, node, tie);
    if ((!node->chain || proa_sole_instruction(node)) && target->engine->claims(node)) return true;
    if (target->placement == PROA_PLACE_STRICT && !target->device) {
        p->graph->origin = node->origin;
        proa_graph_fail(p->graph, PROA_UNSUPPORTED, "engine %s does not claim %s of %s",
                        target->engine->name, proa_listed_name(node),
                        proa_dtype_name(node->operands[0]->type.dtype));
    }
    return leave(p, node, "the engine does not claim it");
}

/* ---- Joining ---- */

static unit *whole_of(unit *u) {
    for (; u && u->joined; u = u->joined)
        if (u->joined->joined) u->joined = u->joined->joined;
    return u;
}

static void unlink_unit(unit *u) {
    u->previous->next = u->next;
    u->next->previous = u->previous;
}

static void link_after(unit *before, unit *u) {
    u->previous = before;
    u->next = before->next;
    u->next->previous = before->next = u;
}

static bool may_join(const unit *u, const unit *newest) {
    return u->feeds == newest && u->reaches != newest && u->is_claimed && newest->is_claimed &&
           u->stage == newest->stage && proa_same_stream(u->first->stream, newest->first->stream);
}

/* Notes that the newest unit depends on what `u` reads. Returns how many joins that rules out. */
static int rule_out_sources(partitioner *p, unit *u, const unit *newest) {
    int count = 0;
    source **link = &u->sources;
    while (*link) {
        unit *read = whole_of((*link)->unit);
        if (read == u) {
            *link = (*link)->next;
            continue;
        }
        count += may_join(read, newest);
        read->reaches = newest;
        link = &(*link)->next;
        p->steps--;
    }
    u->sources_end = link;
    return count;
}

static void join(unit *u, unit *newest) {
    unlink_unit(u);
    u->joined = newest;
    u->last->next = newest->first;
    newest->first = u->first;
    newest->has_work |= u->has_work;
    *u->sources_end = newest->sources;
    newest->sources = u->sources;
}

/* What the newest unit does not need goes after it, since it may read a unit that joins. */
static void join_sources(partitioner *p, unit *newest) {
    int unsettled = 0;
    for (const source *s = newest->sources; s; s = s->next) {
        if (s->unit->feeds == newest) continue;
        s->unit->feeds = newest;
        unsettled += may_join(s->unit, newest);
    }
    p->steps = proa_max(p->steps, 0) + STEPS_PER_NODE;
    for (unit *u = newest->previous, *before; unsettled && p->steps-- > 0; u = before) {
        before = u->previous;
        if (u->feeds != newest && u->reaches != newest) {
            unlink_unit(u);
            link_after(newest, u);
            continue;
        }
        bool joins = may_join(u, newest);
        if ((unsettled -= joins)) unsettled -= rule_out_sources(p, u, newest);
        if (joins) join(u, newest);
    }
}

static void add_unit(partitioner *p, unit *list, proa_node *node, int stage) {
    unit *u = allocate(p, 1, sizeof *u);
    source *sources = allocate(p, (size_t)node->operand_count + 1, sizeof *sources);
    if (!u || !sources) return;
    *u = (unit){.first = node, .last = node, .sources_end = &u->sources, .stage = stage};
    u->is_claimed = offer(p, node);
    u->has_work = !proa_is_light(node) || p->target->placement != PROA_PLACE_AUTO;
    for (int i = 0; i < node->operand_count; i++)
        sources[i].unit = whole_of(p->facts[node->operands[i]->id].maker);
    if (proa_involves_ranks(node)) { /* as if it read the one before, which keeps them in order */
        sources[node->operand_count].unit = list->last_collective;
        list->last_collective = u;
    }
    for (int i = 0; i <= node->operand_count; i++) {
        if (!sources[i].unit) continue;
        *u->sources_end = &sources[i];
        u->sources_end = &sources[i].next;
    }
    for (int i = 0; i < node->result_count; i++) p->facts[node->results[i]->id].maker = u;
    link_after(list->previous, u);
    join_sources(p, u);
}

/* ---- Lowering ---- */

static void note_size(partitioner *p, proa_partition *partition, const proa_dim *dim) {
    if (proa_dim_is_constant(dim) || p->seen[dim->index] == partition) return;
    p->seen[dim->index] = partition;
    const proa_dim **sizes =
        proa_graph_grow(p->graph, partition->sizes, partition->size_count, sizeof(proa_dim *));
    if (sizes) (partition->sizes = sizes)[partition->size_count++] = dim;
}

static void note_sizes(partitioner *p, proa_partition *partition, const proa_node *node) {
    for (int i = 0; i <= node->operand_count; i++) {
        const proa_type *type = &proa_node_value(node, i)->type;
        for (int axis = 0; axis < type->rank; axis++) note_size(p, partition, type->dims[axis]);
    }
    for (const proa_attr_field *field = node->op->attrs; field && field->name; field++) {
        int count;
        proa_dim *const *items = proa_attr_items(node, field, &count);
        for (int i = 0; field->type == PROA_ATTR_DIM && i < count; i++)
            note_size(p, partition, items[i]);
    }
}

static void append(proa_graph *graph, proa_value ***list, int *count, proa_value *value) {
    proa_value **values = proa_graph_grow(graph, *list, *count, sizeof(proa_value *));
    if (values) (*list = values)[(*count)++] = value;
}

/* Once the subgraph's own uses are taken away, what is still used is an output. */
static void find_ports(partitioner *p, const unit *u, proa_node *call) {
    PROA_EACH_NODE (node, u)
        for (int i = 0; i < node->operand_count; i++) {
            proa_value *operand = node->operands[i];
            fact *f = &p->facts[operand->id];
            if (operand->is_constant) continue;
            if (whole_of(f->maker) == u || f->reader == u)
                operand->uses--;
            else
                append(p->graph, &call->operands, &call->operand_count, operand);
            f->reader = u;
        }
    PROA_EACH_NODE (node, u) {
        if (!node->results[0]->uses) continue;
        append(p->graph, &call->results, &call->result_count, node->results[0]);
        node->results[0]->producer = call;
    }
}

static const int *ids_of(proa_graph *graph, proa_value *const *values, int count) {
    int *ids = proa_graph_alloc(graph, (size_t)count, sizeof *ids);
    for (int i = 0; ids && i < count; i++) ids[i] = values[i]->id;
    return ids;
}

static void lower(partitioner *p, const unit *u) {
    proa_graph *graph = p->graph;
    int count = 0;
    PROA_EACH_NODE (node, u) count++;
    const proa_node **nodes = proa_graph_alloc(graph, (size_t)count, sizeof(proa_node *));
    proa_partition *partition = proa_graph_alloc(graph, 1, sizeof *partition);
    proa_node *call = proa_graph_alloc(graph, 1, sizeof *call);
    if (!call) return;
    const char *origin = u->first->origin;
    if (count > 1) origin = proa_graph_printf(graph, "%s and %d more", origin, count - 1);
    *call = (proa_node){&proa_op_engine, origin, .attrs.partition = partition,
                        .stream = u->first->stream, .kernel = p->kernel};
    find_ports(p, u, call);
    partition->engine = p->target->engine;
    partition->subgraph =
        (proa_subgraph){.nodes = nodes,
                        .inputs = ids_of(graph, call->operands, call->operand_count),
                        .outputs = ids_of(graph, call->results, call->result_count),
                        .input_count = call->operand_count,
                        .output_count = call->result_count};
    PROA_EACH_NODE (node, u) {
        nodes[partition->subgraph.node_count++] = node;
        note_sizes(p, partition, node);
    }
    proa_link_node(graph, call);
}

static void put_back(const partitioner *p, const unit *u) {
    for (proa_node *node = u->first, *next; node; node = next) {
        next = node->next;
        if (u->is_claimed) leave(p, node, "too little work to be worth a call of the engine");
        proa_link_node(p->graph, node);
    }
}

static void partition_region(partitioner *p, proa_region *region) {
    proa_graph *graph = p->graph;
    unit list = {&list, &list};
    int stage = region->stage;
    for (proa_node *node; !graph->error.code && (node = region->first);) {
        proa_unlink_node(region, node);
        add_unit(p, &list, node, stage);
        if (node->next_stage) stage = node->next_stage;
        for (int i = 0; i < node->region_count; i++) partition_region(p, node->regions[i]);
    }
    graph->region = region;
    for (const unit *u = list.next; u != &list && !graph->error.code; u = u->next)
        if (u->is_claimed && u->has_work)
            lower(p, u);
        else
            put_back(p, u);
}

void proa_partition_for_engine(proa_graph *graph) {
    const proa_target *target = graph->target;
    if (!target || !target->engine || graph->region != &graph->body) return;
    proa_kernel *kernel = proa_graph_alloc(graph, 1, sizeof *kernel);
    partitioner p = {graph, target, kernel, .steps = FIRST_STEPS};
    p.facts = allocate(&p, (size_t)graph->value_count, sizeof *p.facts);
    p.seen = allocate(&p, (size_t)graph->dims.count, sizeof(proa_partition *));
    if (kernel && p.facts && p.seen) {
        *kernel = proa_engine_kernel(target->engine);
        partition_region(&p, &graph->body);
    }
    graph->origin = NULL;
    proa_heap_free(&p.heap);
}
