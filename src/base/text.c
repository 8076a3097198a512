#include "base/text.h"

#include <stdlib.h>
#include <string.h>

static ssize_t append(void *user, const char *bytes, size_t size) {
    proa_text *text = user;
    if (text->length + size >= text->room) {
        char *larger = realloc(text->characters, 2 * (text->length + size));
        if (!larger) return 0;
        text->characters = larger;
        text->room = 2 * (text->length + size);
    }
    *(char *)mempcpy(text->characters + text->length, bytes, size) = '\0';
    text->length += size;
    return (ssize_t)size;
}

proa_code proa_text_start(proa_text *text, proa_error *error) {
    *text = (proa_text){.characters = calloc(1, 1), .room = 1};
    if (text->characters) text->out = fopencookie(text, "w", (cookie_io_functions_t){NULL, append});
    if (text->out) return PROA_OK;
    free(text->characters);
    text->characters = NULL;
    return proa_fail_memory(error);
}

proa_code proa_text_finish(proa_text *text, proa_code code, char **out_text, proa_error *error) {
    bool is_whole = text->out && !ferror(text->out);
    if (text->out && fclose(text->out)) is_whole = false;
    if (!is_whole && !code) code = proa_fail_memory(error);
    *out_text = code ? NULL : text->characters;
    if (code) free(text->characters);
    return code;
}

void proa_text_free(char *text) {
    free(text);
}
