/* Tells what a file is by its contents. */
#ifndef PROA_IMPORT_FORMAT_H
#define PROA_IMPORT_FORMAT_H

#include "base/file.h"

typedef enum proa_format {
    PROA_FORMAT_OTHER,
    PROA_FORMAT_JSON,
    PROA_FORMAT_PDMODEL,
    PROA_FORMAT_PDIPARAMS,
    PROA_FORMAT_ONNX
} proa_format;

proa_format proa_format_of(const proa_file *file);

/* For a file that is not `wanted`, such as "a Paddle program": says what it is instead. */
proa_code proa_fail_format(const proa_file *file, const char *wanted, proa_error *error);

/* The length of the byte order mark that an editor may have put before a text. */
size_t proa_bom_size(const proa_file *file);

/* The first place from `at` on that is not white space. */
size_t proa_skip_space(const proa_file *file, size_t at);

/* Whether each byte is 0 or 1, as kernels take a bool to be. */
bool proa_are_bools(const uint8_t *bytes, size_t count);

#endif
