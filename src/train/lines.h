/* The lines of a text file, by number, in memory that does not depend on how many there are. */
#ifndef PROA_TRAIN_LINES_H
#define PROA_TRAIN_LINES_H

#include "base/error.h"
#include "base/heap.h"

#include <stdio.h>

enum { PROA_LINE_MARKS = 4096 };

typedef struct proa_line_place {
    int64_t offset, number; /* the number counts from 1, and counts blank lines */
} proa_line_place;

typedef struct proa_text_lines {
    const char *path;
    FILE *stream;
    int64_t count; /* of those that are not blank */
    int64_t next;  /* the index of the one at `place` */
    proa_line_place place;
    int64_t stride; /* lines from one mark to the next */
    proa_line_place marks[PROA_LINE_MARKS];
    int64_t size, changed; /* of the file, when it was opened */
} proa_text_lines;

/* `path` must outlive the lines. Close them even after a failure; closing zeroed ones is harmless.
 */
proa_code proa_text_lines_open(proa_text_lines *lines, const char *path, proa_error *error);
void proa_text_lines_close(proa_text_lines *lines);

/* Gives a line that is not blank, without its end, and its number. One that is too long or is not
 * UTF-8 fails with PROA_BAD_INPUT, and that message names neither the file nor the line. */
proa_code proa_text_lines_read(proa_text_lines *lines, int64_t index, proa_heap *heap,
                               char **out_text, int64_t *out_number, proa_error *error);

/* Cuts the spaces and tabs from both ends. */
char *proa_trimmed(char *text);

#endif
