#include "base/utf8.h"

#include <string.h>

size_t proa_decode_utf8(const char *bytes, size_t size, uint32_t *code) {
    const uint8_t *text = (const uint8_t *)bytes;
    static const uint32_t least[] = {0, 1, 0x80, 0x800, 0x10000};
    size_t length = *text < 0x80 ? 1 : *text < 0xC0 ? 0 : *text < 0xE0 ? 2 : *text < 0xF0 ? 3 : 4;
    if (!length || length > size || *text > 0xF4) return 0;
    *code = length == 1 ? *text : *text & 0x7Fu >> length;
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xC0) != 0x80) return 0;
        *code = *code << 6 | (text[i] & 0x3F);
    }
    bool is_surrogate = *code >= 0xD800 && *code <= 0xDFFF;
    return *code >= least[length] && *code <= 0x10FFFF && !is_surrogate ? length : 0;
}

bool proa_is_utf8(const char *text) {
    uint32_t code;
    for (size_t size = strlen(text), length; size; text += length, size -= length)
        if (!(length = proa_decode_utf8(text, size, &code))) return false;
    return true;
}
