/* Puts the lines of a page in order, and numbers their blocks and rows. */
#ifndef PROA_VISION_OCR_ORDER_H
#define PROA_VISION_OCR_ORDER_H

#include "vision/ocr/lines.h"

/* The page is read as it stands after `turns` anticlockwise, and from the right if it says so. */
proa_code proa_sort_for_reading(proa_lines *lines, int turns, bool from_the_right, proa_heap *heap,
                                proa_error *error);

void proa_sort_top_down(const proa_lines *lines);

#endif
