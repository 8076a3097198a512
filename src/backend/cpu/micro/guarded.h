/* Exact products of bytes on AVX2, summed in int16s.
 *
 * vpmaddubsw adds two products, and saturates. Each half of a word goes on adding for a chunk of
 * words, and only then is widened. That is safe if the half's length in the row of a, times its
 * length in any column of b, is below 2^15. Rows take the largest chunk in which that nearly always
 * holds. Where it does not, the chunk is spilled: the row keeps each byte's last bit, and the rest
 * is multiplied apart, a word at a time. Halved, no two bytes can saturate. Rows that would spill
 * often are widened to pairs instead, and so is each panel in its turn. */

#define SHORTS(op, a, b) (integers) _mm256_##op##_epi16((__m256i)(a), (__m256i)(b))

/* ---- Lengths ---- */

/* For each chunk of 2, 4 and 8 words, the squared lengths of its halves, in each pair of its lanes.
 */
PROA_INLINE void square_chunks(integers words, integers squares[PROA_CHUNK_SIZES]) {
    const __m256i spread = (__m256i)(integers){
        (int32_t)0x80018000, (int32_t)0x80038002, (int32_t)0x80098008, (int32_t)0x800B800A,
        (int32_t)0x80018000, (int32_t)0x80038002, (int32_t)0x80098008, (int32_t)0x800B800A};
    __m256i evens = _mm256_shuffle_epi8((__m256i)words, spread);
    __m256i odds =
        _mm256_shuffle_epi8((__m256i)words, _mm256_add_epi8(spread, _mm256_set1_epi8(4)));
    squares[0] = SUM_PAIRS(evens, evens) + SUM_PAIRS(odds, odds);
    squares[1] = squares[0] + (integers)_mm256_shuffle_epi32((__m256i)squares[0], 0x4E);
    squares[2] = squares[1] + (integers)_mm256_permute4x64_epi64((__m256i)squares[1], 0x4E);
}

/* a is never negative, so the positive weights and the negative ones count apart. */
static void measure_quads(const float *panel, int64_t words, int64_t width, int32_t *all) {
    for (int64_t k = 0; k < words; k += LANES, all += PROA_CHUNK_SIZES * LANES) {
        __m256i *largest = (__m256i *)all, zero = _mm256_setzero_si256();
        for (int64_t first = 0; first < width; first += LANES) {
            float columns[LANES][LANES] = {{0}};
            for (int64_t i = 0; i < proa_min(LANES, words - k); i++)
                for (int j = 0; j < LANES; j++)
                    memcpy(&columns[j][i], panel + (k + i) * width + first + j, sizeof(float));
            for (int j = 0; j < 2 * LANES; j++) {
                __m256i column = (__m256i)load(columns[j / 2]);
                integers squares[PROA_CHUNK_SIZES];
                square_chunks((integers)_mm256_abs_epi8(j % 2 ? _mm256_max_epi8(column, zero)
                                                              : _mm256_min_epi8(column, zero)),
                              squares);
                for (int size = 0; size < PROA_CHUNK_SIZES; size++)
                    largest[size] = _mm256_max_epi32(largest[size], (__m256i)squares[size]);
            }
        }
    }
}

PROA_INLINE integers limits_at(const proa_guard *guard, int64_t k, int size) {
    return *(const integers *)(guard->limits + PROA_CHUNK_SIZES * k + size * LANES);
}

