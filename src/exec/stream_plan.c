/* Gives each step a lane, and plans the events that keep the lanes in order.
 *
 * A step waits for the steps of other lanes that wrote what it reads, or that read what it
 * overwrites, unless a vector clock shows that it already comes after them. A stage ends with every
 * lane idle, so no hazard reaches into another stage, turn or run.
 *
 * Hazards follow values and not buffers, so the parts of a concat do not hold each other up. That
 * relies on the layout pass, which never overwrites a value that has views or lies in a concat. */
#include "base/fnv.h"
#include "exec/plan.h"

#include <string.h>

/* For each lane, a step number: all of the lane's steps before it. */
typedef struct vector_clock {
    int before[PROA_MOST_LANES];
} vector_clock;

typedef struct planner {
    proa_plan *plan;
    proa_heap heap;
    vector_clock lanes[PROA_MOST_LANES]; /* what is done by the end of each lane's work so far */
    vector_clock *starts;                /* by step: what is done when it starts */
    vector_clock *writers, *readers;     /* by value id */
    vector_clock *users;                 /* by buffer */
    proa_indices steps[PROA_MOST_LANES]; /* of each lane, in the stage in hand */
} planner;

static void merge(vector_clock *into, const vector_clock *other) {
    for (int lane = 0; lane < PROA_MOST_LANES; lane++)
        into->before[lane] = (int)proa_max(into->before[lane], other->before[lane]);
}

static bool covers(const vector_clock *clock, const vector_clock *other) {
    for (int lane = 0; lane < PROA_MOST_LANES; lane++)
        if (clock->before[lane] < other->before[lane]) return false;
    return true;
}

/* ---- Lanes ---- */

static int add_lane(proa_plan *plan, proa_lane lane) {
    plan->lanes[plan->lane_count] = lane;
    return plan->lane_count++;
}

static int copy_lane(proa_plan *plan, proa_side destination) {
    static const char *const names[PROA_SIDES] = {"download", "upload"};
    for (int lane = 0; lane < plan->lane_count; lane++)
        if (plan->lanes[lane].name == names[destination]) return lane;
    return add_lane(plan, (proa_lane){names[destination], destination});
}

/* Names that come after the limit share the lanes of the first ones. */
static int named_lane(proa_plan *plan, const char *name) {
    int named[PROA_MOST_NAMED_LANES], count = 0;
    for (int lane = 0; lane < plan->lane_count; lane++) {
        if (!plan->lanes[lane].is_named) continue;
        if (proa_same_stream(plan->lanes[lane].name, name)) return lane;
        named[count++] = lane;
    }
    if (count < PROA_MOST_NAMED_LANES)
        return add_lane(plan, (proa_lane){name, PROA_DEVICE, .is_named = true});
    return named[proa_fnv(0, name, strlen(name)) % PROA_MOST_NAMED_LANES];
}

