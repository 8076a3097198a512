#include "import/format.h"

#include <string.h>

#define BYTES(text) text, sizeof(text) - 1

static bool holds(const proa_file *file, size_t at, const char *bytes, size_t size) {
    return at + size <= file->size && !memcmp(file->data + at, bytes, size);
}

size_t proa_bom_size(const proa_file *file) {
    return holds(file, 0, BYTES("\xEF\xBB\xBF")) ? 3 : 0;
}

size_t proa_skip_space(const proa_file *file, size_t at) {
    while (at < file->size && file->data[at] && strchr(" \t\r\n", file->data[at])) at++;
    return at;
}

/* A .pdmodel starts with a newline and its first block's length, which could be '{'. The block's
 * own first byte settles it. */
static bool is_json(const proa_file *file) {
    size_t at = proa_skip_space(file, proa_bom_size(file));
    return holds(file, at, BYTES("{")) && !holds(file, at + 1, BYTES("\x08"));
}

proa_format proa_format_of(const proa_file *file) {
    if (is_json(file)) return PROA_FORMAT_JSON;
    if (holds(file, 0, BYTES("\n"))) return PROA_FORMAT_PDMODEL;
    if (holds(file, 0, BYTES("\0\0\0\0"))) return PROA_FORMAT_PDIPARAMS;
    if (holds(file, 0, BYTES("\x08"))) return PROA_FORMAT_ONNX;
    return PROA_FORMAT_OTHER;
}

bool proa_are_bools(const uint8_t *bytes, size_t count) {
    uint8_t bits = 0;
    for (size_t i = 0; i < count; i++) bits |= bytes[i];
    return bits <= 1;
}

/* What people end up with in place of a model. */
static const struct {
    size_t at;
    const char *bytes;
    size_t size;
    const char *what;
} impostors[] = {
    {0, BYTES("version https://git-lfs"),
     "a Git LFS pointer; fetch the real file with `git lfs pull`"},
    {257, BYTES("ustar"), "a tar archive; unpack it first"},
    {0, BYTES("\x1F\x8B"), "a gzip archive; unpack it first"},
    {0, BYTES("PK\3\4"), "a zip archive; unpack it first"},
    {0, BYTES("\x80"), "a training checkpoint; export it with paddle.jit.save"},
    {0, BYTES("<"), "a web page; download the file that it links to"},
    {0, BYTES("\xFF\xFE"), "UTF-16 text; save it as UTF-8"},
    {0, BYTES("\xFE\xFF"), "UTF-16 text; save it as UTF-8"},
};

proa_code proa_fail_format(const proa_file *file, const char *wanted, proa_error *error) {
    if (!file->size) return proa_fail(error, PROA_BAD_MODEL, "the file is empty");
    proa_fail(error, PROA_BAD_MODEL, "this is not %s", wanted);
    for (int i = 0; i < PROA_COUNT(impostors); i++) {
        if (!holds(file, impostors[i].at, impostors[i].bytes, impostors[i].size)) continue;
        return proa_append(error, " but %s", impostors[i].what);
    }
    switch (proa_format_of(file)) {
    case PROA_FORMAT_JSON:
    case PROA_FORMAT_ONNX:
    case PROA_FORMAT_PDMODEL: return proa_append(error, "; it looks like a program");
    case PROA_FORMAT_PDIPARAMS: return proa_append(error, "; it looks like a weights file");
    default: return error->code;
    }
}
