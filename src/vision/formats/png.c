/* PNG, read and written through libpng. */
#include "base/draft.h"
#include "vision/formats/format.h"

#include <errno.h>
#include <png.h>
#include <stdlib.h>
#include <string.h>

/* ---- Reading --------------------------------------------------------------------------------- */

typedef struct unread {
    const uint8_t *data;
    size_t size;
} unread;

static void read_bytes(png_structp png, uint8_t *out, size_t size) {
    unread *rest = png_get_io_ptr(png);
    if (size > rest->size) png_error(png, "it ends early");
    memcpy(out, rest->data, size);
    *rest = (unread){rest->data + size, rest->size - size};
}

static void ignore_warning(png_structp png, const char *text) {
    (void)png, (void)text;
}

static void on_error(png_structp png, const char *cause) {
    proa_fail_damaged("PNG", cause, png_get_error_ptr(png));
    png_longjmp(png, 1);
}

static void *allocate(png_structp png, size_t size) {
    (void)png;
    return proa_decoder_realloc(NULL, size);
}

static void release(png_structp png, void *memory) {
    (void)png;
    free(memory);
}

static proa_code decode(png_structp png, png_infop info, const proa_document *document,
                        proa_raster *out, proa_error *error) {
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
#ifdef PNG_IGNORE_ADLER32 /* each chunk has a checksum of its own, over far fewer bytes */
    png_set_option(png, PNG_IGNORE_ADLER32, PNG_OPTION_ON);
#endif
    png_read_info(png, info);
    uint32_t width = png_get_image_width(png, info), height = png_get_image_height(png, info);
    PROA_TRY(proa_check_pixels(document, width, height, error)); /* libpng allocates rows next */
    png_set_expand(png);
    if (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__) png_set_swap(png);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    PROA_TRY(proa_raster_create(document, width, height, png_get_channels(png, info),
                                png_get_bit_depth(png, info) == 16 ? PROA_U16 : PROA_U8, out,
                                error));
    for (int pass = 0; pass < passes; pass++)
        for (uint32_t y = 0; y < height; y++) png_read_row(png, proa_raster_row(out, y), NULL);
    png_read_end(png, info);

    uint8_t *exif;
    uint32_t size;
    if (!png_get_eXIf_1(png, info, &size, &exif)) return PROA_OK;
    return proa_raster_read_exif(out, exif, size, error);
}

static proa_code try_decode(png_structp png, png_infop info, const proa_document *document,
                            proa_raster *out, proa_error *error) {
    if (setjmp(png_jmpbuf(png))) return error->code;
    return decode(png, info, document, out, error);
}

static proa_code read_page(proa_document *document, int index, proa_raster *out,
                           proa_error *error) {
    (void)index;
    png_structp png = png_create_read_struct_2(PNG_LIBPNG_VER_STRING, error, on_error,
                                               ignore_warning, NULL, allocate, release);
    png_infop info = png_create_info_struct(png);
    png_set_read_fn(png, &(unread){document->data, document->size}, read_bytes);
    proa_code code = info ? try_decode(png, info, document, out, error) : proa_fail_memory(error);
    png_destroy_read_struct(&png, &info, NULL);
    return code;
}

static bool recognises(const proa_document *document) {
    return PROA_HAS_MARK(document, 0, "\x89PNG");
}

const proa_image_format proa_png_format = {recognises, read_page};

/* ---- Writing --------------------------------------------------------------------------------- */

proa_code proa_image_write_png(const proa_image *image, const char *path, proa_error *error) {
    error = PROA_ERROR_OR_SPARE(error);
    png_image png = {.version = PNG_IMAGE_VERSION,
                     .width = (uint32_t)image->width,
                     .height = (uint32_t)image->height,
                     .format = PNG_FORMAT_RGB,
                     .flags = PNG_IMAGE_FLAG_FAST};
    proa_draft draft;
    PROA_TRY(proa_draft_open(&draft, path, error));
    errno = 0;
    if (png_image_write_to_stdio(&png, draft.stream, false, image->pixels, (int32_t)image->stride,
                                 NULL))
        return proa_draft_publish(&draft, error);
    proa_code code = ferror(draft.stream) || errno == ENOMEM
                         ? proa_fail_errno(path, error)
                         : proa_fail(error, PROA_IO_ERROR, "%s: %s", path, png.message);
    proa_draft_discard(&draft);
    return code;
}
