/* Rounds the rows of a left-hand matrix to int16s. */

/* Returns where the row's elements lie side by side, which may be in `spare`. */
PROA_INLINE const float *join_runs(const proa_narrowing *n, const float *row, float *spare,
                                   int64_t *out_count) {
    *out_count = n->runs->count;
    if (n->run_count == 1) return row + n->runs->offset;
    float *to = spare;
    for (const proa_run_of_row *run = n->runs; run < n->runs + n->run_count; to += run++->count)
        for (int64_t k = 0; k < run->count; k += LANES)
            store(to + k, load_up_to(row + run->offset + k, run->count - k));
    *out_count = to - spare;
    return spare;
}

/* Writes a row times the factors, and then zeros. Returns the sum of the squares, whose order must
 * not depend on the runs, as they change with a tile's shape and so with the threads. */
PROA_INLINE float gather_row(const proa_narrowing *n, const float *row, float *to) {
    int64_t k = 0, count;
    const float *from = join_runs(n, row, to, &count), *factors = n->factors;
    vector squares[2] = {{0}};
    for (; k + 2 * LANES <= count; k += 2 * LANES) {
        PROA_UNROLL
        for (int i = 0; i < 2; i++) {
            vector x = load(from + k + i * LANES) * load(factors + k + i * LANES);
            squares[i] = fused(x, x, squares[i]);
            store(to + k + i * LANES, x);
        }
    }
    for (; k < count; k += LANES) {
        vector x = load_up_to(from + k, count - k) * load(factors + k);
        squares[0] = fused(x, x, squares[0]);
        store(to + k, x);
    }
    store(to + count, splat(0));
    store(to + count + LANES, splat(0));
    return sum_of_lanes(squares[0] + squares[1]);
}

/* For a row whose squares are out of range: brings it near 1, and returns by how much it was
 * divided. That is 0 for zeros, and NaN if the row is not finite. */
static float rescue_row(float *row, int64_t count, float *squares) {
    int32_t exponent = 0;
    for (int64_t k = 0; k < count; k++) {
        int32_t its = (int32_t)(proa_bits_of(row[k]) & 0x7F800000);
        exponent = its > exponent ? its : exponent;
    }
    float size = proa_float_of((uint32_t)exponent);
    *squares = !isnormal(size);
    for (int64_t k = 0; isnormal(size) && k < count; k++) {
        row[k] /= size;
        *squares += row[k] * row[k];
    }
    return isinf(size) ? NAN : size;
}

PROA_INLINE void pair_row(const float *row, int64_t words, float scale, float *to) {
    vector rounder = splat(0x1.8p23f); /* the sum's low bits are then the nearest integer */
    for (int64_t k = 0; k < words; k += LANES) {
        bits low = (bits)fused(load(row + k), splat(scale), rounder);
        bits high = (bits)fused(load(row + words + k), splat(scale), rounder);
        store(to + k, (vector)((low & 0xFFFF) | high << 16));
    }
}

static void narrow_rows(const proa_narrowing *given, int64_t count, const float *const *rows) {
    const proa_narrowing n = *given;
    /* A row is paired while the next is gathered, which hides the wait for its square root. */
    _Alignas(vector) float gathered[2][PROA_LONGEST_NARROW_ROW + 2 * LANES];
    float factors[2] = {1, 1};
    for (int64_t i = 0; i <= count; i++) {
        if (i < count) {
            float *row = gathered[i & 1], squares = gather_row(&n, rows[i], row), size = 1;
            if (!n.is_exact && !(squares > 0x1p-80f && squares < 0x1p120f))
                size = rescue_row(row, 2 * n.words, &squares);
            float scale = n.is_exact ? 1 : __builtin_sqrtf(squares) * (1.0f / 32700);
            factors[i & 1] = 1 / scale;
            n.scales[i] = scale * size;
        }
        if (i) pair_row(gathered[~i & 1], n.words, factors[~i & 1], n.pairs + (i - 1) * n.pitch);
    }
}