/* By a sample of the rows, or -1 if pairs are cheaper. No result depends on it. */
static int cheapest_size(const proa_narrowing *n, int64_t count, const proa_guard *guard) {
    enum { STRIDE = 5, SPILL_COST = 800, PAIRS_COST = 230, WIDENING_COST = 500 };
    static const int costs[PROA_CHUNK_SIZES] = {170, 152, 141};
    integers overs[PROA_CHUNK_SIZES] = {{0}}, squares[PROA_CHUNK_SIZES];
    for (int64_t i = 0; i < count; i += STRIDE)
        for (int64_t k = 0; k < n->words; k += LANES) {
            square_chunks((integers)load(n->pairs + i * n->pitch + k), squares);
            PROA_UNROLL
            for (int size = 0; size < PROA_CHUNK_SIZES; size++)
                overs[size] -= squares[size] > limits_at(guard, k, size);
        }
    int best = -1;
    float words = (float)(proa_ceil_div(count, STRIDE) * n->words);
    float least = (PAIRS_COST + WIDENING_COST / (float)count) * words;
    for (int size = 0; size < PROA_CHUNK_SIZES; size++) {
        float cost = (float)costs[size] * words + SPILL_COST * sum_of_lanes(TO_FLOATS(overs[size]));
        if (cost < least) least = cost, best = size;
    }
    return best;
}

/* ---- Widening. A word becomes two steps of pairs: its even bytes, and its odd ones. ---- */

static void widen_row(float *row, int64_t words, float *scale) {
    const integers offsets = (integers)_mm256_set1_epi16((int16_t)proa_bits_of(*scale));
    bits total = {0};
    for (int64_t k = (words - 1) & -LANES; k >= 0; k -= LANES) {
        integers quads = (integers)load(row + k);
        integers evens = SHORTS(add, quads & 0xFF00FF, offsets),
                 odds = SHORTS(add, quads >> 8 & 0xFF00FF, offsets);
        total += (bits)first_lanes((vector)SUM_PAIRS(evens, odds), words - k, 0);
        __m256i low = _mm256_unpacklo_epi32((__m256i)evens, (__m256i)odds),
                high = _mm256_unpackhi_epi32((__m256i)evens, (__m256i)odds);
        store(row + 2 * k, (vector)_mm256_permute2x128_si256(low, high, 0x20));
        store(row + 2 * k + LANES, (vector)_mm256_permute2x128_si256(low, high, 0x31));
    }
    row[2 * words] = proa_float_of(-total_of_each((bits[FOUR]){total})[0]);
    *scale = 1;
}

static void multiply_widened(const proa_gemm *given) {
    static const float ones[] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
                                 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    vector panel[(PROA_LONGEST_NARROW_ROW / 2 + 1) * MOST_VECTORS];
    proa_gemm g = *given;
    int64_t vectors = proa_ceil_div(g.columns, LANES), end = g.depth * vectors;
    for (int64_t v = 0; v < vectors; v++) {
        bits total = {0};
        for (int64_t i = 0; i < end; i += vectors) {
            __m256i quads = (__m256i)load(g.b + (i + v) * LANES);
            __m256i evens = _mm256_srai_epi16(_mm256_slli_epi16(quads, 8), 8),
                    odds = _mm256_srai_epi16(quads, 8);
            total -= (bits)SUM_PAIRS(evens, odds);
            panel[2 * i + v] = (vector)evens, panel[2 * i + vectors + v] = (vector)odds;
        }
        panel[2 * end + v] = (vector)total;
    }
    g.b = (const float *)panel, g.depth *= 2, g.column_scales = ones;
    g.ahead_share = (g.ahead_share + 1) / 2;
    gemm_crossed_pairs(&g);
}

/* ---- Spilling ---- */

