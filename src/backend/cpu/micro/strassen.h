/* The inner loops of backend/cpu/strassen.h. */

static void strassen_factors(const float *const rows[2], const float *scales, int64_t half,
                             float *to, int64_t stride, float squares[2]) {
    const float *upper = rows[0], *lower = rows[1];
    vector sums[2] = {{0}};
    for (int64_t k = 0; k < half; k += LANES) {
        vector first = load(scales + k), second = load(scales + half + k);
        vector a11 = load(upper + k) * first, a12 = load(upper + half + k) * second;
        vector a21 = load(lower + k) * first, a22 = load(lower + half + k) * second;
        sums[0] += fused(a11, a11, a12 * a12);
        sums[1] += fused(a21, a21, a22 * a22);
        vector across = a21 + a22, both = across - a11;
        vector factors[PROA_STRASSEN_STEPS] = {a11, a12, both, a11 - a21, a22, across, a12 - both};
        PROA_UNROLL
        for (int i = 0; i < PROA_STRASSEN_STEPS; i++) store(to + i * stride + k, factors[i]);
    }
    squares[0] = sum_of_lanes(sums[0]);
    squares[1] = sum_of_lanes(sums[1]);
}

PROA_INLINE void strassen_tile(const proa_gemm *g, const proa_strassen_step *step, uintptr_t share,
                               int64_t row, int rows) {
    /* A larger tile has no registers for a second step. */
    enum { VECTORS = PANEL_VECTORS, AT_ONCE = VECTORS == 2 ? 2 : 1 };
    vector sums[MOST_SUMS];
    int64_t depth = g->depth, at = row * VECTORS * LANES;
    PROA_UNROLL
    for (int i = 0; i < rows * VECTORS; i++) sums[i] = splat(0);
    if (step->from) {
        PROA_UNROLL
        for (int i = 0; i < rows * VECTORS; i++) sums[i] = load(step->from + at + i * LANES);
    }
    if (g->bias) prefetch_results(g, row, rows, VECTORS);

    const float *a = step->a + row * depth, *b = g->b;
    uintptr_t stride = AT_ONCE * share * (uintptr_t)rows,
              ahead = part_of_next_panel(g, share, row, VECTORS);
    for (const float *end = a + depth; a < end; ahead += stride) {
        __builtin_prefetch((const char *)ahead, 0, 2);
        PROA_UNROLL
        for (int k = 0; k < AT_ONCE; k++, a++, b += VECTORS * LANES) {
            PROA_UNROLL
            for (int i = 0; i < rows * VECTORS; i++)
                sums[i] =
                    fused_by_number(a[i / VECTORS * depth], load(b + i % VECTORS * LANES), sums[i]);
        }
    }

    if (step->to) {
        float *to = step->to + at;
        PROA_UNROLL
        for (int i = 0; i < rows * VECTORS; i++) store(to + i * LANES, sums[i]);
    }
    if (!g->bias) return;
    if (step->plus) {
        PROA_UNROLL
        for (int i = 0; i < rows * VECTORS; i++) sums[i] += load(step->plus + at + i * LANES);
    }
    PROA_UNROLL
    for (int i = 0; i < rows * VECTORS; i++)
        sums[i] = fused(sums[i], load(g->column_scales + i % VECTORS * LANES),
                        load(g->bias + i % VECTORS * LANES));
    finish_tile(sums, g, row, rows, VECTORS);
}

static void strassen_step(const proa_gemm *given, const proa_strassen_step *step) {
    proa_gemm g = *given;
    g.columns = PANEL_VECTORS * LANES; /* which the compiler then knows */
    int64_t row = 0;
    uintptr_t share = (uintptr_t)proa_ceil_div(PANEL_VECTORS * (int64_t)sizeof(vector), g.rows);
    for (; row + 6 <= g.rows && row + 8 != g.rows; row += 6) strassen_tile(&g, step, share, row, 6);
    for (; row + 4 <= g.rows; row += 4) strassen_tile(&g, step, share, row, 4);
    if (row + 2 <= g.rows) strassen_tile(&g, step, share, row, 2), row += 2;
    if (row < g.rows) strassen_tile(&g, step, share, row, 1);
}
