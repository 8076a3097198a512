/* Reads the characters in the image of one line. */
#ifndef PROA_VISION_OCR_RECOGNIZER_H
#define PROA_VISION_OCR_RECOGNIZER_H

#include "vision/ocr/dictionary.h"

typedef struct proa_recognizer {
    proa_ocr_model model;
    int height;         /* of its input */
    bool takes_batches; /* on a device, which one line leaves mostly idle */
    size_t classes;
    const proa_character *characters;
} proa_recognizer;

typedef struct proa_glyph {
    proa_character character;
    float at; /* its middle, from 0 at the left of the line to 1 at the right */
    float score;
} proa_glyph;

typedef struct proa_reading {
    proa_glyph *glyphs; /* from left to right, with no space at either end */
    size_t count;
    float score;
} proa_reading;

/* `dictionary` is a file, or NULL. */
proa_code proa_recognizer_load(proa_recognizer *recognizer, const char *path,
                               const char *dictionary, const proa_options *options,
                               proa_error *error);

proa_code proa_recognize(proa_recognizer *recognizer, const proa_view *line,
                         const proa_runner *runner, proa_heap *heap, proa_reading *out_reading,
                         proa_error *error);

/* The width of the input that holds a line, once that is scaled to its height. */
int proa_padded_width(int scaled);

enum { PROA_LARGEST_BATCH = 32 };

/* The width of the input for a line of this size, or 0 if it is too long for a batch. */
int proa_batch_width(const proa_recognizer *recognizer, int width, int height);

/* Reads lines that have one such width. To pad them to another would change their text. */
proa_code proa_recognize_batch(proa_recognizer *recognizer, const proa_view *lines, int count,
                               const proa_runner *runner, proa_heap *heap,
                               proa_reading *out_readings, proa_error *error);

static inline bool proa_is_space(const proa_glyph *glyph) {
    return glyph->character.code == ' ' || glyph->character.code == 0x3000;
}

#endif
