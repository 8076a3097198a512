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

PROA_INLINE void winograd_in_vector(const float *const *pixels, int64_t channel, int64_t lanes,
                                    float *points, int64_t stride) {
    vector columns[IN][IN], d[IN], p[IN];
    for (int x = 0; x < IN; x++) {
        PROA_UNROLL
        for (int y = 0; y < IN; y++) d[y] = load_up_to(pixels[y * IN + x] + channel, lanes);
        to_points(d, columns[x]);
    }
    for (int y = 0; y < IN; y++) {
        PROA_UNROLL
        for (int x = 0; x < IN; x++) d[x] = columns[x][y];
        to_points(d, p);
        PROA_UNROLL
        for (int x = 0; x < IN; x++) store(points + (y * IN + x) * stride + channel, p[x]);
    }
}

static void winograd_in(const float *const *pixels, int64_t channels, float *points,
                        int64_t stride) {
    int64_t channel = 0;
    for (; channel + LANES <= channels; channel += LANES)
        winograd_in_vector(pixels, channel, LANES, points, stride);
    if (channel < channels) winograd_in_vector(pixels, channel, channels - channel, points, stride);
}

static void winograd_out(const float *points, int64_t stride, int64_t channels, const float *bias,
                         const proa_activation *activation, float *const *pixels) {
    for (int64_t channel = 0; channel < channels; channel += LANES) {
        vector columns[IN][OUT], p[IN], row[OUT];
        for (int x = 0; x < IN; x++) {
            PROA_UNROLL
            for (int y = 0; y < IN; y++) p[y] = load(points + (y * IN + x) * stride + channel);
            from_points(p, columns[x]);
        }
        for (int y = 0; y < OUT; y++) {
            PROA_UNROLL
            for (int x = 0; x < IN; x++) p[x] = columns[x][y];
            from_points(p, row);
            PROA_UNROLL
            for (int x = 0; x < OUT; x++) row[x] += load(bias + channel);
            activate(row, OUT, activation);
            PROA_UNROLL
            for (int x = 0; x < OUT; x++)
                store_up_to(pixels[y * OUT + x] + channel, row[x], channels - channel);
        }
    }
}
