/* Crops the lines of a page, finds which way up each is, and reads them, on many threads. */
#ifndef PROA_VISION_OCR_LINES_H
#define PROA_VISION_OCR_LINES_H

#include "vision/ocr/boxes.h"
#include "vision/ocr/classifier.h"
#include "vision/ocr/recognizer.h"

typedef struct proa_line {
    proa_box box;
    proa_quad crop; /* the rectangle around the box */
    int turns;      /* anticlockwise, that make it run from left to right */
    proa_reading reading;
    int block, row;
    bool was_batched; /* so that `reading` is already its first */
} proa_line;

typedef struct proa_lines {
    proa_line *items;
    size_t count;
} proa_lines;

typedef struct proa_line_readers {
    proa_classifier *classifier; /* either may be NULL */
    proa_recognizer *recognizer;
    proa_heap *heaps; /* one for each thread, where the results live */
} proa_line_readers;

/* Leaves out the boxes that hold no pixel. */
proa_code proa_read_lines(const proa_line_readers *readers, const proa_view *page,
                          const proa_boxes *boxes, const proa_runner *runner, proa_lines *out_lines,
                          proa_error *error);

/* The turns that most of the text has, by length. */
int proa_usual_turns(const proa_lines *lines);

#endif