/* A side's collectives all go on the first stream that any of them names, so they stay in order. */
static const proa_node *first_streamed_collective(const proa_plan *plan, proa_side side) {
    for (const proa_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
        if (step->node->op->is_collective && step->node->stream && step->side == side)
            return step->node;
    return NULL;
}

const char *proa_exchange_stream(const proa_plan *plan) {
    const proa_node *first = first_streamed_collective(plan, PROA_HOST);
    return first && first->attrs.exchange.ranks > 1 && !plan->places[PROA_DEVICE] ? first->stream
                                                                                  : NULL;
}

static int lane_of(proa_plan *plan, const proa_step *step) {
    const proa_node *node = step->node;
    if (node->op->is_collective && plan->exchange_lane) return plan->exchange_lane;
    if (step->side == PROA_HOST || !proa_has_streams(plan)) return (int)step->side;
    if (node->op == &proa_op_transfer) return copy_lane(plan, proa_side_of(plan, node->results[0]));
    if (node->op->is_collective) node = first_streamed_collective(plan, PROA_DEVICE);
    return node && node->stream ? named_lane(plan, node->stream) : PROA_DEVICE;
}

/* ---- Events ---- */

static bool overwrites(const proa_plan *plan, const proa_node *node, const proa_value *operand) {
    const proa_location *a = &plan->locations[operand->id];
    const proa_location *b = &plan->locations[node->results[0]->id];
    return node->op->in_place && a->buffer == b->buffer && a->offset == b->offset;
}

/* Whether one of the steps that `needs` ends with comes after the one that it has for `lane`. */
static bool is_implied(const planner *p, const vector_clock *needs, int lane) {
    for (int other = 0; other < PROA_MOST_LANES; other++)
        if (other != lane && needs->before[other] &&
            p->starts[needs->before[other] - 1].before[lane] >= needs->before[lane])
            return true;
    return false;
}

/* Brings a clock up to `needs`. Returns a bit for each lane that must be waited for. */
static unsigned catch_up(const planner *p, vector_clock *clock, const vector_clock *needs) {
    unsigned awaited = 0;
    for (int lane = 0; lane < PROA_MOST_LANES; lane++)
        if (needs->before[lane] > clock->before[lane] && !is_implied(p, needs, lane))
            awaited |= 1U << lane;
    for (int lane = 0; lane < PROA_MOST_LANES; lane++)
        if (awaited >> lane & 1) merge(clock, &p->starts[needs->before[lane] - 1]);
    merge(clock, needs);
    return awaited;
}

static void plan_waits(planner *p, int index) {
    proa_plan *plan = p->plan;
    proa_step *step = &plan->steps[index];
    vector_clock needs = {{0}}, *clock = &p->lanes[step->lane];
    for (int i = 0; i < step->node->operand_count; i++) {
        const proa_value *operand = step->node->operands[i];
        merge(&needs, &p->writers[operand->id]);
        if (overwrites(plan, step->node, operand)) merge(&needs, &p->readers[operand->id]);
    }
    for (int i = 0; i < step->node->result_count; i++) {
        int buffer = plan->locations[step->node->results[i]->id].buffer;
        if (plan->buffers[buffer].owner->is_state) merge(&needs, &p->users[buffer]);
    }
    /* The host queues all work, so that comes after whatever the host has done or waited for. */
    p->lanes[PROA_HOST].before[PROA_HOST] = clock->before[step->lane] = index;
    merge(clock, &p->lanes[PROA_HOST]);
    unsigned awaited = catch_up(p, clock, &needs);
    for (int lane = 0; lane < plan->lane_count; lane++) {
        if (!(awaited >> lane & 1)) continue;
        proa_step *source = &plan->steps[needs.before[lane] - 1];
        if (source->event < 0) source->event = plan->event_count++;
        proa_add_index(plan->graph, &step->waits, source->event);
    }
    p->starts[index] = *clock;
}

/* ---- Memory ---- */

/* A temporary lies in the arena of the lane that first writes it. If another lane writes a part,
 * its life starts where that lane last heard from the arena's. */
static void note_accesses(planner *p, int index) {
    const proa_step *step = &p->plan->steps[index];
    const proa_node *node = step->node;
    for (int i = 0; i < node->operand_count + node->result_count; i++) {
        int id = proa_node_value(node, i)->id, number = p->plan->locations[id].buffer;
        proa_buffer *buffer = &p->plan->buffers[number];
        bool writes = i >= node->operand_count;
        (writes ? p->writers : p->readers)[id].before[step->lane] = index + 1;
        p->users[number].before[step->lane] = index + 1;
        if (!writes || buffer->kind != PROA_TEMPORARY) continue;
        if (buffer->first_step == index) buffer->lane = step->lane;
        if (buffer->lane != step->lane)
            buffer->first_step =
                (int)proa_min(buffer->first_step, p->starts[index].before[buffer->lane] - 1);
    }
}

/* A temporary lives until its arena's lane is sure that all its users are done. */
static void extend_life(const planner *p, const proa_stage *stage, int number) {
    proa_buffer *buffer = &p->plan->buffers[number];
    const proa_indices *steps = &p->steps[buffer->lane];
    int low = 0, high = steps->count;
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (covers(&p->starts[steps->items[middle]], &p->users[number]))
            high = middle;
        else
            low = middle + 1;
    }
    buffer->last_step =
        (low < steps->count ? steps->items[low] : stage->first_step + stage->step_count) - 1;
}

