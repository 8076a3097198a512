/* The forms, as text and as JSON, that the commands share. */
#ifndef PROA_CLI_PRINT_H
#define PROA_CLI_PRINT_H

#include "status.h"

#include <jansson.h>

typedef struct shape_text {
    char text[PROA_MAX_RANK * sizeof "9223372036854775807," + sizeof "[]"];
} shape_text;

/* Such as "[1,3,?,?]". */
shape_text format_shape(int rank, const int64_t *shape);

/* Prints such as "x float32[1,3,64,64]", with no line end. */
void print_tensor(const char *name, const proa_tensor *tensor);

/* Prints a text of the library's as whole lines, and frees it. */
void print_report(char *text);

/* A file's name may be any bytes. If they are not UTF-8, those past ASCII are spelled as \xE9. The
 * caller frees the result. */
char *readable(const char *name);

/* Spelled so too. */
json_t *text_json(const char *text);
void put_json_string(FILE *stream, const char *text);

/* As in jansson, NULL stands for a value that could not be made. These pass it on, and take over
 * the values that they are given. */
json_t *tensor_json(const char *name, const proa_tensor *tensor);
json_t *with_item(json_t *array, json_t *item);
json_t *with_field(json_t *object, const char *key, json_t *value);
status write_json(json_t *value, const char *path); /* a NULL path is standard output */

#endif
