/* Finds the lines on a page. */
#ifndef PROA_VISION_OCR_DETECTOR_H
#define PROA_VISION_OCR_DETECTOR_H

#include "vision/ocr/boxes.h"
#include "vision/ocr/model.h"

typedef struct proa_detector {
    proa_ocr_model model;
    bool dilates;
} proa_detector;

proa_code proa_detector_load(proa_detector *detector, const char *path, const proa_options *options,
                             proa_error *error);

/* The settings have their defaults filled in. The boxes' corners are whole pixels of the page. */
proa_code proa_detect(proa_detector *detector, const proa_view *page,
                      const proa_ocr_settings *settings, const proa_runner *runner, proa_heap *heap,
                      proa_boxes *out_boxes, proa_error *error);

#endif
