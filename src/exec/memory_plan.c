/* Packs the temporaries into one arena for each lane, by lifetime.
 *
 * Packing well is slow, and shapes change on every run. So it is done once, largest buffer first,
 * with the sizes of a typical input, and only the order is kept: which buffers lie beneath which.
 * A run then stacks its real sizes in that order. This is valid for any shape, takes microseconds,
 * and never needs a larger arena for a smaller input. */
#include "exec/plan.h"

#include <stdlib.h>

enum { MOST_LIVE = 64 };

typedef struct block {
    proa_buffer *buffer;
    double size, offset;
    bool is_placed;
    struct block **neighbours; /* those that are live at the same time */
    size_t neighbour_count;
} block;

static int compare(double a, double b) {
    return (a > b) - (a < b);
}

/* What a large input does without goes last, so that it leaves no gaps among the rest. */
static int by_size(const void *left, const void *right) {
    const block *a = *(block *const *)left, *b = *(block *const *)right;
    int order = (a->buffer->cascade >= 0) - (b->buffer->cascade >= 0);
    if (order) return order;
    return a->size != b->size ? compare(b->size, a->size) : (a > b) - (a < b);
}

static int by_offset(const void *left, const void *right) {
    const block *a = *(block *const *)left, *b = *(block *const *)right;
    return a->offset != b->offset ? compare(a->offset, b->offset) : (a > b) - (a < b);
}

static bool add_neighbour(proa_heap *heap, block *b, block *neighbour) {
    b->neighbours = proa_heap_grow(heap, b->neighbours, b->neighbour_count, sizeof(block *));
    if (b->neighbours) b->neighbours[b->neighbour_count++] = neighbour;
    return b->neighbours;
}

/* The blocks are in order of their first step. `live` has room for them all. */
static bool find_neighbours(proa_heap *heap, block *blocks, size_t count, block **live) {
    size_t live_count = 0;
    for (block *b = blocks; b < blocks + count; b++) {
        size_t kept = 0;
        for (size_t i = 0; i < live_count; i++) {
            if (live[i]->buffer->last_step < b->buffer->first_step) continue;
            if (live[i]->buffer->lane == b->buffer->lane &&
                (!add_neighbour(heap, b, live[i]) || !add_neighbour(heap, live[i], b)))
                return false;
            live[kept++] = live[i];
        }
        live[kept] = b;
        live_count = kept + 1;
    }
    return true;
}

static void place_in_first_gap(block *b) {
    if (b->neighbour_count) qsort(b->neighbours, b->neighbour_count, sizeof(block *), by_offset);
    for (size_t i = 0; i < b->neighbour_count; i++) {
        const block *other = b->neighbours[i];
        if (!other->is_placed) continue;
        if (other->offset >= b->offset + b->size) break;
        if (other->offset + other->size > b->offset) b->offset = other->offset + other->size;
    }
    b->is_placed = true;
}

static bool keep_order(proa_plan *plan, block *b) {
    proa_buffer *buffer = b->buffer;
    buffer->beneath = proa_graph_alloc(plan->graph, b->neighbour_count, sizeof(int));
    if (!buffer->beneath) return false;
    for (size_t i = 0; i < b->neighbour_count; i++)
        if (by_offset(&b->neighbours[i], &b) < 0)
            buffer->beneath[buffer->beneath_count++] =
                (int)(b->neighbours[i]->buffer - plan->buffers);
    return true;
}

static bool pack(proa_plan *plan, proa_heap *heap, const int64_t *sizes,
                 proa_indices *temporaries) {
    size_t count = (size_t)temporaries->count;
    block *blocks = PROA_NEW(heap, block, count), **order = PROA_NEW(heap, block *, count);
    if (!blocks || !order) return false;
    for (size_t i = 0; i < count; i++) {
        proa_buffer *buffer = &plan->buffers[temporaries->items[i]];
        blocks[i] = (block){buffer, .size = (double)proa_max(sizes[buffer->bytes->index], 1)};
    }
    if (!find_neighbours(heap, blocks, count, order)) return false;

    for (size_t i = 0; i < count; i++) order[i] = &blocks[i];
    qsort(order, count, sizeof(block *), by_size);
    for (size_t i = 0; i < count; i++) place_in_first_gap(order[i]);
    qsort(order, count, sizeof(block *), by_offset);
    for (size_t i = 0; i < count; i++) {
        if (!keep_order(plan, order[i])) return false;
        temporaries->items[i] = (int)(order[i]->buffer - plan->buffers);
    }
    return true;
}

static int by_birth(const void *left, const void *right) {
    const proa_buffer *a = *(proa_buffer *const *)left, *b = *(proa_buffer *const *)right;
    return a->first_step != b->first_step ? a->first_step - b->first_step : (a > b) - (a < b);
}

/* The stream plan may have moved some births back. */
static bool sort_by_birth(proa_plan *plan, proa_heap *heap, proa_indices *temporaries) {
    size_t count = (size_t)temporaries->count;
    proa_buffer **order = PROA_NEW(heap, proa_buffer *, count);
    if (!order) return false;
    for (size_t i = 0; i < count; i++) order[i] = &plan->buffers[temporaries->items[i]];
    qsort(order, count, sizeof(proa_buffer *), by_birth);
    for (size_t i = 0; i < count; i++) temporaries->items[i] = (int)(order[i] - plan->buffers);
    return true;
}

/* Packing costs the square of how many buffers are live at once. Past a limit, as when an unrolled
 * loop keeps every step, those that live longest get blocks of their own. */
static void thin_out(proa_plan *plan, proa_stage *stage) {
    proa_buffer *live[MOST_LIVE + 1];
    int *items = stage->temporaries.items, count = stage->temporaries.count, live_count = 0;
    for (int t = 0; t < count; t++) {
        proa_buffer *born = live[live_count++] = &plan->buffers[items[t]];
        int longest = 0;
        for (int i = live_count - 1; i >= 0; i--)
            if (live[i]->last_step < born->first_step) live[i] = live[--live_count];
        if (live_count <= MOST_LIVE) continue;
        for (int i = 0; i < live_count; i++)
            if (live[i]->last_step > live[longest]->last_step) longest = i;
        live[longest]->kind = PROA_KEPT;
        live[longest] = live[--live_count];
    }
    stage->temporaries.count = 0;
    for (int t = 0; t < count; t++)
        if (plan->buffers[items[t]].kind == PROA_KEPT)
            proa_add_index(plan->graph, &stage->kept, items[t]);
        else
            items[stage->temporaries.count++] = items[t];
}

void proa_plan_memory(proa_plan *plan) {
    const proa_dims *dims = &plan->graph->dims;
    proa_heap heap = {0};
    const int64_t *sizes = proa_typical_sizes(dims, &heap);
    bool has_memory = sizes;
    for (int stage = 0; has_memory && stage <= dims->last_stage; stage++) {
        proa_indices *temporaries = &plan->stages[stage].temporaries;
        has_memory = sort_by_birth(plan, &heap, temporaries);
        thin_out(plan, &plan->stages[stage]);
        has_memory = has_memory && pack(plan, &heap, sizes, temporaries);
    }
    if (!has_memory) proa_graph_fail_memory(plan->graph);
    proa_heap_free(&heap);
}
