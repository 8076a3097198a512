/* A group computes one tile of a product, from one split of its depth.
 *
 * The depth goes by in slabs of 16 terms. In shared memory a slab is four quads for each row of the
 * tile and then for each column, and STAGES steps are on their way there at once. The group's warps
 * form SLICES teams, each of which takes one slab of a step; their sums are added at the end.
 *
 * A warp is 8 lanes down and 4 across. A lane has every eighth row, and runs of four columns in
 * every sixteen, whether it multiplies with its own arithmetic or on tensor cores. */
#define TILE_ROWS (WARPS_DOWN * 8 * OWN_ROWS)
#define TILE_COLUMNS (WARPS_ACROSS * 4 * OWN_COLUMNS)
#define SLAB_QUADS (4 * (TILE_ROWS + TILE_COLUMNS))
#define TEAM (THREADS / SLICES)
#define ROW_FETCHES (4 * TILE_ROWS / TEAM)
#define COLUMN_FETCHES ((4 * TILE_COLUMNS + TEAM - 1) / TEAM)
#define KEPT_ROWS (OWN_ROWS / SLICES)
#define RUN_COLUMN(j) ((j) / 4 * 16 + (j) % 4)

/* The quads of a row or column are shuffled so that those which a warp reads are in different
 * banks. */
#define ROW_QUAD(row, quad) (4 * (row) + ((quad) ^ ((row) >> 1 & 3)))
#define COLUMN_QUAD(column, quad) (4 * (TILE_ROWS + (column)) + ((quad) ^ ((column) >> 2 & 3)))

/* Where a thread's fetches go. Constants cost nothing if they are added last, to a pointer. */
#define ROW_PLACE(f) ((next + ROW_QUAD(line, quad)) + (f)*TEAM)
#define COLUMN_PLACE(f)                                                                            \
    ((next + COLUMN_QUAD(line + (f) % 2 * (TEAM / 4), quad)) + (f) / 2 * 2 * TEAM)

/* A packed quad goes straight to shared memory where the chip can do that. Any other is held in
 * registers while a step is computed. What is not inside is zeros. */
