#include "backend/cpu/slabs.h"

enum { BUFFER_WORDS = 16 << 10 };
enum { FEW_WORDS = 4 << 10 }; /* of b, which then shares the first-level cache with a's rows */

/* A number of rows that makes whole tiles in panels of any width. */
static int64_t tile_rows(const proa_packed *b) {
    if (b->slabs->form == PROA_CROSSED) return b->isa->crossed_rows;
    return b->slabs->form == PROA_PAIRS && proa_crosses_dot_pairs(b->isa) ? 8 : 12;
}

static int find_runs(const int64_t *offsets, int64_t count, proa_run_of_row *runs) {
    int found = 0;
    for (int64_t k = 0, end; k < count; k = end) {
        end = k + 1;
        while (end < count && offsets[end] == offsets[end - 1] + 1) end++;
        runs[found++] = (proa_run_of_row){offsets[k], end - k};
    }
    return found;
}

/* Fetches the next panel or, if b stays in cache, a share of the rows that follow these. */
static void look_ahead(const proa_product *p, proa_range rows, const proa_packed *b,
                       proa_range panels, int64_t panel, proa_gemm *g) {
    int64_t width = proa_round_up(g->columns, b->isa->lanes);
    int64_t per_word = b->slabs->form == PROA_QUADS ? 4 : 2;
    if (b->depth * b->columns > b->isa->cache_bytes / 16 * per_word)
        proa_fetch_after_panel(g, g->depth + 1, width);
    else
        proa_fetch_after_row(g, p->a[rows.first + rows.count - 1] + p->offsets[b->depth - 1],
                             per_word, panel - panels.first, panels.count);
}

/* Not inlined, so that its buffers and those of gemm_skipping are not on the stack together. */
static __attribute__((noinline)) void multiply_slab(const proa_product *p, const proa_packed *b,
                                                    int64_t index, proa_narrowing narrowing,
                                                    proa_range panels) {
    const proa_slabs *r = b->slabs;
    const proa_slab *s = &r->at[index];
    _Alignas(PROA_CACHE_LINE) float buffer[BUFFER_WORDS];
    float scales[PROA_MOST_ROWS];
    float *rows[PROA_MOST_ROWS];
    const proa_isa *isa = b->isa;
    bool is_crossed = r->form == PROA_CROSSED;
    int64_t halves_at = s->limits ? proa_round_up(s->words - 1, isa->lanes) : 0;
    /* An odd number of cache lines, so that the rows do not compete for one set. */
    int64_t pitch = is_crossed ? proa_round_up(s->words, isa->lanes)
                               : proa_round_up(s->limits ? 2 * halves_at + 1 : s->words, 16) | 16;
    int64_t tile = tile_rows(b);
    bool is_small = !is_crossed && s->words * b->columns <= FEW_WORDS;
    int64_t room = is_small ? FEW_WORDS / 2 : BUFFER_WORDS;
    proa_cut cut = proa_cut_at_most(p->rows, tile, room / pitch / tile * tile);
    uint16_t starts[PROA_MOST_ROWS + 1];
    struct proa_spill spills[BUFFER_WORDS / 4];
    proa_guard guard = {s->limits, .halves_at = halves_at, .starts = starts, .spills = spills};
    proa_point_along(buffer, pitch, proa_longest_piece(&cut), rows);
    narrowing.pairs = buffer, narrowing.pitch = pitch, narrowing.scales = scales;
    for (int64_t piece = 0; piece < cut.pieces; piece++) {
        proa_range part = proa_piece(&cut, piece);
        r->narrow(&narrowing, part.count, (const float *const *)p->a + part.first);
        if (s->limits) isa->guard_quads(&narrowing, part.count, &guard);
        proa_gemm g = proa_gemm_of(p, part, index == r->count - 1);
        g.a = (const float *const *)rows;
        g.depth = narrowing.words;
        g.row_scales = scales;
        g.guard = &guard;
        for (int64_t panel = panels.first; panel < panels.first + panels.count; panel++) {
            proa_range columns = proa_panel_columns(b, (proa_range){panel, 1});
            g.columns = columns.count;
            g.column = p->column + columns.first;
            g.b = s->panels + columns.first * s->words;
            g.column_scales =
                b->keeps_integers || !s->column_scales ? NULL : s->column_scales + columns.first;
            g.bias = index ? NULL : b->bias + columns.first;
            if (!is_crossed) look_ahead(p, part, b, panels, panel, &g);
            r->multiply(&g);
        }
    }
}

