#include "backend/cpu/slabs.h"

enum { BUFFER_WORDS = 16 << 10, TILE_ROWS = 12 /* whole tiles of every height */ };
enum { FEW_WORDS = 4 << 10 }; /* of b, which then shares the first-level cache with a's rows */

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
    if (b->depth * b->columns > b->isa->cache_bytes / 16 * per_word) {
        g->ahead = (uintptr_t)(g->b + (g->depth + 1) * width);
        g->ahead_share = (uintptr_t)proa_ceil_div(width * (int64_t)sizeof(float), g->rows);
        return;
    }
    g->ahead_share = (uintptr_t)proa_ceil_div(per_word * (int64_t)sizeof(float), panels.count);
    g->ahead = (uintptr_t)(p->a[rows.first + rows.count - 1] + p->offsets[b->depth - 1] + 1) +
               g->ahead_share * (uintptr_t)((panel - panels.first) * g->rows * g->depth);
}

static void multiply_slab(const proa_product *p, const proa_packed *b, int64_t index,
                          proa_range panels) {
    const proa_slabs *r = b->slabs;
    const proa_slab *s = &r->at[index];
    _Alignas(PROA_CACHE_LINE) float buffer[BUFFER_WORDS];
    float scales[PROA_MOST_ROWS];
    const float *rows[PROA_MOST_ROWS];
    proa_run_of_row runs[PROA_LONGEST_NARROW_ROW];
    const proa_isa *isa = b->isa;
    bool is_crossed = r->form == PROA_CROSSED;
    int64_t halves_at = s->limits ? proa_round_up(s->words - 1, isa->lanes) : 0;
    /* An odd number of cache lines, so that the rows do not compete for one set. */
    int64_t pitch = is_crossed ? s->words - 1 + isa->lanes
                               : proa_round_up(s->limits ? 2 * halves_at + 1 : s->words, 16) | 16;
    int64_t tile = is_crossed ? PROA_CROSSED_ROWS : TILE_ROWS;
    bool is_small = !is_crossed && s->words * b->columns <= FEW_WORDS;
    int64_t room = is_small ? FEW_WORDS / 2 : BUFFER_WORDS;
    proa_cut cut = proa_cut_at_most(p->rows, tile, room / pitch / tile * tile);
    uint16_t starts[PROA_MOST_ROWS + 1];
    struct proa_spill spills[BUFFER_WORDS / 4];
    proa_guard guard = {s->limits, .halves_at = halves_at, .starts = starts, .spills = spills};
    for (int64_t i = 0; i < proa_longest_piece(&cut); i++) rows[i] = buffer + i * pitch;
    proa_narrowing narrowing = {.runs = runs,
                                .run_count =
                                    find_runs(p->offsets + s->rows.first, s->rows.count, runs),
                                .factors = r->row_scales + s->rows.first,
                                .words = s->words - !is_crossed,
                                .is_exact = r->is_exact,
                                .pairs = buffer,
                                .pitch = pitch,
                                .scales = scales};
    for (int64_t piece = 0; piece < cut.pieces; piece++) {
        proa_range part = proa_piece(&cut, piece);
        r->narrow(&narrowing, part.count, (const float *const *)p->a + part.first);
        if (s->limits) isa->guard_quads(&narrowing, part.count, &guard);
        proa_gemm g = proa_gemm_of(p, part, index == r->count - 1);
        g.a = rows;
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
            look_ahead(p, part, b, panels, panel, &g);
            r->multiply(&g);
        }
    }
}

proa_cut proa_cut_rows(const proa_packed *b, int64_t rows, int64_t granule, int64_t most) {
    if (b->slabs && b->slabs->form == PROA_CROSSED) granule = PROA_CROSSED_ROWS;
    return proa_cut_at_most(rows, granule, most - most % granule);
}

void proa_multiply_slabs(const proa_product *product, const proa_packed *b, proa_range panels) {
    for (int64_t i = 0; i < b->slabs->count; i++) multiply_slab(product, b, i, panels);
}
