/* Finds the user's token, in the places where the huggingface_hub package looks for it. */
#include "hub/pull.h"

#include <string.h>
#include <strings.h>

enum { LONGEST_FILE = 1 << 14 };

/* A token that was pasted or read from a file often has a line end. */
static proa_code take_word(proa_pull *pull, const char *text, const char *source, proa_token *out) {
    static const char space[] = " \t\r\n";
    text += strspn(text, space);
    size_t length = strcspn(text, space);
    if (text[length + strspn(text + length, space)])
        return proa_fail(pull->error, PROA_BAD_ARGUMENT, "%s must be one word", source);
    if (!length) return PROA_OK;
    out->source = source;
    PROA_TRY_TEXT(pull, out->secret, "%.*s", (int)length, text);
    return PROA_OK;
}

/* A file that is missing or cannot be read holds no token. */
static proa_code read_file(proa_pull *pull, const char *root, const char *below, proa_token *out) {
    const char *home = strncmp(root, "~/", 2) ? NULL : proa_setting("HOME", NULL), *path, *source;
    PROA_TRY_TEXT(pull, path, "%s%s%s", home ? home : "", home ? root + 1 : root, below);
    PROA_TRY_TEXT(pull, source, "the token in %s", path);
    proa_file file;
    PROA_TRY(proa_file_try_open(&file, path, pull->error));
    int size = file.size <= LONGEST_FILE ? (int)file.size : 0;
    char *text = proa_heap_printf(&pull->heap, "%.*s", size, size ? (const char *)file.data : "");
    proa_file_close(&file);
    out->is_saved = true;
    return text ? take_word(pull, text, source, out) : proa_fail_memory(pull->error);
}

/* The token that `hf auth login` has saved. */
static proa_code read_login(proa_pull *pull, proa_token *out) {
    const char *root = proa_setting("HF_HOME", NULL);
    if (root) return read_file(pull, root, "/token", out);
    return read_file(pull, proa_setting("XDG_CACHE_HOME", "~/.cache"), "/huggingface/token", out);
}

proa_code proa_find_token(proa_pull *pull, const char *origin, proa_token *out) {
    *out = (proa_token){0};
    PROA_TRY(take_word(pull, proa_setting("HF_TOKEN", ""), "HF_TOKEN", out));
    if (out->secret || proa_is_switched_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return PROA_OK;
    const char *named = proa_setting("HF_TOKEN_PATH", NULL);
    if (named) return read_file(pull, named, "", out);

    /* The file does not say which hub its token is for, and nobody has asked for it to be used. */
    PROA_TRY(read_login(pull, out));
    out->is_withheld = strcasecmp(origin, PROA_OFFICIAL_HUB "/") != 0;
    if (out->is_withheld) out->secret = NULL;
    return PROA_OK;
}