static void guard_quads(const proa_narrowing *given, int64_t count, proa_guard *guard) {
    const proa_narrowing n = *given;
    int size = cheapest_size(&n, count, guard), chunk = size < 0 ? 0 : 2 << size, spilled = 0;
    guard->chunk = chunk;
    if (!chunk) {
        for (int64_t i = 0; i < count; i++) widen_row(n.pairs + i * n.pitch, n.words, n.scales + i);
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        guard->starts[i] = (uint16_t)spilled;
        for (int64_t k = 0; k < n.words; k += LANES) {
            float *at = n.pairs + i * n.pitch + k;
            bits words = (bits)load(at);
            integers squares[PROA_CHUNK_SIZES];
            square_chunks((integers)words, squares);
            integers over = (size == 0   ? squares[0]
                             : size == 1 ? squares[1]
                                         : squares[2]) > limits_at(guard, k, size);
            if (!true_lanes(over)) continue;
            over |= (integers)_mm256_shuffle_epi32((__m256i)over, 0xB1); /* both halves */
            store(at, (vector)(words & ~((bits)over & 0xFEFEFEFE)));
            store(at + guard->halves_at, (vector)(words >> 1 & 0x7F7F7F7F));
            for (int left = true_lanes(over) & 0x55; left; left &= left - 1) {
                int64_t word = k + __builtin_ctz((unsigned)left);
                if (word < n.words)
                    guard->spills[spilled++] = (struct proa_spill){(uint8_t)i, (uint8_t)word};
            }
        }
    }
    guard->starts[count] = (uint16_t)spilled;
}

/* ---- The product ---- */

PROA_INLINE void add_spills_of(integers *totals, const proa_gemm *g, int64_t row, int rows,
                               int vectors) {
    const proa_guard guard = *g->guard;
    const integers twos = 0x20002 + (integers){0};
    const struct proa_spill *end = guard.spills + guard.starts[row + rows];
    const float *const *a = g->a, *panel = g->b;
    for (const struct proa_spill *s = guard.spills + guard.starts[row]; s < end; s++) {
        const float *halves = a[s->row] + guard.halves_at + s->word,
                    *b = panel + s->word * vectors * LANES;
        integers *total = totals + (s->row - row) * vectors;
        PROA_UNROLL
        for (int v = 0; v < vectors; v++)
            total[v] +=
                SUM_PAIRS(SHORTS(maddubs, word_at(halves), load(b + v * LANES)), twos) +
                SUM_PAIRS(SHORTS(maddubs, word_at(halves + 1), load(b + (vectors + v) * LANES)),
                          twos);
    }
}

static __attribute__((noinline)) void add_spills(integers *totals, const proa_gemm *g, int64_t row,
                                                 int rows, int vectors) {
    if (vectors == 1) add_spills_of(totals, g, row, rows, 1);
    if (vectors == 2) add_spills_of(totals, g, row, rows, 2);
    if (vectors == 3) add_spills_of(totals, g, row, rows, 3);
}

