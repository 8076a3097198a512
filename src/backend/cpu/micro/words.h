/* Matrix products of integers, packed in words. See proa_isa's gemm_pairs. */

PROA_INLINE integers word_at(const float *from) {
    int32_t word;
    memcpy(&word, from, sizeof word);
    return word - (integers){0};
}

#ifdef ADD_CROSSED
/* Two steps by Winograd's inner product, a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1. That
 * takes as many instructions, but they share the pipes out better. In integers it is exact. */
enum { PAIR_STEPS = 2 };
#define PAIR_ROWS(vectors) ((vectors) == 3 ? 3 : 4)

PROA_INLINE integers start_pairs(integers of_row, integers of_columns) {
    return (integers)((bits)of_row + (bits)of_columns);
}

PROA_INLINE void add_pairs(integers *totals, const float *const *a, int64_t k, const float *b,
                           int rows, int vectors) {
    const vector *second = (const vector *)b + vectors;
    vector weights[2][MOST_VECTORS];
    PROA_UNROLL
    for (int v = 0; v < vectors; v++)
        weights[0][v] = load(b + v * LANES), weights[1][v] = second[v];
    PROA_UNROLL
    for (int i = 0; i < rows * vectors; i++) {
        int v = i % vectors;
        integers a0 = word_at(a[i / vectors] + k), a1 = word_at(a[i / vectors] + k + 1);
        if (vectors == 3) /* there are no registers for the second step's weights */
            ADD_CROSSED(totals[i], a0, a1, weights[0][v], "m"(second[v]));
        else
            ADD_CROSSED(totals[i], a0, a1, weights[0][v], VECTOR_REGISTER(weights[1][v]));
    }
}
#else
enum { PAIR_STEPS = 1 };
#define PAIR_ROWS TILE_ROWS

PROA_INLINE integers start_pairs(integers of_row, integers of_columns) {
    (void)of_row, (void)of_columns;
    return (integers){0};
}

PROA_INLINE void add_pairs(integers *totals, const float *const *a, int64_t k, const float *b,
                           int rows, int vectors) {
    vector weights[MOST_VECTORS];
    PROA_UNROLL
    for (int v = 0; v < vectors; v++) weights[v] = load(b + v * LANES);
    PROA_UNROLL
    for (int i = 0; i < rows * vectors; i++)
        totals[i] =
            ADD_PAIRS(totals[i], word_at(a[i / vectors] + k), (integers)weights[i % vectors]);
}
#endif

PROA_INLINE void finish_totals(integers *totals, const proa_gemm *g, int64_t row, int rows,
                               int vectors) {
    static const float zeros[MOST_VECTORS * LANES];
    const float *start = g->bias ? g->bias : zeros;
    vector sums[MOST_SUMS];
    if (g->column_scales) {
        PROA_UNROLL
        for (int i = 0; i < rows * vectors; i++) {
            KEEP_IN_ORDER(totals[i]);
            sums[i] = fused(TO_FLOATS(totals[i]) * splat(g->row_scales[row + i / vectors]),
                            load(g->column_scales + i % vectors * LANES),
                            load(start + i % vectors * LANES));
            KEEP_IN_ORDER(sums[i]);
        }
    } else {
        PROA_UNROLL
        for (int i = 0; i < rows * vectors; i++) sums[i] = (vector)totals[i];
    }
    if (!g->bias) add_rows(sums, rows, vectors, g, (const float *const *)g->c + row);
    finish_tile(sums, g, row, rows, vectors);
}

PROA_INLINE void pairs_tile(const proa_gemm *g, int64_t row, int rows, int vectors) {
    int64_t depth = g->depth;
    const float *a[MOST_TILE_ROWS], *b = g->b, *last = b + depth * vectors * LANES;
    start_rows(a, g, row, rows, vectors);
    integers totals[MOST_SUMS];
    PROA_UNROLL
    for (int i = 0; i < rows * vectors; i++)
        totals[i] = start_pairs(word_at(a[i / vectors] + depth),
                                (integers)load(last + i % vectors * LANES));
    uintptr_t step = PAIR_STEPS * g->ahead_share * (uintptr_t)rows,
              ahead = g->ahead + g->ahead_share * (uintptr_t)(row * depth);
    for (int64_t k = 0; k < depth; k += PAIR_STEPS, b += PAIR_STEPS * vectors * LANES) {
        __builtin_prefetch((const char *)ahead, 0, 2);
        ahead += step;
        add_pairs(totals, a, k, b, rows, vectors);
    }
    finish_totals(totals, g, row, rows, vectors);
}

#define PAIRS_TILE(g, share, ...) (void)(share), pairs_tile(g, __VA_ARGS__)
GEMM_OF_TILES(gemm_pairs, PAIRS_TILE, PAIR_ROWS)
