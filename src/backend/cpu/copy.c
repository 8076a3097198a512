#include "backend/cpu/copy.h"

#include "backend/cpu/blocks.h"
#include "backend/cpu/kernels.h"
#include "ops/array.h"
#include "ops/loops.h"

#include <stdlib.h>

/* A block that has to be turned is a square of this side, so that it stays in cache. */
enum { TURNED_SIDE = 64 };

void proa_copy_elements(const proa_isa *isa, int64_t size, int64_t rows, int64_t columns,
                        const char *from, const int64_t from_strides[2], char *to,
                        const int64_t to_strides[2]) {
    int64_t floats = size / (int64_t)sizeof(float);
    if (from_strides[1] == 1 && to_strides[1] == 1 && columns * floats >= 4) {
        isa->copy_rows(rows, columns * floats, (const float *)from, from_strides[0] * floats,
                       (float *)to, to_strides[0] * floats);
        return;
    }
    if (from_strides[1] == 0 && to_strides[1] == 1 && floats <= 2 && columns * floats >= 16) {
        for (int64_t row = 0; row < rows; row++) {
            const char *element = from + row * from_strides[0] * size;
            int64_t pattern;
            memcpy(&pattern, element, sizeof(float));
            memcpy((char *)&pattern + sizeof(float), element + size - sizeof(float), sizeof(float));
            isa->fill(columns * floats, pattern, (float *)to + row * to_strides[0] * floats);
        }
        return;
    }
    if (from_strides[1] == 1 && to_strides[1] == 1 && columns == 2 && size <= 4 &&
        (from_strides[0] | to_strides[0]) % 2 == 0) {
        proa_copy_strided(2 * (size_t)size, rows, from, from_strides[0] / 2, to, to_strides[0] / 2);
        return;
    }
    int across = from_strides[1] == 1;
    if (size < PROA_TILE_BYTES && from_strides[across] == 1 && to_strides[!across] == 1 &&
        proa_min(rows, columns) * size >= PROA_TILE_BYTES) {
        isa->transpose(size, across ? rows : columns, across ? columns : rows, from,
                       from_strides[!across], to, to_strides[across]);
        return;
    }
    int inner = columns >= 8 || columns >= rows;
    int64_t counts[2] = {rows, columns};
    for (int64_t i = 0; i < counts[!inner]; i++)
        proa_copy_strided((size_t)size, counts[inner], from + i * from_strides[!inner] * size,
                          from_strides[inner], to + i * to_strides[!inner] * size,
                          to_strides[inner]);
}

void proa_copy_matrix(const proa_isa *isa, int64_t rows, int64_t columns, const float *from,
                      const int64_t from_strides[2], float *to, const int64_t to_strides[2]) {
    proa_copy_elements(isa, sizeof(float), rows, columns, (const char *)from, from_strides,
                       (char *)to, to_strides);
}

typedef struct job {
    const proa_isa *isa;
    proa_grid grid;
    int64_t gap; /* between the two runs that are interleaved */
} job;

static void copy_block(const void *user, const proa_block *block) {
    const job *j = user;
    const struct proa_grid_array *to = j->grid.arrays, *from = to + 1;
    proa_copy_elements(
        j->isa, to->size, block->rows.count, block->columns.count,
        proa_block_corner(&j->grid, 1, block), (int64_t[]){from->strides[1], from->strides[0]},
        proa_block_corner(&j->grid, 0, block), (int64_t[]){to->strides[1], to->strides[0]});
}

static void interleave_block(const void *user, const proa_block *block) {
    const job *j = user;
    const struct proa_grid_array *arrays = j->grid.arrays;
    float *to = proa_block_corner(&j->grid, 0, block),
          *from = proa_block_corner(&j->grid, 1, block);
    for (int64_t row = 0; row < block->rows.count; row++) {
        j->isa->interleave(block->columns.count, from, from + j->gap, to);
        to += arrays[0].strides[1], from += arrays[1].strides[1];
    }
}

/* If each row of the result takes turns from two runs of floats, as in a channel shuffle, makes
 * the places in those runs the columns. */
static bool start_interleaving(job *j) {
    proa_grid *grid = &j->grid;
    struct proa_grid_array *to = grid->arrays, *from = to + 1;
    if (grid->rank < 3 || grid->sizes[0] != 2 || grid->sizes[1] < 8 || to->size != sizeof(float) ||
        to->strides[0] != 1 || to->strides[1] != 2 || from->strides[1] != 1)
        return false;
    j->gap = from->strides[0];
    grid->rows /= grid->sizes[1];
    int64_t *lists[] = {grid->sizes, to->strides, from->strides};
    grid->rank--;
    for (int i = 0; i < PROA_COUNT(lists); i++)
        memmove(lists[i], lists[i] + 1, (size_t)grid->rank * sizeof(int64_t));
    return true;
}

static void exchange(int64_t *items, int a, int b) {
    int64_t item = items[a];
    items[a] = items[b];
    items[b] = item;
}

void proa_copy_array(const proa_launch *launch, const proa_array *to, const proa_array *from) {
    job j; /* too large to clear */
    j.isa = proa_isa_of(launch->node);
    proa_grid *grid = &j.grid;
    proa_grid_start(grid, to, launch->node->results[0]->type.layout);
    proa_grid_add(grid, from, NULL);
    proa_grid_finish(grid, true);

    if (start_interleaving(&j)) {
        proa_each_block(launch, grid, proa_threads_for(launch, (double)proa_array_count(to) / 4),
                        grid->rows, grid->sizes[0], interleave_block, &j);
        return;
    }

    int64_t *strides = grid->arrays[1].strides, rows = grid->rows, columns = grid->sizes[0];
    bool turns = llabs(strides[0]) > 1 && rows > 1;
    for (int axis = 2; turns && axis < grid->rank; axis++) { /* rows follow the source's order */
        if (strides[axis] != 1) continue;
        exchange(grid->sizes, 1, axis);
        exchange(grid->arrays[0].strides, 1, axis);
        exchange(strides, 1, axis);
    }
    if (turns) {
        int64_t area = TURNED_SIDE * TURNED_SIDE;
        columns = proa_min(columns, area / proa_min(grid->sizes[1], TURNED_SIDE));
        rows = area / columns;
    }
    double cycles = (double)proa_array_count(to) * (turns ? 1 : 0.25);
    proa_each_block(launch, grid, proa_threads_for(launch, cycles), rows, columns, copy_block, &j);
}

static void run_copy(const proa_launch *launch) {
    proa_copy_array(launch, launch->results, launch->operands);
}

static void run_concat(const proa_launch *launch) {
    proa_copy_parts(launch, proa_copy_array);
}

static void run_put_spans(const proa_launch *launch) {
    proa_copy_into_spans(launch, proa_copy_array);
}

static void run_pad(const proa_launch *launch) {
    proa_copy_padded(launch, proa_copy_array);
}

const proa_kernel proa_cpu_copy = {"copy", PROA_LAYOUT_ANY, PROA_ANY_DTYPE, .name = "copy",
                                   .run = run_copy};
const proa_kernel proa_cpu_concat = {"concat", PROA_LAYOUT_ANY, PROA_ANY_DTYPE, .name = "copy",
                                     .run = run_concat};
const proa_kernel proa_cpu_put_spans = {"put_spans", PROA_LAYOUT_ANY, PROA_ANY_DTYPE,
                                        .name = "copy", .run = run_put_spans};
const proa_kernel proa_cpu_pad = {"pad", PROA_LAYOUT_ANY, PROA_ANY_DTYPE, .name = "copy",
                                  .run = run_pad};
