/* Winograd's inner product, for CPUs that have adders beside their multipliers:
 *
 *     a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1
 *
 * The last two terms are summed beforehand, for each row and for each column. In every four steps,
 * the first vector of a panel takes two in this way, and the second vector the other two. */

/* The rows of a tile take turns in memory, a vector at a time, so that they are one stream. */
enum { CROSSED_ROWS = PROA_CROSSED_ROWS, TURN = CROSSED_ROWS * LANES };

/* ---- The rows ---- */

/* Writes a row times the factors, and then zeros. Gives the sum of its squares, and those of a0 a1
 * for a panel's first and second vectors. */
PROA_INLINE void weigh_row(const float *from, const float *factors, int64_t count, float *to,
                           float totals[3]) {
    vector squares[2] = {{0}}, products[2] = {{0}};
    int64_t k = 0;
    for (; k + 2 * LANES <= count; k += 2 * LANES) {
        PROA_UNROLL
        for (int i = 0; i < 2; i++) {
            vector x = load(from + k + i * LANES) * load(factors + k + i * LANES);
            squares[i] = fused(x, x, squares[i]);
            products[i] = fused(x, swap_neighbours(x), products[i]);
            store(to + k + i * LANES, x);
        }
    }
    for (; k < count; k += LANES) {
        vector x = load_up_to(from + k, count - k) * load(factors + k);
        squares[0] = fused(x, x, squares[0]);
        products[0] = fused(x, swap_neighbours(x), products[0]);
        store(to + k, x);
    }
    __m128 square = add_halves(squares[0] + squares[1]);
    __m128 product = add_halves(products[0] + products[1]);
    totals[0] = (square[0] + square[2]) + (square[1] + square[3]);
    totals[1] = product[0], totals[2] = product[2];
}

/* Scales a row by a power of two, to about the size of b's elements. Its two sums and its scale
 * follow it. */
PROA_INLINE void balance_row(float *row, int64_t depth, float totals[3], float *to) {
    float size = 1;
    if (!(totals[0] > 0x1p-80f && totals[0] < 0x1p120f)) {
        size = rescue_row(row, depth, totals);
        totals[1] = totals[2] = 0;
        for (int64_t k = 0; k < depth; k += 2) totals[1 + k / 2 % 2] += row[k] * row[k + 1];
    }
    uint32_t exponent = ((proa_bits_of(totals[0] * (2 / (float)depth)) >> 23) + 127) / 2;
    float factor = proa_float_of((254 - exponent) << 23);
    for (int64_t k = 0; k < depth; k += LANES, to += TURN) store(to, load(row + k) * splat(factor));
    to[0] = totals[1] * factor * factor, to[1] = totals[2] * factor * factor;
    to[2] = proa_float_of(exponent << 23) * size;
}

static void balance_rows(const proa_narrowing *given, int64_t count, const float *const *rows) {
    const proa_narrowing n = *given;
    /* A row is scaled while the next is weighed, which hides the wait for its sums. */
    _Alignas(vector) float weighed[2][PROA_LONGEST_NARROW_ROW + LANES];
    float totals[2][3];
    for (int64_t i = 0, last = -1; i <= count; last = i++) {
        if (i < count) {
            int64_t length;
            const float *from = join_runs(&n, rows[i], weighed[i & 1], &length);
            for (int64_t k = 0; i + 2 < count && k < n.runs->count; k += LINE)
                __builtin_prefetch(rows[i + 2] + n.runs->offset + k);
            weigh_row(from, n.factors, length, weighed[i & 1], totals[i & 1]);
        }
        if (i == 0) continue;
        int64_t place = last % CROSSED_ROWS;
        balance_row(weighed[last & 1], n.words - 1, totals[last & 1],
                    n.pairs + (last - place) * n.pitch + place * LANES);
    }
}

/* ---- The product ---- */

