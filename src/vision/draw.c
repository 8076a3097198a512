/* Outlines and labels, for pictures of results. */
#include "base/common.h"

#include <math.h>
#include <proa/image.h>
#include <stb_easy_font.h>

enum { GLYPH_HEIGHT = 12, MARGIN = 2, MAX_LABEL = 256 };

/* How many pixels wide a stroke is. */
static int pen_width(const proa_image *image) {
    return (int)proa_limit((proa_min(image->width, image->height) + 300) / 600, 1, 8);
}

/* A NaN becomes 0. */
static int within(double at, int size) {
    return (int)fmin(fmax(round(at), 0), size);
}

static void fill(proa_image *image, double left, double top, double right, double bottom,
                 uint32_t colour) {
    int start = within(left, image->width), end = within(right, image->width);
    for (int y = within(top, image->height); y < within(bottom, image->height); y++) {
        uint8_t *row = image->pixels + (size_t)y * image->stride;
        for (int x = start; x < end; x++)
            for (int c = 0; c < 3; c++) row[3 * (size_t)x + c] = (uint8_t)(colour >> (16 - 8 * c));
    }
}

/* Steps along the longer axis, over the part of it that lies in the image. */
static void draw_edge(proa_image *image, const float from[2], const float to[2], uint32_t colour) {
    if (!isfinite(from[0] + from[1] + to[0] + to[1])) return;
    int along = fabsf(to[1] - from[1]) > fabsf(to[0] - from[0]), across = !along;
    int size = along ? image->height : image->width, pen = pen_width(image);
    float low = fminf(from[along], to[along]), high = fmaxf(from[along], to[along]);
    if (high < 0 || low > (float)size) return;
    double slope = high > low ? (to[across] - from[across]) / (to[along] - from[along]) : 0;
    for (int64_t step = within(low, size); step <= within(high, size); step++) {
        double at[2];
        at[along] = (double)step;
        at[across] = from[across] + slope * ((double)step - from[along]);
        /* The far edges of the image have the coordinates of its size. */
        double left = round(at[0]) - (round(at[0]) == image->width) - (pen >> 1);
        double top = round(at[1]) - (round(at[1]) == image->height) - (pen >> 1);
        fill(image, left, top, left + pen, top + pen, colour);
    }
}

void proa_image_draw_outline(proa_image *image, const float *corners, int count, uint32_t colour) {
    for (int i = 0; i < count; i++)
        draw_edge(image, &corners[2 * i], &corners[2 * ((i + 1) % count)], colour);
}

static void draw_glyph(proa_image *image, double x, double y, char *glyph, uint32_t colour) {
    struct {
        float x, y, z;
        uint8_t colour[4];
    } strokes[32][4];
    double pen = pen_width(image);
    int count = stb_easy_font_print(0, 0, glyph, NULL, strokes, sizeof strokes);
    for (int i = 0; i < count; i++)
        fill(image, x + pen * strokes[i][0].x, y + pen * strokes[i][0].y, x + pen * strokes[i][2].x,
             y + pen * strokes[i][2].y, colour);
}

int proa_image_label_height(const proa_image *image) {
    return pen_width(image) * GLYPH_HEIGHT;
}

void proa_image_draw_label(proa_image *image, float x, float y, const char *text, uint32_t colour) {
    char ascii[MAX_LABEL + 1] = "";
    for (int length = 0; *text && length < MAX_LABEL; text++)
        if ((*text & 0xC0) != 0x80) ascii[length++] = *text >= ' ' && *text <= '~' ? *text : '?';

    int pen = pen_width(image), height = proa_image_label_height(image);
    int width = pen * (stb_easy_font_width(ascii) + 2 * MARGIN);
    double left = within(x, (int)proa_max(image->width - width, 0));
    double top = within(y - (float)height, (int)proa_max(image->height - height, 0));
    fill(image, left, top, left + width, top + height, colour);

    bool is_light = (colour >> 16 & 0xFF) + 2 * (colour >> 8 & 0xFF) > 3 * 140;
    left += pen * MARGIN;
    for (const char *c = ascii; *c; c++) {
        char glyph[] = {*c, '\0'};
        draw_glyph(image, left, top + pen * MARGIN, glyph, is_light ? 0x000000 : 0xFFFFFF);
        left += pen * stb_easy_font_width(glyph);
    }
}
