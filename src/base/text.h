/* Text that is printed into memory. open_memstream would not say when that runs out. */
#ifndef PROA_BASE_TEXT_H
#define PROA_BASE_TEXT_H

#include "base/error.h"

#include <stdio.h>

typedef struct proa_text {
    FILE *out;
    char *characters;
    size_t length, room;
} proa_text;

/* The text must not move until it is finished. */
proa_code proa_text_start(proa_text *text, proa_error *error);

/* Hands the text over if `code` is PROA_OK and all was written, and else frees it. A text that was
 * zeroed and never started may be finished too. */
proa_code proa_text_finish(proa_text *text, proa_code code, char **out_text, proa_error *error);

#endif
