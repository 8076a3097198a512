/* Winograd's inner product, for CPUs that have adders beside their multipliers:
 *
 *     a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1
 *
 * The last two terms are summed beforehand, for each row and for each column. In every four steps,
 * the first vector of a panel takes two in this way, and the second vector the other two. */

/* With two steps of b and two of a, a tile of so many rows fills the registers. They take turns in
 * memory, a vector at a time, so that they are one stream. */
enum { CROSSED_ROWS = REGISTERS * 5 / 16, TURN = CROSSED_ROWS * LANES };

/* ---- The rows ---- */

/* For each row, a power of two that brings it to about the size of b's elements, and what undoes
 * that. */
PROA_INLINE void choose_scales(float *rows, int64_t depth, four squares, four scales[2]) {
    four sizes = rescue_rows(rows, depth, &squares);
    four_bits exponents = (((four_bits)(squares * (2 / (float)depth)) >> 23) + 127) / 2;
    scales[0] = (four)((254 - exponents) << 23);
    scales[1] = (four)(exponents << 23) * sizes;
}

/* After a row come its sum of a0 a1 for a panel's first vector, its scale, and the second's sum. */
PROA_INLINE void place_rows(const float *rows, int64_t depth, const four scales[2],
                            float *const to[FOUR]) {
    vector products[FOUR] = {{0}};
    for (int64_t k = 0; k < depth; k += LANES) {
        PROA_UNROLL
        for (int r = 0; r < FOUR; r++) {
            vector x = load(rows + r * GATHERED_PITCH + k) * splat(scales[0][r]);
            products[r] = fused(x, swap_lanes(x, 1), products[r]);
            store(to[r] + k * CROSSED_ROWS, x);
        }
    }
    int64_t end = depth / LANES * TURN + depth % LANES;
    PROA_UNROLL
    for (int r = 0; r < FOUR; r++) {
        PROA_UNROLL
        for (int bit = LANES / 2; bit >= FOUR; bit /= 2)
            products[r] += swap_lanes(products[r], bit);
        memcpy(to[r] + end, &products[r], sizeof(four));
        to[r][end + 1] = scales[1][r];
    }
}

/* As in narrow_rows, some rows are placed while the next are gathered. */
static void balance_rows(const proa_narrowing *given, int64_t count, const float *const *all) {
    const proa_narrowing n = *given;
    _Alignas(vector) float gathered[2][FOUR * GATHERED_PITCH];
    four scales[2][2];
    float *places[2][FOUR];
    bool are_whole = has_whole_runs(&n);
    for (int64_t i = 0, turn = 0; i < count + FOUR; i += FOUR, turn = !turn) {
        if (i < count) {
            const float *rows[FOUR];
            PROA_UNROLL
            for (int r = 0; r < FOUR; r++) {
                uint32_t row = (uint32_t)proa_min(i + r, count - 1), place = row % CROSSED_ROWS;
                rows[r] = all[row];
                places[turn][r] = n.pairs + (row - place) * n.pitch + place * LANES;
            }
            vector squares[FOUR];
            gather_rows(&n, are_whole, rows, gathered[turn], squares);
            choose_scales(gathered[turn], n.words - 1, sum_of_each(squares), scales[turn]);
        }
        if (i) place_rows(gathered[!turn], n.words - 1, scales[!turn], places[!turn]);
    }
}

/* ---- The product ---- */

#ifndef ADD_PRODUCT
#define ADD_PRODUCT(sum, a, b) ((sum) = fused(a, b, sum))
#endif

#ifndef CROSS
#define CROSS cross
PROA_INLINE void cross(vector *plain, vector *crossed, const float *a, const vector b[2],
                       const vector c[2]) {
    vector a0 = splat(a[0]), a1 = splat(a[1]);
    ADD_PRODUCT(*plain, a0, b[0]);
    ADD_PRODUCT(*crossed, a0 + c[1], a1 + c[0]);
    ADD_PRODUCT(*plain, a1, b[1]);
}
#endif

/* Two steps, which the vector numbered `crossed` takes at once. */
PROA_INLINE void add_two_steps(vector *sums, const float *a, const float *b, int rows, int vectors,
                               int crossed) {
    vector steps[2][2];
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

PROA_INLINE void crossed_tile(const proa_gemm *g, int64_t row, int rows, int vectors) {
    int64_t depth = g->depth - 1, place = rows == CROSSED_ROWS ? 0 : row % CROSSED_ROWS;
    const float *a = g->a[row - place] + place * LANES, *b = g->b;
    const float *end_of_b = b + depth * vectors * LANES;
    prefetch_results(g, afresh(row), rows, vectors);
    vector sums[MOST_SUMS];
    PROA_UNROLL
    for (int i = 0; i < rows * vectors; i++) sums[i] = load(end_of_b + i % vectors * LANES);

    enum { STEPS = PROA_CROSSED_STEPS };
    uintptr_t ahead = first_ahead(g, row), step = STEPS * g->ahead_share * (uintptr_t)rows;
    int64_t stride = LANES == STEPS ? TURN : STEPS;
    do {
        fetch_span(ahead, step, 2);
        PROA_UNROLL
        for (int k = 0; k < STEPS; k += 2, b += 2 * vectors * LANES)
            add_two_steps(sums, a + k, b, rows, vectors, k / 2 % 2);
        ahead += step;
        a += stride;
        if (LANES > STEPS) stride = TURN - stride;
    } while (b < end_of_b);

    static const float zeros[MOST_VECTORS * LANES];
    const float *start = g->bias ? g->bias : zeros;
    PROA_UNROLL
    for (int i = 0; i < rows * vectors; i++) {
        const float *its = a + i / vectors * LANES; /* sums and scale */
        int v = i % vectors;
        sums[i] = fused((sums[i] - its[2 * v]) * its[1], load(g->column_scales + v * LANES),
                        load(start + v * LANES));
        KEEP_IN_ORDER(sums[i]);
    }
    row = afresh(row);
    if (!g->bias) add_rows(sums, rows, vectors, g, (const float *const *)g->c + row);
    finish_tile(sums, g, row, rows, vectors);
}

PROA_INLINE void crossed_panel(const proa_gemm *g, int vectors) {
    int64_t row = 0, end = g->rows;
    for (; row + CROSSED_ROWS <= end; row += CROSSED_ROWS)
        crossed_tile(g, row, CROSSED_ROWS, vectors);
    PROA_UNROLL
    for (int rows = CROSSED_ROWS - 1; rows; rows--)
        while ((vectors == 2 || rows == 3 || rows == 1) && row + rows <= end)
            crossed_tile(g, row, rows, vectors), row += rows;
}

/* Its own panels are two vectors wide. */
static void gemm_crossed(const proa_gemm *given) {
    enum { WIDTH = 2 * LANES };
    proa_gemm g = *given;
    int64_t left = g.columns;
    for (; left > LANES; left -= WIDTH) {
        g.columns = proa_min(left, WIDTH);
        proa_fetch_after_panel(&g, g.depth, WIDTH);
        crossed_panel(&g, 2);
        g.column += WIDTH, g.column_scales += WIDTH, g.b += WIDTH * g.depth;
        if (g.bias) g.bias += WIDTH;
    }
    if ((g.columns = left) <= 0) return;
    proa_fetch_after_panel(&g, g.depth, LANES);
    crossed_panel(&g, 1);
}
