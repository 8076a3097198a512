/* Transposing, in tiles of 4 by 4. The last along each side overlaps the one before. */

typedef float quad __attribute__((vector_size(4 * sizeof(float)), aligned(4), may_alias));

#ifdef __clang__
#define MIX(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define MIX(a, b, ...)                                                                             \
    __builtin_shuffle(a, b, (int32_t __attribute__((vector_size(16)))){__VA_ARGS__})
#endif

PROA_INLINE void transpose_tile(const float *from, int64_t from_stride, float *to,
                                int64_t to_stride) {
    quad rows[4];
    PROA_UNROLL
    for (int i = 0; i < 4; i++) rows[i] = *(const quad *)(from + i * from_stride);
    quad left[] = {MIX(rows[0], rows[1], 0, 4, 1, 5), MIX(rows[2], rows[3], 0, 4, 1, 5)};
    quad right[] = {MIX(rows[0], rows[1], 2, 6, 3, 7), MIX(rows[2], rows[3], 2, 6, 3, 7)};
    *(quad *)to = MIX(left[0], left[1], 0, 1, 4, 5);
    *(quad *)(to + to_stride) = MIX(left[0], left[1], 2, 3, 6, 7);
    *(quad *)(to + 2 * to_stride) = MIX(right[0], right[1], 0, 1, 4, 5);
    *(quad *)(to + 3 * to_stride) = MIX(right[0], right[1], 2, 3, 6, 7);
}

static void transpose(int64_t rows, int64_t columns, const float *from, int64_t from_stride,
                      float *to, int64_t to_stride) {
    for (int64_t band = 0; band < columns;
         band += LINE) { /* whole lines are read, and few are open for writing */
        for (int64_t i = 0; i < rows; i += 4) {
            for (int64_t j = band; j < proa_min(band + LINE, columns); j += 4) {
                int64_t row = proa_min(i, rows - 4), column = proa_min(j, columns - 4);
                transpose_tile(from + row * from_stride + column, from_stride,
                               to + column * to_stride + row, to_stride);
            }
        }
    }
}
