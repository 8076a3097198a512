/* Sparse rows times a dense matrix. A strip of each sum stays in registers while the row's entries
 * go by. A vector holds floats or doubles, and lengths here count floats either way. */

typedef double halved __attribute__((vector_size(sizeof(vector)))); /* half the lanes */

enum { SPARSE_STRIP = 8 }; /* in vectors */

typedef struct sparse_types {
    bool is_double, has_wide_indices;
} sparse_types;

PROA_INLINE int64_t index_at(const void *indices, int64_t i, sparse_types types) {
    return types.has_wide_indices ? ((const int64_t *)indices)[i] : ((const int32_t *)indices)[i];
}

/* `tail` is the length of the last vector. */
PROA_INLINE void sparse_strip(const proa_sparse_rows *p, int64_t first, int64_t end, const float *x,
                              float *y, int vectors, int64_t tail, sparse_types types) {
    vector sums[SPARSE_STRIP] = {0};
    int64_t pitch = p->width << types.is_double;
    for (int64_t i = first; i < end; i++) {
        const float *row = x + index_at(p->columns, i, types) * pitch;
        if (i < p->prefetches_below) {
            const float *later = x + index_at(p->columns, i + PROA_SPARSE_LEAD, types) * pitch;
            PROA_UNROLL
            for (int at = 0; at < vectors * LANES; at += LINE) __builtin_prefetch(later + at);
            __builtin_prefetch(later + (vectors - 1) * LANES + tail - 1);
        }
        PROA_UNROLL
        for (int v = 0; v < vectors; v++) {
            vector term = load_up_to(row + (int64_t)v * LANES, v == vectors - 1 ? tail : LANES);
            if (types.is_double)
                sums[v] = (vector)((halved)sums[v] + (halved)term * ((const double *)p->values)[i]);
            else
                sums[v] = fused(term, splat(((const float *)p->values)[i]), sums[v]);
        }
    }
    PROA_UNROLL
    for (int v = 0; v < vectors; v++)
        store_up_to(y + (int64_t)v * LANES, sums[v], v == vectors - 1 ? tail : LANES);
}

/* ---- Times one column. Rows are short and of all lengths, so a loop over single entries would
 * often be mispredicted. This takes whole steps, and masks what belongs to later rows. ---- */

enum { DOT_STEP = LANES < 8 ? 8 : LANES }; /* entries */

PROA_INLINE vector add_as(vector a, vector b, sparse_types types) {
    return types.is_double ? (vector)((halved)a + (halved)b) : a + b;
}

PROA_INLINE vector products_at(const proa_sparse_rows *p, int64_t first, sparse_types types) {
    vector floats = {0}, values = load((const float *)p->values + (first << types.is_double));
    halved pairs = {0};
    PROA_UNROLL
    for (int lane = 0; lane < LANES >> types.is_double; lane++) {
        int64_t column = index_at(p->columns, first + lane, types);
        if (!types.has_wide_indices) { /* two at once, since loads are what limits this loop */
            uint64_t two;
            memcpy(&two, (const int32_t *)p->columns + first + (lane & ~1), sizeof two);
            column = (uint32_t)(two >> 32 * (lane & 1));
        }
        if (types.is_double)
            pairs[lane] = ((const double *)p->x)[column];
        else
            floats[lane] = ((const float *)p->x)[column];
    }
    return types.is_double ? (vector)(pairs * (halved)values) : floats * values;
}

PROA_INLINE double dot_in_steps(const proa_sparse_rows *p, int64_t at, int64_t end,
                                const int32_t *first_zero, sparse_types types) {
    const int wide = types.is_double;
    vector sums = {0};
    do {
        const float *mask = (const float *)first_zero - (proa_min(end - at, DOT_STEP) << wide);
        PROA_UNROLL
        for (int i = 0; i < DOT_STEP << wide; i += LANES) {
            bits kept = (bits)products_at(p, at + (i >> wide), types) & (bits)load(mask + i);
            sums = add_as(sums, (vector)kept, types);
        }
    } while ((at += DOT_STEP) < end);
    PROA_UNROLL
    for (int step = 0; step < __builtin_ctz(LANES) - wide; step++)
        sums = add_as(sums, (vector)exchange_keys((integers)sums, 1 << step, wide), types);
    return wide ? ((halved)sums)[0] : sums[0];
}

PROA_INLINE void sparse_dots(const proa_sparse_rows *p, sparse_types types) {
    const proa_dtype dtype = types.is_double ? PROA_F64 : PROA_F32;
    int32_t masks[4 * DOT_STEP] = {0};
    memset(masks, 0xFF, sizeof masks / 2);
    for (int64_t row = p->first_row; row < p->end_row; row++) {
        int64_t at = index_at(p->starts, row, types), end = index_at(p->starts, row + 1, types);
        if (__builtin_expect(end + DOT_STEP <= p->entries, 1)) {
            proa_set_real(dtype, p->y, row, dot_in_steps(p, at, end, masks + 2 * DOT_STEP, types));
            continue;
        }
        double total = 0;
        for (; at < end; at++)
            total += proa_real_at(dtype, p->values, at) *
                     proa_real_at(dtype, p->x, index_at(p->columns, at, types));
        proa_set_real(dtype, p->y, row, total);
    }
}

PROA_INLINE void sparse_rows_of(const proa_sparse_rows *given, sparse_types types) {
    const proa_sparse_rows copy = *given, *p = &copy; /* which no store can change */
    if (p->width == 1) {
        sparse_dots(p, types);
        return;
    }
    int64_t pitch = p->width << types.is_double, lanes = LANES;
    for (int64_t row = p->first_row; row < p->end_row; row++) {
        int64_t first = index_at(p->starts, row, types), end = index_at(p->starts, row + 1, types);
        for (int64_t at = 0, step; at < pitch; at += step) {
            const float *x = (const float *)p->x + at;
            float *y = (float *)p->y + row * pitch + at;
            if (pitch - at >= (step = SPARSE_STRIP * lanes))
                sparse_strip(p, first, end, x, y, SPARSE_STRIP, lanes, types);
            else if (pitch - at >= (step = 4 * lanes))
                sparse_strip(p, first, end, x, y, 4, lanes, types);
            else if (pitch - at >= (step = 2 * lanes))
                sparse_strip(p, first, end, x, y, 2, lanes, types);
            else if (pitch - at >= (step = lanes))
                sparse_strip(p, first, end, x, y, 1, lanes, types);
            else
                sparse_strip(p, first, end, x, y, 1, pitch - at, types);
        }
    }
}

static void sparse_rows(const proa_sparse_rows *p) {
    if (p->is_double && p->has_wide_indices)
        sparse_rows_of(p, (sparse_types){true, true});
    else if (p->is_double)
        sparse_rows_of(p, (sparse_types){true, false});
    else if (p->has_wide_indices)
        sparse_rows_of(p, (sparse_types){false, true});
    else
        sparse_rows_of(p, (sparse_types){false, false});
}
