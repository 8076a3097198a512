/* The transforms of F(4x4, 3x3), at the points 0, 1, -1, 2, -2 and infinity. Each is applied to the
 * columns of a tile, and then to its rows. */

enum { IN = PROA_WINOGRAD_IN, OUT = PROA_WINOGRAD_OUT };

PROA_INLINE void to_points(const vector d[IN], vector p[IN]) {
    vector even_1 = fused(splat(-4), d[2], d[4]), odd_1 = fused(splat(-4), d[1], d[3]);
    vector even_2 = d[4] - d[2], odd_2 = d[3] - d[1];
    p[0] = fused(splat(4), d[0] - d[2], even_2);
    p[1] = even_1 + odd_1;
    p[2] = even_1 - odd_1;
    p[3] = fused(splat(2), odd_2, even_2);
    p[4] = fused(splat(-2), odd_2, even_2);
    p[5] = fused(splat(-4), odd_2, d[5] - d[3]);
}

PROA_INLINE void from_points(const vector p[IN], vector y[OUT]) {
    vector sum_1 = p[1] + p[2], gap_1 = p[1] - p[2], sum_2 = p[3] + p[4], gap_2 = p[3] - p[4];
    y[0] = p[0] + sum_1 + sum_2;
    y[1] = fused(splat(2), gap_2, gap_1);
    y[2] = fused(splat(4), sum_2, sum_1);
    y[3] = fused(splat(8), gap_2, gap_1) + p[5];
}

/* With a side of 4 the pixels are a b b c c d, and with one of 3 they are a b b b b c. */
PROA_INLINE void side_to_points(const vector *d, int side, vector p[IN]) {
    if (side >= 5) {
        to_points((vector[]){d[0], d[1], d[2], d[3], d[4], d[side - 1]}, p);
    } else if (side == 4) {
        p[3] = splat(3) * (d[2] - d[1]);
        p[4] = d[1] - d[2];
        p[0] = fused(splat(4), d[0] - d[1], d[2] - d[1]);
        p[1] = fused(splat(-8), d[1], d[2] + d[2]);
        p[5] = fused(splat(4), p[4], d[3] - d[2]);
    } else {
        p[0] = splat(4) * (d[0] - d[1]);
        p[1] = splat(-6) * d[1];
        p[5] = d[2] - d[1];
    }
}

PROA_INLINE void winograd_in_vector(const float *const *pixels, int side, int64_t channel,
                                    int64_t lanes, float *points, int64_t stride) {
    vector columns[IN][IN], d[IN], p[IN];
    for (int x = 0; x < side; x++) {
        PROA_UNROLL
        for (int y = 0; y < side; y++) d[y] = load_up_to(pixels[y * side + x] + channel, lanes);
        side_to_points(d, side, columns[x]);
    }
    for (int y = 0; y < IN; y++) {
        if (!proa_has_point(side, y)) continue;
        PROA_UNROLL
        for (int x = 0; x < side; x++) d[x] = columns[x][y];
        side_to_points(d, side, p);
        PROA_UNROLL
        for (int x = 0; x < IN; x++)
            if (proa_has_point(side, x)) store(points + (y * IN + x) * stride + channel, p[x]);
    }
}

#define WINOGRAD_IN(name, side)                                                                    \
    static void name(const float *const *pixels, int64_t channels, float *points,                  \
                     int64_t stride) {                                                             \
        int64_t channel = 0;                                                                       \
        for (; channel + LANES <= channels; channel += LANES)                                      \
            winograd_in_vector(pixels, side, channel, LANES, points, stride);                      \
        if (channel < channels)                                                                    \
            winograd_in_vector(pixels, side, channel, channels - channel, points, stride);         \
    }
WINOGRAD_IN(winograd_in, IN)
WINOGRAD_IN(winograd_in_doubled, 4)
WINOGRAD_IN(winograd_in_quadrupled, 3)
WINOGRAD_IN(winograd_in_short, 5)

/* The same for int32s, whose weights were multiplied by 4, -6, -6, 24, 24 and 1 to make them whole.
 * It gives 24 times the result, and wraps around. */
PROA_INLINE void from_whole_points(const vector points[IN], vector y[OUT]) {
    bits p[IN];
    PROA_UNROLL
    for (int i = 0; i < IN; i++) p[i] = (bits)points[i];
    bits sum_1 = (p[1] + p[2]) * 4, gap_1 = (p[1] - p[2]) * 4, sum_2 = p[3] + p[4],
         gap_2 = p[3] - p[4];
    y[0] = (vector)(p[0] * 6 - sum_1 + sum_2);
    y[1] = (vector)(gap_2 * 2 - gap_1);
    y[2] = (vector)(sum_2 * 4 - sum_1);
    y[3] = (vector)((gap_2 + p[5] * 3) * 8 - gap_1);
}