/* Two steps, which the vector numbered `crossed` takes at once. */
PROA_INLINE void add_two_steps(vector *sums, const float *a, const float *b, int rows, int vectors,
                               int crossed) {
    vector steps[PANEL_VECTORS][2];
    PROA_UNROLL
    for (int i = 0; i < 2 * vectors; i++) steps[i % vectors][i / vectors] = load(b + i * LANES);
    PROA_UNROLL
    for (int r = 0; r < rows; r++, a += LANES, sums += vectors) {
        if (vectors == 2)
            CROSS(&sums[!crossed], &sums[crossed], a, steps[!crossed], steps[crossed]);
        else if (crossed == 0)
            *sums = fused(a[0] + steps[0][1], a[1] + steps[0][0], *sums);
        else
            *sums = fused(splat(a[1]), steps[0][1], fused(splat(a[0]), steps[0][0], *sums));
    }
}

PROA_INLINE void crossed_tile(const proa_gemm *g, uintptr_t share, int64_t row, int rows,
                              int vectors) {
    int64_t depth = g->depth - 1;
    int64_t place = rows == 1 ? row % CROSSED_ROWS : 0; /* others start a turn */
    const float *a = g->a[row - place] + place * LANES, *b = g->b;
    const float *end_of_a = a + depth * CROSSED_ROWS, *end_of_b = b + depth * vectors * LANES;
    prefetch_results(g, afresh(row), rows, vectors);
    vector sums[MOST_SUMS];
    PROA_UNROLL
    for (int i = 0; i < rows * vectors; i++) sums[i] = load(end_of_b + i % vectors * LANES);

    uintptr_t step = LANES * share * (uintptr_t)rows;
    uintptr_t ahead = part_of_next_panel(g, share, row, vectors);
    do {
        __builtin_prefetch((const char *)ahead, 0, 2);
        __builtin_prefetch((const char *)(ahead + step / 2), 0, 2);
        PROA_UNROLL
        for (int k = 0; k < LANES; k += 2, b += 2 * vectors * LANES)
            add_two_steps(sums, a + k, b, rows, vectors, k / 2 % 2);
        ahead += step;
    } while ((a += TURN) < end_of_a);

    static const float zeros[MOST_VECTORS * LANES];
    const float *start = g->bias ? g->bias : zeros;
    PROA_UNROLL
    for (int i = 0; i < rows * vectors; i++) {
        const float *its = a + i / vectors * LANES; /* sums and scale */
        int v = i % vectors;
        sums[i] = fused((sums[i] - its[v]) * its[2], load(g->column_scales + v * LANES),
                        load(start + v * LANES));
        KEEP_IN_ORDER(sums[i]);
    }
    row = afresh(row);
    if (!g->bias) add_rows(sums, rows, vectors, g, (const float *const *)g->c + row);
    finish_tile(sums, g, row, rows, vectors);
}

PROA_INLINE void crossed_panel(const proa_gemm *g, int vectors) {
    uintptr_t share = (uintptr_t)proa_ceil_div(vectors * (int64_t)sizeof(vector), g->rows);
    int64_t row = 0;
    for (; row + 5 <= g->rows; row += 5) crossed_tile(g, share, row, 5, vectors);
    if (vectors == 2 && row + 4 <= g->rows) crossed_tile(g, share, row, 4, vectors), row += 4;
    if (row + 3 <= g->rows) crossed_tile(g, share, row, 3, vectors), row += 3;
    if (vectors == 2 && row + 2 <= g->rows) crossed_tile(g, share, row, 2, vectors), row += 2;
    for (; row < g->rows; row++) crossed_tile(g, share, row, 1, vectors);
}

static void gemm_crossed(const proa_gemm *given) {
    enum { WIDTH = PANEL_VECTORS * LANES };
    proa_gemm g = *given;
    if (g.columns > LANES) {
        g.columns = proa_min(g.columns, WIDTH);
        crossed_panel(&g, PANEL_VECTORS);
        g.columns = given->columns - WIDTH;
        g.column += WIDTH, g.column_scales += WIDTH, g.b += WIDTH * g.depth;
        if (g.bias) g.bias += WIDTH;
    }
    if (g.columns > 0) crossed_panel(&g, 1);
}
