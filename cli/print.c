#include "print.h"

#include "base/draft.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

shape_text format_shape(int rank, const int64_t *shape) {
    shape_text result = {"["};
    char *end = result.text + 1;
    for (int i = 0; i < rank; i++) {
        if (i) *end++ = ',';
        end += shape[i] < 0 ? sprintf(end, "?") : sprintf(end, "%" PRId64, shape[i]);
    }
    *end = ']';
    return result;
}

void print_tensor(const char *name, const proa_tensor *tensor) {
    printf("%s %s%s", name, proa_dtype_name(tensor->dtype),
           format_shape(tensor->rank, tensor->shape).text);
}

void print_report(char *text) {
    fputs(text, stdout);
    if (*text && text[strlen(text) - 1] != '\n') putchar('\n');
    proa_text_free(text);
}

char *readable(const char *name) {
    json_t *checked = json_string(name);
    char *text = new_array(strlen(name) + 1, sizeof "\\xE9"), *end = text;
    for (const unsigned char *c = (const unsigned char *)name; *c; c++)
        end += checked || *c < 0x80 ? sprintf(end, "%c", *c) : sprintf(end, "\\x%02X", *c);
    json_decref(checked);
    return text;
}

json_t *text_json(const char *text) {
    char *valid = readable(text);
    json_t *string = json_string(valid);
    free(valid);
    return string;
}

void put_json_string(FILE *stream, const char *text) {
    json_t *string = text_json(text);
    if (!string) exit(FAIL("out of memory"));
    json_dumpf(string, stream, JSON_ENCODE_ANY);
    json_decref(string);
}

json_t *tensor_json(const char *name, const proa_tensor *tensor) {
    json_t *shape = json_array();
    for (int i = 0; i < tensor->rank; i++) shape = with_item(shape, json_integer(tensor->shape[i]));
    return json_pack("{s:o, s:s, s:o}", "name", text_json(name), "dtype",
                     proa_dtype_name(tensor->dtype), "shape", shape);
}

json_t *with_item(json_t *array, json_t *item) {
    if (json_array_append_new(array, item) == 0) return array;
    json_decref(array);
    return NULL;
}

json_t *with_field(json_t *object, const char *key, json_t *value) {
    if (json_object_set_new(object, key, value) == 0) return object;
    json_decref(object);
    return NULL;
}

status write_json(json_t *value, const char *path) {
    if (!value) return FAIL("the result cannot be written as JSON");
    proa_draft draft;
    proa_error error;
    proa_code code = path ? proa_draft_open(&draft, path, &error) : PROA_OK;
    if (!code) { /* the stream remembers any error */
        FILE *stream = path ? draft.stream : stdout;
        json_dumpf(value, stream, JSON_REAL_PRECISION(12));
        fputc('\n', stream);
        if (path) code = proa_draft_publish(&draft, &error);
    }
    json_decref(value);
    return code ? FAIL_WITH(error) : DONE;
}