/* Divides by 24 * 24 = 9 * 64, whatever wrapping there was, if the quotient is below 2^25. */
PROA_INLINE vector from_multiple(vector x) {
    const uint32_t inverse_of_9 = 0x38E38E39;
    return TO_FLOATS((integers)((bits)x * inverse_of_9) >> 6);
}

PROA_INLINE void transform_out(const float *points, int64_t stride, int64_t channels,
                               const float *bias, const proa_activation *activation,
                               float *const *pixels, bool is_exact) {
    for (int64_t channel = 0; channel < channels; channel += LANES) {
        vector columns[IN][OUT], p[IN], row[OUT];
        for (int x = 0; x < IN; x++) {
            PROA_UNROLL
            for (int y = 0; y < IN; y++) p[y] = load(points + (y * IN + x) * stride + channel);
            is_exact ? from_whole_points(p, columns[x]) : from_points(p, columns[x]);
        }
        for (int y = 0; y < OUT; y++) {
            PROA_UNROLL
            for (int x = 0; x < IN; x++) p[x] = columns[x][y];
            is_exact ? from_whole_points(p, row) : from_points(p, row);
            PROA_UNROLL
            for (int x = 0; x < OUT; x++)
                row[x] = (is_exact ? from_multiple(row[x]) : row[x]) + load(bias + channel);
            activate(row, OUT, activation);
            PROA_UNROLL
            for (int x = 0; x < OUT; x++)
                store_up_to(pixels[y * OUT + x] + channel, row[x], channels - channel);
        }
    }
}

#define WINOGRAD_OUT(name, is_exact)                                                               \
    static void name(const float *points, int64_t stride, int64_t channels, const float *bias,     \
                     const proa_activation *activation, float *const *pixels) {                    \
        transform_out(points, stride, channels, bias, activation, pixels, is_exact);               \
    }
WINOGRAD_OUT(winograd_out, false)
#ifdef ADD_PAIRS
WINOGRAD_OUT(exact_winograd_out, true)
#endif

/* ---- F(4, 5) along a line, at the points 0, 1, -1, 2, -2, 1/2, -1/2 and infinity ---- */

static void line_in(const float *const *pixels, int64_t channels, float *points, int64_t stride) {
    for (int64_t channel = 0; channel < channels; channel += LANES, points += LANES) {
        vector d[PROA_LINE_POINTS];
        PROA_UNROLL
        for (int i = 0; i < PROA_LINE_POINTS; i++)
            d[i] = load_up_to(pixels[i] + channel, channels - channel);
        vector middle = d[3] * splat(-2.5f);
        vector evens[] = {fused(splat(-4.25f), d[4], d[2] + d[6]),
                          fused(splat(-1.25f), d[4], fused(splat(0.25f), d[2], d[6])),
                          fused(splat(-5), d[4], fused(splat(4), d[2], d[6]))};
        vector odds[] = {fused(splat(-4.25f), d[3], d[1] + d[5]),
                         fused(splat(0.5f), d[1], fused(splat(2), d[5], middle)),
                         fused(splat(2), d[1], fused(splat(0.5f), d[5], middle))};
        store(points, fused(splat(5.25f), d[4] - d[2], d[0] - d[6]));
        PROA_UNROLL
        for (int i = 0; i < 3; i++) {
            store(points + (2 * i + 1) * stride, evens[i] + odds[i]);
            store(points + (2 * i + 2) * stride, evens[i] - odds[i]);
        }
        store(points + 7 * stride, fused(splat(5.25f), d[3] - d[5], d[7] - d[1]));
    }
}

static void line_out(const float *points, int64_t stride, int64_t channels, const float *bias,
                     const proa_activation *activation, float *const *pixels) {
    for (int64_t channel = 0; channel < channels; channel += LANES, points += LANES) {
        vector sums[3], gaps[3];
        PROA_UNROLL
        for (int i = 0; i < 3; i++) {
            vector plus = load(points + (2 * i + 1) * stride),
                   minus = load(points + (2 * i + 2) * stride);
            sums[i] = plus + minus;
            gaps[i] = plus - minus;
        }
        vector even = sums[0] + load(bias + channel), odd = gaps[0] + load(bias + channel);
        vector y[OUT] = {even + load(points) + (sums[1] + sums[2]),
                         fused(splat(2), gaps[1], fused(splat(0.5f), gaps[2], odd)),
                         fused(splat(4), sums[1], fused(splat(0.25f), sums[2], even)),
                         fused(splat(8), gaps[1], fused(splat(0.125f), gaps[2], odd)) +
                             load(points + 7 * stride)};
        activate(y, OUT, activation);
        PROA_UNROLL
        for (int x = 0; x < OUT; x++) store_up_to(pixels[x] + channel, y[x], channels - channel);
    }
}
