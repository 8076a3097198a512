/* Transposing, in square tiles. The last along each side overlaps the one before. */

typedef uint8_t tile_row __attribute__((vector_size(PROA_TILE_BYTES), aligned(1), may_alias));

#define ROW_OF(type) type __attribute__((vector_size(PROA_TILE_BYTES)))
#ifdef __clang__
#define MIX(type, a, b, ...)                                                                       \
    (tile_row) __builtin_shufflevector((ROW_OF(type))(a), (ROW_OF(type))(b), __VA_ARGS__)
#else
#define MIX(type, a, b, ...)                                                                       \
    (tile_row) __builtin_shuffle((ROW_OF(type))(a), (ROW_OF(type))(b), (ROW_OF(type)){__VA_ARGS__})
#endif

/* Two rows' elements, taken in turn. */
PROA_INLINE void interleave(int size, tile_row a, tile_row b, tile_row out[2]) {
    if (size == 1) {
        out[0] = MIX(uint8_t, a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
        out[1] = MIX(uint8_t, a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
    } else if (size == 2) {
        out[0] = MIX(uint16_t, a, b, 0, 8, 1, 9, 2, 10, 3, 11);
        out[1] = MIX(uint16_t, a, b, 4, 12, 5, 13, 6, 14, 7, 15);
    } else if (size == 4) {
        out[0] = MIX(uint32_t, a, b, 0, 4, 1, 5);
        out[1] = MIX(uint32_t, a, b, 2, 6, 3, 7);
    } else {
        out[0] = MIX(uint64_t, a, b, 0, 2);
        out[1] = MIX(uint64_t, a, b, 1, 3);
    }
}

/* Each round moves the top bit of an element's place to the bottom. Strides count bytes. */
PROA_INLINE void transpose_tile(int size, const char *from, int64_t from_stride, char *to,
                                int64_t to_stride) {
    const int side = PROA_TILE_BYTES / size, rounds = __builtin_ctz((unsigned)side);
    tile_row rows[2][PROA_TILE_BYTES];
    PROA_UNROLL
    for (int i = 0; i < side; i++) rows[0][i] = *(const tile_row *)(from + i * from_stride);
    PROA_UNROLL
    for (int round = 0; round < rounds; round++) {
        PROA_UNROLL
        for (int i = 0; i < side / 2; i++)
            interleave(size, rows[round % 2][i], rows[round % 2][i + side / 2],
                       &rows[1 - round % 2][2 * i]);
    }
    PROA_UNROLL
    for (int i = 0; i < side; i++) *(tile_row *)(to + i * to_stride) = rows[rounds % 2][i];
}

/* In bands, so that whole lines are read, and few are open for writing. */
PROA_INLINE void transpose_bands(int size, int64_t rows, int64_t columns, const char *from,
                                 int64_t from_stride, char *to, int64_t to_stride) {
    const int64_t side = PROA_TILE_BYTES / size, width = PROA_CACHE_LINE / size;
    for (int64_t band = 0; band < columns; band += width)
        for (int64_t i = 0; i < rows; i += side)
            for (int64_t j = band; j < proa_min(band + width, columns); j += side) {
                int64_t row = proa_min(i, rows - side), column = proa_min(j, columns - side);
                transpose_tile(size, from + (row * from_stride + column) * size, from_stride * size,
                               to + (column * to_stride + row) * size, to_stride * size);
            }
}

static void transpose(int64_t size, int64_t rows, int64_t columns, const void *from,
                      int64_t from_stride, void *to, int64_t to_stride) {
    switch (size) {
    case 1: transpose_bands(1, rows, columns, from, from_stride, to, to_stride); break;
    case 2: transpose_bands(2, rows, columns, from, from_stride, to, to_stride); break;
    case 4: transpose_bands(4, rows, columns, from, from_stride, to, to_stride); break;
    default: transpose_bands(8, rows, columns, from, from_stride, to, to_stride); break;
    }
}

static void interleave_floats(int64_t count, const float *x, const float *y, float *to) {
    enum { SIDE = PROA_TILE_BYTES / sizeof(float) };
    int64_t i = 0;
    for (; i + SIDE <= count; i += SIDE)
        interleave(sizeof(float), *(const tile_row *)(x + i), *(const tile_row *)(y + i),
                   (tile_row *)(to + 2 * i));
    for (; i < count; i++) {
        memcpy(to + 2 * i, x + i, sizeof(float));
        memcpy(to + 2 * i + 1, y + i, sizeof(float));
    }
}
