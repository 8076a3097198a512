/* Rounds the rows of a left-hand matrix to int16s. Four rows go side by side, so that they share
 * the steps that come once in a row. crossed.h gathers its rows in the same way. */

enum { FOUR = 4, GATHERED_PITCH = PROA_LONGEST_NARROW_ROW + 2 * LANES };

typedef float four __attribute__((vector_size(FOUR * sizeof(float))));
typedef uint32_t four_bits __attribute__((vector_size(sizeof(four))));

/* Defines what `join` makes of the lanes of each of four vectors. */
#define FOLD_EACH(name, join, wide, narrow)                                                        \
    PROA_INLINE narrow name(const wide x[FOUR]) {                                                  \
        narrow y[FOUR], z[2];                                                                      \
        PROA_UNROLL                                                                                \
        for (int r = 0; r < FOUR; r++) {                                                           \
            y[r] = (narrow){x[r][0], x[r][1], x[r][2], x[r][3]};                                   \
            PROA_UNROLL                                                                            \
            for (int i = FOUR; i < LANES; i += FOUR)                                               \
                y[r] = join(y[r], ((narrow){x[r][i], x[r][i + 1], x[r][i + 2], x[r][i + 3]}));     \
        }                                                                                          \
        PROA_UNROLL                                                                                \
        for (int r = 0; r < FOUR; r += 2)                                                          \
            z[r / 2] = join(((narrow){y[r][0], y[r + 1][0], y[r][1], y[r + 1][1]}),                \
                            ((narrow){y[r][2], y[r + 1][2], y[r][3], y[r + 1][3]}));               \
        return join(((narrow){z[0][0], z[0][1], z[1][0], z[1][1]}),                                \
                    ((narrow){z[0][2], z[0][3], z[1][2], z[1][3]}));                               \
    }
#define PLUS(a, b) ((a) + (b))
FOLD_EACH(sum_of_each, PLUS, vector, four)

/* The squared lengths that rows count as having. Where an element and one of b must fit an int16
 * together, none may be over half that length, and so no lane's may. */
#ifdef SUM_PAIRS
FOLD_EACH(largest_of_each, _mm_max_ps, vector, four)
#define SQUARED_LENGTHS(squares)                                                                   \
    (four) _mm_max_ps(4 * largest_of_each(squares), sum_of_each(squares)) /* NaN if that is */
#else
#define SQUARED_LENGTHS sum_of_each
#endif

/* Writes `count` elements of each row, from `offset`, times the factors, and sums their squares. */
PROA_INLINE void weigh_run(const float *const rows[FOUR], int64_t offset, int64_t count,
                           const float *factors, float *to, vector squares[FOUR]) {
    int64_t k = 0;
    for (; k + LANES <= count; k += LANES) {
        vector factor = load(factors + k);
        PROA_UNROLL
        for (int r = 0; r < FOUR; r++) {
            vector x = load(rows[r] + offset + k) * factor;
            squares[r] = fused(x, x, squares[r]);
            store(to + r * GATHERED_PITCH + k, x);
        }
    }
    if (k == count) return;
    PROA_UNROLL
    for (int r = 0; r < FOUR; r++) {
        vector x = load_some(rows[r] + offset + k, count - k) * load(factors + k);
        squares[r] = fused(x, x, squares[r]);
        store(to + r * GATHERED_PITCH + k, x);
    }
}

static bool has_whole_runs(const proa_narrowing *n) {
    for (int i = 0; i < n->run_count - 1; i++)
        if (n->runs[i].count % LANES) return false;
    return true;
}

/* Writes rows times the factors, and then zeros. Gives their squares, whose sums must not depend on
 * the runs, as those change with a tile's shape and so with the threads. */
