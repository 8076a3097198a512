/* Finds the boxes in a DB detector's map of probabilities. */
#ifndef PROA_VISION_OCR_BOXES_H
#define PROA_VISION_OCR_BOXES_H

#include "base/error.h"
#include "base/heap.h"
#include "vision/ocr/geometry.h"

/* A byte for each pixel, which rounding never takes across the threshold. */
typedef struct proa_text_map {
    uint8_t *levels;
    int width, height;
    float threshold;
} proa_text_map;

/* Sets `count` pixels of a row, from (x, y) on. */
void proa_text_map_write(const proa_text_map *map, int x, int y, const float *probabilities,
                         int count);

typedef struct proa_box_rules {
    float threshold, unclip_ratio;
    bool dilates; /* the mask grows by a pixel, right and down */
} proa_box_rules;

typedef struct proa_box {
    proa_quad quad;
    float score;
} proa_box;

typedef struct proa_boxes {
    proa_box *items;
    size_t count;
} proa_boxes;

/* The boxes are in the map's pixels, and may reach past its edges. */
proa_code proa_find_boxes(const proa_text_map *map, const proa_box_rules *rules, proa_heap *heap,
                          proa_boxes *out_boxes, proa_error *error);

#endif
