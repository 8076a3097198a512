/* From views to the tensors that a model takes. Either the host resizes them, or the model does, on
 * a GPU, to the very same bytes. */
#ifndef PROA_VISION_OCR_FEED_H
#define PROA_VISION_OCR_FEED_H

#include "vision/resample.h"

enum { PROA_MID_GREY = 128 };

/* A window on a view that is resized to `width` by `height`. Right of that lies mid grey. */
typedef struct proa_ocr_input {
    const proa_view *view;
    int width, height;
    proa_window window;
    int blank_rows;       /* that follow the window's */
    const uint8_t *paper; /* their colour, in RGB */
} proa_ocr_input;

/* The width of a line once it has a new height. */
int proa_scaled_width(int new_height, int width, int height);

/* Start it zeroed, and free it even after a failure. */
typedef struct proa_feed {
    proa_tensor tensors[3];
    size_t count;
    proa_image pixels;
    int32_t *taps;
} proa_feed;

void proa_feed_free(proa_feed *feed);

/* Each way has a function that adds a model's inputs and gives batch x height x width x 3 whole
 * numbers, where a size is -1 if it may change; and one that fills them, from windows that are all
 * of one size. `swap` turns RGB into BGR. */
proa_value *proa_add_image_input(proa_builder *builder, int batch, int width, int height);
proa_code proa_feed_resized(const proa_ocr_input *inputs, int count, bool swap, int threads,
                            proa_feed *feed, proa_error *error);

/* This feed may point into a view. */
proa_value *proa_add_resizing(proa_builder *builder, int batch, int width, int height, bool swap);
proa_code proa_feed_unresized(const proa_ocr_input *inputs, int count, int threads, proa_feed *feed,
                              proa_error *error);

#endif
