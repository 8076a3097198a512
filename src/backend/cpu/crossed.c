#include "backend/cpu/crossed.h"

#include "base/numbers.h"

#include <math.h>
#include <string.h>

enum { LANES = 8, PANEL = 2 * LANES }; /* of AVX2, which alone has the loop */
enum { FEWEST_ROWS = 16 };             /* with fewer, the time goes on fetching b */
enum { FEWEST_COLUMNS = 72 };          /* and with fewer of these, on fetching a */

bool proa_is_worth_crossing(const proa_node *node, int64_t depth, int64_t columns) {
    const proa_type *y = &node->results[0]->type;
    double elements = 1; /* in one item of the batch */
    for (int axis = 1; axis < y->rank; axis++) elements *= (double)y->dims[axis]->most;
    /* A row's products, and then balancing it and scaling its sums, in cycles. */
    int64_t width = proa_round_up(columns, LANES), plain = depth * width / 16;
    int64_t crossed = proa_round_up(depth, LANES) * (width + width % PANEL / 2) / 20 +
                      depth * 5 / 8 + width / 4 + 25;
    return proa_isa_of(node)->gemm_crossed && elements >= FEWEST_ROWS * (double)columns &&
           width >= FEWEST_COLUMNS && crossed < plain;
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

/* One vector of columns, which is the even or the odd one of its panel. */
static void cross_vector(const proa_packed *b, const proa_sizes *s, const proa_slab *slab,
                         int64_t first, int64_t width) {
    int64_t step, parity = first / LANES % 2, depth = slab->words - 1;
    const float *x = proa_packed_column(b, first, &step) + slab->rows.first * step;
    float *y = slab->panels + (first - parity * LANES) * slab->words + parity * LANES;
    float factors[LANES], sums[LANES] = {0};
    for (int j = 0; j < LANES; j++) {
        float size = slab->column_scales[first + j] = s->of_columns[first + j];
        factors[j] = size ? 1 / size : 0;
    }
    for (int64_t k = 0; k < slab->rows.count; k++) {
        float factor = 1 / s->of_rows[slab->rows.first + k], scaled[LANES];
        for (int j = 0; j < LANES; j++) scaled[j] = x[k * step + j] * factors[j] * factor;
        memcpy(y + k * width, scaled, sizeof scaled);
    }
    for (int64_t k = 2 * parity; k < depth; k += 4)
        for (int j = 0; j < LANES; j++) sums[j] -= y[k * width + j] * y[(k + 1) * width + j];
    memcpy(y + depth * width, sums, sizeof sums);
}

bool proa_cross_slab(proa_store *store, const proa_packed *b, const proa_sizes *sizes,
                     proa_slab *slab) {
    int64_t width = proa_round_up(b->columns, LANES);
    slab->words = proa_round_up(slab->rows.count, LANES) + 1;
    slab->panels = proa_store_allocate(store, (size_t)((slab->words + 1) * width) * sizeof(float));
    if (!slab->panels) return false;
    slab->column_scales = slab->panels + slab->words * width;
    for (int64_t first = 0; first < width; first += LANES)
        cross_vector(b, sizes, slab, first, first < width - width % PANEL ? PANEL : LANES);
    return true;
}
