/* Matrix products of integers that are packed in words. See proa_isa's gemm_pairs and gemm_quads.
 */

/* ---- Rows ---- */

/* Puts a row's elements side by side in `spare`, which it returns. */
PROA_INLINE const float *copy_runs(const proa_narrowing *n, const float *row, float *spare,
                                   int64_t *out_count) {
    float *to = spare;
    for (const proa_run_of_row *run = n->runs; run < n->runs + n->run_count; to += run++->count)
        for (int64_t k = 0; k < run->count; k += LANES)
            store(to + k, load_up_to(row + run->offset + k, run->count - k));
    *out_count = to - spare;
    return spare;
}

/* The same, unless they are side by side already. */
PROA_INLINE const float *join_runs(const proa_narrowing *n, const float *row, float *spare,
                                   int64_t *out_count) {
    *out_count = n->runs->count;
    return n->run_count == 1 ? row + n->runs->offset : copy_runs(n, row, spare, out_count);
}

#ifdef ADD_QUADS
/* Two elements, plus a shift, as the low bytes of a word. */
PROA_INLINE bits two_bytes(const float *from, int64_t words, vector shift) {
    return (bits)fused(load(from + words), splat(256), load(from) + shift);
}

/* An exact row spans at most 255, so it is bytes once its least element has been taken away. */
static void quad_rows(const proa_narrowing *given, int64_t count, const float *const *rows) {
    const proa_narrowing n = *given;
    _Alignas(vector) float spares[2][PROA_LONGEST_NARROW_ROW + 2 * LANES];
    const int64_t words = n.words;
    bool are_ready = n.run_count == 1 && n.runs->count == 4 * words && words % LANES == 0;
    int64_t length = 4 * words;
    for (int64_t i = -1; i < count; i++) {
        /* A row ahead, since a load that straddles two fresh stores waits for both to retire. */
        if (!are_ready && i + 1 < count) {
            float *spare = spares[(i + 1) % 2];
            copy_runs(&n, rows[i + 1], spare, &length);
            store(spare + length, splat(0)), store(spare + length + LANES, splat(0));
        }
        if (i < 0) continue;
        const float *x = are_ready ? rows[i] + n.runs->offset : spares[i % 2];
        float gap = n.are_unsigned ? 0 : largest_of(length, x, -1, false);
        gap = gap > 0 ? gap : 0;
        const float rounder = 0x1.8p23f; /* the sum's low bits are then the integer */
        vector shift = splat(257 * gap + rounder);
        float *to = n.pairs + i * n.pitch;
        for (int64_t k = 0; k < words; k += LANES) {
            bits quads = (two_bytes(x + k, words, shift) & 0xFFFF) |
                         two_bytes(x + 2 * words + k, words, shift) << 16;
            vector y = (vector)(quads ^ QUAD_BIAS * 0x01010101U);
            store(to + k, k + LANES <= words ? y : first_lanes(y, words - k, 0));
        }
        n.scales[i] =
            proa_float_of(QUAD_BIAS + proa_bits_of(rounder - gap) - proa_bits_of(rounder));
    }
}
#endif

/* ---- Tiles ---- */

PROA_INLINE integers word_at(const float *from) {
    int32_t word;
    memcpy(&word, from, sizeof word);
    return word - (integers){0};
}

/* What the sums of a tile of quads start from. */
PROA_INLINE void start_quads(integers *totals, const proa_gemm *g, int64_t row, int rows,
                             int vectors) {
    const float *sums_of_columns = g->b + g->depth * vectors * LANES;
    PROA_UNROLL
    for (int i = 0; i < rows * vectors; i++)
        totals[i] = (integers)((bits)word_at(g->row_scales + row + i / vectors) *
                               (bits)load(sums_of_columns + i % vectors * LANES));
}

PROA_INLINE void finish_totals(const integers *totals, const proa_gemm *g, int64_t row, int rows,
                               int vectors, bool are_quads) {
    static const float zeros[MOST_VECTORS * LANES];
    const float *start = g->bias ? g->bias : zeros;
    vector sums[MOST_SUMS];
    if (are_quads || g->column_scales) {
        PROA_UNROLL
        for (int i = 0; i < rows * vectors; i++) {
            integers total = totals[i];
            KEEP_IN_ORDER(total);
            vector x = TO_FLOATS(total), bias = load(start + i % vectors * LANES);
            sums[i] = are_quads ? x + bias
                                : (vector)fused(x * splat(g->row_scales[row + i / vectors]),
                                                load(g->column_scales + i % vectors * LANES), bias);
            KEEP_IN_ORDER(sums[i]);
        }
    } else {
        PROA_UNROLL
        for (int i = 0; i < rows * vectors; i++) sums[i] = (vector)totals[i];
    }
    if (!g->bias) add_rows(sums, rows, vectors, g, (const float *const *)g->c + row);
    finish_sums(sums, g, row, rows, vectors, are_quads);
}

