#include "backend/cpu/narrow.h"

#include "base/numbers.h"

#include <math.h>
#include <string.h>

/* As far as lets no sum overflow, with a margin for rounding. */
static void stretch_columns(const proa_packed *b, const proa_sizes *s, const proa_slab *to,
                            float *factors) {
    int64_t width = proa_round_up(b->columns, b->isa->lanes);
    float *squares = factors + width, *largest = squares + width;
    memset(squares, 0, 2 * (size_t)width * sizeof(float));
    PROA_EACH_PANEL_ROW (b, to->rows, k, x, first, count) {
        float factor = proa_inverse_size(s->of_rows[k]);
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

bool proa_pair_slab(proa_store *store, const proa_packed *b, const proa_sizes *s, bool stretches,
                    proa_slab *to, float *factors) {
    int64_t width = proa_round_up(b->columns, b->isa->lanes);
    to->words = proa_round_up(to->rows.count, 4) / 2 + 1;
    to->panels = proa_store_allocate(store, (size_t)((to->words + 1) * width) * sizeof(float));
    if (!to->panels) return false;
    to->column_scales = to->panels + to->words * width;
    for (int64_t j = 0; j < width; j++)
        factors[j] = proa_inverse_size(to->column_scales[j] = s->of_columns[j]);
    int64_t widest = proa_crosses_dot_pairs(b->isa) ? 2 * b->isa->lanes : WIDEST_PANEL;
    if (stretches) stretch_columns(b, s, to, factors);
    PROA_EACH_PANEL_ROW (b, to->rows, k, x, first, count) {
        int64_t place = k - to->rows.first, pairs = to->words - 1, is_high = place >= pairs;
        float factor = proa_inverse_size(s->of_rows[k]);
        for (int64_t at = first, part; at < first + count; at += part) {
            part = proa_min(first + count - at, widest);
            float *panel = to->panels + at * to->words;
            half *y = (half *)(panel + (place - is_high * pairs) * part);
            for (int64_t j = 0; j < part; j++)
                y[2 * j + is_high] =
                    (half)proa_bits_of(x[at - first + j] * factors[at + j] * factor + 0x1.8p23f);
            if (place == to->rows.count - 1) add_crossed_terms(panel, pairs, part);
        }
    }
    return true;
}

bool proa_fits_bytes(const proa_packed *b) {
    int misfits = 0;
    PROA_EACH_PANEL_ROW (b, ((proa_range){0, b->depth}), k, x, first, count)
        for (int64_t j = 0; j < count; j++) misfits |= fabsf(x[j] + 0.5f) > 128;
    return !misfits;
}

static bool find_limits(proa_store *store, const proa_packed *b, proa_slab *to) {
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

bool proa_quad_slab(proa_store *store, const proa_packed *b, proa_slab *to) {
    int64_t width = proa_round_up(b->columns, b->isa->lanes),
            quads = proa_round_up(to->rows.count, 8) / 4;
    to->words = quads + 1;
    if (!(to->panels = proa_store_allocate(store, (size_t)(to->words * width) * sizeof(float))))
        return false;
    PROA_EACH_PANEL_ROW (b, to->rows, k, x, first, count) {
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
