#include "vision/resample.h"

#include <math.h>
#include <string.h>

proa_code proa_check_viewable(const proa_image *image, proa_error *error) {
    if (!image || !image->pixels || image->width < 1 || image->height < 1 ||
        image->stride < 3 * (size_t)image->width)
        return proa_fail(error, PROA_BAD_INPUT, "the image has no pixels, or too small a stride");
    return PROA_OK;
}

proa_view proa_view_of(const proa_image *image) {
    return (proa_view){image->pixels, image->width, image->height, 3, (ptrdiff_t)image->stride};
}

proa_view proa_view_part(proa_view view, proa_window window) {
    return (proa_view){proa_view_at(&view, window.x, window.y), window.width, window.height,
                       view.right, view.down};
}

proa_view proa_view_transposed(proa_view view) {
    return (proa_view){view.pixels, view.height, view.width, view.down, view.right};
}

proa_view proa_view_turned(proa_view view, int anticlockwise_turns) {
    for (int i = 0; i < (anticlockwise_turns & 3); i++)
        view = (proa_view){proa_view_at(&view, view.width - 1, 0), view.height, view.width,
                           view.down, -view.right};
    return view;
}

void proa_view_copy(const proa_view *view, uint8_t *restrict out, size_t stride) {
    enum { BAND = 64 }; /* columns at a time, so that a transposition stays in cache */
    if (view->right == 3) {
        for (int y = 0; y < view->height; y++)
            memcpy(out + (size_t)y * stride, proa_view_at(view, 0, y), 3 * (size_t)view->width);
        return;
    }
    for (int64_t left = 0; left < view->width; left += BAND)
        for (int y = 0; y < view->height; y++)
            for (int64_t x = left, end = proa_min(left + BAND, view->width); x < end; x++)
                memcpy(out + (size_t)y * stride + 3 * x, proa_view_at(view, (int)x, y), 3);
}

/* ---- Bilinear resizing ----------------------------------------------------------------------- */

enum { ONE = PROA_WHOLE_WEIGHT, STRIP = 512 /* the columns done at a time */ };

/* Past an edge, OpenCV gives a column all the weight, but weighs a row against itself. */
proa_tap proa_tap_of(int index, int from, int to, bool is_column) {
    float position = (float)((index + 0.5) * (1 / ((double)to / from)) - 0.5);
    int first = (int)floorf(position);
    float part = is_column && (first < 0 || first >= from - 1) ? 0 : position - (float)first;
    return (proa_tap){(int)proa_limit(first, 0, from - 1), (int)proa_limit(first + 1, 0, from - 1),
                      (int16_t)lrintf((1 - part) * ONE), (int16_t)lrintf(part * ONE)};
}

/* What all rows share, for the columns that are being done. */
typedef struct strip {
    int count;
    ptrdiff_t first[STRIP], second[STRIP]; /* in bytes, along a row */
    int16_t weights[3 * STRIP];            /* of the second */
} strip;

typedef struct stretched_row {
    int y;
    int16_t samples[3 * STRIP];
} stretched_row;

static void plan_strip(const proa_view *view, const proa_resizing *resizing, int x, strip *s) {
    for (int i = 0; i < s->count; i++) {
        proa_tap t = proa_tap_of(resizing->x + x + i, view->width, resizing->width, true);
        s->first[i] = t.first * view->right;
        s->second[i] = t.second * view->right;
        for (int c = 0; c < 3; c++) s->weights[3 * i + c] = t.second_weight;
    }
}

static void gather(const uint8_t *row, const ptrdiff_t *offsets, int count, bool swap,
                   uint8_t *restrict out) {
    for (int i = 0; i < count; i++, out += 3) {
        const uint8_t *pixel = row + offsets[i];
        if (!swap) memcpy(out, pixel, 3);
        for (int c = 0; swap && c < 3; c++) out[c] = pixel[2 - c];
    }
}

/* (a * (ONE - w) + b * w) / 16, in steps that fit 16-bit vectors. */
static void stretch_row(const proa_view *view, int y, const strip *s, bool swap,
                        stretched_row *restrict row) {
    uint8_t a[3 * STRIP], b[3 * STRIP];
    gather(proa_view_at(view, 0, y), s->first, s->count, swap, a);
    gather(proa_view_at(view, 0, y), s->second, s->count, swap, b);
    row->y = y;
    for (int i = 0; i < 3 * s->count; i++) {
        int16_t rise = (int16_t)(b[i] - a[i]), fine = (int16_t)(rise * (s->weights[i] & 15));
        row->samples[i] = (int16_t)(a[i] * (ONE / 16) + rise * (s->weights[i] >> 4) + (fine >> 4));
    }
}

/* Compilers make this a multiply-high of 16-bit vectors. */
static void blend_rows(const int16_t *restrict a, const int16_t *restrict b, proa_tap t, int count,
                       uint8_t *restrict out) {
    for (int i = 0; i < count; i++) {
        int16_t upper = (int16_t)(a[i] * t.first_weight >> 16);
        int16_t lower = (int16_t)(b[i] * t.second_weight >> 16);
        out[i] = (uint8_t)((int16_t)(upper + lower + 2) >> 2);
    }
}