PROA_INLINE void finish_in_twos(const integers *totals, const proa_gemm *g, int64_t row, int rows,
                                int vectors, bool are_quads) {
    for (; rows >= 2; rows -= 2, row += 2, totals += 2 * vectors)
        finish_totals(totals, g, row, 2, vectors, are_quads);
    if (rows) finish_totals(totals, g, row, 1, vectors, are_quads);
}

/* A copy in each tile would be most of its code. */
static __attribute__((noinline, unused)) void finish_from_memory(const integers *totals,
                                                                 const proa_gemm *restrict g,
                                                                 int64_t row, int rows, int vectors,
                                                                 bool are_quads) {
    if (vectors == 1) finish_in_twos(totals, g, row, rows, 1, are_quads);
    if (vectors == 2) finish_in_twos(totals, g, row, rows, 2, are_quads);
    if (vectors == 3) finish_in_twos(totals, g, row, rows, 3, are_quads);
    if (MOST_VECTORS == 4 && vectors == 4)
        finish_in_twos(totals, g, row, rows, MOST_VECTORS, are_quads);
}

/* Defines a product in which `add` takes a word of a and a vector of b into a total. */
#define GEMM_OF_WORDS(name, add, are_quads)                                                        \
    PROA_INLINE void name##_tile(const proa_gemm *g, int64_t row, int rows, int vectors) {         \
        const float *a[MOST_TILE_ROWS], *b = g->b;                                                 \
        start_rows(a, g, row = afresh(row), rows, vectors);                                        \
        integers totals[MOST_SUMS], weights[MOST_VECTORS];                                         \
        PROA_UNROLL                                                                                \
        for (int i = 0; i < rows * vectors; i++) totals[i] = (integers){0};                        \
        if (are_quads) start_quads(totals, g, row, rows, vectors);                                 \
        uintptr_t ahead = first_ahead(g, row), step = g->ahead_share * (uintptr_t)rows;            \
        for (int64_t k = 0, depth = g->depth; k < depth;                                           \
             k++, b += vectors * LANES, ahead += step) {                                           \
            __builtin_prefetch((const char *)ahead, 0, 2);                                         \
            PROA_UNROLL                                                                            \
            for (int v = 0; v < vectors; v++) weights[v] = (integers)load(b + v * LANES);          \
            PROA_UNROLL                                                                            \
            for (int i = 0; i < rows * vectors; i++)                                               \
                totals[i] = add(totals[i], a[i / vectors] + k, weights[i % vectors]);              \
        }                                                                                          \
        if (rows * vectors == MOST_SUMS && vectors == 4) { /* the commonest tile */                \
            finish_totals(totals, g, afresh(row), rows, vectors, are_quads);                       \
            return;                                                                                \
        }                                                                                          \
        integers kept[MOST_SUMS];                                                                  \
        PROA_UNROLL                                                                                \
        for (int i = 0; i < rows * vectors; i++) kept[i] = totals[i];                              \
        finish_from_memory(kept, g, row, rows, vectors, are_quads);                                \
    }                                                                                              \
    GEMM_OF_TILES(name, name##_tile, TILE_ROWS)

#ifdef ADD_PAIRS
#define ADD_PAIRS_AT(total, a, b) ADD_PAIRS(total, word_at(a), b)
GEMM_OF_WORDS(gemm_pairs, ADD_PAIRS_AT, false)
#endif
#ifdef ADD_QUADS
#ifndef ADD_QUADS_AT
#define ADD_QUADS_AT(total, a, b) ADD_QUADS(total, word_at(a), b)
#endif
GEMM_OF_WORDS(gemm_quads, ADD_QUADS_AT, true)
#endif

#ifdef ADD_CROSSED
/* Two steps by Winograd's inner product, a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1. That
 * takes as many instructions, but they share the pipes out better. In integers it is exact. */
PROA_INLINE void cross_pairs(integers *totals, const float *const *a, int64_t k, const float *b,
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

PROA_INLINE void crossed_pairs_tile(const proa_gemm *g, int64_t row, int rows, int vectors) {
    int64_t depth = g->depth;
    const float *a[MOST_TILE_ROWS], *b = g->b, *last = b + depth * vectors * LANES;
    start_rows(a, g, row = afresh(row), rows, vectors);
    integers totals[MOST_SUMS];
    PROA_UNROLL
    for (int i = 0; i < rows * vectors; i++)
        totals[i] = (integers)((bits)word_at(a[i / vectors] + depth) +
                               (bits)load(last + i % vectors * LANES));
    uintptr_t ahead = first_ahead(g, row), step = 2 * g->ahead_share * (uintptr_t)rows;
    for (int64_t k = 0; k < depth; k += 2, b += 2 * vectors * LANES, ahead += step) {
        __builtin_prefetch((const char *)ahead, 0, 2);
        cross_pairs(totals, a, k, b, rows, vectors);
    }
    finish_totals(totals, g, afresh(row), rows, vectors, false);
}

#define CROSSED_PAIR_ROWS(vectors) ((vectors) == 3 ? 3 : 4)
GEMM_OF_TILES(gemm_crossed_pairs, crossed_pairs_tile, CROSSED_PAIR_ROWS)
#endif

#if REGISTERS == 32 && defined(SUM_PAIRS)
/* With VNNI the additions are extra, so only the first of two vectors is crossed. */
PROA_INLINE void half_crossed_tile(const proa_gemm *g, int64_t row, int rows, int vectors) {
    typedef int16_t halves __attribute__((vector_size(sizeof(vector))));
    const int64_t depth = g->depth, pitch = (int64_t)vectors * LANES;
    const float *a[MOST_TILE_ROWS], *b = g->b;
    start_rows(a, g, row = afresh(row), rows, vectors);
    integers totals[MOST_SUMS];
    PROA_UNROLL
    for (int i = 0; i < rows * vectors; i++)
        totals[i] =
            vectors == 2 && i % 2 == 0
                ? (integers)((bits)word_at(a[i / 2] + depth) + (bits)load(b + depth * pitch))
                : (integers){0};
    uintptr_t ahead = first_ahead(g, row), step = 2 * g->ahead_share * (uintptr_t)rows;
    for (int64_t k = 0; k < depth; k += 2, b += 2 * pitch, ahead += step) {
        fetch_span(ahead, step, 1);
        integers first[2], last[2];
        PROA_UNROLL
        for (int i = 0; i < 2; i++) {
            first[i] = (integers)load(b + i * pitch);
            last[i] = (integers)load(b + i * pitch + (vectors - 1) * LANES);
        }
        PROA_UNROLL
        for (int r = 0; r < rows; r++) {
            integers a0 = word_at(a[r] + k), a1 = word_at(a[r] + k + 1);
            integers *plain = &totals[r * vectors + vectors - 1];
            *plain = ADD_PAIRS(*plain, a0, last[0]);
            if (vectors == 2)
                totals[2 * r] = ADD_PAIRS(totals[2 * r], (integers)((halves)a0 + (halves)first[1]),
                                          (integers)((halves)a1 + (halves)first[0]));
            *plain = ADD_PAIRS(*plain, a1, last[1]);
        }
    }
    finish_totals(totals, g, afresh(row), rows, vectors, false);
}

PROA_INLINE void half_crossed_panel(const proa_gemm *g, int vectors) {
    int64_t row = 0;
    for (; row + 8 <= g->rows; row += 8) half_crossed_tile(g, row, 8, vectors);
    if (row + 4 <= g->rows) half_crossed_tile(g, row, 4, vectors), row += 4;
    for (; row < g->rows; row++) half_crossed_tile(g, row, 1, vectors);
}

static void gemm_half_crossed_pairs(const proa_gemm *given) {
    enum { WIDTH = 2 * LANES };
    proa_gemm g = *given;
    if (g.columns > WIDTH) g.ahead_share = (g.ahead_share + 1) / 2;
    for (int64_t left = g.columns; left > 0; left -= WIDTH) {
        g.columns = proa_min(left, WIDTH);
        left > LANES ? half_crossed_panel(&g, 2) : half_crossed_panel(&g, 1);
        g.column += WIDTH, g.b += WIDTH * (g.depth + 1), g.ahead = first_ahead(&g, g.rows);
        if (g.column_scales) g.column_scales += WIDTH;
        if (g.bias) g.bias += WIDTH;
    }
}
#endif
