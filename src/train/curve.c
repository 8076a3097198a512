/* The picture of a run: the loss above, on a scale of powers of ten, and the accuracy below. */
#include "train/history.h"

#include <math.h>
#include <string.h>

enum { WIDTH = 1200, HEIGHT = 900, LEFT = 120, RIGHT = WIDTH - 40, MOST_DECADES = 6 };
enum { PAPER = 0xFFFFFF, GRID = 0xE4E4E4, FRAME = 0x555555 };
enum { TRAINING = 0x1B6CA8, VALIDATION = 0xD7263D };

typedef struct panel {
    proa_image *image;
    bool is_loss;
    float top, bottom;
    double low, high; /* for the loss, their logarithms */
} panel;

static double level_of(const panel *p, proa_score score) {
    return p->is_loss ? log10(fmax(score.loss, 1e-30)) : score.accuracy;
}

static float x_of(double share) {
    return (float)(LEFT + share * (RIGHT - LEFT));
}

static float y_of(const panel *p, double level) {
    double share = fmin(fmax((level - p->low) / (p->high - p->low), 0), 1);
    return (float)(p->bottom - share * (p->bottom - p->top));
}

static void draw_line(const panel *p, float x0, float y0, float x1, float y1, uint32_t colour) {
    proa_image_draw_outline(p->image, (float[]){x0, y0, x1, y1}, 2, colour);
}

static void draw_box(const panel *p, float left, float top, float right, float bottom,
                     uint32_t colour) {
    proa_image_draw_outline(p->image, (float[]){left, top, right, top, right, bottom, left, bottom},
                            4, colour);
}

static void draw_axes(const panel *p, int epochs) {
    char text[32];
    int lines = p->is_loss ? (int)(p->high - p->low) : 4;
    for (int i = 0; i <= lines; i++) {
        double level = p->low + (p->high - p->low) * i / lines;
        float y = y_of(p, level);
        draw_line(p, LEFT, y, RIGHT, y, GRID);
        snprintf(text, sizeof text, p->is_loss ? "%g" : "%g%%",
                 p->is_loss ? pow(10, level) : 100 * level);
        proa_image_draw_label(p->image, LEFT - 100, y + 12, text, PAPER);
    }
    for (int epoch = 0; epoch <= epochs; epoch += (int)proa_ceil_div(epochs, 12)) {
        float x = x_of((double)epoch / epochs);
        draw_line(p, x, p->top, x, p->bottom, GRID);
        snprintf(text, sizeof text, "%d", epoch);
        proa_image_draw_label(p->image, x - 10, p->bottom + 30, text, PAPER);
    }
    draw_box(p, LEFT, p->top, RIGHT, p->bottom, FRAME);
    proa_image_draw_label(p->image, LEFT, p->top - 8,
                          p->is_loss ? "Loss, by epoch" : "Accuracy, by epoch", PAPER);
}

/* Joins a point to the last, which is NaN at first. */
static void extend(const panel *p, float last[2], double share, proa_score score, uint32_t colour) {
    if (isnan(score.loss)) return;
    float x = x_of(share), y = y_of(p, level_of(p, score));
    draw_line(p, last[0], last[1], x, y, colour);
    for (int reach = 1; colour == VALIDATION && reach <= 4; reach++)
        draw_box(p, x - (float)reach, y - (float)reach, x + (float)reach, y + (float)reach, colour);
    last[0] = x;
    last[1] = y;
}

static void draw_panel(const panel *p, const proa_history *history, int epochs) {
    draw_axes(p, epochs);
    float last[2] = {NAN, NAN};
    for (int i = 0; i < PROA_CURVE_POINTS; i++)
        extend(p, last, (i + 0.5) / PROA_CURVE_POINTS, proa_tally_score(&history->points[i]),
               TRAINING);
    last[0] = NAN;
    for (int64_t i = 0; i < history->epoch_count; i++)
        extend(p, last, (double)i / epochs, history->epochs[i].validation, VALIDATION);
}

static void fit_losses(panel *p, const proa_history *history) {
    double low = INFINITY, high = -INFINITY;
    for (int64_t i = 0; i < PROA_CURVE_POINTS + history->epoch_count; i++) {
        proa_score score = i < PROA_CURVE_POINTS
                               ? proa_tally_score(&history->points[i])
                               : history->epochs[i - PROA_CURVE_POINTS].validation;
        if (!isfinite(score.loss)) continue;
        low = fmin(low, level_of(p, score));
        high = fmax(high, level_of(p, score));
    }
    p->high = low <= high ? ceil(high) : 1;
    p->low = fmax(fmin(floor(low), p->high - 1), p->high - MOST_DECADES);
}

proa_code proa_draw_curve(const proa_history *history, int epochs, const char *path,
                          proa_error *error) {
    proa_image image;
    PROA_TRY(proa_image_create(WIDTH, HEIGHT, &image, error));
    memset(image.pixels, 0xFF, image.stride * HEIGHT);
    panel losses = {&image, true, 50, 480};
    fit_losses(&losses, history);
    draw_panel(&losses, history, epochs);
    draw_panel(&(panel){&image, false, 570, 850, 0, 1}, history, epochs);
    proa_image_draw_label(&image, RIGHT - 230, 42, "training", TRAINING);
    proa_image_draw_label(&image, RIGHT - 110, 42, "validation", VALIDATION);
    proa_code code = proa_image_write_png(&image, path, error);
    proa_image_free(&image);
    return code;
}
