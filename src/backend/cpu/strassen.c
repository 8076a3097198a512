#include "backend/cpu/strassen.h"

#include <math.h>
#include <string.h>

enum {
    STEPS = PROA_STRASSEN_STEPS,
    FEWEST_CHANNELS = 96,      /* with fewer, the additions cost more than is saved */
    MOST_CHANNELS = 1024,      /* these two keep the factors in the second-level cache */
    MOST_WEIGHTS = 400 << 10,  /* which grow by three quarters */
    FEWEST_PIXELS = 256,       /* over which to spread the fetching of those */
    FACTORS_BYTES = 256 << 10, /* of the pairs in hand */
    UNLIKE = 16 * 16           /* the ratio of squared lengths at which two pixels are kept apart */
};

/* ---- Packing ---- */

static bool is_worthwhile(const proa_node *node, int64_t depth, int64_t columns) {
    const proa_isa *isa = proa_isa_of(node);
    const proa_type *y = &node->results[0]->type;
    double pixels = 1;
    for (int axis = 2; axis < y->rank; axis++) pixels *= (double)y->dims[axis]->most;
    return isa->strassen_step && !node->attrs.conv.is_exact &&
           !(y->place->is_fast && isa->gemm_pairs) && pixels >= FEWEST_PIXELS &&
           proa_dim_is(node->operands[0]->storage.strides[1], 1) &&
           depth % (2 * (int64_t)isa->lanes) == 0 && columns % (2 * (int64_t)isa->panel) == 0 &&
           proa_min(depth, columns) >= FEWEST_CHANNELS &&
           proa_max(depth, columns) <= MOST_CHANNELS && depth * columns <= MOST_WEIGHTS;
}

#define NEGLIGIBLE 0x1p-40f

/* A power of two near the root of the mean. */
static float scale_of(float sum_of_squares, int64_t count) {
    float size = fmaxf(sqrtf(sum_of_squares / (float)count), NEGLIGIBLE);
    return ldexpf(1, ilogbf(size));
}

/* The weights are [column, row]. Returns false if they are not finite, or if many are small even
 * when scaled: a sparse matrix must keep small sums small. */
static bool find_scales(const proa_isa *isa, const float *weights, int64_t depth, int64_t columns,
                        float *row_scales, float *column_scales) {
    float squares[MOST_CHANNELS];
    memset(row_scales, 0, (size_t)depth * sizeof(float));
    for (int64_t j = 0; j < columns; j++) {
        const float *w = weights + j * depth;
        for (int64_t k = 0; k < depth; k++) squares[k] = w[k] * w[k];
        float total = isa->sum(depth, squares);
        if (!isfinite(total)) return false;
        float inverse = 1 / (column_scales[j] = scale_of(total, depth));
        for (int64_t k = 0; k < depth; k++) row_scales[k] += squares[k] * (inverse * inverse);
    }
    for (int64_t k = 0; k < depth; k++) row_scales[k] = scale_of(row_scales[k], columns);
    int64_t small = 0, counted = 0;
    for (int64_t j = 0; j < columns; j++) {
        if (column_scales[j] == NEGLIGIBLE) continue;
        int count = 0;
        for (int64_t k = 0; k < depth; k++)
            count += 64 * fabsf(weights[j * depth + k]) < row_scales[k] * column_scales[j];
        small += count;
        counted += depth;
    }
    return 4 * small < counted;
}

static void pack_factors(const proa_strassen *s, const float *weights) {
    int64_t half = s->b.depth / STEPS, step;
    float inverses[MOST_CHANNELS] = {0};
    for (int64_t k = 0; k < 2 * half; k++) inverses[k] = 1 / s->row_scales[k];
    for (int64_t j = 0; j < s->b.columns; j++) {
        const float *left = weights + j * 2 * half, *right = left + s->b.columns * 2 * half;
        float to_left = 1 / s->column_scales[j], to_right = 1 / s->column_scales[s->b.columns + j];
        float *to = proa_packed_column(&s->b, j, &step);
        for (int64_t k = 0; k < half; k++, to += step) {
            float b11 = left[k] * to_left * inverses[k], b12 = right[k] * to_right * inverses[k];
            float b21 = left[half + k] * to_left * inverses[half + k];
            float b22 = right[half + k] * to_right * inverses[half + k];
            float across = b12 - b11, both = b22 - across;
            const float factors[STEPS] = {b11, b21, both, b22 - b12, b21 - both, across, b22};
            for (int i = 0; i < STEPS; i++) to[i * half * step] = factors[i];
        }
    }
}

bool proa_prepare_strassen(proa_preparation *p, const proa_strassen **out_strassen) {
    const proa_value *weights = p->node->operands[1];
    int64_t columns = weights->type.dims[0]->number, depth = weights->type.dims[1]->number;
    float scales[2 * MOST_CHANNELS];
    *out_strassen = NULL;
    if (!is_worthwhile(p->node, depth, columns) ||
        !find_scales(proa_isa_of(p->node), weights->data, depth, columns, scales, scales + depth))
        return true;
    proa_strassen *s = proa_store_allocate(p->store, sizeof *s);
    float *vectors = proa_store_allocate(p->store, (size_t)(depth + 2 * columns) * sizeof(float));
    if (!s || !vectors) return false;
    int64_t rows = FACTORS_BYTES / (STEPS * depth / 4 * (int64_t)sizeof(float));
    *s = (proa_strassen){proa_packed_in_store(p, STEPS * depth / 2, columns / 2),
                         proa_min(rows - rows % PROA_ROW_GRANULE, PROA_MOST_ROWS) / 2, vectors,
                         vectors + depth, vectors + depth + columns};
    if (!s->b.panels) return false;
    memcpy(vectors, scales, (size_t)(depth + columns) * sizeof(float));
    proa_copy_bias(p->node, NULL, (proa_range){0, columns}, s->bias);
    pack_factors(s, weights->data);
    proa_absorb_weights(p);
    *out_strassen = s;
    return true;
}

