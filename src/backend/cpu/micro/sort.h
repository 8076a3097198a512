/* The steps of a quicksort. A vector holds int32 keys, or half as many int64s. */

/* Up to a limit, a sorting network is faster than partitioning. It works on a group at a time. */
enum { GROUP = 8, MOST_SORTED_VECTORS = GROUP * GROUP };

PROA_INLINE int keys_in_vector(bool is_wide) {
    return LANES >> is_wide;
}

PROA_INLINE integers splat_key(int64_t key, bool is_wide) {
    return is_wide ? (integers)(key + (wide_integers){0}) : (int32_t)key + (integers){0};
}

/* Key i takes the place of key i ^ pattern. */
PROA_INLINE integers exchange_keys(integers a, int pattern, bool is_wide) {
    return (integers)swap_lanes((vector)a, pattern << is_wide);
}

/* Key i of b where i has the bit set, and elsewhere of a. */
PROA_INLINE integers blend_keys(integers a, integers b, int bit, bool is_wide) {
    integers takes_b = (lane_numbers() & bit << is_wide) != 0;
#ifdef __clang__
    return (takes_b & b) | (~takes_b & a);
#else
    return __builtin_shuffle(a, b, lane_numbers() + (takes_b & LANES));
#endif
}

/* ---- The network is Batcher's bitonic one. Keys are ranked down the vectors first, and only then
 * across the lanes, so that few of its steps need shuffles. ---- */

/* Orders each of a group with the one whose place differs from its own by `pattern`. */
PROA_INLINE void order_group(integers *group, int pattern, bool is_wide) {
    PROA_UNROLL
    for (int i = 0; i < GROUP; i++)
        if (i < (i ^ pattern)) order(&group[i], &group[i ^ pattern], is_wide);
}

PROA_INLINE void sort_groups(integers *all, int count, bool is_wide) {
    static const uint8_t pairs[][2] = {{0, 2}, {1, 3}, {4, 6}, {5, 7}, {0, 4}, {1, 5}, {2, 6},
                                       {3, 7}, {0, 1}, {2, 3}, {4, 5}, {6, 7}, {2, 4}, {3, 5},
                                       {1, 4}, {3, 6}, {1, 2}, {3, 4}, {5, 6}};
    for (integers *group = all; group < all + count; group += GROUP) {
        PROA_UNROLL
        for (int i = 0; i < PROA_COUNT(pairs); i++)
            order(&group[pairs[i][0]], &group[pairs[i][1]], is_wide);
    }
}

/* The steps of a merge that are `stride` or more apart, in `stride` groups. In a merge's very first
 * step, the second half is read backwards. */
PROA_INLINE void merge_far(integers *all, int stride, bool is_first, bool is_wide) {
    for (int start = 0; start < stride; start++) {
        integers group[GROUP],
            *halves[] = {all + start, all + (is_first ? stride - 1 - start : start)};
        PROA_UNROLL
        for (int i = 0; i < GROUP; i++) group[i] = halves[i / 4][i * stride];
        order_group(group, is_first ? 7 : 4, is_wide);
        order_group(group, 2, is_wide);
        order_group(group, 1, is_wide);
        PROA_UNROLL
        for (int i = 0; i < GROUP; i++) halves[i / 4][i * stride] = group[i];
    }
}

/* The steps that are less than `stride` apart. */
PROA_INLINE void merge_near(integers *all, int count, int stride, bool is_wide) {
    for (integers *at = all; stride > 1 && at < all + count; at += GROUP) {
        integers group[GROUP];
        PROA_UNROLL
        for (int i = 0; i < GROUP; i++) group[i] = at[i];
        if (stride > 4) order_group(group, 4, is_wide);
        if (stride > 2) order_group(group, 2, is_wide);
        order_group(group, 1, is_wide);
        PROA_UNROLL
        for (int i = 0; i < GROUP; i++) at[i] = group[i];
    }
}

PROA_INLINE integers order_lanes(integers a, int distance, bool is_wide) {
    integers other = exchange_keys(a, distance, is_wide);
    order(&a, &other, is_wide);
    return blend_keys(a, other, distance, is_wide);
}

/* The steps between lanes, in a merge that joins `span` of them. */
PROA_INLINE void merge_lanes(integers *all, int count, int span, bool is_wide) {
    for (integers *first = all, *last = all + count - 1; first < last; first++, last--) {
        integers low = *first, high = exchange_keys(*last, span - 1, is_wide);
        order(&low, &high, is_wide);
        integers a = blend_keys(low, high, span / 2, is_wide);
        integers b = exchange_keys(blend_keys(high, low, span / 2, is_wide), span - 1, is_wide);
        if (span > 8) a = order_lanes(a, 4, is_wide), b = order_lanes(b, 4, is_wide);
        if (span > 4) a = order_lanes(a, 2, is_wide), b = order_lanes(b, 2, is_wide);
        if (span > 2) a = order_lanes(a, 1, is_wide), b = order_lanes(b, 1, is_wide);
        *first = a, *last = b;
    }
}

