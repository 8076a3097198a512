/* From grey, transparent and 16-bit pixels to 8-bit RGB. */
#include "base/error.h"

#include <proa/image.h>
#include <stdlib.h>
#include <string.h>

enum { OPAQUE = 255 };

static const uint8_t *row_of(const proa_pixels *pixels, int y) {
    return (const uint8_t *)pixels->data + (size_t)y * pixels->stride;
}

static bool has_alpha(const proa_pixels *pixels) {
    return pixels->channels % 2 == 0;
}

static uint16_t wide_sample(const uint8_t *row, size_t index) {
    uint16_t sample;
    memcpy(&sample, row + index * sizeof sample, sizeof sample);
    return sample;
}

/* Scanners and cameras put 10 to 14 bits in 16, and their upper byte is nearly black. */
static int bits_to_drop(const proa_pixels *pixels) {
    if (pixels->dtype == PROA_U8) return 0;
    if (has_alpha(pixels)) return 8;
    unsigned used = 0xFF;
    for (int y = 0; y < pixels->height; y++)
        for (size_t i = 0; i < (size_t)pixels->width * pixels->channels; i++)
            used |= wide_sample(row_of(pixels, y), i);
    return 24 - __builtin_clz(used);
}

typedef struct rows {
    const proa_pixels *pixels;
    int shift;
    uint8_t *scratch; /* for a row of 8-bit samples */
} rows;

static const uint8_t *narrow_row(const rows *from, int y) {
    const uint8_t *row = row_of(from->pixels, y);
    if (from->pixels->dtype == PROA_U8) return row;
    size_t count = (size_t)from->pixels->width * from->pixels->channels;
    for (size_t i = 0; i < count; i++) from->scratch[i] = wide_sample(row, i) >> from->shift;
    return from->scratch;
}

/* As most rows of a screenshot or a cut-out are. */
static bool is_all_opaque_or_clear(const uint8_t *alpha, int64_t width, int64_t step) {
    for (int64_t x = 1; x < width; x++)
        if (alpha[x * step] != *alpha) return false;
    return *alpha == OPAQUE || !*alpha;
}

/* Adds up, by brightness, the pixels that will be seen against the backdrop. */
static void weigh_edges(const rows *from, int64_t weights[256]) {
    enum { REACH = 4 }; /* past the outline of a letter */
    int64_t width = from->pixels->width, step = from->pixels->channels, green = step == 4;
    for (int y = 0; y < from->pixels->height; y++) {
        const uint8_t *row = narrow_row(from, y), *alpha = row + step - 1;
        if (is_all_opaque_or_clear(alpha, width, step)) continue;
        for (int64_t x = 0; x < width; x++) {
            const uint8_t *pixel = row + x * step;
            int around =
                alpha[proa_max(x - REACH, 0) * step] & alpha[proa_min(x + REACH, width - 1) * step];
            if (!alpha[x * step] || (alpha[x * step] & around) == OPAQUE) continue;
            int brightness = (77 * pixel[0] + 150 * pixel[green] + 29 * pixel[2 * green]) >> 8;
            weights[brightness] += alpha[x * step];
        }
    }
}

/* The shade that the least of the picture would vanish into. A later one must be clearly better. */
static int choose_backdrop(const rows *from) {
    enum { LEAST_CONTRAST = 64 };
    static const int shades[] = {255, 0, 128};
    int64_t weights[256] = {0}, total = 0, least = INT64_MAX;
    weigh_edges(from, weights);
    for (int brightness = 0; brightness < 256; brightness++) total += weights[brightness];
    int best = 0;
    for (int i = 0; i < PROA_COUNT(shades); i++) {
        int64_t lost = 0;
        for (int brightness = 0; brightness < 256; brightness++)
            if (abs(brightness - shades[i]) < LEAST_CONTRAST) lost += weights[brightness];
        if (lost + total / 100 >= least) continue;
        least = lost;
        best = shades[i];
    }
    return best;
}

PROA_INLINE void convert_row(const uint8_t *restrict in, uint8_t *restrict out, size_t width,
                             int channels, unsigned backdrop) {
    for (size_t x = 0; x < width; x++, in += channels, out += 3) {
        unsigned alpha = channels % 2 ? OPAQUE : in[channels - 1];
        for (int c = 0; c < 3; c++) {
            unsigned own = in[channels > 2 ? c : 0];
            out[c] = alpha == OPAQUE ? own
                     : alpha         ? (own * alpha + backdrop * (OPAQUE - alpha) + 127) / 255
                                     : backdrop;
        }
    }
}

static void convert(const rows *from, const proa_image *image) {
    unsigned backdrop = has_alpha(from->pixels) ? (unsigned)choose_backdrop(from) : 0;
    size_t width = (size_t)image->width;
    for (int y = 0; y < image->height; y++) {
        const uint8_t *in = narrow_row(from, y);
        uint8_t *out = image->pixels + (size_t)y * image->stride;
        switch (from->pixels->channels) {
        case 1: convert_row(in, out, width, 1, backdrop); break;
        case 2: convert_row(in, out, width, 2, backdrop); break;
        case 3: memcpy(out, in, 3 * width); break;
        default: convert_row(in, out, width, 4, backdrop); break;
        }
    }
}

proa_code proa_image_convert(const proa_pixels *pixels, proa_image *out_image, proa_error *error) {
    error = PROA_ERROR_OR_SPARE(error);
    *out_image = (proa_image){0};
    if (pixels->channels < 1 || pixels->channels > 4)
        return proa_fail(error, PROA_BAD_INPUT, "an image has 1 to 4 channels, not %d",
                         pixels->channels);
    if (pixels->dtype != PROA_U8 && pixels->dtype != PROA_U16)
        return proa_fail(error, PROA_BAD_INPUT, "an image's samples must be uint8 or uint16");
    size_t samples = (size_t)proa_max(pixels->width, 0) * pixels->channels;
    if (pixels->stride < samples * proa_dtype_size(pixels->dtype))
        return proa_fail(error, PROA_BAD_ARGUMENT, "an image's stride is shorter than its rows");

    PROA_TRY(proa_image_create(pixels->width, pixels->height, out_image, error));
    rows from = {pixels, bits_to_drop(pixels), malloc(samples + 1)};
    if (!from.scratch) {
        proa_image_free(out_image);
        return proa_fail_memory(error);
    }
    convert(&from, out_image);
    free(from.scratch);
    return PROA_OK;
}
