/* Depthwise convolution: one vector of channels, along a tile of a row. */

enum { TILE = PROA_DEPTHWISE_TILE, WIDEST_UNROLLED = 7, WIDER };

/* One row of the window. Each pixel is loaded once, for all the taps that read it. */
PROA_INLINE void add_unrolled_taps(vector *sums, const float *const *pixels, int64_t channel,
                                   const float *weights, int size, int stride) {
    vector taps[WIDEST_UNROLLED];
    PROA_UNROLL
    for (int t = 0; t < size; t++) taps[t] = load(weights + t * LANES);
    PROA_UNROLL
    for (int i = 0; i < (TILE - 1) * stride + size; i++) {
        vector x = load(pixels[i] + channel);
        KEEP_IN_REGISTER(x);
        PROA_UNROLL
        for (int out = 0; out < TILE; out++) {
            int t = i - out * stride;
            if (t >= 0 && t < size) sums[out] = fused(x, taps[t], sums[out]);
        }
    }
}

PROA_INLINE void add_many_taps(vector *sums, const float *const *pixels, int64_t channel,
                               const float *weights, int64_t count) {
    int64_t t = 0;
    for (; t + 4 <= count; t += 4)
        add_unrolled_taps(sums, pixels + t, channel, weights + t * LANES, 4, 1);
    for (; t < count; t++) add_unrolled_taps(sums, pixels + t, channel, weights + t * LANES, 1, 1);
}

PROA_INLINE void add_any_taps(vector *sums, const float *const *pixels, int64_t channel,
                              const float *weights, const proa_depthwise *d) {
    for (int64_t t = 0; t < d->size[1]; t++, pixels += d->dilation[1]) {
        vector tap = load(weights + t * LANES);
        PROA_UNROLL
        for (int out = 0; out < TILE; out++) {
            vector x = load_up_to(pixels[out * d->stride[1]] + channel, d->end_channel - channel);
            sums[out] = fused(x, tap, sums[out]);
        }
    }
}

/* A `size` of 0 stands for any window, and is the only form that takes a partial vector. */
PROA_INLINE void depthwise_tile(const proa_depthwise *d, const float *const *pixels,
                                int64_t channel, const float *weights, float *y, int64_t count,
                                const int64_t rows[2], int size, int stride) {
    vector sums[TILE];
    PROA_UNROLL
    for (int out = 0; out < TILE; out++) sums[out] = load(weights);
    weights += (1 + rows[0] * d->size[1]) * LANES;
    for (int64_t row = rows[0]; row < rows[1]; row++, weights += d->size[1] * LANES) {
        const float *const *line = pixels + row * d->dilation[0] * d->pitch;
        if (size == WIDER)
            add_many_taps(sums, line, channel, weights, d->size[1]);
        else if (size)
            add_unrolled_taps(sums, line, channel, weights, size, stride);
        else
            add_any_taps(sums, line, channel, weights, d);
    }
    activate(sums, TILE, d->activation);
    int64_t step = d->y_strides[1], lanes = size ? LANES : d->end_channel - channel;
    if (size && count >= TILE) {
        PROA_UNROLL
        for (int out = 0; out < TILE; out++, y += step) store(y, sums[out]);
        return;
    }
    PROA_UNROLL
    for (int out = 0; out < TILE; out++, y += step)
        if (out < count) store_up_to(y, sums[out], lanes);
}

/* Asks for what the tile below will be the first to touch. The hardware cannot guess it. */
PROA_INLINE void prefetch_below(const proa_depthwise *d, const float *const *pixels,
                                int64_t channel, const float *y, int stride) {
    pixels += (d->size[0] - 1) * d->dilation[0] * d->pitch;
    for (int64_t row = 0; row < d->stride[0]; row++) {
        pixels += d->pitch;
        PROA_UNROLL
        for (int i = 0; i < TILE * stride; i++) __builtin_prefetch(pixels[i] + channel);
    }
    PROA_UNROLL
    for (int i = 0; i < TILE; i++) __builtin_prefetch(y + d->y_strides[0] + i * d->y_strides[1], 1);
}

PROA_INLINE void depthwise_channels(const proa_depthwise *given, int64_t first, int64_t end,
                                    int size, int stride) {
    const proa_depthwise d = *given; /* a copy, which the compiler knows that no store changes */
    int64_t per_channel = d.size[0] * d.size[1] + 1;
    for (int64_t row = 0; row < d.rows; row++) {
        int64_t above = d.blank_rows[0] - row * d.stride[0], taps[2] = {0, d.size[0]};
        int64_t below = d.blank_rows[1] - (d.rows - 1 - row) * d.stride[0];
        if (above > 0) taps[0] = proa_min(proa_ceil_div(above, d.dilation[0]), d.size[0]);
        if (below > 0) taps[1] -= proa_ceil_div(below, d.dilation[0]);
        for (int64_t column = 0; column < d.columns; column += TILE) {
            const float *const *pixels =
                d.pixels + row * d.stride[0] * d.pitch + column * d.stride[1];
            float *y = d.y + row * d.y_strides[0] + column * d.y_strides[1];
            for (int64_t channel = first; channel < end; channel += LANES) {
                if (size && d.is_cold && channel % LINE == 0 && row + 1 < d.rows)
                    prefetch_below(&d, pixels, channel, y + channel, stride);
                depthwise_tile(&d, pixels, channel, d.weights + channel * per_channel, y + channel,
                               d.columns - column, taps, size, stride);
            }
        }
    }
}

static void depthwise(const proa_depthwise *d) {
    int64_t first = d->first_channel, whole = d->end_channel / LANES * LANES;
    int64_t size = d->dilation[1] == 1 ? d->size[1] : 0, stride = d->stride[1];
    if (size == 3 && stride == 1)
        depthwise_channels(d, first, whole, 3, 1);
    else if (size == 3 && stride == 2)
        depthwise_channels(d, first, whole, 3, 2);
    else if (size == 5 && stride == 1)
        depthwise_channels(d, first, whole, 5, 1);
    else if (size == 5 && stride == 2)
        depthwise_channels(d, first, whole, 5, 2);
    else if (size == 7 && stride == 1)
        depthwise_channels(d, first, whole, 7, 1);
    else if (size >= WIDER && stride == 1)
        depthwise_channels(d, first, whole, WIDER, 1);
    else
        whole = first;
    if (whole < d->end_channel) depthwise_channels(d, whole, d->end_channel, 0, 0);
}
