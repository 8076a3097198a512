/* The figures are cycles of one unit of a recent NVIDIA chip, from its published rates. */
#include "backend/gpu/tiles.h"

#include <math.h>

const proa_tile_form proa_tiles[PROA_TILE_COUNT] = {
    {8, 16, 2, 2, 1, 2}, /* 128 x 128, for tensor cores alone */
    {8, 8, 2, 2, 1, 3},  /* 128 x 64 */
    {4, 8, 4, 1, 1, 4},  /* 128 x 32 */
    {4, 4, 4, 1, 1, 4},  /* 128 x 16 */
    {4, 8, 2, 2, 1, 4},  /* 64 x 64 */
    {4, 4, 2, 2, 1, 4},  /* 64 x 32 */
    {4, 8, 1, 1, 4, 3},  /* 32 x 32, four slabs at a time */
};

enum {
    WARPS = PROA_TILE_THREADS / 32, /* one for each of a unit's schedulers */
    SHARED_RATE = 128,              /* bytes in a cycle */
    CACHE_RATE = 20,                /* likewise, from the second cache, with all units at it */
    LATENCY = 750,                  /* of memory */
    STEPS_IN_FLIGHT = 3,
    LAUNCH = 4000, /* of the kernel that adds the splits */
    SPLIT = 75,    /* that this waits for each split */
    MOST_SPLITS = 64
};

/* One step of one group is bound by issuing instructions, by shared memory or by the cache. */
static double step_cycles(const proa_tile_form *tile, bool uses_tensor_cores) {
    double down = tile->own_rows, across = tile->own_columns, bytes = proa_step_bytes(tile);
    double fetching = 30 + 10 * bytes / (16 * PROA_TILE_THREADS);
    double reads = uses_tensor_cores ? down + across / 2 : 4 * (down + across);
    double issue = uses_tensor_cores
                       ? fmax(1.75 * down * across, fetching + 8 * down + down * across / 2)
                       : fetching + PROA_SLAB * down * across;
    double shared = WARPS * reads * (uses_tensor_cores ? 4 : 2) + bytes / SHARED_RATE;
    return fmax(fmax(issue + reads, shared), bytes / CACHE_RATE);
}

static double cycles_of(const proa_product_size *size, const proa_tiling *t, double step) {
    const proa_tile_form *tile = &proa_tiles[t->tile];
    double groups =
        (double)size->batch * (double)t->row_tiles * (double)(t->column_tiles * t->splits);
    double each = ceil(groups / size->units), waves = ceil(each / tile->residents);
    double steps = (double)t->split_steps;
    double ends = 200 + 8.0 * tile->own_rows * tile->own_columns / tile->slices;
    /* A group that is alone on its unit has nothing to cover its barriers and its waits. */
    double busy = each * (steps * step + ends) * (1 + 0.3 / fmin(each, tile->residents));
    double cycles = fmax(busy, waves * steps * LATENCY / STEPS_IN_FLIGHT) + 2 * LATENCY;
    double sums = (double)size->batch * (double)size->rows * (double)size->columns;
    return t->splits == 1 ? cycles
                          : cycles + LAUNCH +
                                (double)t->splits * (SPLIT + 12 * sums / CACHE_RATE / size->units);
}

proa_tiling proa_choose_tiling(const proa_product_size *size, proa_tile_set set) {
    proa_tiling best = {.cycles = INFINITY};
    for (int i = 0; i < PROA_TILE_COUNT; i++) {
        if (!(set.tiles >> i & 1)) continue;
        const proa_tile_form *tile = &proa_tiles[i];
        proa_tiling t = {i, proa_ceil_div(size->rows, proa_tile_rows(tile)),
                         proa_ceil_div(size->columns, proa_tile_columns(tile))};
        int64_t steps = proa_max(proa_ceil_div(size->depth, PROA_SLAB * tile->slices), 1);
        double groups = (double)size->batch * (double)t.row_tiles * (double)t.column_tiles;
        double step = step_cycles(tile, size->uses_tensor_cores);
        double most = set.may_split ? fmin(MOST_SPLITS, 8 * size->units / groups) : 1;
        for (int64_t splits = 1; splits == 1 || ((double)splits <= most && 2 * splits <= steps);
             splits += 1 + splits / 4) {
            t.split_steps = proa_ceil_div(steps, splits);
            t.splits = proa_ceil_div(steps, t.split_steps);
            t.cycles = cycles_of(size, &t, step);
            if (t.cycles < best.cycles) best = t;
        }
    }
    return best;
}

proa_tile_set proa_survey_tiles(proa_product_size size, int64_t most_rows) {
    enum { PLENTY_OF_ROWS = 1 << 20, FEW_UNITS = 4 };
    /* So small a chip is a CPU or a simulator, where compiling costs more than tiles save. */
    double worth_compiling = size.units <= FEW_UNITS ? 16 : 1.1;
    proa_tile_set all = {(1U << PROA_TILE_COUNT) - (size.uses_tensor_cores ? 1 : 2), true},
                  set = {0};
    int64_t least = size.rows;
    while (2 * size.rows <= proa_min(most_rows, PLENTY_OF_ROWS)) size.rows *= 2;
    for (; size.rows >= least; size.rows /= 2) {
        proa_tiling best = proa_choose_tiling(&size, all);
        if (best.cycles * worth_compiling >= proa_choose_tiling(&size, set).cycles) continue;
        set.tiles |= 1U << best.tile;
        set.may_split |= best.splits > 1;
    }
    return set;
}
