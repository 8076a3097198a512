/* A quicksort of keys, and the kernel that sorts values by turning them into keys and back. */
#include "backend/cpu/quicksort.h"

#include "backend/cpu/copy.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/work.h"
#include "ops/array.h"

enum {
    FEWEST_SHARED = 16 << 10, /* keys, that are worth a second thread */
    BATCH = 32,               /* lines, that are turned into keys together */
    LONGEST_BATCHED = 64
};

/* Some keys, which each partition moves between `from` and `other`. `home` is one of the two. */
typedef struct part {
    const proa_sorter *sorter;
    int64_t size, count, least, most;
    char *from, *other, *home;
    int threads;
    int chances; /* that are left for sampled pivots */
} part;

static int64_t median(int64_t a, int64_t b, int64_t c) {
    return proa_max(proa_min(a, b), proa_min(proa_max(a, b), c));
}

static int64_t key_at(const part *p, int64_t i) {
    return proa_integer_at(p->size == sizeof(int64_t) ? PROA_I64 : PROA_I32, p->from, i);
}

/* A median of medians, of 3 ^ `depth` keys. */
static int64_t sample(const part *p, int64_t first, int64_t count, int depth) {
    int64_t third = count / 3, picks[3];
    for (int i = 0; i < 3; i++, first += third)
        picks[i] = depth > 1 ? sample(p, first, third, depth - 1) : key_at(p, first + third / 2);
    return median(picks[0], picks[1], picks[2]);
}

/* It is below `most`, so each side has a narrower range. Keys that defeat sampling have their range
 * halved, which can happen only once for each bit. */
static int64_t choose_pivot(part *p) {
    if (p->chances-- <= 0)
        return p->least + (int64_t)(((uint64_t)p->most - (uint64_t)p->least) / 2);
    return proa_min(sample(p, 0, p->count, p->count < 8 * p->sorter->few ? 2 : 4), p->most - 1);
}

static void sort_part(void *parts, int64_t index, int seat) {
    part *p = (part *)parts + index;
    if (p->count <= 1 || p->least == p->most) {
        if (p->from != p->home) memcpy(p->home, p->from, (size_t)(p->count * p->size));
        return;
    }
    if (p->count <= p->sorter->few) {
        p->sorter->sort_few(p->count, p->from, false, p->home);
        return;
    }
    int64_t pivot = choose_pivot(p), low = p->sorter->partition(p->count, p->from, pivot, p->other);
    part sides[] = {*p, *p};
    for (int64_t i = 0, at = 0; i < 2; i++, at = low * p->size) {
        sides[i].from = p->other + at, sides[i].other = p->from + at, sides[i].home = p->home + at;
        sides[i].count = i ? p->count - low : low;
    }
    sides[0].most = pivot, sides[1].least = pivot + 1;
    if (p->threads > 1 && proa_min(low, p->count - low) >= FEWEST_SHARED) {
        sides[0].threads = p->threads / 2, sides[1].threads -= p->threads / 2;
        proa_parallel_for(2, 2, sort_part, sides);
        return;
    }
    sort_part(sides, 0, seat);
    sort_part(sides, 1, seat);
}

void proa_sort_keys(const proa_isa *isa, bool is_wide, int64_t count, void *keys, void *spare,
                    int threads) {
    int64_t most = is_wide ? INT64_MAX : INT32_MAX;
    part all = {&isa->sorters[is_wide],
                (int64_t)sizeof(int32_t) << is_wide,
                count,
                -most - 1,
                most,
                keys,
                spare,
                keys,
                threads,
                2 * (64 - __builtin_clzll((uint64_t)count | 1))};
    sort_part(&all, 0, 0);
}

/* ---- Values ---- */

/* A negative float's other bits are flipped, so that it ranks as an integer. Taking the bias from
 * that makes the least value the least integer, and wraps the negative NaNs around to the top. */
typedef struct coding {
    uint64_t flip, bias, reversal;
} coding;

#define FLIPPED(word, x) (word)((x) ^ ((word)c.flip & (word)(0 - ((x) >> (8 * sizeof(word) - 1)))))

/* What encoding returns is below 2 ^ 32 if each key fitted an int32. */
#define CODER(name, word, signed_word, key)                                                        \
    static uint64_t encode_##name(coding c, int64_t count, const void *restrict values,            \
                                  void *restrict keys) {                                           \
        uint64_t reach = 0;                                                                        \
        for (int64_t i = 0; i < count; i++) {                                                      \
            word x = ((const word *)values)[i];                                                    \
            signed_word ranked =                                                                   \
                (signed_word)((FLIPPED(word, x) - (word)c.bias) ^ (word)c.reversal);               \
            if (sizeof(word) > sizeof(key)) reach |= (uint64_t)ranked + 0x80000000;                \
            ((key *)keys)[i] = (key)ranked;                                                        \
        }                                                                                          \
        return reach;                                                                              \
    }                                                                                              \
    static void decode_##name(coding c, int64_t count, const void *restrict keys,                  \
                              void *restrict values) {                                             \
        for (int64_t i = 0; i < count; i++) {                                                      \
            word x = (word)(((word)((const key *)keys)[i] ^ (word)c.reversal) + (word)c.bias);     \
            ((word *)values)[i] = FLIPPED(word, x);                                                \
        }                                                                                          \
    }
