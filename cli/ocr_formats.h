/* Writes what was read as text, JSON Lines, TSV or hOCR, a page at a time. */
#ifndef PROA_CLI_OCR_FORMATS_H
#define PROA_CLI_OCR_FORMATS_H

#include "status.h"

#include <proa/ocr.h>
#include <stdio.h>

typedef struct written_page {
    const proa_ocr_page *page;
    const char *file;
    int number;         /* in its file, from 1 */
    int64_t position;   /* in the stream, from 0 */
    bool starts_file;   /* no page of its file comes before it */
    bool is_among_many; /* the stream is for several files */
} written_page;

typedef struct ocr_format {
    const char *name, *suffix;
    const char *head, *tail; /* of a stream */
    void (*write)(FILE *stream, const written_page *item);
    bool needs_words;
} ocr_format;

status find_ocr_format(const char *name, const ocr_format **out);

#endif
