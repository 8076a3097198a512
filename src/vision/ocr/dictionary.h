/* The characters that a recognizer's classes stand for. */
#ifndef PROA_VISION_OCR_DICTIONARY_H
#define PROA_VISION_OCR_DICTIONARY_H

#include "vision/ocr/model.h"

typedef struct proa_character {
    const char *text; /* UTF-8; perhaps of several code points */
    uint32_t code;    /* the first of them */
} proa_character;

/* Gives a character for each class of a compiled model, in its heap. Class 0 is CTC's blank. `path`
 * is the user's choice of a file, or NULL. */
proa_code proa_dictionary_load(proa_ocr_model *model, const char *path, size_t classes,
                               const proa_character **out_characters, proa_error *error);

#endif