CODER(8, uint8_t, int8_t, int32_t)
CODER(16, uint16_t, int16_t, int32_t)
CODER(32, uint32_t, int32_t, int32_t)
CODER(64, uint64_t, int64_t, int64_t)
CODER(small_64, uint64_t, int64_t, int32_t)

typedef struct coder {
    uint64_t (*encode)(coding c, int64_t count, const void *values, void *keys);
    void (*decode)(coding c, int64_t count, const void *keys, void *values);
} coder;

/* By an element's size. */
static const coder coders[] = {[1] = {encode_8, decode_8},
                               [2] = {encode_16, decode_16},
                               [4] = {encode_32, decode_32},
                               [8] = {encode_64, decode_64}};

static coding coding_of(proa_dtype dtype, bool descending) {
    uint64_t sign = (uint64_t)1 << (8 * proa_dtype_size(dtype) - 1);
    coding c = {.reversal = descending ? UINT64_MAX : 0};
    if (proa_is_float(dtype))
        c.flip = sign - 1, c.bias = sign - 1 - proa_infinity_bits(dtype);
    else if (dtype < PROA_I8 || dtype > PROA_I64)
        c.bias = sign;
    return c;
}

typedef struct job {
    const proa_launch *launch;
    int64_t lines, length, batch;
    size_t spare; /* in a seat's scratch */
    int threads_per_line;
    proa_scratch scratch;
    proa_cut cut;
} job;

static job plan(const proa_launch *launch) {
    const proa_array *y = launch->results;
    job j = {launch, .length = y->shape[y->rank - 1]};
    j.lines = proa_array_count(y) / j.length;
    j.batch = j.length > LONGEST_BATCHED ? 1 : BATCH;
    int threads = proa_threads_for(launch, 6 * (double)proa_array_count(y));
    j.scratch.threads = (int)proa_min(threads, j.lines);
    j.threads_per_line = threads / j.scratch.threads;
    size_t key = (size_t)proa_max((int64_t)proa_dtype_size(y->dtype), sizeof(int32_t));
    proa_reserve(&j.scratch.per_seat, j.batch * j.length, key);
    j.spare = proa_reserve(&j.scratch.per_seat, j.batch * j.length, key);
    return j;
}

/* Short lines are sorted several at once, with one in each lane. */
static void sort_batch(const job *j, bool is_wide, int64_t lines, char *keys) {
    const proa_isa *isa = proa_isa_of(j->launch->node);
    const proa_sorter *sorter = &isa->sorters[is_wide];
    int64_t size = (int64_t)sizeof(int32_t) << is_wide, lanes = sorter->lanes, length = j->length;
    int64_t as_lines[] = {length, 1}, as_columns[] = {1, lanes};
    char *spare = keys + j->spare;
    for (; lines >= lanes && lanes * length <= sorter->few; lines -= lanes) {
        proa_copy_elements(isa, size, lanes, length, keys, as_lines, spare, as_columns);
        sorter->sort_few(lanes * length, spare, true, spare);
        proa_copy_elements(isa, size, lanes, length, spare, as_columns, keys, as_lines);
        keys += lanes * length * size;
    }
    for (; lines; lines--, keys += length * size)
        proa_sort_keys(isa, is_wide, length, keys, spare, j->threads_per_line);
}

static void sort_lines(void *user, int64_t piece, int seat) {
    const job *j = user;
    const proa_array *x = j->launch->operands, *y = j->launch->results;
    char *keys = proa_seat_scratch(j->launch, &j->scratch, seat, 0);
    size_t size = proa_dtype_size(x->dtype);
    coding c = coding_of(x->dtype, j->launch->node->attrs.list.descending);
    proa_range lines = proa_piece(&j->cut, piece);
    bool is_wide = false; /* 64-bit integers are mostly small, and then sort faster */
    for (int64_t line = lines.first, end = line + lines.count; line < end; line += j->batch) {
        int64_t batch = proa_min(j->batch, end - line), count = batch * j->length;
        const void *values = proa_element(x, line * j->length);
        if (size == sizeof(int64_t) && !is_wide)
            is_wide = encode_small_64(c, count, values, keys) > UINT32_MAX;
        bool is_small = size == sizeof(int64_t) && !is_wide;
        if (!is_small) coders[size].encode(c, count, values, keys);
        sort_batch(j, is_wide, batch, keys);
        (is_small ? decode_small_64 : coders[size].decode)(c, count, keys,
                                                           proa_element(y, line * j->length));
    }
}

static size_t scratch_size(const proa_launch *launch) {
    job j = plan(launch);
    return proa_scratch_size(&j.scratch);
}

static void run(const proa_launch *launch) {
    job j = plan(launch);
    j.cut = proa_cut_at_most(j.lines, 1, proa_ceil_div(j.lines, 4 * j.scratch.threads));
    proa_parallel_for(j.scratch.threads, j.cut.pieces, sort_lines, &j);
}

const proa_kernel proa_cpu_sort = {
    "sort",    PROA_LAYOUT_ANY, PROA_ANY_DTYPE, .name = "quicksort", .scratch_size = scratch_size,
    .run = run};
