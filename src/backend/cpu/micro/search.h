/* The place of an extreme, in one pass: each lane remembers the stretch in which it met its best.
 * Keys are float32s, int32s or int64s, and lengths here count lanes. */

enum { STRETCH = 4 * LANES };

PROA_INLINE integers equal_keys(integers a, integers b, proa_dtype dtype) {
    if (dtype == PROA_F32) return (vector)a == (vector)b;
    return dtype == PROA_I64 ? (integers)((wide_integers)a == (wide_integers)b) : a == b;
}

PROA_INLINE integers best_keys(integers a, integers b, proa_dtype dtype, bool is_max) {
    if (dtype == PROA_F32)
        return (integers)(is_max ? larger((vector)a, (vector)b) : smaller((vector)a, (vector)b));
    order(&a, &b, dtype == PROA_I64);
    return is_max ? b : a;
}

PROA_INLINE integers best_of_lanes(integers a, proa_dtype dtype, bool is_max) {
    const bool is_wide = dtype == PROA_I64;
    PROA_UNROLL
    for (int step = 0; step < __builtin_ctz(LANES) - is_wide; step++)
        a = best_keys(a, exchange_keys(a, 1 << step, is_wide), dtype, is_max);
    return a;
}

typedef struct search {
    integers best, stretches, nans;
} search;

/* No vector starts after `last`. */
PROA_INLINE void search_stretch(search *s, const float *x, int64_t first, int64_t last,
                                proa_dtype dtype, bool is_max) {
    integers keys[4];
    PROA_UNROLL
    for (int v = 0; v < 4; v++) {
        keys[v] = (integers)load(x + proa_min(first + v * LANES, last));
        KEEP_IN_REGISTER(keys[v]);
        if (dtype == PROA_F32) s->nans |= is_nan((vector)keys[v]);
    }
    integers best = best_keys(best_keys(keys[0], keys[1], dtype, is_max),
                              best_keys(keys[2], keys[3], dtype, is_max), dtype, is_max);
    best = best_keys(best, s->best, dtype, is_max);
    integers beaten = ~equal_keys(best, s->best, dtype) & (int32_t)((uint64_t)first / STRETCH);
    order(&beaten, &s->stretches, false);
    s->best = best;
}

PROA_INLINE int64_t search_line(int64_t count, const float *x, proa_dtype dtype, bool is_max) {
    const int64_t lanes = count << (dtype == PROA_I64), last = lanes - LANES;
    search s = {(integers)load(x)};
    int64_t at = 0;
    for (; at + STRETCH <= lanes; at += STRETCH)
        search_stretch(&s, x, at, INT64_MAX, dtype, is_max);
    if (at < lanes) search_stretch(&s, x, at, last, dtype, is_max);
    if (true_lanes(s.nans)) {
        for (at = 0; !isnan(x[at]);) at++;
        return at;
    }
    integers best = best_of_lanes(s.best, dtype, is_max);
    integers stretches = s.stretches | (~equal_keys(s.best, best, dtype) & INT32_MAX);
    for (at = (int64_t)best_of_lanes(stretches, PROA_I32, false)[0] * STRETCH;; at += LANES) {
        at = proa_min(at, last);
        int hits = true_lanes(equal_keys((integers)load(x + at), best, dtype));
        if (hits) return (at + __builtin_ctz((unsigned)hits)) >> (dtype == PROA_I64);
    }
}

PROA_INLINE int64_t search_for(int64_t count, const void *x, proa_dtype dtype, bool is_max) {
    return is_max ? search_line(count, x, dtype, true) : search_line(count, x, dtype, false);
}

static int64_t find_extreme(proa_dtype dtype, int64_t count, const void *x, bool is_max) {
    if (dtype == PROA_F32) return search_for(count, x, PROA_F32, is_max);
    if (dtype == PROA_I32) return search_for(count, x, PROA_I32, is_max);
    return search_for(count, x, PROA_I64, is_max);
}
