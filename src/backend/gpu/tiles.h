/* How a matrix product is cut into tiles, by a model of what each way costs. Nothing is timed, so a
 * shape always gets the same tiles and the same bits. */
#ifndef PROA_BACKEND_GPU_TILES_H
#define PROA_BACKEND_GPU_TILES_H

#include "base/common.h"

enum { PROA_TILE_THREADS = 128, PROA_TILE_COUNT = 7, PROA_SLAB = 16 };

/* As in templates/product.cl. */
typedef struct proa_tile_form {
    int own_rows, own_columns, warps_down, warps_across, slices;
    int residents; /* the groups that a unit has registers for */
} proa_tile_form;

extern const proa_tile_form proa_tiles[PROA_TILE_COUNT];

static inline int proa_tile_rows(const proa_tile_form *tile) {
    return 8 * tile->own_rows * tile->warps_down;
}

static inline int proa_tile_columns(const proa_tile_form *tile) {
    return 4 * tile->own_columns * tile->warps_across;
}

/* What one step along the depth takes of shared memory. */
static inline int proa_step_bytes(const proa_tile_form *tile) {
    return (proa_tile_rows(tile) + proa_tile_columns(tile)) * tile->slices * PROA_SLAB * 4;
}

typedef struct proa_product_size {
    int64_t batch, rows, columns, depth;
    int units;
    bool uses_tensor_cores;
} proa_product_size;

/* The tiles that were compiled, with a bit for each, and whether the depth may be split. */
typedef struct proa_tile_set {
    unsigned tiles;
    bool may_split;
} proa_tile_set;

typedef struct proa_tiling {
    int tile;
    int64_t row_tiles, column_tiles, splits, split_steps;
    double cycles;
} proa_tiling;

proa_tiling proa_choose_tiling(const proa_product_size *size, proa_tile_set set);

/* A few tiles that between them come near the best for any rows from size->rows to `most_rows`. */
proa_tile_set proa_survey_tiles(proa_product_size size, int64_t most_rows);

#endif
