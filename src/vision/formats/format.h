/* What a decoder gives, and what the decoders share. Their errors do not name the file. */
#ifndef PROA_VISION_FORMAT_H
#define PROA_VISION_FORMAT_H

#include "base/file.h"

#include <proa/image.h>

struct proa_document {
    const struct proa_image_format *format;
    const uint8_t *data;
    size_t size;
    const char *name;
    proa_document_options options; /* with the defaults filled in */
    int page_count;
    uint64_t *page_offsets; /* of a TIFF */
    proa_file file;         /* zeroed if the contents are the caller's */
    proa_heap heap;
};

/* A page as its file holds it. The decoder's caller frees it, after a failure too. */
typedef struct proa_raster {
    proa_pixels pixels; /* from malloc, with no gaps between rows */
    int orientation;    /* as EXIF numbers them; any other value is upright */
    float pixel_aspect; /* as in proa_image */
} proa_raster;

typedef struct proa_image_format {
    bool (*recognises)(const proa_document *document);
    proa_code (*read_page)(proa_document *document, int index, proa_raster *out, proa_error *error);
    proa_code (*count_pages)(proa_document *document, proa_error *error); /* NULL if there is one */
} proa_image_format;

extern const proa_image_format proa_bmp_format, proa_jpeg_format, proa_pdf_format, proa_png_format,
    proa_tiff_format, proa_webp_format;

/* ---- document.c ------------------------------------------------------------------------------ */

/* Needs only the contents. NULL if they are of no known format. */
const proa_image_format *proa_format_of(const proa_document *document);

#define PROA_HAS_MARK(document, at, mark) proa_has_mark(document, at, mark, sizeof(mark) - 1)
bool proa_has_mark(const proa_document *document, size_t at, const char *mark, size_t length);

/* Says "this <format> file is damaged: <cause>". */
proa_code proa_fail_damaged(const char *format, const char *cause, proa_error *error);

/* ---- jpeg.c ---------------------------------------------------------------------------------- */

/* Whether the coded pixels of a JPEG in a PDF are sound. Scanners write headers with no height or a
 * wrong one, and any such JPEG is taken on trust. */
bool proa_jpeg_seems_whole(const uint8_t *data, size_t size, uint32_t height);

/* ---- pdf_streams.c --------------------------------------------------------------------------- */

/* Whether a deflated stream starts at `at`, and goes wrong within `size` bytes. */
bool proa_pdf_has_broken_stream(const proa_document *document, size_t at, size_t size);

/* ---- raster.c -------------------------------------------------------------------------------- */

proa_code proa_check_pixels(const proa_document *document, int64_t width, int64_t height,
                            proa_error *error);

/* An allocator for the libraries that leave out whatever they have no memory for, such as the
 * orientation. The check fails if it has let this thread down since the last check. */
void *proa_decoder_realloc(void *old, size_t size);
proa_code proa_check_decoder_memory(proa_code code, proa_error *error);

/* Allocates the pixels, if there are not too many. */
proa_code proa_raster_create(const proa_document *document, int64_t width, int64_t height,
                             int channels, proa_dtype dtype, proa_raster *out, proa_error *error);

static inline uint8_t *proa_raster_row(const proa_raster *raster, size_t y) {
    return (uint8_t *)raster->pixels.data + y * raster->pixels.stride;
}

/* Takes the orientation from an EXIF block, with or without JPEG's "Exif" before it. */
proa_code proa_raster_read_exif(proa_raster *raster, const uint8_t *exif, size_t size,
                                proa_error *error);

/* Makes an upright RGB image, which may take over the raster's memory. */
proa_code proa_raster_finish(proa_raster *raster, proa_image *out_image, proa_error *error);

void proa_raster_free(proa_raster *raster);

#endif
