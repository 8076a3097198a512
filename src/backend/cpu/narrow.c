#include "backend/cpu/narrow.h"

#include "backend/cpu/crossed.h"
#include "base/numbers.h"
#include "ops/math.h"

#include <math.h>
#include <string.h>

enum { BUFFER_WORDS = 16 << 10, TILE_ROWS = 12 /* whole tiles of every height */ };
enum { FEW_WORDS = 4 << 10 }; /* of b, which then shares the first-level cache with a's rows */

typedef proa_slab slab;
typedef proa_sizes sizes;

typedef enum form { PLAIN, CROSSED, PAIRS, QUADS } form;

struct proa_narrowed {
    form form;
    bool is_exact;
    float *row_scales; /* of b, and so the factors of a's elements */
    int64_t slab_count;
    void (*narrow)(const proa_narrowing *narrowing, int64_t count, const float *const *rows);
    void (*multiply)(const proa_gemm *gemm);
    slab slabs[];
};

/* ---- Choosing ---- */

static bool rounds(const proa_node *node) {
    for (int i = 0; node->chain && i < node->chain->length; i++) {
        const proa_instruction *code = &node->chain->code[i];
        bool is_step = code->primitive == PROA_FLOOR || code->primitive == PROA_CEIL ||
                       code->primitive == PROA_ROUND || code->primitive == PROA_TRUNC;
        if (is_step && proa_is_float(code->from)) return true;
    }
    return false;
}

/* Whether a layer leads, by way of floats, to something that is rounded, such as the length of a
 * sound. A small error may move that by a whole step. */
static bool is_sensitive(proa_store *store, const proa_node *layer) {
    const proa_node *last = NULL;
    int ids = 0;
    for (const proa_node *node = layer; node; node = node->next) {
        if (rounds(node)) last = node;
        for (int i = 0; i < node->result_count; i++)
            ids = (int)proa_max(ids, node->results[i]->id + 1);
    }
    if (!last) return false;
    bool *is_reached = PROA_NEW(&store->drafts, bool, (size_t)ids);
    for (const proa_node *node = layer; is_reached && node != last->next; node = node->next) {
        bool follows = node == layer;
        for (int i = 0; i < node->operand_count; i++)
            follows |= node->operands[i]->id < ids && is_reached[node->operands[i]->id];
        if (follows && rounds(node)) return true;
        for (int i = 0; i < node->result_count; i++)
            is_reached[node->results[i]->id] =
                follows && proa_is_float(node->results[i]->type.dtype);
    }
    return !is_reached;
}

/* The costs are of a row's products, and then of narrowing it and scaling its sums, in cycles with
 * 8 lanes. Only the fixed cost stays the same with more or fewer. */
static form best_form(proa_preparation *preparation, int64_t depth, int64_t columns,
                      bool fits_bytes) {
    const proa_node *node = preparation->node;
    const proa_isa *isa = proa_isa_of(node);
    bool is_exact = proa_is_exact(node);
    int64_t size = depth * columns, plain = size / 16;
    int64_t rest = depth * 2 / 5 + columns / 3 + 20 * isa->lanes / 8;
    int64_t pairs = size / 27 + rest,
            quads = isa->guard_quads ? size / 34 + rest * 3 / 2 + 20 : size / 54 + rest;
    if (!isa->gemm_pairs || !(is_exact || node->results[0]->type.place->is_fast)) pairs = plain;
    if (isa->gemm_quads && is_exact && fits_bytes && quads < proa_min(pairs, plain)) return QUADS;
    if (is_exact ? pairs < plain
                 : pairs + pairs / 16 < plain && !is_sensitive(preparation->store, node))
        return PAIRS;
    return !is_exact && proa_is_worth_crossing(node, depth, columns) ? CROSSED : PLAIN;
}

proa_packed proa_start_weights(proa_preparation *preparation, int64_t depth, int64_t columns,
                               bool rows_are_adjacent) {
    const proa_node *node = preparation->node;
    /* An exact product's form waits for its weights. */
    if (!rows_are_adjacent ||
        (!proa_is_exact(node) && best_form(preparation, depth, columns, true) == PLAIN))
        return proa_packed_in_store(preparation, depth, columns);
    const proa_isa *isa = proa_isa_of(node);
    float *memory =
        PROA_NEW(&preparation->store->drafts, float, (size_t)proa_packed_size(isa, depth, columns));
    if (!memory) return (proa_packed){0};
    proa_packed b = proa_packed_at(isa, depth, columns, memory);
    b.is_draft = true;
    return b;
}

