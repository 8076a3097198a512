/* Tells which way up a page or a line is. */
#ifndef PROA_VISION_OCR_CLASSIFIER_H
#define PROA_VISION_OCR_CLASSIFIER_H

#include "vision/ocr/model.h"

typedef struct proa_classifier {
    proa_ocr_model model;
    int classes;       /* 4 for pages and 2 for lines, evenly around the circle */
    int width, height; /* of its input */
    int short_side;    /* if not 0, the input is the middle of a view that is resized to this */
    bool pads;         /* a short line, rather than stretching it */
} proa_classifier;

proa_code proa_page_classifier_load(proa_classifier *classifier, const char *path,
                                    const proa_options *options, proa_error *error);
proa_code proa_line_classifier_load(proa_classifier *classifier, const char *path,
                                    const proa_options *options, proa_error *error);

/* Gives the anticlockwise right angles that set a view upright. */
proa_code proa_classify(proa_classifier *classifier, const proa_view *view,
                        const proa_runner *runner, int *out_turns, proa_error *error);

/* How a view is fitted to the classifier's size. */
proa_ocr_input proa_classifier_input(const proa_classifier *c, const proa_view *view);

#endif
