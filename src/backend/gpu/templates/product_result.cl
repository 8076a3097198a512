/* A convolution or a matmul, as `batches` of matrices that are [rows, depth] by [depth, columns].
 * These say where the sums go. */
#define COLUMN_QUADS ((columns + 3) >> 2)

/* When the depth is split, each split's sums are [batch][row][quad] in the scratch. */
#define PARTIAL(split, batch, row, quad)                                                           \
    ((GLOBAL f32_quad *)                                                                           \
         partials)[(((split)*batch_count + batch) * rows_count + row) * COLUMN_QUADS + (quad)]

/* The result's index for a row, but for its column. The batches of a convolution are its groups. */
#if IS_CONV
#define AT_ROW(at, batch, row) rows_index(at, row)
#else
#define AT_ROW(at, batch, row)                                                                     \
    batches_index(at, batch);                                                                      \
    rows_index(at, row)
#endif

/* A transposed convolution whose windows do not overlap has a row for each input pixel, and a
 * column for each tap and channel. */
#if SPREADS
#define AT_COLUMN(to, batch, column)                                                               \
    const int size[] = SIZES;                                                                      \
    u32 tap = DIVIDE(column, channels);                                                            \
    to[1] = column - tap * channels;                                                               \
    EACH (back, RANK - 2) {                                                                        \
        to[RANK - 1 - back] =                                                                      \
            to[RANK - 1 - back] * size[RANK - 3 - back] + tap % size[RANK - 3 - back];             \
        tap /= size[RANK - 3 - back];                                                              \
    }
#else
#define AT_COLUMN(to, batch, column)                                                               \
    to[IS_CONV ? 1 : RANK - 1] = (IS_CONV ? batch * columns : 0) + column
#endif

/* Runs the epilogue on four columns. Only the store depends on the edges, so that the loads of many
 * quads can overlap. */
#define FINISH_QUAD(sums, at, is_row, batch, first_column)                                         \
    EACH (part, 4 / LANES) {                                                                       \
        int column = LESSER(first_column + part, columns - LANES), to[RANK];                       \
        if (MAY_FAIL && first_column + part >= columns) break;                                     \
        EACH (axis, RANK) to[axis] = at[axis];                                                     \
        AT_COLUMN(to, batch, column);                                                              \
        FINISH(((sums) + part), to);                                                               \
        EACH (lane, LANES) SETTLE((sums)[part + lane]);                                            \
        if (is_row && first_column + part < columns) STORE(y, (sums) + part, to);                  \
    }
