/* Letters can be taller than a tile, or than the detector can make sense of. They are found in a
 * shrunken copy of the page. */
#ifndef PROA_VISION_OCR_LARGE_H
#define PROA_VISION_OCR_LARGE_H

#include "vision/ocr/boxes.h"

/* Adds the boxes of that copy which are `least_thickness` or more, in place of the pieces of their
 * lines in `boxes`. False if there is no memory. */
bool proa_add_large_boxes(proa_boxes *boxes, const proa_boxes *of_copy, float least_thickness,
                          proa_heap *heap);

#endif
