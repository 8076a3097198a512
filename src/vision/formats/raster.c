/* From what a decoder gives to an upright RGB image. */
#include "vision/formats/format.h"
#include "vision/resample.h"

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
    static const int turns[] = {[2] = 3, [3] = 2, [4] = 1, [5] = 0, [6] = 3, [7] = 2, [8] = 1};
    proa_view view = proa_view_of(in);
    bool is_mirrored = orientation != 3 && orientation != 6 && orientation != 8;
    view = proa_view_turned(is_mirrored ? proa_view_transposed(view) : view, turns[orientation]);
    PROA_TRY(proa_image_create(view.width, view.height, out, error));
    proa_view_copy(&view, out->pixels, out->stride);
    if (in->pixel_aspect > 0)
        out->pixel_aspect = orientation >= 5 ? 1 / in->pixel_aspect : in->pixel_aspect;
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
    image.pixel_aspect = raster->pixel_aspect;
    if (raster->orientation < 2 || raster->orientation > 8) {
        *out_image = image;
        return PROA_OK;
    }
    proa_code code = set_upright(&image, raster->orientation, out_image, error);
    proa_image_free(&image);
    return code;
}
