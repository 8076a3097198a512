/* The gradient by a depthwise filter: one vector of channels, along a tile of a row. */

/* One row of a window with no stride. Each pixel is loaded once, for all the taps that read it. */
PROA_INLINE void correlate_unrolled(float *sums, const vector *outer, const float *const *pixels,
                                    int64_t channel, int size) {
    vector taps[WIDEST_UNROLLED];
    PROA_UNROLL
    for (int t = 0; t < size; t++) taps[t] = load(sums + t * LANES);
    PROA_UNROLL
    for (int i = 0; i < TILE - 1 + size; i++) {
        vector x = load(pixels[i] + channel);
        KEEP_IN_REGISTER(x);
        PROA_UNROLL
        for (int out = 0; out < TILE; out++) {
            int t = i - out;
            if (t >= 0 && t < size) taps[t] = fused(x, outer[out], taps[t]);
        }
    }
    PROA_UNROLL
    for (int t = 0; t < size; t++) store(sums + t * LANES, taps[t]);
}

PROA_INLINE void correlate_any(float *sums, const vector *outer, const float *const *pixels,
                               int64_t channel, const proa_depthwise *d) {
    for (int64_t t = 0; t < d->size[1]; t++, pixels += d->dilation[1]) {
        vector tap = load(sums + t * LANES);
        PROA_UNROLL
        for (int out = 0; out < TILE; out++) {
            vector x = load_up_to(pixels[out * d->stride[1]] + channel, d->end_channel - channel);
            tap = fused(x, outer[out], tap);
        }
        store(sums + t * LANES, tap);
    }
}

/* A `size` of 0 stands for any window, and is the only form that takes a partial vector. */
PROA_INLINE void correlate_channels(const proa_depthwise *given, const float *const *outer,
                                    float *sums, int64_t first, int64_t end, int size) {
    const proa_depthwise d = *given; /* a copy, which the compiler knows that no store changes */
    for (int64_t row = 0; row < d.rows; row++)
        for (int64_t column = 0; column < d.columns; column += TILE, outer += TILE)
            for (int64_t channel = first; channel < end; channel += LANES) {
                const float *const *line =
                    d.pixels + row * d.stride[0] * d.pitch + column * d.stride[1];
                float *taps = sums + channel * d.size[0] * d.size[1];
                vector tile[TILE];
                PROA_UNROLL
                for (int out = 0; out < TILE; out++)
                    tile[out] = load_up_to(outer[out] + channel, size ? LANES : end - channel);
                for (int64_t down = 0; down < d.size[0]; down++) {
                    if (size)
                        correlate_unrolled(taps, tile, line, channel, size);
                    else
                        correlate_any(taps, tile, line, channel, &d);
                    line += d.dilation[0] * d.pitch;
                    taps += d.size[1] * LANES;
                }
            }
}

static void correlate(const proa_depthwise *d, const float *const *outer, float *sums) {
    int64_t first = d->first_channel, whole = d->end_channel / LANES * LANES;
    int64_t size = d->dilation[1] == 1 && d->stride[1] == 1 ? d->size[1] : 0;
    if (size == 3)
        correlate_channels(d, outer, sums, first, whole, 3);
    else if (size == 5)
        correlate_channels(d, outer, sums, first, whole, 5);
    else
        whole = first;
    if (whole < d->end_channel) correlate_channels(d, outer, sums, whole, d->end_channel, 0);
}
