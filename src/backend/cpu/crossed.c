#include "backend/cpu/crossed.h"

#include "base/numbers.h"

#include <math.h>
#include <string.h>

enum { AT_ONCE = 8 };         /* columns, while packing */
enum { FEWEST_ROWS = 16 };    /* with fewer, the time goes on fetching b */
enum { FEWEST_COLUMNS = 72 }; /* and with fewer of these, on fetching a */

bool proa_is_worth_crossing(const proa_node *node, int64_t depth, int64_t columns) {
    const proa_type *y = &node->results[0]->type;
    double elements = 1; /* in one item of the batch */
    for (int axis = 1; axis < y->rank; axis++) elements *= (double)y->dims[axis]->most;
    /* A row's products, and then balancing it and scaling its sums, in cycles. */
    const proa_isa *isa = proa_isa_of(node);
    int64_t vectors = proa_ceil_div(columns, isa->lanes), plain = depth * vectors / 2;
    int64_t lone = vectors % 2;
    int64_t crossed = proa_round_up(depth, PROA_CROSSED_STEPS) * (2 * vectors + lone) / 5 +
                      depth * 5 / isa->lanes + vectors * 2 + 25;
    return isa->gemm_crossed && elements >= FEWEST_ROWS * (double)columns &&
           vectors * isa->lanes >= FEWEST_COLUMNS && crossed < plain;
}

static float nearest_power_of_two(float size) {
    float above = fmaxf(size, PROA_SMALLEST_SIZE) * (float)M_SQRT2;
    return proa_float_of(proa_bits_of(above) & 0x7F800000);
}

static bool is_all_zeros(const proa_packed *b, int64_t column) {
    int64_t step;
    const float *x = proa_packed_column(b, column, &step);
    for (int64_t k = 0; k < b->depth; k++)
        if (x[k * step] != 0) return false;
    return true;
}

void proa_settle_crossed_sizes(const proa_packed *b, const proa_sizes *s) {
    /* Half of the pairs change sign, so that the products of a positive row do not pile up. */
    for (int64_t k = 0; k < b->depth; k++)
        s->of_rows[k] = nearest_power_of_two(s->of_rows[k]) * ((k & 5) == 5 ? -1.0f : 1.0f);
    for (int64_t j = 0; j < b->columns; j++)
        if (s->of_columns[j] || !is_all_zeros(b, j))
            s->of_columns[j] = nearest_power_of_two(s->of_columns[j]);
}

/* Some columns of one vector, which is an even or an odd one of its panel. */
static void cross_columns(const proa_packed *b, const proa_sizes *s, const proa_slab *slab,
                          int64_t first) {
    int64_t step, parity = first / b->isa->lanes % 2, depth = slab->words - 1;
    int64_t panel = 2 * (int64_t)b->isa->lanes, start = first - first % panel;
    int64_t width = proa_min(panel, proa_round_up(b->columns, b->isa->lanes) - start);
    const float *x = proa_packed_column(b, first, &step) + slab->rows.first * step;
    float *y = slab->panels + start * slab->words + first - start;
    float factors[AT_ONCE], sums[AT_ONCE] = {0};
    for (int j = 0; j < AT_ONCE; j++) {
        float size = slab->column_scales[first + j] = s->of_columns[first + j];
        factors[j] = size ? 1 / size : 0;
    }
    for (int64_t k = 0; k < slab->rows.count; k++) {
        float factor = 1 / s->of_rows[slab->rows.first + k], scaled[AT_ONCE];
        for (int j = 0; j < AT_ONCE; j++) scaled[j] = x[k * step + j] * factors[j] * factor;
        memcpy(y + k * width, scaled, sizeof scaled);
    }
    for (int64_t k = 2 * parity; k < depth; k += 4)
        for (int j = 0; j < AT_ONCE; j++) sums[j] -= y[k * width + j] * y[(k + 1) * width + j];
    memcpy(y + depth * width, sums, sizeof sums);
}

bool proa_cross_slab(proa_store *store, const proa_packed *b, const proa_sizes *sizes,
                     proa_slab *slab) {
    int64_t width = proa_round_up(b->columns, b->isa->lanes);
    slab->words = proa_round_up(slab->rows.count, PROA_CROSSED_STEPS) + 1;
    slab->panels = proa_store_allocate(store, (size_t)((slab->words + 1) * width) * sizeof(float));
    if (!slab->panels) return false;
    slab->column_scales = slab->panels + slab->words * width;
    for (int64_t first = 0; first < width; first += AT_ONCE) cross_columns(b, sizes, slab, first);
    return true;
}