/* ---- Scaling ---- */

/* Calls for each row of each panel; `x` then has `width` elements, from column `first` on. */
#define EACH_PANEL_ROW(b, rows, k, x, first, width)                                                \
    for (int64_t first = 0, width; first < (b)->columns; first += width)                           \
        for (float *x = proa_packed_column(b, first, &width) + (rows).first * width, *once = x;    \
             once; once = NULL)                                                                    \
            for (int64_t k = (rows).first; k < (rows).first + (rows).count; k++, x += width)

/* 0 for what is next to nothing. */
static float size_of(float sum_of_squares, int64_t count) {
    float mean = sum_of_squares / (float)count;
    return mean < PROA_SMALLEST_SIZE * PROA_SMALLEST_SIZE ? 0 : sqrtf(mean);
}

static float inverse(float size) {
    return size ? 1 / size : 0;
}

/* Finds sizes such that b[k][j] / (of_rows[k] * of_columns[j]) is about 1. Returns false if that
 * would hide something: a sparse matrix, such as a bank of filters, must keep small sums small. */
static bool measure(const proa_packed *b, const sizes *s, float *work) {
    int64_t width = proa_round_up(b->columns, b->isa->lanes), tiny = 0, live = 0;
    proa_range all = {0, b->depth};
    EACH_PANEL_ROW (b, all, k, x, first, count)
        for (int64_t j = 0; j < count; j++) s->of_columns[first + j] += x[j] * x[j];
    for (int64_t j = 0; j < width; j++) {
        if (!isfinite(s->of_columns[j])) return false;
        work[j] = inverse(s->of_columns[j] = size_of(s->of_columns[j], b->depth));
        live += work[j] != 0;
    }
    float *squares = work + width;
    EACH_PANEL_ROW (b, all, k, x, first, count) {
        float sums[4] = {0};
        for (int64_t j = 0; j < count; j += 4)
            for (int i = 0; i < 4; i++) {
                float y = x[j + i] * work[first + j + i];
                sums[i] += y * y;
            }
        squares[k] += (sums[0] + sums[1]) + (sums[2] + sums[3]);
    }
    for (int64_t k = 0; k < b->depth; k++) s->of_rows[k] = size_of(squares[k], proa_max(live, 1));
    EACH_PANEL_ROW (b, all, k, x, first, count) {
        int few = 0;
        for (int64_t j = 0; j < count; j++)
            few += 64 * fabsf(x[j]) < s->of_rows[k] * s->of_columns[first + j];
        tiny += few;
    }
    return 4 * tiny < live * b->depth;
}

/* ---- Narrowing b ---- */

/* As far as lets no sum overflow, with a margin for rounding. */
static void stretch_columns(const proa_packed *b, const sizes *s, const slab *to, float *factors) {
    int64_t width = proa_round_up(b->columns, b->isa->lanes);
    float *squares = factors + width, *largest = squares + width;
    memset(squares, 0, 2 * (size_t)width * sizeof(float));
    EACH_PANEL_ROW (b, to->rows, k, x, first, count) {
        float factor = inverse(s->of_rows[k]);
        for (int64_t j = 0; j < count; j++) {
            float y = fabsf(x[j] * factors[first + j] * factor);
            squares[first + j] += y * y;
            largest[first + j] = y > largest[first + j] ? y : largest[first + j];
        }
    }
    for (int64_t j = 0; j < width; j++) {
        float stretch = fminf(fminf(0x1p30f, 0x1.fcp30f / PROA_NARROW_LENGTH / sqrtf(squares[j])),
                              PROA_NARROW_LENGTH * 0.5f / largest[j]);
        factors[j] *= stretch;
        to->column_scales[j] /= stretch;
    }
}

typedef int16_t __attribute__((may_alias)) half;

enum { WIDEST_PANEL = 64 };

static void add_crossed_terms(float *panel, int64_t words, int64_t width) {
    uint32_t totals[WIDEST_PANEL] = {0};
    for (const half *y = (half *)panel; y < (half *)(panel + words * width); y += 4 * width)
        for (int64_t j = 0; j < width; j++)
            totals[j] -=
                (uint32_t)(y[2 * j] * y[2 * (width + j)] + y[2 * j + 1] * y[2 * (width + j) + 1]);
    memcpy(panel + words * width, totals, (size_t)width * sizeof *totals);
}

