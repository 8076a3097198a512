/* The matrix product: a tile of sums stays in registers along the whole depth. */
#include <string.h>

#if REGISTERS == 32
enum { PANEL_VECTORS = 4, MOST_VECTORS = 4 };
#define TILE_ROWS(vectors, is_paired) ((vectors) == 4 ? 6 : 8)
#else
enum { PANEL_VECTORS = 2, MOST_VECTORS = 3 };
/* Without FMA a product needs a register, and four rows of three vectors would leave it none. */
#define TILE_ROWS(vectors, is_paired)                                                              \
    ((vectors) == 1 ? 8 : (vectors) == 2 ? 6 : (is_paired) || LANES == 4 ? 3 : 4)
#endif

enum { MOST_TILE_ROWS = 8, MOST_SUMS = 24, ROW_VECTORS = 8 };

/* Only a row's last vector can be partial, and not gemm_row's. */
PROA_INLINE int64_t lanes_in(const proa_gemm *g, int v, int vectors) {
    return v < vectors - 1 || vectors == ROW_VECTORS ? LANES : g->columns - (int64_t)v * LANES;
}

PROA_INLINE vector load_for_sum(const proa_gemm *g, const float *const *rows, int i, int vectors) {
    return load_up_to(rows[i / vectors] + g->column + i % vectors * LANES,
                      lanes_in(g, i % vectors, vectors));
}

PROA_INLINE void add_rows(vector *sums, int rows, int vectors, const proa_gemm *g,
                          const float *const *addend) {
    PROA_UNROLL
    for (int i = 0; i < rows * vectors; i++) sums[i] += load_for_sum(g, addend, i, vectors);
}

PROA_INLINE void prefetch_results(const proa_gemm *g, int64_t row, int rows, int vectors) {
    PROA_UNROLL
    for (int r = 0; r < rows; r++) {
        PROA_UNROLL
        for (int column = 0; column < vectors * LANES; column += LINE)
            __builtin_prefetch(g->c[row + r] + g->column + column, 1);
    }
}

PROA_INLINE void start_rows(const float **a, const proa_gemm *g, int64_t row, int rows,
                            int vectors) {
    PROA_UNROLL
    for (int r = 0; r < rows; r++) a[r] = g->a[row + r];
    prefetch_results(g, row, rows, vectors);
}

/* Each tile asks for its part of the next panel: `share` bytes for each row and step. */
PROA_INLINE uintptr_t part_of_next_panel(const proa_gemm *g, uintptr_t share, int64_t row,
                                         int vectors) {
    return (uintptr_t)(g->b + g->depth * vectors * LANES) + share * (uintptr_t)(row * g->depth);
}

PROA_INLINE void sum_products(vector *sums, const proa_gemm *g, uintptr_t share, int64_t row,
                              int rows, int vectors) {
    const float *a[MOST_TILE_ROWS], *b = g->b;
    int width = vectors == ROW_VECTORS ? PANEL_VECTORS : vectors; /* of one panel */
    start_rows(a, g, row, rows, vectors);
    if (g->bias) {
        PROA_UNROLL
        for (int i = 0; i < rows * vectors; i++) sums[i] = load(g->bias + i % vectors * LANES);
    } else {
        PROA_UNROLL
        for (int i = 0; i < rows * vectors; i++) sums[i] = splat(-0.0f);
        add_rows(sums, rows, vectors, g, (const float *const *)g->c + row);
    }

    uintptr_t step = share * (uintptr_t)rows, ahead = part_of_next_panel(g, share, row, vectors);
    for (const int64_t *offset = g->offsets, *end = offset + g->depth; offset < end; offset++) {
        vector weights[ROW_VECTORS];
        if (width == vectors && vectors > 1) __builtin_prefetch((const char *)ahead, 0, 2);
        ahead += step;
        PROA_UNROLL
        for (int v = 0; v < vectors; v++)
            weights[v] = load(b + v / width * g->panel_stride + v % width * LANES);
        b += width * LANES;
        PROA_UNROLL
        for (int i = 0; i < rows * vectors; i++)
            sums[i] = fused_by_number(a[i / vectors][*offset], weights[i % vectors], sums[i]);
    }
}

#ifdef ADD_PAIRS
PROA_INLINE void add_pairs(integers *totals, const float *const *a, int64_t k, const float *b,
                           int rows, int vectors) {
    vector weights[MOST_VECTORS];
    PROA_UNROLL
    for (int v = 0; v < vectors; v++) weights[v] = load(b + v * LANES);
    PROA_UNROLL
    for (int r = 0; r < rows; r++) {
        int32_t pair;
        memcpy(&pair, a[r] + k, sizeof pair);
        PROA_UNROLL
        for (int v = 0; v < vectors; v++)
            totals[r * vectors + v] =
                ADD_PAIRS(totals[r * vectors + v], pair - (integers){0}, (integers)weights[v]);
    }
}