/* ---- Multiplying ---- */

/* The factors of the pairs; two partial sums for a panel; and a row that is thrown away. */
int64_t proa_strassen_scratch(const proa_strassen *s) {
    return s->most_pairs * (s->b.depth + 2 * (int64_t)s->b.isa->panel) + 2 * s->b.columns;
}

enum { NONE, X, Y, SUM_NAMES };

/* Pairs that wait to be multiplied. */
typedef struct batch {
    const proa_strassen *s;
    const proa_product *whole;
    proa_range panels;
    proa_product halves[2];
    float *factors, *sums[SUM_NAMES], *discard;
} batch;

static void multiply_panel(const batch *b, int64_t panel) {
    /* Each step adds its product to a partial sum. It may keep that, and may finish a quarter of
     * the result, after adding another. */
    static const struct {
        int from, to, plus;
        bool finishes, is_lower, is_right;
    } steps[STEPS] = {{NONE, X},
                      {X, NONE, NONE, true},
                      {X, X},
                      {NONE, Y},
                      {X, NONE, Y, true, .is_lower = true},
                      {X, X, Y, true, .is_lower = true, .is_right = true},
                      {X, NONE, NONE, true, .is_right = true}};
    const proa_strassen *s = b->s;
    int64_t width = s->b.isa->panel, half = s->b.depth / STEPS, pairs = b->halves->rows;
    for (int i = 0; i < STEPS; i++) {
        proa_gemm g = proa_gemm_of(&b->halves[steps[i].is_lower], (proa_range){0, pairs}, true);
        g.depth = half;
        g.column = steps[i].is_right * s->b.columns + panel * width;
        g.b = s->b.panels + (panel * STEPS + i) * half * width;
        g.bias = steps[i].finishes ? s->bias + g.column : NULL;
        g.column_scales = s->column_scales + g.column;
        proa_strassen_step step = {b->factors + i * s->most_pairs * half, b->sums[steps[i].from],
                                   b->sums[steps[i].plus], b->sums[steps[i].to]};
        s->b.isa->strassen_step(&g, &step);
    }
}

static void flush(batch *b) {
    for (int64_t i = 0; b->halves->rows && i < b->panels.count; i++)
        multiply_panel(b, b->panels.first + i);
    b->halves[0].rows = b->halves[1].rows = 0;
}

static void append_row(proa_product *to, const proa_product *from, int64_t row) {
    const proa_epilogue *e = from->epilogue;
    if (e->factor) to->factor[to->rows] = from->factor[row];
    if (e->addend_before) to->addend_before[to->rows] = from->addend_before[row];
    if (e->addend_after) to->addend_after[to->rows] = from->addend_after[row];
    to->c[to->rows++] = from->c[row];
}

/* Adds a row with the next, or else with zeros. Returns false if the two are unlike. */
static bool add_pair(batch *b, int64_t row, bool has_partner) {
    static const float zeros[MOST_CHANNELS];
    const proa_strassen *s = b->s;
    int64_t half = s->b.depth / STEPS, at = b->halves->rows;
    const float *rows[] = {b->whole->a[row], has_partner ? b->whole->a[row + 1] : zeros};
    float squares[2];
    s->b.isa->strassen_factors(rows, s->row_scales, half, b->factors + at * half,
                               s->most_pairs * half, squares);
    if (has_partner && !(isfinite(squares[0] + squares[1]) && squares[0] <= UNLIKE * squares[1] &&
                         squares[1] <= UNLIKE * squares[0]))
        return false;
    append_row(&b->halves[0], b->whole, row);
    append_row(&b->halves[1], b->whole, row + has_partner);
    if (!has_partner) b->halves[1].c[at] = b->discard;
    if (at + 1 == s->most_pairs) flush(b);
    return true;
}

void proa_multiply_by_strassen(const proa_product *product, const proa_strassen *s,
                               proa_range panels, float *scratch) {
    batch b; /* too large to clear */
    b.s = s;
    b.whole = product;
    b.panels = panels;
    b.factors = scratch;
    b.sums[NONE] = NULL;
    b.sums[X] = b.factors + s->most_pairs * s->b.depth;
    b.sums[Y] = b.sums[X] + s->most_pairs * s->b.isa->panel;
    b.discard = b.sums[Y] + s->most_pairs * s->b.isa->panel;
    for (int i = 0; i < 2; i++) proa_start_product(&b.halves[i], NULL, product->epilogue);
    for (int64_t row = 0; row < product->rows; row += 2) {
        bool has_partner = row + 1 < product->rows;
        if (add_pair(&b, row, has_partner)) continue;
        add_pair(&b, row, false);
        add_pair(&b, row + 1, false);
    }
    flush(&b);
}
