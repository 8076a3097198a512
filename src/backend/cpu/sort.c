/* Sorting indices, and choosing the first few. Elements that beat the last one chosen so far gather
 * in a buffer, which is cut down whenever it fills, so most are looked at only once. */
#include "backend/cpu/kernels.h"
#include "backend/cpu/quicksort.h"
#include "backend/cpu/work.h"
#include "ops/array.h"

enum {
    FEW = 48, /* items, that are quicker to cut down by insertion */
    FEW_TO_INSERT = 12,
    MOST_NARROW = 2048, /* items, whose places leave enough of an int32 for their keys */
    SKIP = 32,          /* floats, that are ruled out together */
    DIGITS = 256
};

typedef struct item {
    uint64_t key;
    int64_t index;
} item;

static void insertion_sort(item *items, int64_t count) {
    for (int64_t i = 1, at; i < count; i++) {
        item moved = items[i];
        for (at = i; at > 0 && items[at - 1].key > moved.key; at--) items[at] = items[at - 1];
        items[at] = moved;
    }
}

static uint64_t differing_bits(const item *items, int64_t count) {
    uint64_t differences = 0;
    for (int64_t i = 0; i < count; i++) differences |= items[i].key ^ items->key;
    return differences;
}

typedef struct job {
    const proa_launch *launch;
    int64_t lines, length, wanted, room;
    bool descending;
    int threads_per_line;
    proa_scratch scratch;
    proa_cut cut;
} job;

/* As much of each key as fits is joined to the item's place, and those numbers are sorted. Returns
 * how many bits of the keys were left out. */
PROA_INLINE int sort_by_top_bits(const job *j, bool is_wide, item *items, item *spare,
                                 int64_t count, uint64_t differences) {
    const size_t size = sizeof(int32_t) << is_wide;
    int place_bits = 64 - __builtin_clzll((uint64_t)count - 1), room = 8 * (int)size - 1;
    int shift = (int)proa_max(64 - __builtin_clzll(differences) + place_bits - room, 0);
    uint64_t mask = ((uint64_t)1 << room) - 1, place_mask = ((uint64_t)1 << place_bits) - 1;
    /* They lie at the end of the spare items, so each is read before an item covers it. */
    char *joined = (char *)(spare + count) - (size_t)count * size;
    for (int64_t i = 0; i < count; i++) {
        uint64_t number = (items[i].key >> shift << place_bits | (uint64_t)i) & mask;
        memcpy(joined + (size_t)i * size, &number, size);
    }
    proa_sort_keys(proa_isa_of(j->launch->node), is_wide, count, joined, spare,
                   j->threads_per_line);
    for (int64_t i = 0; i < count; i++) {
        uint64_t number = 0;
        memcpy(&number, joined + (size_t)i * size, size);
        spare[i] = items[number & place_mask];
    }
    memcpy(items, spare, (size_t)count * sizeof *items);
    return shift;
}

/* Stable. */
static void sort_items(const job *j, item *items, item *spare, int64_t count) {
    if (count <= FEW_TO_INSERT) {
        insertion_sort(items, count);
        return;
    }
    uint64_t differences = differing_bits(items, count);
    if (!differences) return;
    int shift = count <= MOST_NARROW ? sort_by_top_bits(j, false, items, spare, count, differences)
                                     : sort_by_top_bits(j, true, items, spare, count, differences);
    for (int64_t first = 0, end; shift && first < count; first = end) {
        for (end = first + 1; end < count && !((items[end].key ^ items[first].key) >> shift);)
            end++;
        if (end - first > 1) sort_items(j, items + first, spare, end - first);
    }
}

/* The item that a stable sort would put at `rank`. */
static item select_rank(const item *items, item *spare, int64_t count, int64_t rank) {
    for (uint64_t differences; (differences = differing_bits(items, count)); items = spare) {
        int shift = (int)proa_max(56 - __builtin_clzll(differences), 0), digit = 0;
        int64_t totals[DIGITS] = {0}, left = 0;
        for (int64_t i = 0; i < count; i++) totals[(uint8_t)(items[i].key >> shift)]++;
        while (rank >= totals[digit]) rank -= totals[digit++];
        for (int64_t i = 0; i < count; i++) {
            spare[left] = items[i];
            left += (uint8_t)(items[i].key >> shift) == digit;
        }
        count = left;
    }
    return items[rank];
}

/* Keeps the `wanted` that sort first, with ties still in order. Returns the last of them. */
static item cut_down(item *items, item *spare, int64_t count, int64_t wanted) {
    if (count <= FEW) {
        insertion_sort(items, count);
        return items[wanted - 1];
    }
    item last = select_rank(items, spare, count, wanted - 1);
    for (int64_t i = 0, kept = 0; i < count; i++) {
        item next = items[kept] = items[i];
        kept += (next.key < last.key) | ((next.key == last.key) & (next.index <= last.index));
    }
    return last;
}