static void append_row(proa_product *to, const proa_product *from, int64_t row) {
    const proa_epilogue *e = from->epilogue;
    int64_t last = to->rows++;
    to->a[last] = from->a[row], to->c[last] = from->c[row];
    if (e->factor) to->factor[last] = from->factor[row];
    if (e->addend_before) to->addend_before[last] = from->addend_before[row];
    if (e->addend_after) to->addend_after[last] = from->addend_after[row];
}

/* Each row goes its own way, so that its bits do not depend on the task that it is in. */
static void multiply_around_zeros(const proa_product *p, const proa_packed *b, int64_t index,
                                  const proa_narrowing *narrowing, proa_range panels) {
    const proa_slab *s = &b->slabs->at[index];
    int64_t width = proa_round_up(b->columns, PROA_SKIPPING_PANELS * b->isa->panel);
    int64_t fewest_zeros = s->rows.count - s->rows.count * b->columns * 9 / 16 / width;
    proa_product parts[2], *dense = &parts[0], *sparse = &parts[1];
    for (int i = 0; i < 2; i++) {
        proa_start_product(&parts[i], p->offsets, p->epilogue);
        parts[i].column = p->column;
    }
    for (int64_t row = 0; row < p->rows; row++)
        append_row(b->isa->count_zeros(narrowing, p->a[row]) >= fewest_zeros ? sparse : dense, p,
                   row);
    if (dense->rows) multiply_slab(dense, b, index, *narrowing, panels);

    proa_range columns = proa_panel_columns(b, panels);
    proa_gemm g = proa_gemm_of(sparse, (proa_range){0, sparse->rows}, index == b->slabs->count - 1);
    g.depth = s->rows.count, g.panel_stride = b->isa->panel * s->words;
    g.columns = columns.count, g.column = p->column + columns.first;
    g.b = s->panels + columns.first * s->words;
    g.column_scales = s->column_scales + columns.first;
    g.bias = index ? NULL : b->bias + columns.first;
    b->isa->gemm_skipping(narrowing, &g);
}

proa_cut proa_cut_panels(const proa_packed *b) {
    int64_t panels = proa_panel_count(b);
    return proa_cut_at_most(panels, b->expects_zeros ? PROA_SKIPPING_PANELS : 1, panels);
}

proa_cut proa_cut_rows(const proa_packed *b, int64_t rows, int64_t granule, int64_t most) {
    if (b->slabs && b->slabs->form == PROA_CROSSED) granule = b->isa->crossed_rows;
    return proa_cut_at_most(rows, granule, most - most % granule);
}

void proa_multiply_slabs(const proa_product *product, const proa_packed *b, proa_range panels) {
    const proa_slabs *r = b->slabs;
    proa_run_of_row runs[PROA_LONGEST_NARROW_ROW];
    for (int64_t i = 0; i < r->count; i++) {
        proa_range rows = r->at[i].rows;
        proa_narrowing narrowing = {runs,
                                    find_runs(product->offsets + rows.first, rows.count, runs),
                                    r->row_scales + rows.first,
                                    r->is_exact,
                                    .words = r->at[i].words - (r->form != PROA_CROSSED),
                                    .are_unsigned = r->has_unsigned_rows};
        if (b->expects_zeros)
            multiply_around_zeros(product, b, i, &narrowing, panels);
        else
            multiply_slab(product, b, i, narrowing, panels);
    }
}
