#include "api/text.h"

#include <stdlib.h>

proa_code proa_text_start(proa_text *text, proa_error *error) {
    *text = (proa_text){0};
    text->out = open_memstream(&text->characters, &text->length);
    return text->out ? PROA_OK : proa_fail_memory(error);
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
