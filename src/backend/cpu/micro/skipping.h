/* A product that leaves out the zeros of a, as a ReLU makes many. Each row's other elements are
 * listed, and each of those is multiplied by a row of b, four panels wide. Every product then needs
 * a load, so b is taken in blocks that stay in the first-level cache. */

enum {
    BLOCK_STEPS = 64,
    BLOCK_PANELS = PROA_SKIPPING_PANELS,
    PANEL_WIDTH = PANEL_VECTORS * LANES,
    BLOCK_WIDTH = BLOCK_PANELS * PANEL_WIDTH,
    MOST_BLOCKS = PROA_LONGEST_NARROW_ROW / BLOCK_STEPS,
    MOST_LISTED_ROWS = 96,
    MOST_LISTED = 12 << 10
};

/* Every one of them, since how a row falls into runs depends on the task that it is in. */
static int64_t count_zeros(const proa_narrowing *n, const float *row) {
    integers zeros = {0};
    for (const proa_run_of_row *run = n->runs; run < n->runs + n->run_count; run++) {
        const float *x = row + run->offset;
        int64_t left = run->count;
        for (; left >= LANES; left -= LANES, x += LANES) zeros -= load(x) == 0;
        if (left) zeros -= first_lanes(load_up_to(x, left), left, 1) == 0;
    }
    return (int64_t)sum_of_lanes(TO_FLOATS(zeros));
}

typedef struct listing {
    _Alignas(vector) float elements[MOST_LISTED + LANES];
    int32_t places[MOST_LISTED + LANES]; /* of their rows in a panel, in bytes */
    uint16_t starts[MOST_LISTED_ROWS][MOST_BLOCKS + 1];
} listing;

/* Lists rows until there is no more room. Returns how many. */
static int64_t list_rows(const proa_narrowing *n, int64_t count, const float *const *rows,
                         listing *list) {
    _Alignas(vector) float spare[PROA_LONGEST_NARROW_ROW + LANES];
    int64_t row = 0, listed = 0, length = 0;
    for (; row < proa_min(count, MOST_LISTED_ROWS) && listed + length <= MOST_LISTED; row++) {
        const float *x = join_runs(n, rows[row], spare, &length);
        uint16_t *start = list->starts[row];
        for (int64_t k = 0; k < length; k += LANES) {
            if (k % BLOCK_STEPS == 0) *start++ = (uint16_t)listed;
            vector some = load_up_to(x + k, length - k);
            int zeros = true_lanes(some == 0);
            integers order = order_with_last(zeros);
            store(list->elements + listed, reordered(some * load(n->factors + k), order));
            integers places =
                ((order & (LANES - 1)) + (int32_t)k) * (int)sizeof(float[PANEL_WIDTH]);
            memcpy(list->places + listed, &places, sizeof places);
            listed += LANES - __builtin_popcount((unsigned)zeros);
        }
        *start = (uint16_t)listed;
    }
    return row;
}

/* Adds one block's products to the sums of each row, and fetches the block at `ahead`. */
PROA_INLINE void add_block(const listing *list, int64_t rows, int64_t block,
                           const char *const panels[BLOCK_PANELS], uintptr_t ahead, float *all) {
    for (int64_t row = 0; row < rows; row++, all += BLOCK_WIDTH) {
        vector sums[ROW_VECTORS];
        PROA_UNROLL
        for (int v = 0; v < ROW_VECTORS; v++) sums[v] = block ? load(all + v * LANES) : splat(0);
        PROA_UNROLL
        for (int i = 0; i < 2 * BLOCK_PANELS; i++)
            __builtin_prefetch((const char *)((uintptr_t)panels[i / 2] + ahead +
                                              (2 * row + i % 2) % BLOCK_STEPS * PROA_CACHE_LINE),
                               0, 2);
        for (int64_t i = list->starts[row][block]; i < list->starts[row][block + 1]; i++) {
            vector element = splat(list->elements[i]);
            PROA_UNROLL
            for (int v = 0; v < ROW_VECTORS; v++) {
                const float *b = (const float *)(panels[v / PANEL_VECTORS] + list->places[i]);
                sums[v] = fused(element, load(b + v % PANEL_VECTORS * LANES), sums[v]);
            }
        }
        PROA_UNROLL
        for (int v = 0; v < ROW_VECTORS; v++) store(all + v * LANES, sums[v]);
    }
}

/* `g` is one panel, whose first column is `first` of them all. */
static void finish_listed(const proa_gemm *g, int64_t first, int64_t row, int64_t rows,
                          const float *all) {
    for (int64_t end = row + rows; row < end; row++, all += BLOCK_WIDTH) {
        vector sums[PANEL_VECTORS];
        PROA_UNROLL
        for (int v = 0; v < PANEL_VECTORS; v++)
            sums[v] = fused(load(all + v * LANES), load(g->column_scales + first + v * LANES),
                            g->bias ? load(g->bias + first + v * LANES) : splat(0));
        if (!g->bias) add_rows(sums, 1, PANEL_VECTORS, g, (const float *const *)g->c + row);
        finish_tile(sums, g, row, 1, PANEL_VECTORS);
    }
}

static void gemm_skipping(const proa_narrowing *n, const proa_gemm *g) {
    listing list;
    _Alignas(PROA_CACHE_LINE) float sums[MOST_LISTED_ROWS * BLOCK_WIDTH];
    const int64_t blocks = proa_ceil_div(g->depth, BLOCK_STEPS);
    proa_gemm panel = *g;
    panel.columns = PANEL_WIDTH;
    for (int64_t row = 0, rows; row < g->rows; row += rows) {
        int64_t left = g->rows - row;
        rows = list_rows(n, proa_ceil_div(left, proa_ceil_div(left, MOST_LISTED_ROWS)), g->a + row,
                         &list);
        for (int64_t first = 0; first < g->columns; first += BLOCK_WIDTH) {
            int64_t count = proa_min(g->columns - first, BLOCK_WIDTH) / PANEL_WIDTH;
            const char *panels[BLOCK_PANELS]; /* if there are too few, the last is repeated */
            for (int i = 0; i < BLOCK_PANELS; i++)
                panels[i] = (const char *)(g->b + (first / PANEL_WIDTH + proa_min(i, count - 1)) *
                                                      g->panel_stride);
            for (int64_t block = 0; block < blocks; block++) {
                int64_t next = block + 1 < blocks ? (block + 1) * BLOCK_STEPS * PANEL_WIDTH
                                                  : BLOCK_PANELS * g->panel_stride;
                add_block(&list, rows, block, panels, (uintptr_t)next * sizeof(float), sums);
            }
            for (int64_t at = 0; at < count * PANEL_WIDTH; at += PANEL_WIDTH) {
                panel.column = g->column + first + at;
                finish_listed(&panel, first + at, row, rows, sums + at);
            }
        }
    }
}
