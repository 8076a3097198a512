/* From a line's glyphs to its text and words. */
#ifndef PROA_VISION_OCR_TEXT_H
#define PROA_VISION_OCR_TEXT_H

#include "vision/ocr/geometry.h"
#include "vision/ocr/recognizer.h"

/* How many letters there are of each kind. */
typedef struct proa_scripts {
    size_t left_to_right, right_to_left;
    size_t upright; /* of the first kind, those that can be set in vertical lines */
} proa_scripts;

void proa_count_scripts(const proa_reading *reading, proa_scripts *scripts);

/* These return false or NULL if memory runs out. */

/* Puts the glyphs of a line with right-to-left text in the order that they are read in. */
bool proa_order_glyphs(proa_reading *reading, proa_heap *heap);

const char *proa_join_glyphs(const proa_glyph *glyphs, size_t count, proa_heap *heap);

/* Spaces part words, and a Chinese or Japanese character is a word by itself. The glyphs run from
 * the left side of `crop` to its right. */
proa_ocr_word *proa_split_words(const proa_reading *reading, const proa_quad *crop, proa_heap *heap,
                                size_t *out_count);

#endif
