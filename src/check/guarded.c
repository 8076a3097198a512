#include "check/guarded.h"

#include "graph/run.h"

#include <stdlib.h>
#include <string.h>

enum { GUARD = 4096, GUARD_BYTE = 0xA5 };

/* The bytes from an array's lowest element to the end of its highest. */
typedef struct extent {
    char *start;
    size_t size;
} extent;

static extent extent_of(const proa_array *array) {
    int64_t low = 0, high = 0, width = (int64_t)proa_dtype_size(array->dtype);
    for (int axis = 0; axis < array->rank; axis++)
        *(array->strides[axis] < 0 ? &low : &high) +=
            (array->shape[axis] - 1) * array->strides[axis];
    if (!proa_array_count(array)) return (extent){array->data, 0};
    return (extent){(char *)array->data + low * width, (size_t)((high - low + 1) * width)};
}

/* Where an extent stays for one launch, and the host's pictures of that. */
typedef struct cell {
    const proa_device *place;
    extent home;
    size_t lead, size;
    char *memory, *before, *after;
} cell;

/* An extent with no start has nothing worth bringing along. */
static proa_code enter_cell(cell *c, const proa_device *place, extent home, proa_error *error) {
    *c = (cell){place, home, .lead = GUARD + (uintptr_t)home.start % PROA_CACHE_LINE};
    c->size = c->lead + home.size + GUARD;
    if (!(c->before = malloc(2 * c->size))) return proa_fail_memory(error);
    c->after = c->before + c->size;
    memset(c->before, GUARD_BYTE, c->size);
    if (home.start)
        PROA_TRY(proa_device_copy(place, PROA_TO_HOST, c->before + c->lead, home.start, home.size,
                                  error));
    PROA_TRY(proa_device_allocate(place, c->size, (void **)&c->memory, error));
    return proa_device_copy(place, PROA_TO_DEVICE, c->memory, c->before, c->size, error);
}

static void move_into(const cell *c, proa_array *array) {
    extent e = extent_of(array);
    uintptr_t offset = (uintptr_t)e.start - (uintptr_t)c->home.start;
    if (e.size <= c->home.size && offset <= c->home.size - e.size)
        array->data = c->memory + c->lead + ((char *)array->data - c->home.start);
}

/* `array` lies in the cell. */
static proa_array pictured(const cell *c, proa_array array, char *picture) {
    array.data = picture + ((char *)array.data - c->memory);
    return array;
}

static proa_code check_cell(const cell *c, const proa_array *array, const char *what,
                            proa_error *error) {
    PROA_TRY(proa_device_copy(c->place, PROA_TO_HOST, c->after, c->memory, c->size, error));
    proa_array was = pictured(c, *array, c->before), is = pictured(c, *array, c->after);
    proa_copy_plainly(NULL, &was, &is);
    if (memcmp(c->before, c->after, c->size) == 0) return PROA_OK;
    size_t at = 0;
    while (c->before[at] == c->after[at]) at++;
    return proa_fail(error, PROA_DEVICE_ERROR, "an overrun: it wrote %s its %s, at byte %td of %zu",
                     at < c->lead                   ? "before"
                     : at >= c->lead + c->home.size ? "past the end of"
                                                    : "in a gap of",
                     what, (ptrdiff_t)at - (ptrdiff_t)c->lead, c->home.size);
}

static proa_code show(proa_array from, const proa_launch *launch, const proa_value *value,
                      proa_result_viewer *view, void *user, proa_error *error) {
    proa_tensor tensor = {.dtype = value->type.dtype, .rank = value->type.rank};
    for (int axis = 0; axis < tensor.rank; axis++)
        tensor.shape[axis] = proa_dim_value(launch, value->type.dims[axis]);
    proa_array to = from;
    bool is_blocked = from.rank > tensor.rank; /* then its last axis is part of the channels */
    int64_t stride = 1;
    for (int axis = tensor.rank - 1; axis >= 0; axis--) {
        if (is_blocked && axis == 1) {
            to.strides[tensor.rank] = stride;
            stride *= PROA_CHANNEL_BLOCK;
        }
        to.strides[axis] = stride;
        stride *= to.shape[axis];
    }
    to.data = tensor.data = malloc((size_t)stride * proa_dtype_size(tensor.dtype) + 1);
    if (!to.data) return proa_fail_memory(error);
    proa_copy_plainly(NULL, &to, &from);
    view(user, value, tensor);
    return PROA_OK;
}

/* The scratch has the last cell. */
static proa_code run_in_cells(const proa_plan *plan, const proa_step *step, proa_launch *launch,
                              proa_array *arrays, cell *cells, proa_error *error) {
    const proa_node *node = step->node;
    const proa_device *device = plan->places[step->side];
    for (int r = 0; r < node->result_count; r++) {
        const proa_device *place = node->results[r]->type.place;
        PROA_TRY(enter_cell(&cells[r], place, extent_of(&launch->results[r]), error));
        move_into(&cells[r], &arrays[node->operand_count + r]);
        for (int i = 0; i < node->operand_count; i++)
            if (node->operands[i]->type.place == place) move_into(&cells[r], &arrays[i]);
    }
    size_t size = step->kernel->scratch_size ? step->kernel->scratch_size(launch) : 0;
    cell *scratch = &cells[node->result_count];
    PROA_TRY(enter_cell(scratch, device, (extent){NULL, size}, error));
    launch->scratch = scratch->memory + scratch->lead;
    step->kernel->run(launch);
    if (launch->stream) PROA_TRY(PROA_ASK(device, error, synchronize, launch->stream));

    proa_array bytes = {launch->scratch, PROA_U8, 1, {(int64_t)size}, {1}};
    PROA_TRY(check_cell(scratch, &bytes, "scratch", error));
    for (const cell *c = cells; c < scratch; c++) {
        PROA_TRY(check_cell(c, &launch->results[c - cells], "result", error));
        PROA_TRY(proa_device_copy(c->place, PROA_TO_DEVICE, c->home.start, c->after + c->lead,
                                  c->home.size, error));
    }
    return PROA_OK;
}

proa_code proa_launch_guarded(const proa_plan *plan, const proa_step *step, proa_launch launch,
                              proa_result_viewer *view, void *user, proa_error *error) {
    const proa_node *node = step->node;
    size_t count = (size_t)node->operand_count + (size_t)node->result_count;
    proa_array *arrays = malloc(count * sizeof *arrays);
    cell *cells = calloc((size_t)node->result_count + 1, sizeof *cells);
    proa_code code = PROA_NO_MEMORY;
    if (arrays && cells) {
        launch.operands = memcpy(arrays, launch.operands, count * sizeof *arrays);
        launch.results = arrays + node->operand_count;
        launch.state = step->state;
        code = run_in_cells(plan, step, &launch, arrays, cells, error);
    } else {
        proa_fail_memory(error);
    }
    for (int r = 0; !code && !launch.run->has_failed && r < node->result_count; r++)
        code = show(pictured(&cells[r], launch.results[r], cells[r].after), &launch,
                    node->results[r], view, user, error);
    for (int r = 0; cells && r <= node->result_count; r++) {
        proa_device_release(cells[r].place, cells[r].memory, cells[r].size);
        free(cells[r].before);
    }
    free(cells);
    free(arrays);
    return code;
}
