/* For reports that are built with Jansson, where NULL means that memory ran out. */
#ifndef PROA_BASE_JSON_H
#define PROA_BASE_JSON_H

#include "base/error.h"

#include <jansson.h>

/* JSON must be UTF-8, which a path or a damaged name need not be. NULL gives null. */
json_t *proa_json_text(const char *text);

/* These take over both values, and pass on a failure to make either. */
json_t *proa_json_appended(json_t *array, json_t *item);
json_t *proa_json_with(json_t *object, const char *key, json_t *item);

/* Takes over the report, and writes it on one line. */
proa_code proa_json_print(FILE *out, json_t *report, proa_error *error);

#endif