PROA_INLINE void gather_rows(const proa_narrowing *n, bool are_whole, const float *rows[FOUR],
                             float *to, vector squares[FOUR]) {
    proa_run_of_row joined = {0};
    for (int r = 0; !are_whole && r < FOUR; r++)
        rows[r] = join_runs(n, rows[r], to + r * GATHERED_PITCH, &joined.count);
    const proa_run_of_row *run = are_whole ? n->runs : &joined;
    PROA_UNROLL
    for (int r = 0; r < FOUR; r++) squares[r] = splat(0);
    int64_t k = 0;
    for (int left = are_whole ? n->run_count : 1; left--; k += run++->count)
        weigh_run(rows, run->offset, run->count, n->factors + k, to + k, squares);
    PROA_UNROLL
    for (int r = 0; r < FOUR; r++) store(to + r * GATHERED_PITCH + k, splat(0));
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

/* Rescues those that need it, and returns by how much each was divided. */
PROA_INLINE four rescue_rows(float *rows, int64_t count, four *squares) {
    vector x = {(*squares)[0], (*squares)[1], (*squares)[2], (*squares)[3]};
    four sizes = {1, 1, 1, 1};
    int odd = ~true_lanes((x > 0x1p-80f) & (x < 0x1p120f)) & ((1 << FOUR) - 1);
    for (; odd; odd &= odd - 1) {
        int r = __builtin_ctz((unsigned)odd);
        float square;
        sizes[r] = rescue_row(rows + r * GATHERED_PITCH, count, &square);
        (*squares)[r] = 4 * square;
    }
    return sizes;
}

/* Returns what the rows must be multiplied by, and gives what undoes that. */
PROA_INLINE four scale_rows(float *rows, int64_t count, four squares, float *scales) {
    four sizes = rescue_rows(rows, count, &squares);
    vector x = {squares[0], squares[1], squares[2], squares[3]};
    x = square_root(x);
    four lengths = (four){x[0], x[1], x[2], x[3]} * (1.0f / PROA_NARROW_LENGTH);
    four undoing = lengths * sizes;
    memcpy(scales, &undoing, sizeof undoing);
    return 1 / lengths;
}

PROA_INLINE bits pairs_at(const float *row, int64_t words, vector scale) {
    vector rounder = splat(0x1.8p23f); /* the sum's low bits are then the nearest integer */
    return ((bits)fused(load(row), scale, rounder) & 0xFFFF) |
           (bits)fused(load(row + words), scale, rounder) << 16;
}

#ifdef SUM_PAIRS
FOLD_EACH(total_of_each, PLUS, bits, four_bits)

/* Adds the product of each even word with the next. */
PROA_INLINE bits add_neighbours(bits total, bits words) {
    typedef uint64_t wide_bits __attribute__((vector_size(sizeof(vector))));
    return total + (bits)SUM_PAIRS(words, (wide_bits)words >> 32);
}
#else
#define total_of_each(totals) ((four_bits){0})
#define add_neighbours(total, words) (total)
#endif

PROA_INLINE void pair_rows(const float *const rows[FOUR], int64_t words, four scales, float *to,
                           int64_t pitch) {
    bits totals[FOUR] = {{0}};
    int64_t k = 0;
    for (; k + LANES <= words; k += LANES) {
        PROA_UNROLL
        for (int r = 0; r < FOUR; r++) {
            bits pairs = pairs_at(rows[r] + k, words, splat(scales[r]));
            totals[r] = add_neighbours(totals[r], pairs);
            store(to + r * pitch + k, (vector)pairs);
        }
    }
    if (k < words) {
        PROA_UNROLL
        for (int r = 0; r < FOUR; r++) {
            vector pairs =
                first_lanes((vector)pairs_at(rows[r] + k, words, splat(scales[r])), words - k, 0);
            totals[r] = add_neighbours(totals[r], (bits)pairs);
            store(to + r * pitch + k, pairs);
        }
    }
    four_bits starts = -total_of_each(totals);
    PROA_UNROLL
    for (int r = 0; r < FOUR; r++) memcpy(to + r * pitch + words, &(uint32_t){starts[r]}, 4);
}

static void narrow_rows(const proa_narrowing *given, int64_t count, const float *const *all) {
    const proa_narrowing n = *given;
    /* Rows are paired while the next are gathered, which hides the wait for their square roots. */
    _Alignas(vector) float gathered[2][FOUR * GATHERED_PITCH];
    const four ones = {1, 1, 1, 1};
    const float *rows[2][FOUR];
    four factors[2] = {ones, ones};
    bool are_whole = has_whole_runs(&n);
    bool are_ready =
        n.is_exact && n.run_count == 1 && n.words % LANES == 0 && n.runs->count == 2 * n.words;
    for (int64_t i = 0, turn = 0; i < count + FOUR; i += FOUR, turn = !turn) {
        if (i < count) {
            const float **some = rows[turn];
            PROA_UNROLL
            for (int r = 0; r < FOUR; r++)
                some[r] = all[proa_min(i + r, count - 1)] + (are_ready ? n.runs->offset : 0);
            memcpy(n.scales + i, &ones, sizeof ones);
            if (!are_ready) {
                vector squares[FOUR];
                gather_rows(&n, are_whole, some, gathered[turn], squares);
                if (!n.is_exact)
                    factors[turn] = scale_rows(gathered[turn], 2 * n.words,
                                               SQUARED_LENGTHS(squares), n.scales + i);
                PROA_UNROLL
                for (int r = 0; r < FOUR; r++) some[r] = gathered[turn] + r * GATHERED_PITCH;
            }
        }
        if (i)
            pair_rows(rows[!turn], n.words, factors[!turn], n.pairs + (i - FOUR) * n.pitch,
                      n.pitch);
    }
}
