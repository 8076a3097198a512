/* Reports that the public functions hand out as text. */
#ifndef PROA_API_TEXT_H
#define PROA_API_TEXT_H

#include "base/error.h"

#include <stdio.h>

typedef struct proa_text {
    FILE *out;
    char *characters;
    size_t length;
} proa_text;

proa_code proa_text_start(proa_text *text, proa_error *error);

/* Hands the text over if `code` is PROA_OK and all was written, and else frees it. A text that was
 * zeroed and never started may be finished too. */
proa_code proa_text_finish(proa_text *text, proa_code code, char **out_text, proa_error *error);

#endif
