/* Resizing and cropping, with the arithmetic that OpenCV uses on bytes: that is what the models
 * were trained on, and small print reads differently without it. */
#ifndef PROA_VISION_RESAMPLE_H
#define PROA_VISION_RESAMPLE_H

#include "base/error.h"

#include <proa/image.h>

/* A way to see pixels without copying them: a part of an image, turned or mirrored. */
typedef struct proa_view {
    const uint8_t *pixels; /* its top left one */
    int width, height;
    ptrdiff_t right, down; /* bytes to the next pixel in each direction */
} proa_view;

typedef struct proa_window {
    int x, y, width, height;
} proa_window;

static inline const uint8_t *proa_view_at(const proa_view *view, int x, int y) {
    return view->pixels + x * view->right + y * view->down;
}

proa_code proa_check_viewable(const proa_image *image, proa_error *error);
proa_view proa_view_of(const proa_image *image);
proa_view proa_view_part(proa_view view, proa_window window);
proa_view proa_view_transposed(proa_view view);
proa_view proa_view_turned(proa_view view, int anticlockwise_turns);

/* Copies a view's pixels into rows that lie `stride` bytes apart. */
void proa_view_copy(const proa_view *view, uint8_t *out, size_t stride);

/* Resizes a view to `width` by `height`, bilinearly and with no antialiasing, and writes the part
 * of the result that starts at (x, y) and is as large as `out`. `swap` turns RGB into BGR. */
typedef struct proa_resizing {
    int width, height, x, y;
    bool swap;
} proa_resizing;

void proa_resize(const proa_view *view, const proa_resizing *resizing, const proa_image *out);

/* The two pixels that one of a resized axis lies between, and their weights. */
enum { PROA_WHOLE_WEIGHT = 2048 };

typedef struct proa_tap {
    int first, second;
    int16_t first_weight, second_weight;
} proa_tap;

proa_tap proa_tap_of(int index, int from, int to, bool is_column);

/* Where the pixels of a crop lie in an image: its first, and the steps to the next ones. */
typedef struct proa_frame {
    double x, y, right_x, right_y, down_x, down_y;
} proa_frame;

/* Fills `out` bicubically. The view's border goes on for ever. */
void proa_warp(const proa_view *view, const proa_frame *frame, const proa_image *out);

#endif
