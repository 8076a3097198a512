/* BMP, through stb_image. That takes missing bytes for zeros, so the size is checked here. */
#include "vision/formats/format.h"

#include <limits.h>
#include <stb_image.h>
#include <stdlib.h>

/* Where the header has its fields. */
enum { DATA_AT = 10, HEADER_SIZE = 14, WIDTH = 18, HEIGHT = 22, BITS = 28, COMPRESSION = 30 };
enum { OS2_HEADER = 12, WINDOWS_HEADER = 40, LARGEST_HEADER = 124, PLAIN = 0, BIT_FIELDS = 3 };

static int64_t field(const proa_document *document, size_t at) {
    uint32_t value = 0;
    for (size_t i = 0; i < 4 && at + i < document->size; i++)
        value |= (uint32_t)document->data[at + i] << 8 * i;
    return (int32_t)value;
}

static proa_code check_header(const proa_document *document, proa_error *error) {
    if (document->size < HEADER_SIZE + WINDOWS_HEADER)
        return proa_fail_damaged("BMP", "it ends early", error);
    if (field(document, HEADER_SIZE) < WINDOWS_HEADER)
        return proa_fail(error, PROA_BAD_INPUT, "an OS/2 BMP is not supported");
    if (field(document, COMPRESSION) != PLAIN && field(document, COMPRESSION) != BIT_FIELDS)
        return proa_fail(error, PROA_BAD_INPUT, "a compressed BMP is not supported");
    int64_t width = field(document, WIDTH), height = llabs(field(document, HEIGHT));
    PROA_TRY(proa_check_pixels(document, width, height, error));
    int64_t bits = width * (field(document, BITS) & 0xFFFF), start = field(document, DATA_AT);
    int64_t before_last_row = (int64_t)document->size - start - proa_ceil_div(bits, 8);
    if (!bits || start < 0) return proa_fail_damaged("BMP", "its header is wrong", error);
    if (before_last_row < 0 || before_last_row / (proa_round_up(bits, 32) / 8) < height - 1)
        return proa_fail_damaged("BMP", "it ends early", error);
    return PROA_OK;
}

static proa_code read_page(proa_document *document, int index, proa_raster *out,
                           proa_error *error) {
    (void)index;
    PROA_TRY(check_header(document, error));
    int width, height, channels, size = (int)proa_min((int64_t)document->size, INT_MAX);
    uint8_t *data = stbi_load_from_memory(document->data, size, &width, &height, &channels, 0);
    if (!data) return proa_fail_damaged("BMP", stbi_failure_reason(), error);
    out->pixels = (proa_pixels){data, width, height, (size_t)width * channels, channels, PROA_U8};
    return PROA_OK;
}

static bool recognises(const proa_document *document) {
    int64_t header = field(document, HEADER_SIZE);
    return PROA_HAS_MARK(document, 0, "BM") && header >= OS2_HEADER && header <= LARGEST_HEADER;
}

const proa_image_format proa_bmp_format = {recognises, read_page};
