/* Pooling, sums and normalisation. */
#include <float.h>
#include <math.h>

enum { POOLED_VECTORS = 4 };

/* The vectors are adjacent channels of one pixel, or else one of each of several pixels. */
PROA_INLINE void pool_vectors(const proa_pooling *p, int64_t pixel, int64_t channel, int vectors,
                              bool across_pixels, int64_t lanes, bool is_max) {
    vector results[POOLED_VECTORS];
    int64_t x_step = across_pixels ? p->x_step : LANES, y_step = across_pixels ? p->y_step : LANES;
    PROA_UNROLL
    for (int v = 0; v < vectors; v++) results[v] = splat(is_max ? -FLT_MAX : 0);
    for (int64_t i = 0; i < p->counts[0]; i++)
        for (int64_t j = 0; j < p->counts[1]; j++) {
            const float *cell =
                p->x + pixel * p->x_step + i * p->strides[0] + j * p->strides[1] + channel;
            PROA_UNROLL
            for (int v = 0; v < vectors; v++) {
                vector x = load_up_to(cell + v * x_step, lanes);
                results[v] = is_max ? (vector)larger(results[v], x) : results[v] + x;
            }
        }
    float *y = p->y + pixel * p->y_step + channel;
    PROA_UNROLL
    for (int v = 0; v < vectors; v++)
        store_up_to(y + v * y_step, is_max ? results[v] : results[v] * splat(p->scale), lanes);
}

PROA_INLINE void pool_channels(const proa_pooling *given, bool is_max) {
    const proa_pooling p = *given; /* a copy, which the compiler knows that no store changes */
    int64_t pixel = 0, channel;
    for (; pixel + POOLED_VECTORS <= p.more_pixels + 1; pixel += POOLED_VECTORS)
        for (channel = 0; channel < p.channels; channel += LANES)
            pool_vectors(&p, pixel, channel, POOLED_VECTORS, true, p.channels - channel, is_max);
    for (; pixel <= p.more_pixels; pixel++) {
        for (channel = 0; channel + POOLED_VECTORS * LANES <= p.channels;
             channel += POOLED_VECTORS * LANES)
            pool_vectors(&p, pixel, channel, POOLED_VECTORS, false, LANES, is_max);
        for (; channel < p.channels; channel += LANES)
            pool_vectors(&p, pixel, channel, 1, false, p.channels - channel, is_max);
    }
}

static void pool(const proa_pooling *p) {
    if (p->is_max)
        pool_channels(p, true);
    else
        pool_channels(p, false);
}

