/* Flattens a curled page, and remembers where each point came from. */
#ifndef PROA_VISION_OCR_UNWARPER_H
#define PROA_VISION_OCR_UNWARPER_H

#include "vision/ocr/model.h"

#include <proa/ocr.h>

typedef struct proa_flat_page {
    proa_image image; /* as large as the curled one */
    proa_point *grid; /* spread evenly over it; -1 and 1 are the curled page's end pixels */
    int columns, rows;
} proa_flat_page;

proa_code proa_unwarper_load(proa_ocr_model *unwarper, const char *path,
                             const proa_options *options, proa_error *error);

/* The grid lives in `heap`. The caller frees the image. */
proa_code proa_unwarp(proa_ocr_model *unwarper, const proa_view *page, const proa_runner *runner,
                      proa_heap *heap, proa_flat_page *out_flat, proa_error *error);

/* Where a point of the flat page lies on the curled one. */
proa_point proa_curled_point(const proa_flat_page *flat, proa_point point);

#endif
