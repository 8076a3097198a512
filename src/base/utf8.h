#ifndef PROA_BASE_UTF8_H
#define PROA_BASE_UTF8_H

#include "base/common.h"

/* Returns the length of the character that starts the text, or 0 if that is not UTF-8. */
size_t proa_decode_utf8(const char *bytes, size_t size, uint32_t *code);

bool proa_is_utf8(const char *text);

#endif
