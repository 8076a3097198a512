/* Shares a grid among threads, in blocks. */
#ifndef PROA_BACKEND_CPU_BLOCKS_H
#define PROA_BACKEND_CPU_BLOCKS_H

#include "backend/cpu/grid.h"

/* Neither side is longer than the caller allows. */
typedef struct proa_block {
    proa_run_of_rows rows;
    proa_range columns;
} proa_block;

typedef void proa_block_task(const void *user, const proa_block *block);

/* With one thread, and whole rows allowed, the elements come in order. */
void proa_each_block(const proa_launch *launch, const proa_grid *grid, int threads,
                     int64_t most_rows, int64_t most_columns, proa_block_task *task,
                     const void *user);

/* A block's first element, in an array that is not stretched. */
static inline void *proa_block_corner(const proa_grid *grid, int array, const proa_block *block) {
    const struct proa_grid_array *a = &grid->arrays[array];
    return (char *)proa_grid_row(grid, array, &block->rows, 0) +
           block->columns.first * a->strides[0] * a->size;
}

#endif
