/* The matrix product: a tile of sums stays in registers along the whole depth. */

#if REGISTERS == 32
enum { PANEL_VECTORS = 4, MOST_VECTORS = 4 };
#define TILE_ROWS(vectors) ((vectors) == 4 ? 6 : 8)
#else
enum { PANEL_VECTORS = 2, MOST_VECTORS = 3 };
/* Without FMA a product needs a register, and four rows of three vectors would leave it none. */
#define TILE_ROWS(vectors) ((vectors) == 1 ? 8 : (vectors) == 2 ? 6 : LANES == 4 ? 3 : 4)
#endif

enum { MOST_TILE_ROWS = 8, MOST_SUMS = 24, ROW_VECTORS = 8 };

/* Hides where a number came from. Otherwise gcc keeps every address that depends on it, on the
 * stack, and a shallow tile pays for that. */
PROA_INLINE int64_t afresh(int64_t x) {
    __asm__ volatile("" : "+r"(x));
    return x;
}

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

/* Where a tile's part of what is fetched ahead starts. */
PROA_INLINE uintptr_t first_ahead(const proa_gemm *g, int64_t row) {
    return g->ahead + g->ahead_share * (uintptr_t)(row * g->depth);
}

/* A line that is left out costs a trip to memory. Most spans need only the `usual` fetches. */
PROA_INLINE void fetch_span(uintptr_t start, uintptr_t bytes, int usual) {
    PROA_UNROLL
    for (int i = 0; i < usual; i++)
        __builtin_prefetch((const char *)(start + (uintptr_t)i * PROA_CACHE_LINE), 0, 2);
    for (uintptr_t at = (uintptr_t)usual * PROA_CACHE_LINE; __builtin_expect(at < bytes, 0);
         at += PROA_CACHE_LINE)
        __builtin_prefetch((const char *)(start + at), 0, 2);
}

PROA_INLINE void sum_products(vector *sums, const proa_gemm *g, int64_t row, int rows,
                              int vectors) {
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

    uintptr_t ahead = first_ahead(g, row), step = g->ahead_share * (uintptr_t)rows;
    /* One vector is done too soon for the hardware to fetch the many rows under a window. */
    uintptr_t later = (uintptr_t)a[0] + (uintptr_t)6 * PROA_CACHE_LINE;
    for (const int64_t *offset = g->offsets, *end = offset + g->depth; offset < end; offset++) {
        vector weights[ROW_VECTORS];
        if (width == vectors && vectors > 1) __builtin_prefetch((const char *)ahead, 0, 2);
        if (vectors == 1)
            __builtin_prefetch((const char *)(later + (uintptr_t)*offset * sizeof(float)));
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

PROA_INLINE void round_bytes(vector *sums, int count, const proa_activation *activation) {
    vector slope = splat(activation->slope), shift = splat(activation->shift);
    PROA_UNROLL
    for (int i = 0; i < count; i++)
        sums[i] = fused(with_sign(sums[i] + 0x1.8p23f - 0x1.8p23f, sums[i]), slope, shift);
}

/* Tiles of floats have no registers to spare for rounding. */
PROA_INLINE void finish_sums(vector *sums, const proa_gemm *g, int64_t row, int rows, int vectors,
                             bool may_round) {
    if (g->factor) {
        PROA_UNROLL
        for (int i = 0; i < rows * vectors; i++)
            sums[i] *= load_for_sum(g, g->factor + row, i, vectors);
    }
    if (g->addend_before) add_rows(sums, rows, vectors, g, g->addend_before + row);
    activate(sums, rows * vectors, g->activation);
    if (may_round && g->activation->rounds) round_bytes(sums, rows * vectors, g->activation);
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

PROA_INLINE void finish_tile(vector *sums, const proa_gemm *g, int64_t row, int rows, int vectors) {
    finish_sums(sums, g, row, rows, vectors, false);
}

PROA_INLINE void gemm_tile(const proa_gemm *g, int64_t row, int rows, int vectors) {
    vector sums[MOST_SUMS];
    sum_products(sums, g, afresh(row), rows, vectors);
    finish_tile(sums, g, afresh(row), rows, vectors);
}

/* Defines a product of any panel from a function like gemm_tile, and a macro like TILE_ROWS. */
#define GEMM_OF_TILES(name, tile, rows_of) GEMM_OF_WIDTH(name, tile, rows_of, g->columns)
#define GEMM_OF_WIDTH(name, tile, rows_of, width)                                                  \
    PROA_INLINE void name##_panel(const proa_gemm *g, int vectors) {                               \
        int64_t row = 0;                                                                           \
        const int rows = rows_of(vectors);                                                         \
        for (; row + rows <= g->rows; row += rows) tile(g, row, rows, vectors);                    \
        if (rows > 4 && row + 4 <= g->rows) tile(g, row, 4, vectors), row += 4;                    \
        if (rows > 2 && row + 2 <= g->rows) tile(g, row, 2, vectors), row += 2;                    \
        if (row < g->rows) tile(g, row, 1, vectors);                                               \
    }                                                                                              \
                                                                                                   \
    static void name(const proa_gemm *g) {                                                         \
        int64_t vectors = proa_ceil_div(width, LANES);                                             \
        if (vectors == 1) name##_panel(g, 1);                                                      \
        if (vectors == 2) name##_panel(g, 2);                                                      \
        if (vectors == 3) name##_panel(g, 3);                                                      \
        if (MOST_VECTORS == 4 && vectors == 4) name##_panel(g, MOST_VECTORS);                      \
    }

GEMM_OF_TILES(gemm, gemm_tile, TILE_ROWS)

/* One row of one panel has too few sums to hide the multiplier's delay. */
static void gemm_row(const proa_gemm *g) {
    gemm_tile(g, 0, 1, ROW_VECTORS);
}

#if LANES >= 8
/* A few columns would leave lanes empty, and need a load for each product. So each column has two
 * lanes, for the even and the odd steps. */
PROA_INLINE void twinned_tile(const proa_gemm *g, int64_t row, int rows, int vectors) {
    const float *a[MOST_TILE_ROWS], *b = g->b;
    start_rows(a, g, afresh(row), rows, 1);
    vector twins[MOST_SUMS], sums[MOST_SUMS], weights[MOST_VECTORS];
    PROA_UNROLL
    for (int i = 0; i < rows * vectors; i++) twins[i] = splat(-0.0f);
    uintptr_t ahead = first_ahead(g, row), step = 2 * g->ahead_share * (uintptr_t)rows;
    for (const int64_t *offset = g->offsets, *end = offset + g->depth; offset < end; offset += 2) {
        __builtin_prefetch((const char *)ahead, 0, 2);
        ahead += step;
        PROA_UNROLL
        for (int v = 0; v < vectors; v++, b += LANES) weights[v] = load(b);
        PROA_UNROLL
        for (int i = 0; i < rows * vectors; i++)
            twins[i] = fused(splat_two(a[i / vectors] + *offset), weights[i % vectors], twins[i]);
    }
    const int halves = (vectors + 1) / 2;
    PROA_UNROLL
    for (int i = 0; i < rows * halves; i++) {
        int v = i % halves * 2;
        const vector *two = twins + i / halves * vectors + v;
        sums[i] = sums_of_neighbours(two[0], two[v + 1 < vectors]) + load(g->bias + v / 2 * LANES);
    }
    finish_tile(sums, g, afresh(row), rows, halves);
}

GEMM_OF_WIDTH(gemm_twinned, twinned_tile, TILE_ROWS, 2 * g->columns)
#endif