void proa_resize(const proa_view *view, const proa_resizing *resizing, const proa_image *out) {
    strip s;
    stretched_row rows[2];
    for (int x = 0; x < out->width; x += STRIP) {
        s.count = (int)proa_min(STRIP, out->width - x);
        plan_strip(view, resizing, x, &s);
        rows[0].y = rows[1].y = -1;
        for (int y = 0; y < out->height; y++) {
            proa_tap t = proa_tap_of(resizing->y + y, view->height, resizing->height, false);
            stretched_row *upper = &rows[t.first & 1], *lower = &rows[t.second & 1];
            if (upper->y != t.first) stretch_row(view, t.first, &s, resizing->swap, upper);
            if (lower->y != t.second) stretch_row(view, t.second, &s, resizing->swap, lower);
            blend_rows(upper->samples, lower->samples, t, 3 * s.count,
                       out->pixels + (size_t)y * out->stride + 3 * (size_t)x);
        }
    }
}

/* ---- Bicubic warping ------------------------------------------------------------------------- */

enum { PHASE_BITS = 5, PHASES = 1 << PHASE_BITS }; /* positions are rounded to 1/32 pixel */

typedef float floats __attribute__((vector_size(16)));
typedef int32_t ints __attribute__((vector_size(16)));
typedef uint32_t words __attribute__((vector_size(16)));

static floats cubic_weights(float t) {
    const float a = -0.75f, u = 1 - t;
    float before = a * t * u * u, after = a * u * t * t;
    float near = ((a + 2) * t - (a + 3)) * t * t + 1;
    return (floats){before, near, 1 - before - near - after, after};
}

static uint32_t pixel_at(const proa_view *view, int64_t x, int64_t y) {
    const uint8_t *p = proa_view_at(view, (int)proa_limit(x, 0, view->width - 1),
                                    (int)proa_limit(y, 0, view->height - 1));
    return p[0] | p[1] << 8 | (uint32_t)p[2] << 16;
}

/* Away from the border another pixel follows in memory, so one load does. The top byte is junk. */
static uint32_t inner_pixel(const uint8_t *p) {
    uint32_t word;
    memcpy(&word, p, sizeof word);
    return word;
}

/* The four pixels of a row that start at (x, y), one in each lane. */
PROA_INLINE words four_pixels(const proa_view *view, int64_t x, int64_t y, bool is_inner) {
    if (!is_inner)
        return (words){pixel_at(view, x, y), pixel_at(view, x + 1, y), pixel_at(view, x + 2, y),
                       pixel_at(view, x + 3, y)};
    const uint8_t *p = proa_view_at(view, (int)x, (int)y);
    return (words){inner_pixel(p), inner_pixel(p + view->right), inner_pixel(p + 2 * view->right),
                   inner_pixel(p + 3 * view->right)};
}

PROA_INLINE floats channel_of(words pixels, int channel) {
    return __builtin_convertvector((ints)(pixels >> 8 * channel & 255), floats);
}

PROA_INLINE void sample_cubic(const proa_view *view, int64_t x, int64_t y, floats across,
                              floats down, bool is_inner, uint8_t *out) {
    floats sums[3] = {{0}};
    for (int row = 0; row < 4; row++) {
        words pixels = four_pixels(view, x, y + row, is_inner);
        for (int c = 0; c < 3; c++) sums[c] += channel_of(pixels, c) * down[row];
    }
    for (int c = 0; c < 3; c++) {
        floats sum = sums[c] * across;
        out[c] = (uint8_t)proa_limit(lrintf((sum[0] + sum[2]) + (sum[1] + sum[3])), 0, 255);
    }
}

void proa_warp(const proa_view *view, const proa_frame *frame, const proa_image *out) {
    floats weights[PHASES];
    for (int i = 0; i < PHASES; i++) weights[i] = cubic_weights((float)i / PHASES);
    for (int row = 0; row < out->height; row++) {
        uint8_t *pixel = out->pixels + (size_t)row * out->stride;
        double start_x = frame->x + row * frame->down_x, start_y = frame->y + row * frame->down_y;
        for (int i = 0; i < out->width; i++, pixel += 3) {
            int64_t fine_x = llrint((start_x + i * frame->right_x) * PHASES);
            int64_t fine_y = llrint((start_y + i * frame->right_y) * PHASES);
            int64_t x = (fine_x >> PHASE_BITS) - 1, y = (fine_y >> PHASE_BITS) - 1;
            floats across = weights[fine_x & (PHASES - 1)], down = weights[fine_y & (PHASES - 1)];
            if (x > 0 && y > 0 && x + 4 < view->width && y + 4 < view->height)
                sample_cubic(view, x, y, across, down, true, pixel);
            else
                sample_cubic(view, x, y, across, down, false, pixel);
        }
    }
}