/* ---- Stages ---- */

static void start_stage(planner *p, const proa_stage *stage) {
    for (int lane = 0; lane < PROA_MOST_LANES; lane++) {
        p->lanes[PROA_HOST].before[lane] = stage->first_step;
        p->steps[lane].count = 0;
    }
}

static void end_stage(planner *p, proa_stage *stage) {
    vector_clock ends = {{0}};
    for (int lane = PROA_DEVICE; lane < PROA_MOST_LANES; lane++)
        if (p->steps[lane].count)
            ends.before[lane] = p->steps[lane].items[p->steps[lane].count - 1] + 1;
    stage->joins = catch_up(p, &p->lanes[PROA_HOST], &ends);
    for (int i = 0; i < stage->temporaries.count; i++)
        extend_life(p, stage, stage->temporaries.items[i]);
}

/* Walks the nodes in the order in which they were made steps. `next` is the first step not seen. */
static void plan_region(planner *p, const proa_region *region, int *next) {
    proa_plan *plan = p->plan;
    proa_stage *stage = &plan->stages[region->stage];
    start_stage(p, stage);
    PROA_EACH_NODE (node, region) {
        if (*next == plan->step_count || plan->steps[*next].node != node) {
            for (int i = 0; i < node->operand_count; i++) /* of a view, or parts of a concat */
                merge(&p->writers[node->results[0]->id], &p->writers[node->operands[i]->id]);
            continue;
        }
        int index = (*next)++;
        if (!node->region_count) {
            proa_indices *steps = &p->steps[plan->steps[index].lane];
            steps->items[steps->count++] = index;
            plan_waits(p, index);
            note_accesses(p, index);
        }
        if (!node->next_stage) continue;
        end_stage(p, stage);
        for (int i = 0; i < node->region_count; i++) plan_region(p, node->regions[i], next);
        start_stage(p, stage = &plan->stages[node->next_stage]);
    }
    end_stage(p, stage);
}

static void plan_events(proa_plan *plan) {
    planner p = {plan};
    size_t steps = (size_t)plan->step_count, values = (size_t)plan->graph->value_count;
    p.starts = PROA_NEW(&p.heap, vector_clock, steps);
    p.writers = PROA_NEW(&p.heap, vector_clock, values);
    p.readers = PROA_NEW(&p.heap, vector_clock, values);
    p.users = PROA_NEW(&p.heap, vector_clock, (size_t)plan->buffer_count);
    bool has_memory = p.starts && p.writers && p.readers && p.users;
    for (int lane = 0; has_memory && lane < plan->lane_count; lane++)
        has_memory = (p.steps[lane].items = PROA_NEW(&p.heap, int, steps));
    if (has_memory)
        plan_region(&p, &plan->graph->body, &(int){0});
    else
        proa_graph_fail_memory(plan->graph);
    proa_heap_free(&p.heap);
}

void proa_plan_streams(proa_plan *plan) {
    add_lane(plan, (proa_lane){"host", PROA_HOST});
    if (plan->places[PROA_DEVICE]) add_lane(plan, (proa_lane){"compute", PROA_DEVICE});
    const char *name = proa_exchange_stream(plan);
    if (name) plan->exchange_lane = add_lane(plan, (proa_lane){name, PROA_HOST, .is_named = true});
    for (proa_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        step->lane = lane_of(plan, step);
        step->event = -1;
    }
    for (int i = 0; i < plan->buffer_count; i++) plan->buffers[i].lane = (int)plan->buffers[i].side;
    if (proa_has_streams(plan) || plan->exchange_lane) plan_events(plan);
}
