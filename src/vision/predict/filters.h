/* Every way of resizing that an inference.yml can name. */
#ifndef PROA_VISION_PREDICT_FILTERS_H
#define PROA_VISION_PREDICT_FILTERS_H

#include "vision/resample.h"

typedef enum proa_filter {
    /* OpenCV's, by its own numbers. Only the area filter widens as an image shrinks. */
    PROA_NEAREST,
    PROA_LINEAR,
    PROA_CUBIC,
    PROA_AREA,
    PROA_LANCZOS,
    /* Pillow's, which all do but the first. */
    PROA_PILLOW_NEAREST,
    PROA_PILLOW_LINEAR,
    PROA_PILLOW_CUBIC,
    PROA_PILLOW_BOX,
    PROA_PILLOW_LANCZOS
} proa_filter;

/* As proa_resize, with no swap. Each byte is Pillow's, or within 1 of OpenCV's. */
proa_code proa_resize_with(proa_filter filter, const proa_view *view, const proa_resizing *resizing,
                           const proa_image *out, proa_error *error);

/* Fills `out` as OpenCV's bilinear warpAffine does, from a frame that is not turned, and swaps red
 * with blue. Black lies beyond the view. */
void proa_zoom_to_bgr(const proa_view *view, const proa_frame *frame, const proa_image *out);

#endif