/* Sorts each `lanes` lanes of the vectors together. */
PROA_INLINE void run_network(integers *all, int count, int lanes, bool is_wide) {
    const int keys = keys_in_vector(is_wide);
    sort_groups(all, count, is_wide);
    for (int stride = 2; stride * GROUP <= count; stride *= 2) {
        for (int at = 0; at < count; at += stride * GROUP)
            merge_far(all + at, stride, true, is_wide);
        merge_near(all, count, stride, is_wide);
    }
    for (int span = 2; span <= lanes; span *= 2) {
        if (span == 2)
            merge_lanes(all, count, 2, is_wide);
        else if (span == 4 && keys >= 4)
            merge_lanes(all, count, 4, is_wide);
        else if (span == 8 && keys >= 8)
            merge_lanes(all, count, 8, is_wide);
        else if (keys == 16)
            merge_lanes(all, count, 16, is_wide);
        merge_far(all, count / GROUP, false, is_wide);
        merge_near(all, count, count / GROUP, is_wide);
    }
}

PROA_INLINE void sort_few(int64_t count, const void *from, bool by_columns, void *to,
                          bool is_wide) {
    const int keys = keys_in_vector(is_wide), size = (int)sizeof(int32_t) << is_wide;
    integers all[MOST_SORTED_VECTORS], turned[MOST_SORTED_VECTORS];
    int vectors = GROUP;
    while (vectors * keys < count) vectors *= 2;
    for (int64_t i = count / keys; i < vectors; i++)
        all[i] = splat_key(is_wide ? INT64_MAX : INT32_MAX, is_wide);
    memcpy(all, from, (size_t)(count * size));
    run_network(all, vectors, by_columns ? 1 : keys, is_wide);
    if (!by_columns) transpose(size, vectors, keys, all, keys, turned, vectors);
    memcpy(to, by_columns ? all : turned, (size_t)(count * size));
}

/* ---- Partitioning. Each key is written to both ends of the gap, and one end moves. ---- */

PROA_INLINE int64_t partition(int64_t count, const char *from, int64_t pivot, char *to,
                              bool is_wide) {
    const int64_t size = (int64_t)sizeof(int32_t) << is_wide;
    const char *end = from + count * size;
    char *low = to, *high = to + count * size;
#ifdef PARTITION_VECTOR
    /* With a gap of whole vectors, the two stores either coincide or are apart. */
    const char *singles_end = from + count % keys_in_vector(is_wide) * size;
#else
    const char *singles_end = end;
#endif
    for (; from < singles_end; from += size) {
        int64_t wide;
        int32_t narrow;
        void *key = memcpy(is_wide ? (void *)&wide : &narrow, from, (size_t)size);
        int64_t above = size * ((is_wide ? wide : narrow) > pivot);
        memcpy(low, key, (size_t)size);
        memcpy(high - size, key, (size_t)size);
        low += size - above, high -= above;
    }
#ifdef PARTITION_VECTOR
    for (integers pivots = splat_key(pivot, is_wide); from < end; from += sizeof(vector)) {
        integers a = (integers)load((const float *)from);
        int64_t above = (int64_t)sizeof(int32_t) * PARTITION_VECTOR(&a, pivots, is_wide);
        store((float *)low, (vector)a);
        store((float *)high - LANES, (vector)a);
        low += (int64_t)sizeof(vector) - above, high -= above;
    }
#endif
    return (low - to) / size;
}

#define SORTING_STEPS(type)                                                                        \
    static void sort_few_##type(int64_t count, const void *from, bool by_columns, void *to) {      \
        sort_few(count, from, by_columns, to, sizeof(type) == sizeof(int64_t));                    \
    }                                                                                              \
    static int64_t partition_##type(int64_t count, const void *from, int64_t pivot, void *to) {    \
        return partition(count, from, pivot, to, sizeof(type) == sizeof(int64_t));                 \
    }
SORTING_STEPS(int32_t)
SORTING_STEPS(int64_t)

#define SORTER(type)                                                                               \
    {                                                                                              \
        MOST_SORTED_VECTORS * sizeof(vector) / sizeof(type), sizeof(vector) / sizeof(type),        \
            sort_few_##type, partition_##type                                                      \
    }
