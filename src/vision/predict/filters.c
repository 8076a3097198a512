#include "vision/predict/filters.h"

#include "base/heap.h"

#include <math.h>
#include <string.h>

/* ---- Weights --------------------------------------------------------------------------------- */

static double cubic(double x, double a) {
    x = fabs(x);
    if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
    return x < 2 ? a * (x - 1) * (x - 2) * (x - 2) : 0;
}

static double sinc(double x) {
    return x == 0 ? 1 : sin(M_PI * x) / (M_PI * x);
}

static double lanczos(double x, double lobes) {
    return fabs(x) < lobes ? sinc(x) * sinc(x / lobes) : 0;
}

/* One side of a resizing. */
typedef struct axis {
    proa_filter filter;
    int from, to;
    int offset, count; /* the pixels of the result that are wanted */
    bool both_shrink;
    int taps;        /* each pixel of the result is a sum of this many, */
    int *first;      /* which start here, */
    double *weights; /* with these */
} axis;

static bool is_pillows(proa_filter filter) {
    return filter >= PROA_PILLOW_NEAREST;
}

/* Pixels of the source for each of the result, rounded as each library has it. */
static double scale_of(const axis *a) {
    return is_pillows(a->filter) ? (double)a->from / a->to : 1 / ((double)a->to / a->from);
}

/* How far from its centre a pixel of the result draws on the source. */
static double reach_of(const axis *a) {
    double width = fmax(scale_of(a), 1);
    switch (a->filter) {
    case PROA_CUBIC: return 2;
    case PROA_LANCZOS: return 4;
    case PROA_PILLOW_NEAREST: return 1;
    case PROA_PILLOW_LINEAR: return width;
    case PROA_PILLOW_CUBIC: return 2 * width;
    case PROA_PILLOW_LANCZOS: return 3 * width;
    default: return width / 2 + 1;
    }
}

/* Unless both sides shrink, OpenCV's area filter blends just two pixels. */
static double area_weight(const axis *a, int index, int source) {
    double scale = scale_of(a), start = index * scale;
    if (a->both_shrink) return fmax(fmin(source + 1, start + scale) - fmax(source, start), 0);
    double first = floor(start), part = fmax(index + 1 - (first + 1) * a->to / a->from, 0);
    part -= floor(part);
    return source == first ? 1 - part : source == first + 1 ? part : 0;
}

/* What a pixel of the source counts for in one of the result, before they are made to sum to 1. */
static double weight_of(const axis *a, int index, int source) {
    double scale = scale_of(a), centre = (index + 0.5) * scale;
    double x = source - centre + 0.5, widened = x * (1 / fmax(scale, 1));
    switch (a->filter) {
    case PROA_NEAREST: return source == floor(index * scale);
    case PROA_CUBIC: return cubic(x, -0.75);
    case PROA_AREA: return area_weight(a, index, source);
    case PROA_LANCZOS: return lanczos(x, 4);
    case PROA_PILLOW_LINEAR: return fmax(1 - fabs(widened), 0);
    case PROA_PILLOW_CUBIC: return cubic(widened, -0.5);
    case PROA_PILLOW_LANCZOS: return lanczos(widened, 3);
    default: return widened > -0.5 && widened <= 0.5;
    }
}

/* Beyond an edge OpenCV repeats the last pixel, and Pillow has nothing. Pillow works in fixed
 * point, and so does OpenCV for Lanczos. */
static void weigh_pixel(const axis *a, int index, int *first, double *weights) {
    int start = (int)floor((index + 0.5) * scale_of(a) - reach_of(a) - 0.5);
    int end = start + 2 * (int)ceil(reach_of(a)) + 2;
    *first = (int)proa_limit(start, 0, a->from - a->taps);
    if (is_pillows(a->filter)) {
        start = (int)proa_max(start, 0);
        end = (int)proa_min(end, a->from);
    }
    double sum = 0, one = is_pillows(a->filter) ? 1 << 22 : 1 << 11;
    for (int source = start; source < end; source++) sum += weight_of(a, index, source);
    for (int source = start; source < end; source++) {
        double weight = weight_of(a, index, source) / sum;
        if (a->filter >= PROA_LANCZOS) weight = round(weight * one) / one;
        weights[proa_limit(source, 0, a->from - 1) - *first] += weight;
    }
}

/* Pillow steps from pixel to pixel, and its rounding decides the ties. */
static void pick_as_pillow(const axis *a) {
    double position = scale_of(a) / 2;
    for (int i = -a->offset; i < a->count; i++) {
        if (i >= 0) {
            a->first[i] = (int)proa_min((int)position, a->from - 1);
            a->weights[i] = 1;
        }
        position += scale_of(a);
    }
}

/* Fills in the taps. Returns false if memory runs out. */
static bool weigh_axis(axis *a, proa_heap *heap) {
    bool picks = a->filter == PROA_PILLOW_NEAREST;
    a->taps = picks ? 1 : (int)proa_min(2 * (int64_t)ceil(reach_of(a)) + 2, a->from);
    a->first = PROA_NEW(heap, int, (size_t)a->count);
    a->weights = PROA_NEW(heap, double, (size_t)a->count *(size_t)a->taps);
    if (!a->first || !a->weights) return false;
    if (picks) pick_as_pillow(a);
    for (int i = 0; i < a->count && !picks; i++)
        weigh_pixel(a, a->offset + i, &a->first[i], a->weights + (ptrdiff_t)i * a->taps);
    return true;
}

/* ---- Resizing -------------------------------------------------------------------------------- */