// clang-format off
#define FIRST(weights, sum) "vpmaddubsw %%ymm" #weights ", %%ymm14, %%ymm" #sum "\n"
#define NEXT(weights, sum) FIRST(weights, 15) "vpaddw %%ymm15, %%ymm" #sum ", %%ymm" #sum "\n"
#define ROW(ADD, at, left, right) "vpbroadcastd " at ", %%ymm14\n" ADD(12, left) ADD(13, right)
#define STEP(ADD, k)                                                                               \
    "vmovdqa 64*" #k "(%[b]), %%ymm12\n vmovdqa 64*" #k "+32(%[b]), %%ymm13\n"                     \
    ROW(ADD, "4*" #k "(%[top])", 0, 1)             ROW(ADD, "4*" #k "(%[top], %[pitch])", 2, 3)    \
    ROW(ADD, "4*" #k "(%[top], %[pitch], 2)", 4, 5) ROW(ADD, "4*" #k "(%[low])", 6, 7)             \
    ROW(ADD, "4*" #k "(%[low], %[pitch])", 8, 9)   ROW(ADD, "4*" #k "(%[low], %[pitch], 2)", 10, 11)
#define TWO_STEPS(ADD)                                                                             \
    STEP(ADD, 0) STEP(NEXT, 1) "prefetcht1 (%[ahead])\n add %[step], %[ahead]\n"                   \
    "add $8, %[top]\n add $8, %[low]\n sub $-128, %[b]\n test %[within], %[top]\n"

/* The whole tile, of six rows that start on cache lines. Compilers spill its twelve sums. */
PROA_INLINE void sum_whole_tile(integers *totals, const proa_gemm *g, const float *const *a, uintptr_t ahead) {
    static const integers ones = {0x10001, 0x10001, 0x10001, 0x10001, 0x10001, 0x10001, 0x10001, 0x10001};
    const float *top = a[0], *low = a[3], *b = g->b;
    __asm__ volatile(
        "1:" TWO_STEPS(FIRST) "jz 3f\n"
        "2: cmp %[end], %[top]\n je 3f\n" TWO_STEPS(NEXT) "jnz 2b\n"
        "3: vmovdqa %[ones], %%ymm15\n"
        ".irp i, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11\n"
        "vpmaddwd %%ymm15, %%ymm\\i, %%ymm\\i\n"
        "vpaddd 32*\\i(%[totals]), %%ymm\\i, %%ymm\\i\n"
        "vmovdqa %%ymm\\i, 32*\\i(%[totals])\n"
        ".endr\n"
        "cmp %[end], %[top]\n jne 1b"
        : [top] "+&r"(top), [low] "+&r"(low), [b] "+&r"(b), [ahead] "+&r"(ahead)
        : [pitch] "r"((const char *)a[1] - (const char *)a[0]), [end] "r"(a[0] + g->depth),
          [within] "r"(4 * g->guard->chunk - 1), [step] "r"(12 * g->ahead_share),
          [totals] "r"(totals), [ones] "m"(ones)
        : "memory", "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8",
          "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");
}
#undef FIRST
#undef NEXT
#undef ROW
#undef STEP
#undef TWO_STEPS
// clang-format on

/* Any other tile. Two words make a chunk, or part of one. */
PROA_INLINE void sum_small_tile(integers *totals, const proa_gemm *g, const float *const *a,
                                uintptr_t ahead, int rows, int vectors) {
    const integers ones = 0x10001 + (integers){0};
    integers kept[MOST_SUMS];
    PROA_UNROLL
    for (int i = 0; i < rows * vectors; i++) kept[i] = totals[i];
    const float *b = g->b;
    uintptr_t step = 2 * g->ahead_share * (uintptr_t)rows;
    for (int64_t k = 0, depth = g->depth; k < depth;
         k += 2, b += 2 * vectors * LANES, ahead += step) {
        __builtin_prefetch((const char *)ahead, 0, 2);
        PROA_UNROLL
        for (int i = 0; i < rows * vectors; i++) {
            const float *words = a[i / vectors] + k, *weights = b + i % vectors * LANES;
            kept[i] += SUM_PAIRS(
                SHORTS(add, SHORTS(maddubs, word_at(words), load(weights)),
                       SHORTS(maddubs, word_at(words + 1), load(weights + vectors * LANES))),
                ones);
            KEEP_IN_ORDER(kept[i]);
        }
    }
    PROA_UNROLL
    for (int i = 0; i < rows * vectors; i++) totals[i] = kept[i];
}

PROA_INLINE void guarded_tile(const proa_gemm *g, int64_t row, int rows, int vectors) {
    const float *a[MOST_TILE_ROWS];
    start_rows(a, g, row = afresh(row), rows, vectors);
    integers totals[MOST_SUMS];
    start_quads(totals, g, row, rows, vectors);
    const uint16_t *starts = g->guard->starts + row;
    if (starts[0] < starts[rows]) add_spills(totals, g, row, rows, vectors);
    if (rows == 6)
        sum_whole_tile(totals, g, a, first_ahead(g, row));
    else
        sum_small_tile(totals, g, a, first_ahead(g, row), rows, vectors);
    finish_from_memory(totals, g, row, rows, vectors, true);
}

#define GUARDED_ROWS(vectors) ((vectors) == 3 ? 2 : (vectors) == 2 ? 6 : 4)
GEMM_OF_TILES(multiply_in_chunks, guarded_tile, GUARDED_ROWS)

static void gemm_guarded_quads(const proa_gemm *g) {
    (g->guard->chunk ? multiply_in_chunks : multiply_widened)(g);
}
