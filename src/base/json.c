#include "base/json.h"

#include <stdlib.h>
#include <string.h>

json_t *proa_json_text(const char *text) {
    json_t *json = text ? json_string(text) : json_null();
    char *ascii = json || !text ? NULL : strdup(text);
    if (!ascii) return json;
    for (char *c = ascii; *c; c++)
        if (*c & 0x80) *c = '?';
    json = json_string(ascii);
    free(ascii);
    return json;
}

json_t *proa_json_appended(json_t *array, json_t *item) {
    if (!json_array_append_new(array, item)) return array;
    json_decref(array);
    return NULL;
}
