/* From what a decoder gives to an upright RGB image. */
#include "vision/formats/format.h"

#include <inttypes.h>
#include <libexif/exif-data.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

proa_code proa_check_pixels(const proa_document *document, int64_t width, int64_t height,
                            proa_error *error) {
    if (width < 1 || height < 1) return proa_fail(error, PROA_BAD_INPUT, "the image has no pixels");
    int64_t limit = document->options.max_pixels;
    if (width <= INT_MAX && height <= INT_MAX && width * height <= limit) return PROA_OK;
    return proa_fail(error, PROA_BAD_INPUT,
                     "%" PRId64 "x%" PRId64 " is past the limit of %" PRId64 " pixels", width,
                     height, limit);
}

static _Thread_local bool has_run_out;

void *proa_decoder_realloc(void *old, size_t size) {
    void *memory = realloc(old, size);
    has_run_out |= !memory && size;
    return memory;
}

proa_code proa_check_decoder_memory(proa_code code, proa_error *error) {
    if (has_run_out) code = proa_fail_memory(error);
    has_run_out = false;
    return code;
}

proa_code proa_raster_create(const proa_document *document, int64_t width, int64_t height,
                             int channels, proa_dtype dtype, proa_raster *out, proa_error *error) {
    PROA_TRY(proa_check_pixels(document, width, height, error));
    size_t stride = (size_t)width * channels * proa_dtype_size(dtype);
    out->pixels = (proa_pixels){
        calloc((size_t)height, stride), (int)width, (int)height, stride, channels, dtype};
    return out->pixels.data ? PROA_OK : proa_fail_memory(error);
}

void proa_raster_free(proa_raster *raster) {
    free((void *)raster->pixels.data);
    raster->pixels.data = NULL;
}

static void *exif_allocate(ExifLong size) {
    void *memory = proa_decoder_realloc(NULL, size);
    return memory ? memset(memory, 0, size) : NULL;
}

static void *exif_reallocate(void *old, ExifLong size) {
    return proa_decoder_realloc(old, size);
}

proa_code proa_raster_read_exif(proa_raster *raster, const uint8_t *exif, size_t size,
                                proa_error *error) {
    static const char mark[] = "Exif\0";
    size = (size_t)proa_min((int64_t)size, UINT16_MAX); /* libexif looks no further */
    size_t missing = size >= sizeof mark && !memcmp(exif, mark, sizeof mark) ? 0 : sizeof mark;
    uint8_t *block = malloc(missing + size);
    if (!block) return proa_fail_memory(error);
    memcpy(block, mark, missing);
    memcpy(block + missing, exif, size);
    ExifMem *memory = exif_mem_new(exif_allocate, exif_reallocate, free);
    ExifData *tags = exif_data_new_mem(memory);
    exif_data_load_data(tags, block, (unsigned)(missing + size));
    exif_mem_unref(memory);
    free(block);
    if (!tags) return proa_fail_memory(error);
    const ExifEntry *tag = exif_content_get_entry(tags->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
    if (tag && tag->format == EXIF_FORMAT_SHORT && tag->size >= sizeof(ExifShort))
        raster->orientation = exif_get_short(tag->data, exif_data_get_byte_order(tags));
    exif_data_unref(tags);
    return PROA_OK;
}

static proa_code set_upright(const proa_image *in, int orientation, proa_image *out,
                             proa_error *error) {
    enum { BAND = 64 }; /* columns at a time, so that a transposition stays in cache */
    bool transposes = orientation >= 5;
    bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
    bool from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
    PROA_TRY(proa_image_create(transposes ? in->height : in->width,
                               transposes ? in->width : in->height, out, error));

    const uint8_t *corner = in->pixels + from_right * (size_t)(in->width - 1) * 3 +
                            from_bottom * (size_t)(in->height - 1) * in->stride;
    ptrdiff_t across = from_right ? -3 : 3, down = (from_bottom ? -1 : 1) * (ptrdiff_t)in->stride;
    ptrdiff_t x_step = transposes ? down : across, y_step = transposes ? across : down;
    for (ptrdiff_t left = 0; left < out->width; left += BAND)
        for (ptrdiff_t y = 0; y < out->height; y++) {
            uint8_t *row = out->pixels + (size_t)y * out->stride;
            for (ptrdiff_t x = left, end = proa_min(left + BAND, out->width); x < end; x++)
                memcpy(row + 3 * x, corner + x * x_step + y * y_step, 3);
        }
    return PROA_OK;
}

proa_code proa_raster_finish(proa_raster *raster, proa_image *out_image, proa_error *error) {
    proa_pixels *pixels = &raster->pixels;
    proa_image image = {proa_raster_row(raster, 0), pixels->width, pixels->height, pixels->stride};
    if (pixels->channels == 3 && pixels->dtype == PROA_U8)
        pixels->data = NULL;
    else
        PROA_TRY(proa_image_convert(pixels, &image, error));
    proa_raster_free(raster);
    if (raster->orientation < 2 || raster->orientation > 8) {
        *out_image = image;
        return PROA_OK;
    }
    proa_code code = set_upright(&image, raster->orientation, out_image, error);
    proa_image_free(&image);
    return code;
}