/* The sum of x - centre, or of its square. Long rows are halved, which keeps the error small. */
static float sum_about(int64_t count, const float *x, float centre, bool square) {
    if (count > 4096) {
        int64_t half = count / 2 / LANES * LANES;
        return sum_about(half, x, centre, square) +
               sum_about(count - half, x + half, centre, square);
    }
    vector sums[4] = {{0}};
    int64_t i = 0;
    for (; i + 4 * LANES <= count; i += 4 * LANES) {
        PROA_UNROLL
        for (int v = 0; v < 4; v++) {
            vector gap = load(x + i + v * LANES) - splat(centre);
            sums[v] += square ? gap * gap : gap;
        }
    }
    for (; i < count; i += LANES) {
        vector gap = first_lanes(load_up_to(x + i, count - i) - splat(centre), count - i, 0);
        sums[0] += square ? gap * gap : gap;
    }
    return sum_of_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

static float sum(int64_t count, const float *x) {
    return sum_about(count, x, 0, false);
}

/* Of x times a sign. A NaN in x may be lost, unless that is asked to be noticed. */
PROA_INLINE float largest_of(int64_t count, const float *x, float sign, bool notices_nan) {
    vector results[4] = {splat(-INFINITY), splat(-INFINITY), splat(-INFINITY), splat(-INFINITY)};
    integers nans = {0};
    int64_t i = 0;
    for (; i + 4 * LANES <= count; i += 4 * LANES) {
        PROA_UNROLL
        for (int v = 0; v < 4; v++) {
            vector a = load(x + i + v * LANES) * sign;
            results[v] = larger(results[v], a);
            nans |= is_nan(a);
        }
    }
    for (; i < count; i += LANES) {
        vector a = first_lanes(load_up_to(x + i, count - i) * sign, count - i, -INFINITY);
        results[0] = larger(results[0], a);
        nans |= is_nan(a);
    }
    vector all = larger(larger(results[0], results[1]), larger(results[2], results[3]));
    return notices_nan && true_lanes(nans) ? NAN : largest_lane(all);
}

static float extreme(int64_t count, const float *x, bool is_max) {
    return is_max ? largest_of(count, x, 1, true) : -largest_of(count, x, -1, true);
}

static int64_t find(int64_t count, const float *x, float number) {
    int64_t i = 0;
    for (; !isnan(number) && i + 4 * LANES <= count; i += 4 * LANES) {
        integers hits = {0};
        PROA_UNROLL
        for (int v = 0; v < 4; v++) hits |= load(x + i + v * LANES) == number;
        if (true_lanes(hits)) break;
    }
    for (; i < count; i += LANES) {
        vector a = load_up_to(x + i, count - i);
        int hits = true_lanes((a == number) | is_nan(a));
        if (hits) return proa_min(i + __builtin_ctz((unsigned)hits), count - 1);
    }
    return count - 1;
}

/* Returns the sum of exp(x - largest), and stores those in y unless that is NULL. */
PROA_INLINE float exponentials(int64_t count, const float *x, float largest, float *y) {
    enum { BLOCK = 4096 }; /* a longer run of additions would lose accuracy */
    double total = 0;
    for (int64_t i = 0; i < count;) {
        int64_t end = proa_min(i + BLOCK, count);
        vector sums = {0}, some[ABREAST];
        for (; i + ABREAST * LANES <= end; i += ABREAST * LANES) {
            load_abreast(x + i, some);
            PROA_UNROLL
            for (int v = 0; v < ABREAST; v++) some[v] -= largest;
            exps_of_negatives(some, ABREAST);
            if (y) store_abreast(y + i, some);
            sums += (some[0] + some[1]) + (some[2] + some[3]);
        }
        for (; i < end; i += LANES) {
            vector one = load_up_to(x + i, end - i) - largest;
            exps_of_negatives(&one, 1);
            if (y) store_up_to(y + i, one, end - i);
            sums += first_lanes(one, end - i, 0);
        }
        total += sum_of_lanes(sums);
    }
    return (float)total;
}

static float sum_exponentials(int64_t count, const float *x, float largest) {
    return exponentials(count, x, largest, NULL);
}

/* Short rows take each pass together, so that one's steps fill the waits in another's. */
static __attribute__((nonnull)) void softmax(int64_t rows, int64_t count, const float *x,
                                             float *y) {
    enum { MOST_ROWS = 16, CACHED = 4096 };
    int64_t together = proa_limit(CACHED / proa_max(count, 1), 1, MOST_ROWS);
    for (; rows > 0; rows -= together, x += together * count, y += together * count) {
        float totals[MOST_ROWS];
        together = proa_min(together, rows);
        for (int64_t r = 0; r < together; r++)
            totals[r] = largest_of(count, x + r * count, 1, false);
        for (int64_t r = 0; r < together; r++)
            totals[r] = 1 / exponentials(count, x + r * count, totals[r], y + r * count);
        for (int64_t r = 0; r < together; r++)
            loop_AFFINE(count, y + r * count, y + r * count, totals[r], 0, y + r * count);
    }
}

static void layer_norm(int64_t count, const float *x, const float *scale, const float *bias,
                       float epsilon, bool is_rms, float *y) {
    float mean = is_rms ? 0 : sum(count, x) / (float)count;
    float variance = sum_about(count, x, mean, true) / (float)count;
    vector factor = splat(1 / sqrtf(variance + epsilon));
    for (int64_t i = 0; i < count; i += LANES) {
        int64_t left = count - i;
        vector normal = (load_up_to(x + i, left) - splat(mean)) * factor;
        vector shift = bias ? load_up_to(bias + i, left) : splat(0);
        store_up_to(y + i, fused(normal, scale ? load_up_to(scale + i, left) : splat(1), shift),
                    left);
    }
}