#if HAS_PTX && COPIES_AHEAD
#define START_COPY(level, to, held, x, offset, is_inside)                                          \
    asm volatile("cp.async." level ".shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(            \
                     (u32)__cvta_generic_to_shared(to)),                                           \
                 "l"(__cvta_generic_to_global(x + offset)), "r"(is_inside ? 16 : 0)                \
                 : "memory")
#define END_STEP asm volatile("cp.async.commit_group;" ::: "memory")
#define AWAIT_ALL_BUT(steps) asm volatile("cp.async.wait_group %0;" ::"n"(steps) : "memory")
#define HOLDS_PACKED 0
#else
#define START_COPY(level, to, held, x, offset, is_inside)                                          \
    do {                                                                                           \
        EACH (lane, 4) held.lanes[lane] = 0;                                                       \
        if (is_inside) held = *(GLOBAL const f32_quad *)(x + offset);                              \
    } while (0)
#define END_STEP
#define AWAIT_ALL_BUT(steps)
#define HOLDS_PACKED 1
#endif

/* Windows overlap, so their cells are worth keeping in the first cache. */
#if IS_CONV && TAPS > 1 && !SPREADS
#define ROW_LEVEL "ca"
#else
#define ROW_LEVEL "cg"
#endif

/* Declares the index `in` of term k of a row, and `is_inside`. A convolution's terms are its taps,
 * each with all the `inputs` of a group. */
#if IS_CONV && !SPREADS
#define FIND_TERM(at, k)                                                                           \
    int tap = TAPS > 1 ? DIVIDE(k, inputs) : 0,                                                    \
        in[RANK] = {at[0], batch * inputs + (k)-tap * inputs};                                     \
    bool is_inside = (k) < depth;                                                                  \
    FIND_CELL(in, is_inside, at, tap, RANK - 2)
#else
#define FIND_TERM(at, k)                                                                           \
    int in[RANK];                                                                                  \
    EACH (axis, RANK) in[axis] = axis == (IS_CONV ? 1 : RANK - 1) ? (k) : at[axis];                \
    bool is_inside = (k) < depth
#endif

/* Storing sums from where they are would tie them to adjacent registers, at the cost of many moves
 * in the main loop. */
#define COPY_OF(sum) (sum + 0.0f)

KERNEL {
    ENTER;
    SHARED f32_quad slabs[STAGES * SLICES * SLAB_QUADS];
    int band = DIVIDE(GROUP_X, column_tiles), batch = DIVIDE(band, row_tiles);
    int first_column = (GROUP_X - band * column_tiles) * TILE_COLUMNS;
    int first_row = (band - batch * row_tiles) * TILE_ROWS;
    int slab_count = (depth + 15) >> 4, first_step = GROUP_Y * split_steps;
    int steps = LESSER(split_steps, (slab_count + SLICES - 1) / SLICES - first_step);

    /* What this thread fetches. Past an edge of the matrix, it is the last row or column again. */
    int slice = SLICES > 1 ? (u32)THREAD / TEAM : 0;
    int line = (u32)THREAD % TEAM / 4, quad = (u32)THREAD % 4;
    int row_at[ROW_FETCHES][RANK] = {{0}};
    EACH (f, ROW_FETCHES) {
        AT_ROW(row_at[f], batch, LESSER(first_row + line + f * (TEAM / 4), rows_count - 1));
    }

    /* What it computes. Without tensor cores, lanes that read the same quad are made neighbours,
     * which halves the time that the read takes. */
    int warp = (u32)THREAD % TEAM / 32;
    int down = USES_TENSOR_CORES ? THREAD >> 2 & 7 : (THREAD >> 1 & 1) | (THREAD >> 2 & 6);
    int across = USES_TENSOR_CORES ? THREAD & 3 : (THREAD & 1) | (THREAD >> 1 & 2);
    int warp_row = (u32)warp / WARPS_ACROSS * (8 * OWN_ROWS), own_row = warp_row + down;
    int warp_column = (u32)warp % WARPS_ACROSS * (4 * OWN_COLUMNS);
    f32 sums[OWN_ROWS][OWN_COLUMNS] = {{0}};
#if USES_TENSOR_CORES
    DECLARE_FRAGMENTS;
#endif

    int filling = 0;
    UNROLL_BY(1)
    for (int step = 1 - STAGES; step < steps; step++) {
        int emptying = filling + 1 == STAGES ? 0 : filling + 1;
        LOCAL f32_quad *next = slabs + (filling * SLICES + slice) * SLAB_QUADS;
        int ready = (emptying * SLICES + slice) * SLAB_QUADS;
        AWAIT_ALL_BUT(STAGES - 2);
        BARRIER;

        f32_quad held_rows[ROW_FETCHES], held_columns[COLUMN_FETCHES];
        bool fetches = step + STAGES - 1 < steps;
        if (fetches) {
            int slab = (first_step + step + STAGES - 1) * SLICES + slice, k = 16 * slab + 4 * quad;
            EACH (f, ROW_FETCHES) {
#if x_is_packed
                FIND_TERM(row_at[f], k);
                START_COPY(ROW_LEVEL, ROW_PLACE(f), held_rows[f], x, x_offset(in, 0), is_inside);
#else
                EACH (lane, 4) {
                    FIND_TERM(row_at[f], k + lane);
                    held_rows[f].lanes[lane] = is_inside ? x[x_offset(in, 0)] : 0;
                }
#endif
            }
            EACH (f, COLUMN_FETCHES) {
                int own = line + f * (TEAM / 4), column = LESSER(first_column + own, columns - 1);
                if (4 * TILE_COLUMNS < TEAM && own >= TILE_COLUMNS) break;
#if HAS_WEIGHTS /* they are [group][slab][column][16] */
                int offset = (((IS_CONV ? batch * slab_count : 0) + slab) * columns + column) * 16 +
                             4 * quad;
                bool is_inside = slab < slab_count;
#else
                int in[RANK];
                EACH (axis, RANK)
                    in[axis] = axis == RANK - 1 ? column : axis == RANK - 2 ? k : row_at[0][axis];
                int offset = w_offset(in, 0);
                bool is_inside = k < depth;
#endif
#if w_is_packed
                START_COPY("cg", COLUMN_PLACE(f), held_columns[f], w, offset, is_inside);
#else
                EACH (lane, 4)
                    held_columns[f].lanes[lane] = k + lane < depth ? w[w_offset(in, lane)] : 0;
#endif
            }
        }
        END_STEP;

        if (step >= 0) {
#if USES_TENSOR_CORES
            /* The order of a fragment's columns is free, and is chosen to give a lane its runs. */
#define ROW_BLOCKS(l)                                                                              \
    ((slabs + ready + ROW_QUAD(warp_row + (l) % 16, 2 * part + (l) / 16)) + 32 * i)
#define COLUMN_BLOCKS(l)                                                                           \
    ((slabs + ready + COLUMN_QUAD(warp_column + (l) % 8 / 2 * 4 + (l) % 2, (l) / 8)) +             \
     4 * RUN_COLUMN(j))
            u32 a[2][OWN_ROWS / 2][4], b[4];
            EACH (part, 2)
                EACH (block, OWN_ROWS / 2) {
                    int i = 2 * block;
                    LOAD_BLOCKS(a[part][block], ROW_BLOCKS);
                    EACH (word, 4) a[part][block][word] = to_tf32(a[part][block][word]);
                }
            EACH (pair, OWN_COLUMNS / 2) {
                int j = 2 * pair;
                LOAD_BLOCKS(b, COLUMN_BLOCKS);
                if (!HAS_WEIGHTS)
                    EACH (word, 4) b[word] = to_tf32(b[word]);
                EACH (part, 2)
                    EACH (block, OWN_ROWS / 2) {
                        int i = 2 * block;
                        MULTIPLY_FRAGMENTS(sums[i][j], sums[i][j + 1], sums[i + 1][j],
                                           sums[i + 1][j + 1], a[part][block], (b + 2 * part));
                    }
            }
#else
            int first_a = ready + ROW_QUAD(own_row, 0);
            int first_b = ready + COLUMN_QUAD(warp_column + 4 * across, 0);
            EACH (part, 4) {
                f32_quad a[OWN_ROWS];
                EACH (i, OWN_ROWS) a[i] = (slabs + (first_a ^ part))[32 * i];
                EACH (j, OWN_COLUMNS) {
                    f32_quad b = (slabs + (first_b ^ part))[4 * RUN_COLUMN(j)];
                    EACH (lane, 4)
                        EACH (i, OWN_ROWS)
                            sums[i][j] = fma(a[i].lanes[lane], b.lanes[lane], sums[i][j]);
                }
            }
#endif
        }

        if (fetches && (HOLDS_PACKED || !x_is_packed))
            EACH (f, ROW_FETCHES) *ROW_PLACE(f) = held_rows[f];
        if (fetches && (HOLDS_PACKED || !w_is_packed) &&
            (4 * TILE_COLUMNS >= TEAM || line < TILE_COLUMNS))
            EACH (f, COLUMN_FETCHES) *COLUMN_PLACE(f) = held_columns[f];
        filling = emptying;
    }

#if SLICES > 1 /* each team adds up some of the rows */
#define POSTED(team, i, run)                                                                       \
    slabs[(((team)*OWN_ROWS + (i)) * (OWN_COLUMNS / 4) + run) * TEAM + (u32)THREAD % TEAM]
    BARRIER;
    EACH (i, OWN_ROWS)
        EACH (run, OWN_COLUMNS / 4) {
            f32_quad part;
            EACH (lane, 4) part.lanes[lane] = COPY_OF(sums[i][4 * run + lane]);
            POSTED(slice, i, run) = part;
        }
    BARRIER;
    EACH (i, KEPT_ROWS)
        EACH (run, OWN_COLUMNS / 4)
            EACH (team, SLICES) {
                f32_quad part = POSTED(team, slice * KEPT_ROWS + i, run);
                EACH (lane, 4)
                    sums[i][4 * run + lane] =
                        (team ? sums[i][4 * run + lane] : 0) + part.lanes[lane];
            }
#endif

    first_row += own_row + 8 * KEPT_ROWS * slice;
    first_column += warp_column + 4 * across;
    if (splits > 1) {
        EACH (i, KEPT_ROWS)
            EACH (run, OWN_COLUMNS / 4) {
                int row = first_row + 8 * i, column = first_column + 16 * run;
                f32_quad part;
                EACH (lane, 4) part.lanes[lane] = COPY_OF(sums[i][4 * run + lane]);
                if (row < rows_count && column < columns)
                    PARTIAL(GROUP_Y, batch, row, column >> 2) = part;
            }
        return;
    }
    EACH (i, KEPT_ROWS) {
        int row = first_row + 8 * i, at[RANK] = {0};
        AT_ROW(at, batch, LESSER(row, rows_count - 1));
        if (!HAS_BIAS)
            EACH (j, OWN_COLUMNS) sums[i][j] = COPY_OF(sums[i][j]);
        EACH (run, OWN_COLUMNS / 4)
            FINISH_QUAD(sums[i] + 4 * run, at, row < rows_count, batch, first_column + 16 * run);
    }
}