static bool narrow_slab(proa_store *store, const proa_packed *b, const sizes *s, bool stretches,
                        slab *to, float *factors) {
    int64_t width = proa_round_up(b->columns, b->isa->lanes);
    to->words = proa_round_up(to->rows.count, 4) / 2 + 1;
    to->panels = proa_store_allocate(store, (size_t)((to->words + 1) * width) * sizeof(float));
    if (!to->panels) return false;
    to->column_scales = to->panels + to->words * width;
    for (int64_t j = 0; j < width; j++)
        factors[j] = inverse(to->column_scales[j] = s->of_columns[j]);
    if (stretches) stretch_columns(b, s, to, factors);
    EACH_PANEL_ROW (b, to->rows, k, x, first, count) {
        int64_t place = k - to->rows.first, pairs = to->words - 1, is_high = place >= pairs;
        float *panel = to->panels + first * to->words;
        half *y = (half *)(panel + (place - is_high * pairs) * count);
        float factor = inverse(s->of_rows[k]);
        for (int64_t j = 0; j < count; j++)
            y[2 * j + is_high] = (half)proa_bits_of(x[j] * factors[first + j] * factor + 0x1.8p23f);
        if (place == to->rows.count - 1) add_crossed_terms(panel, pairs, count);
    }
    return true;
}

static bool fits_bytes(const proa_packed *b) {
    int misfits = 0;
    EACH_PANEL_ROW (b, ((proa_range){0, b->depth}), k, x, first, count)
        for (int64_t j = 0; j < count; j++) misfits |= fabsf(x[j] + 0.5f) > 128;
    return !misfits;
}

static bool find_limits(proa_store *store, const proa_packed *b, slab *to) {
    int64_t count = PROA_CHUNK_SIZES * proa_round_up(to->words - 1, b->isa->lanes);
    if (!(to->limits = proa_store_allocate(store, (size_t)count * sizeof(int32_t)))) return false;
    for (int64_t first = 0, width; first < b->columns; first += width) {
        proa_packed_column(b, first, &width);
        b->isa->measure_quads(to->panels + first * to->words, to->words - 1, width, to->limits);
    }
    for (int64_t i = 0; i < count; i++)
        to->limits[i] = INT16_MAX * INT16_MAX / (int32_t)proa_max(to->limits[i], 1);
    return true;
}

static bool quad_slab(proa_store *store, const proa_packed *b, slab *to) {
    int64_t width = proa_round_up(b->columns, b->isa->lanes),
            quads = proa_round_up(to->rows.count, 8) / 4;
    to->words = quads + 1;
    if (!(to->panels = proa_store_allocate(store, (size_t)(to->words * width) * sizeof(float))))
        return false;
    EACH_PANEL_ROW (b, to->rows, k, x, first, count) {
        int64_t place = k - to->rows.first;
        uint32_t *panel = (void *)(to->panels + first * to->words);
        uint32_t *restrict words = panel + place % quads * count, *restrict sums =
                                                                      panel + quads * count;
        for (int64_t j = 0; j < count; j++) {
            words[j] |= (proa_bits_of(x[j] + 0x1.8p23f) & 0xFF) << place / quads * 8;
            sums[j] += (uint32_t)(int32_t)x[j];
        }
    }
    return !b->isa->guard_quads || find_limits(store, b, to);
}

static bool keep_plain(proa_preparation *preparation, proa_packed *b) {
    proa_packed kept = proa_packed_in_store(preparation, b->depth, b->columns);
    if (!kept.panels) return false;
    memcpy(kept.panels, b->panels,
           (size_t)proa_packed_size(b->isa, b->depth, b->columns) * sizeof(float));
    *b = kept;
    return true;
}

