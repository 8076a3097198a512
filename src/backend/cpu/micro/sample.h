/* Weighted sums of pixels, and the overlaps of boxes. */

/* Some vectors of channels, the last of which has `tail` lanes. */
PROA_INLINE void blend_vectors(int vectors, int64_t tail, int64_t taps, const float *x,
                               const int64_t *offsets, const float *weights, float *y) {
    vector sums[4] = {0};
    for (int64_t tap = 0; tap < taps; tap++) {
        vector weight = splat(weights[tap]);
        integers counts = weight != splat(0);
        PROA_UNROLL
        for (int i = 0; i < vectors; i++) {
            vector cell = load_up_to(x + offsets[tap] + i * LANES, i == vectors - 1 ? tail : LANES);
            sums[i] = fused((vector)((integers)cell & counts), weight, sums[i]);
        }
    }
    PROA_UNROLL
    for (int i = 0; i < vectors; i++)
        store_up_to(y + i * LANES, sums[i], i == vectors - 1 ? tail : LANES);
}

PROA_INLINE void blend_pixels(const proa_blend *b, int64_t taps) {
    for (int64_t row = 0; row < b->rows; row++) {
        const int64_t *offsets = b->offsets + row * taps;
        const float *weights = b->weights + row * taps;
        float *y = b->y + row * b->y_strides[0];
        int64_t c = 0;
        for (; c + 4 * LANES <= b->channels; c += 4 * LANES)
            blend_vectors(4, LANES, taps, b->x + c, offsets, weights, y + c);
        for (; c < b->channels; c += LANES)
            blend_vectors(1, b->channels - c, taps, b->x + c, offsets, weights, y + c);
    }
}

/* Where channels lie apart, each lane takes a row, and the cells have to be fetched one by one. */
static void blend_planes(const proa_blend *b) {
    enum { CHANNELS = 16 };
    for (int64_t first = 0; first < b->channels; first += CHANNELS) {
        int64_t channels = proa_min(CHANNELS, b->channels - first);
        for (int64_t row = 0; row < b->rows; row += LANES) {
            int64_t rows = proa_min(LANES, b->rows - row);
            vector sums[CHANNELS];
            for (int64_t c = 0; c < channels; c++) sums[c] = splat(0);
            for (int64_t tap = 0; tap < b->taps; tap++) {
                int64_t offsets[LANES];
                vector weight = {0}, cells = {0};
                PROA_UNROLL
                for (int i = 0; i < LANES; i++) {
                    int64_t entry = (row + proa_min(i, rows - 1)) * b->taps + tap;
                    offsets[i] = b->offsets[entry];
                    weight[i] = b->weights[entry];
                }
                for (int64_t c = 0; c < channels; c++) {
                    const float *x = b->x + (first + c) * b->x_stride;
                    PROA_UNROLL
                    for (int i = 0; i < LANES; i++) cells[i] = x[offsets[i]];
                    sums[c] =
                        fused((vector)((integers)cells & (weight != splat(0))), weight, sums[c]);
                }
            }
            for (int64_t c = 0; c < channels; c++) {
                float *y = b->y + row * b->y_strides[0] + (first + c) * b->y_strides[1];
                if (b->y_strides[0] == 1)
                    store_up_to(y, sums[c], rows);
                else
                    for (int64_t i = 0; i < rows; i++) y[i * b->y_strides[0]] = sums[c][i];
            }
        }
    }
}

static void blend(const proa_blend *b) {
    if (b->x_stride != 1 || b->y_strides[1] != 1)
        blend_planes(b);
    else if (b->taps == 2)
        blend_pixels(b, 2);
    else
        blend_pixels(b, b->taps);
}

/* The IoU with `box` of the boxes from `first` on. Lanes past the last give 0. */
PROA_INLINE vector overlaps(const proa_boxes *boxes, int64_t first, const float *box) {
    vector other[PROA_BOX_FIELDS], extra = splat(boxes->extra);
    PROA_UNROLL
    for (int i = 0; i <= PROA_BOX_AREA; i++) other[i] = load(boxes->fields[i] + first);
    vector left = splat(box[0]), top = splat(box[1]), right = splat(box[2]), bottom = splat(box[3]);
    integers is_apart =
        (other[0] > right) | (other[2] < left) | (other[1] > bottom) | (other[3] < top);
    vector shared = (smaller(other[2], right) - larger(other[0], left) + extra) *
                    (smaller(other[3], bottom) - larger(other[1], top) + extra);
    vector iou = shared / (splat(box[PROA_BOX_AREA]) + other[PROA_BOX_AREA] - shared);
    return first_lanes(choose(is_apart, splat(0), iou), boxes->count - first, 0);
}

static bool is_covered(const proa_boxes *boxes, const float *box, float allowed, bool by_nan) {
    enum { BETWEEN_TESTS = 4 * LANES };
    for (int64_t first = 0; first < boxes->count; first += BETWEEN_TESTS) {
        integers found = {0};
        for (int64_t i = first; i < proa_min(first + BETWEEN_TESTS, boxes->count); i += LANES) {
            vector iou = overlaps(boxes, i, box);
            found |= by_nan ? ~(iou <= splat(allowed)) : iou > splat(allowed);
        }
        if (true_lanes(found)) return true;
    }
    return false;
}

static float fade(const proa_boxes *boxes, float *box, bool is_gaussian, float sigma) {
    vector worst = {0}, least = splat(!is_gaussian);
    for (int64_t i = 0; i < boxes->count; i += LANES) {
        vector iou = overlaps(boxes, i, box);
        vector own = first_lanes(load(boxes->fields[PROA_BOX_WORST] + i), boxes->count - i, 0);
        worst = larger(iou, worst);
        least = smaller(is_gaussian ? (own * own - iou * iou) * splat(sigma)
                                    : (splat(1) - iou) / (splat(1) - own),
                        least);
    }
    float result = least[0];
    box[PROA_BOX_WORST] = 0;
    for (int i = 0; i < LANES; i++) {
        if (least[i] < result) result = least[i];
        if (worst[i] > box[PROA_BOX_WORST]) box[PROA_BOX_WORST] = worst[i];
    }
    return is_gaussian ? __builtin_expf(result) : result;
}
