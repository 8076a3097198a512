/* PDFium silently uses what it can of a damaged stream, and has no call that gives a page's
 * streams. But it reads each of them from its first byte, and that is when they can be checked. */
#include "vision/formats/format.h"

#include <limits.h>
#include <string.h>
#define ZLIB_CONST
#include <zlib.h>

#define FOLLOWS(document, at, mark)                                                                \
    ((at) >= sizeof(mark) - 1 && PROA_HAS_MARK(document, (at) - (sizeof(mark) - 1), mark))

static bool starts_deflated_stream(const proa_document *document, size_t at) {
    enum { LONGEST_DICTIONARY = 4096 };
    if (!FOLLOWS(document, at, "stream\n") && !FOLLOWS(document, at, "stream\r\n")) return false;
    for (size_t key = at; at - key < LONGEST_DICTIONARY && key && !FOLLOWS(document, key, "obj");
         key--) {
        if (!FOLLOWS(document, key, "/Filter")) continue;
        while (key < at && strchr(" \t\r\n[", document->data[key])) key++;
        return PROA_HAS_MARK(document, key, "/FlateDecode");
    }
    return false;
}

/* Some writers leave off the last block or the checksum, so running out of bytes is no fault. */
static bool inflates(const uint8_t *data, size_t size) {
    z_stream stream = {.next_in = data, .avail_in = (uInt)proa_min((int64_t)size, UINT_MAX)};
    uint8_t unused[1 << 15];
    int result = inflateInit(&stream);
    while (result == Z_OK) {
        stream.next_out = unused;
        stream.avail_out = sizeof unused;
        result = inflate(&stream, Z_NO_FLUSH);
    }
    inflateEnd(&stream);
    return result != Z_DATA_ERROR;
}

bool proa_pdf_has_broken_stream(const proa_document *document, size_t at, size_t size) {
    if (!starts_deflated_stream(document, at)) return false;
    const uint8_t *data = document->data + at, *end = memmem(data, size, "endstream", 9);
    if (!end) end = data + size;
    while (end > data && (end[-1] == '\r' || end[-1] == '\n')) end--;
    return !inflates(data, (size_t)(end - data));
}
