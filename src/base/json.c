#include "base/json.h"

#include "base/utf8.h"

#include <stdlib.h>
#include <string.h>

json_t *proa_json_text(const char *text) {
    if (!text) return json_null();
    if (proa_is_utf8(text)) return json_string(text);
    char *ascii = strdup(text);
    if (!ascii) return NULL;
    for (char *c = ascii; *c; c++)
        if (*c & 0x80) *c = '?';
    json_t *json = json_string(ascii);
    free(ascii);
    return json;
}

json_t *proa_json_appended(json_t *array, json_t *item) {
    if (!json_array_append_new(array, item)) return array;
    json_decref(array);
    return NULL;
}

json_t *proa_json_with(json_t *object, const char *key, json_t *item) {
    if (!json_object_set_new_nocheck(object, key, item)) return object;
    json_decref(object);
    return NULL;
}

proa_code proa_json_print(FILE *out, json_t *report, proa_error *error) {
    bool is_whole = report && !json_dumpf(report, out, 0);
    json_decref(report);
    return is_whole ? PROA_OK : proa_fail_memory(error);
}