static job plan(const proa_launch *launch) {
    const proa_array *x = launch->operands, *y = launch->results;
    int axis = y->rank - 1;
    job j = {launch, proa_array_count(y) / y->shape[axis], x->shape[axis], y->shape[axis],
             .descending = launch->node->attrs.list.descending};
    j.room = proa_min(j.length, 2 * j.wanted + (j.wanted < FEW / 2 ? 0 : DIGITS));
    int threads = proa_threads_for(launch, (double)j.lines * (double)(j.length + 20 * j.room));
    j.scratch.threads = (int)proa_min(threads, j.lines);
    j.threads_per_line = threads / j.scratch.threads;
    proa_reserve(&j.scratch.per_seat, 2 * j.room, sizeof(item));
    return j;
}

/* A NaN on either side might. */
static bool might_beat(const float *x, float bar, bool descending) {
    int32_t beaten = 0;
    float sign = descending ? 1 : -1;
    _Pragma("GCC unroll 1") /* or GCC unrolls it before it can vectorise it */
        for (int i = 0; i < SKIP; i++) beaten += x[i] * sign <= bar * sign;
    return beaten < SKIP;
}

static const item no_bar = {.index = -1};

/* From a sample, an item that somewhat more than those wanted are likely to beat. */
static item guess_bar(const job *j, const char *line, item *items) {
    enum { SAMPLE = 256, MARGIN = 16 };
    if (j->wanted < SAMPLE || j->length <= j->room) return no_bar;
    proa_dtype dtype = j->launch->operands->dtype;
    for (int64_t i = 0; i < SAMPLE; i++) {
        int64_t index = i * j->length / SAMPLE;
        uint64_t key = proa_sort_key(dtype, line + index * (int64_t)proa_dtype_size(dtype));
        items[i] = (item){j->descending ? ~key : key, index};
    }
    return select_rank(items, items + j->room, SAMPLE, j->wanted * SAMPLE / j->length + MARGIN);
}

/* Returns false if too few beat `last`. */
PROA_INLINE bool choose(const job *j, proa_dtype dtype, const char *line, item last, item *items) {
    int64_t count = 0, size = (int64_t)proa_dtype_size(dtype);
    uint64_t flip = j->descending ? UINT64_MAX : 0;
    item *spare = items + j->room;
    for (int64_t first = 0; first < j->length; first += SKIP) {
        int64_t end = proa_min(first + SKIP, j->length);
        if (dtype == PROA_F32 && last.index >= 0 && end - first == SKIP &&
            !might_beat((const float *)line + first, ((const float *)line)[last.index],
                        j->descending))
            continue;
        for (int64_t i = first; i < end; i++) {
            if (count == j->room) {
                last = cut_down(items, spare, count, j->wanted);
                count = j->wanted;
            }
            uint64_t key = proa_sort_key(dtype, line + i * size) ^ flip;
            items[count] = (item){key, i};
            count += (last.index < 0) | (key < last.key);
        }
    }
    if (count < j->wanted) return false;
    if (count > j->wanted) cut_down(items, spare, count, j->wanted);
    sort_items(j, items, spare, j->wanted);
    return true;
}

static bool choose_any(const job *j, const char *line, item bar, item *items) {
    proa_dtype dtype = j->launch->operands->dtype;
    return dtype == PROA_F32   ? choose(j, PROA_F32, line, bar, items)
           : dtype == PROA_I64 ? choose(j, PROA_I64, line, bar, items)
                               : choose(j, dtype, line, bar, items);
}

static void sort_lines(void *user, int64_t piece, int seat) {
    const job *j = user;
    const proa_array *x = j->launch->operands, *y = j->launch->results;
    item *items = proa_seat_scratch(j->launch, &j->scratch, seat, 0);
    proa_range lines = proa_piece(&j->cut, piece);
    for (int64_t line = lines.first; line < lines.first + lines.count; line++) {
        const char *elements = proa_element(x, line * j->length);
        if (!choose_any(j, elements, guess_bar(j, elements, items), items))
            choose_any(j, elements, no_bar, items);
        int64_t *indices = proa_element(y, line * j->wanted);
        for (int64_t i = 0; i < j->wanted; i++) indices[i] = items[i].index;
    }
}

static bool has_one_column(const proa_node *node) {
    const proa_type *x = &node->operands[0]->type;
    return proa_dim_is(x->dims[x->rank - 1], 1);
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

const proa_kernel proa_cpu_argsort = {
    "argsort",           PROA_LAYOUT_ANY,           PROA_DTYPE(PROA_I64),
    .name = "quicksort", .accepts = has_one_column, .scratch_size = scratch_size,
    .run = run};
