#include "support/races.h"

#include "ops/ops.h"

#include <stdlib.h>

typedef struct access {
    proa_array array;
    uintptr_t start, end;
    int agent;
    int64_t tick;
    bool writes;
} access;

/* Marks the bytes of an array in a map of memory from `start` on. Returns whether any were marked
 * by the other side; the sides are 1 and 2. */
static bool mark(const proa_array *array, int axis, uintptr_t at, char *map, uintptr_t start,
                 int side) {
    int64_t width = (int64_t)proa_dtype_size(array->dtype);
    bool meets = false;
    for (int64_t i = 0; axis < array->rank && i < array->shape[axis]; i++)
        meets |= mark(array, axis + 1, at + (uintptr_t)(i * array->strides[axis] * width), map,
                      start, side);
    for (int64_t i = 0; axis == array->rank && i < width; i++) {
        meets |= map[at - start + (uintptr_t)i] == 3 - side;
        map[at - start + (uintptr_t)i] = (char)side;
    }
    return meets;
}

static bool overlap(const access *a, const access *b) {
    if (a->end <= b->start || b->end <= a->start) return false;
    uintptr_t start = a->start < b->start ? a->start : b->start;
    char *map = calloc((a->end > b->end ? a->end : b->end) - start, 1);
    mark(&a->array, 0, (uintptr_t)a->array.data, map, start, 1);
    bool meets = mark(&b->array, 0, (uintptr_t)b->array.data, map, start, 2);
    free(map);
    return meets;
}

history history_of(race_finder *finder, int agent) {
    learn(finder, agent, &finder->agents[HOST_AGENT]);
    return finder->agents[agent];
}

void learn(race_finder *finder, int agent, const history *news) {
    int64_t *ticks = finder->agents[agent].ticks;
    for (int i = 0; i < MOST_AGENTS; i++) ticks[i] = proa_max(ticks[i], news->ticks[i]);
    if (agent != HOST_AGENT) return;
    for (int i = finder->pending_count - 1; i >= 0; i--)
        if (finder->pending[i].tick <= ticks[finder->pending[i].agent])
            finder->pending[i] = finder->pending[--finder->pending_count];
}

static void note_array(race_finder *finder, int agent, const proa_array *array, bool writes) {
    if (!proa_array_count(array)) return;
    uintptr_t data = (uintptr_t)array->data, width = proa_dtype_size(array->dtype);
    access a = {*array, data, data + width, agent, ++finder->tick, writes};
    for (int axis = 0; axis < array->rank; axis++) {
        int64_t reach = (array->shape[axis] - 1) * array->strides[axis];
        *(reach < 0 ? &a.start : &a.end) += (uintptr_t)reach * width;
    }
    history before = history_of(finder, agent);
    for (int i = 0; i < finder->pending_count; i++) {
        const access *other = &finder->pending[i];
        finder->races += (writes || other->writes) && other->tick > before.ticks[other->agent] &&
                         overlap(&a, other);
    }
    finder->agents[agent].ticks[agent] = a.tick;
    if (agent == HOST_AGENT) return;
    if (finder->pending_count == finder->room) {
        finder->room = 2 * finder->room + 64;
        access *larger = realloc(finder->pending, (size_t)finder->room * sizeof a);
        if (!larger) abort();
        finder->pending = larger;
    }
    finder->pending[finder->pending_count++] = a;
}

void note_bytes(race_finder *finder, int agent, const void *data, size_t size, bool writes) {
    note_array(finder, agent, &(proa_array){(void *)data, PROA_U8, 1, {(int64_t)size}, {1}},
               writes);
}

/* The parts that already lie in the result are not written. */
static void note_parts(race_finder *finder, int agent, const proa_launch *launch) {
    proa_array part = *launch->results;
    int64_t axis = launch->node->attrs.axis, width = (int64_t)proa_dtype_size(part.dtype);
    for (int i = 0; i < launch->operand_count; i++) {
        part.shape[axis] = launch->operands[i].shape[axis];
        if (part.data != launch->operands[i].data) note_array(finder, agent, &part, true);
        part.data = (char *)part.data + part.shape[axis] * part.strides[axis] * width;
    }
}

void note_launch(race_finder *finder, int agent, const proa_launch *launch) {
    for (int i = 0; i < launch->operand_count; i++)
        if (!launch->node->operands[i]->is_constant)
            note_array(finder, agent, &launch->operands[i], false);
    if (launch->node->op == &proa_op_concat)
        note_parts(finder, agent, launch);
    else
        for (int i = 0; i < launch->result_count; i++)
            note_array(finder, agent, &launch->results[i], true);
}
