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

/* For one column. Several sums, so that each need not wait for the last. */
#define SPARSE_DOT(name, type)                                                                     \
    PROA_INLINE type name(const proa_sparse_rows *p, int64_t i, int64_t end, sparse_types types) { \
        const type *values = p->values, *x = p->x;                                                 \
        type even = 0, odd = 0;                                                                    \
        for (; i + 2 <= end; i += 2) {                                                             \
            even += values[i] * x[index_at(p->columns, i, types)];                                 \
            odd += values[i + 1] * x[index_at(p->columns, i + 1, types)];                          \
        }                                                                                          \
        return (i < end ? even + values[i] * x[index_at(p->columns, i, types)] : even) + odd;      \
    }
SPARSE_DOT(dot_floats, float)
SPARSE_DOT(dot_doubles, double)

PROA_INLINE void sparse_rows_of(const proa_sparse_rows *given, sparse_types types) {
    const proa_sparse_rows copy = *given, *p = &copy; /* which no store can change */
    int64_t pitch = p->width << types.is_double, lanes = LANES;
    for (int64_t row = p->first_row; row < p->end_row; row++) {
        int64_t first = index_at(p->starts, row, types), end = index_at(p->starts, row + 1, types);
        if (p->width == 1) {
            if (types.is_double)
                ((double *)p->y)[row] = dot_doubles(p, first, end, types);
            else
                ((float *)p->y)[row] = dot_floats(p, first, end, types);
            continue;
        }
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