bool proa_finish_weights(proa_preparation *preparation, proa_packed *b) {
    if (!b->is_draft) return true;
    proa_store *store = preparation->store;
    bool exact = proa_is_exact(preparation->node);
    int64_t width = proa_round_up(b->columns, b->isa->lanes);
    float *work = PROA_NEW(&store->drafts, float, (size_t)(4 * width + b->depth));
    sizes s = {proa_store_allocate(store, (size_t)(b->depth + b->isa->lanes) * sizeof(float)),
               work};
    if (!work || !s.of_rows) return false;
    work += width;
    for (int64_t k = 0; exact && k < b->depth; k++) s.of_rows[k] = 1;
    for (int64_t j = 0; exact && j < width; j++) s.of_columns[j] = 1;
    form f = b->keeps_integers
                 ? PAIRS
                 : best_form(preparation, b->depth, b->columns, exact && fits_bytes(b));
    if (f == PLAIN || (!exact && !measure(b, &s, work))) return keep_plain(preparation, b);

    bool is_crossed = f == CROSSED;
    if (is_crossed) proa_settle_crossed_sizes(b, &s);

    proa_cut cut =
        proa_cut_at_most(b->depth, (f == QUADS ? 4 : 2) * (int64_t)b->isa->lanes,
                         is_crossed ? PROA_LONGEST_CROSSED_ROW : PROA_LONGEST_NARROW_ROW);
    struct proa_narrowed *r =
        proa_store_allocate(store, sizeof *r + (size_t)cut.pieces * sizeof(slab));
    float *bias = proa_store_allocate(store, (size_t)width * sizeof(float));
    if (!r || !bias) return false;
    *r = (struct proa_narrowed){
        f, exact, s.of_rows, cut.pieces, b->isa->narrow_rows, b->isa->gemm_pairs};
    if (is_crossed) r->narrow = b->isa->balance_rows, r->multiply = b->isa->gemm_crossed;
    if (f == QUADS) r->narrow = b->isa->quad_rows, r->multiply = b->isa->gemm_quads;
    for (int64_t i = 0; i < cut.pieces; i++) {
        r->slabs[i].rows = proa_piece(&cut, i);
        if (is_crossed   ? !proa_cross_slab(store, b, &s, &r->slabs[i])
            : f == QUADS ? !quad_slab(store, b, &r->slabs[i])
                         : !narrow_slab(store, b, &s, !exact, &r->slabs[i], work))
            return false;
    }
    memcpy(bias, b->bias, (size_t)width * sizeof(float));
    b->panels = r->slabs->panels, b->bias = bias;
    b->is_draft = false, b->narrowed = r;
    return true;
}

bool proa_keep_weight_matrix(proa_preparation *preparation, proa_packed *b) {
    const proa_node *node = preparation->node;
    const proa_value *a = node->operands[0], *weights = node->operands[1];
    bool is_conv = node->op == &proa_op_conv;
    int64_t depth = weights->type.dims[is_conv]->number;
    int64_t columns = weights->type.dims[!is_conv]->number;
    bool is_adjacent = proa_dim_is(a->storage.strides[is_conv ? 1 : a->type.rank - 1], 1);
    if (!(*b = proa_start_weights(preparation, depth, columns, is_adjacent)).panels) return false;
    int64_t strides[2] = {is_conv ? 1 : columns, is_conv ? depth : 1};
    proa_pack_rows(b, (proa_range){0, depth}, weights->data, strides);
    proa_copy_bias(node, NULL, (proa_range){0, columns}, b->bias);
    proa_absorb_weights(preparation);
    return proa_finish_weights(preparation, b);
}

/* ---- Multiplying ---- */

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
    int64_t per_word = b->narrowed->form == QUADS ? 4 : 2;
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
    const struct proa_narrowed *r = b->narrowed;
    const slab *s = &r->slabs[index];
    _Alignas(PROA_CACHE_LINE) float buffer[BUFFER_WORDS];
    float scales[PROA_MOST_ROWS];
    const float *rows[PROA_MOST_ROWS];
    proa_run_of_row runs[PROA_LONGEST_NARROW_ROW];
    const proa_isa *isa = b->isa;
    bool is_crossed = r->form == CROSSED;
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
        proa_gemm g = proa_gemm_of(p, part, index == r->slab_count - 1);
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
    if (b->narrowed && b->narrowed->form == CROSSED) granule = PROA_CROSSED_ROWS;
    return proa_cut_at_most(rows, granule, most - most % granule);
}

void proa_multiply_narrowed(const proa_product *product, const proa_packed *b, proa_range panels) {
    for (int64_t i = 0; i < b->narrowed->slab_count; i++) multiply_slab(product, b, i, panels);
}