static uint8_t to_byte(double value) {
    return (uint8_t)proa_limit((int)floor(value + 0.5), 0, 255);
}

/* Pillow keeps bytes between its two passes. */
static void filter_row(const proa_view *view, int y, const axis *across, double *out) {
    const double *weights = across->weights;
    for (int x = 0; x < across->count; x++, weights += across->taps) {
        const uint8_t *pixel = proa_view_at(view, across->first[x], y);
        double sums[3] = {0};
        for (int i = 0; i < across->taps; i++, pixel += view->right)
            for (int c = 0; c < 3; c++) sums[c] += weights[i] * pixel[c];
        for (int c = 0; c < 3; c++)
            *out++ = is_pillows(across->filter) ? to_byte(sums[c]) : sums[c];
    }
}

/* A resizing by rows and then by columns, which may be those of transposed images. */
typedef struct job {
    proa_view view;
    axis across, down;
    uint8_t *out;
    size_t out_right, out_down;
} job;

/* `rows` is a ring of the source's last rows, filtered across; `held` has their numbers plus 1. */
static void filter_image(const job *j, double *rows, int *held) {
    const axis *down = &j->down;
    size_t length = 3 * (size_t)j->across.count;
    double *sums = rows + (size_t)down->taps * length;
    for (int y = 0; y < down->count; y++) {
        memset(sums, 0, length * sizeof *sums);
        for (int i = 0; i < down->taps; i++) {
            double weight = down->weights[(ptrdiff_t)y * down->taps + i];
            if (weight == 0) continue;
            int source = down->first[y] + i, slot = source % down->taps;
            double *row = rows + (size_t)slot * length;
            if (held[slot] != source + 1) filter_row(&j->view, source, &j->across, row);
            held[slot] = source + 1;
            for (size_t x = 0; x < length; x++) sums[x] += weight * row[x];
        }
        uint8_t *pixel = j->out + (size_t)y * j->out_down;
        for (size_t x = 0; x < length; x += 3, pixel += j->out_right)
            for (size_t c = 0; c < 3; c++) pixel[c] = to_byte(sums[x + c]);
    }
}

static job transposed(job j) {
    return (job){proa_view_transposed(j.view), j.down, j.across, j.out, j.out_down, j.out_right};
}

proa_code proa_resize_with(proa_filter filter, const proa_view *view, const proa_resizing *resizing,
                           const proa_image *out, proa_error *error) {
    if (filter == PROA_LINEAR) {
        proa_resize(view, resizing, out);
        return PROA_OK;
    }
    int64_t columns_lost = view->width - resizing->width;
    int64_t rows_lost = view->height - resizing->height;
    bool shrinks = columns_lost >= 0 && rows_lost >= 0;
    axis across = {filter,      view->width, resizing->width,
                   resizing->x, out->width,  .both_shrink = shrinks};
    axis down = {filter,      view->height, resizing->height,
                 resizing->y, out->height,  .both_shrink = shrinks};
    job j = {*view, across, down, out->pixels, 3, out->stride};
    /* Pillow 13 then starts with the columns. */
    if (is_pillows(filter) && rows_lost > proa_max(2 * columns_lost, 0)) j = transposed(j);

    proa_heap heap = {0};
    double *rows = NULL;
    int *held = NULL;
    if (weigh_axis(&j.across, &heap) && weigh_axis(&j.down, &heap)) {
        rows = PROA_NEW(&heap, double, ((size_t)j.down.taps + 1) * 3 * (size_t)j.across.count);
        held = PROA_NEW(&heap, int, (size_t)j.down.taps);
    }
    if (rows && held) filter_image(&j, rows, held);
    proa_heap_free(&heap);
    return rows && held ? PROA_OK : proa_fail_memory(error);
}

/* ---- Zooming --------------------------------------------------------------------------------- */

enum { PHASE_BITS = 5, PHASES = 1 << PHASE_BITS, FINE = PHASES * PHASES };

/* OpenCV adds a position's two parts in 1/1024 of a pixel, and rounds that to 1/32. */
static int64_t position_of(double a, double b) {
    return (llrint(a * FINE) + llrint(b * FINE) + PHASES / 2) >> PHASE_BITS;
}

static void sample_linear(const proa_view *view, int64_t fine_x, int64_t fine_y, uint8_t *out) {
    int sums[3] = {0}, across = (int)(fine_x & (PHASES - 1)), down = (int)(fine_y & (PHASES - 1));
    for (int corner = 0; corner < 4; corner++) {
        int64_t x = (fine_x >> PHASE_BITS) + corner % 2, y = (fine_y >> PHASE_BITS) + corner / 2;
        if (x < 0 || y < 0 || x >= view->width || y >= view->height) continue;
        int weight = (corner % 2 ? across : PHASES - across) * (corner / 2 ? down : PHASES - down);
        for (int c = 0; c < 3; c++) sums[c] += weight * proa_view_at(view, (int)x, (int)y)[c];
    }
    for (int c = 0; c < 3; c++) out[2 - c] = (uint8_t)((sums[c] + FINE / 2) / FINE);
}

void proa_zoom_to_bgr(const proa_view *view, const proa_frame *frame, const proa_image *out) {
    for (int y = 0; y < out->height; y++) {
        int64_t fine_y = position_of(frame->y + y * frame->down_y, 0);
        uint8_t *pixel = out->pixels + (size_t)y * out->stride;
        for (int x = 0; x < out->width; x++, pixel += 3)
            sample_linear(view, position_of(frame->x, x * frame->right_x), fine_y, pixel);
    }
}