PROA_INLINE void sum_pairs(vector *sums, const proa_gemm *g, uintptr_t share, int64_t row, int rows,
                           int vectors) {
    const float *a[MOST_TILE_ROWS], *b = g->b;
    start_rows(a, g, row, rows, vectors);
    integers totals[MOST_SUMS];
    PROA_UNROLL
    for (int i = 0; i < rows * vectors; i++) totals[i] = (integers){0};
    enum { STEPS = REGISTERS == 32 ? 1 : 2 }; /* gcc spills in two steps of a large tile */
    uintptr_t step = STEPS * share * (uintptr_t)rows,
              ahead = part_of_next_panel(g, share, row, vectors);
    for (int64_t k = 0, depth = g->depth; k < depth; k += STEPS, b += STEPS * vectors * LANES) {
        __builtin_prefetch((const char *)ahead, 0, 2);
        ahead += step;
        add_pairs(totals, a, k, b, rows, vectors);
        if (STEPS == 2) add_pairs(totals, a, k + 1, b + vectors * LANES, rows, vectors);
    }
    static const float zeros[MOST_VECTORS * LANES];
    const float *start = g->bias ? g->bias : zeros;
    PROA_UNROLL
    for (int i = 0; i < rows * vectors; i++) {
        KEEP_IN_ORDER(totals[i]);
        sums[i] =
            fused(TO_FLOATS(totals[i]) * splat(g->row_scales[row + i / vectors]),
                  load(g->column_scales + i % vectors * LANES), load(start + i % vectors * LANES));
        KEEP_IN_ORDER(sums[i]);
    }
    if (!g->bias) add_rows(sums, rows, vectors, g, (const float *const *)g->c + row);
}
#endif

PROA_INLINE void finish_tile(vector *sums, const proa_gemm *g, int64_t row, int rows, int vectors) {
    if (g->factor) {
        PROA_UNROLL
        for (int i = 0; i < rows * vectors; i++)
            sums[i] *= load_for_sum(g, g->factor + row, i, vectors);
    }
    if (g->addend_before) add_rows(sums, rows, vectors, g, g->addend_before + row);
    activate(sums, rows * vectors, g->activation);
    if (g->addend_after) add_rows(sums, rows, vectors, g, g->addend_after + row);
    float *const *c = g->c + row;
    int64_t column = g->column, last = lanes_in(g, vectors - 1, vectors);
    float *to = NULL;
    PROA_UNROLL /* as one loop, or clang keeps the sums of a single row in memory */
    for (int i = 0; i < rows * vectors; i++) {
        int v = i % vectors;
        if (v == 0) to = c[i / vectors] + column;
        store_up_to(to + v * LANES, sums[i], v < vectors - 1 ? LANES : last);
    }
}

PROA_INLINE void gemm_tile(const proa_gemm *g, uintptr_t share, int64_t row, int rows, int vectors,
                           bool is_paired) {
    vector sums[MOST_SUMS];
#ifdef ADD_PAIRS
    if (is_paired) sum_pairs(sums, g, share, row, rows, vectors);
#endif
    if (!is_paired) sum_products(sums, g, share, row, rows, vectors);
    finish_tile(sums, g, row, rows, vectors);
}

PROA_INLINE void gemm_panel(const proa_gemm *g, int vectors, bool is_paired) {
    int64_t row = 0;
    uintptr_t share = (uintptr_t)proa_ceil_div(vectors * (int64_t)sizeof(vector), g->rows);
    const int rows = TILE_ROWS(vectors, is_paired);
    for (; row + rows <= g->rows; row += rows) gemm_tile(g, share, row, rows, vectors, is_paired);
    if (rows > 4 && row + 4 <= g->rows) gemm_tile(g, share, row, 4, vectors, is_paired), row += 4;
    if (row + 2 <= g->rows) gemm_tile(g, share, row, 2, vectors, is_paired), row += 2;
    if (row < g->rows) gemm_tile(g, share, row, 1, vectors, is_paired);
}

PROA_INLINE void gemm_any_panel(const proa_gemm *g, bool is_paired) {
    int64_t vectors = proa_ceil_div(g->columns, LANES);
    if (vectors == 1) gemm_panel(g, 1, is_paired);
    if (vectors == 2) gemm_panel(g, 2, is_paired);
    if (vectors == 3) gemm_panel(g, 3, is_paired);
    if (MOST_VECTORS == 4 && vectors == 4) gemm_panel(g, MOST_VECTORS, is_paired);
}

static void gemm(const proa_gemm *g) {
    gemm_any_panel(g, false);
}

/* One row of one panel has too few sums to hide the multiplier's delay. */
static void gemm_row(const proa_gemm *g) {
    gemm_tile(g, 0, 0, 1, ROW_VECTORS, false);
}

#ifdef ADD_PAIRS
static void gemm_pairs(const proa_gemm *g) {
    gemm_any_panel(g, true);
}
#endif
