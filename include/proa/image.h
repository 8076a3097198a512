/* Images: reading them from files, converting pixels, drawing, and writing. This is part of
 * libproa-vision; link with `pkg-config proa-vision` or CMake's `proa::vision`.
 *
 *     proa_document *document;
 *     if (proa_document_open("scan.pdf", NULL, &document, &error)) return puts(error.message);
 *     for (int i = 0; i < proa_document_page_count(document); i++) {
 *         proa_image page;
 *         if (proa_document_read_page(document, i, &page, &error)) break;
 *         ...
 *         proa_image_free(&page);
 *     }
 *     proa_document_close(document);
 *
 * A damaged, encrypted or oversized file fails with PROA_BAD_INPUT, and so does one of no known
 * format. Every function may be called from any thread. */
#ifndef PROA_IMAGE_H
#define PROA_IMAGE_H

#include <proa/proa.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Images ---------------------------------------------------------------------------------- */

/* Rows of 8-bit red, green and blue, from the top. A caller may point one at its own memory. */
typedef struct proa_image {
    uint8_t *pixels;
    int width, height;
    size_t stride; /* bytes from one row to the next: at least 3 * width */
    /* A pixel's height over its width, as a TIFF gives it; 0 is square. OCR stretches a fax by it.
     */
    float pixel_aspect;
} proa_image;

/* Allocates an image whose pixels are not yet set. */
PROA_API PROA_NODISCARD proa_code proa_image_create(int width, int height, proa_image *out_image,
                                                    proa_error *error);

/* Frees an image that this library made, and zeroes it. A zeroed image is ignored. */
PROA_API void proa_image_free(proa_image *image);

/* Pixels in another form. */
typedef struct proa_pixels {
    const void *data;
    int width, height;
    size_t stride;    /* bytes from one row to the next */
    int channels;     /* 1: grey; 2: grey and alpha; 3: RGB; 4: RGB and alpha */
    proa_dtype dtype; /* PROA_U8, or PROA_U16 in the machine's byte order */
} proa_pixels;

/* Makes a new image of them, by the rules that files are read by. Of 16 bits the upper 8 are kept,
 * but with no alpha they are counted from the highest bit that any sample uses. What is transparent
 * becomes white, black or grey: whichever the least of the pixels beside it would vanish into. */
PROA_API PROA_NODISCARD proa_code proa_image_convert(const proa_pixels *pixels,
                                                     proa_image *out_image, proa_error *error);

/* ---- Reading files --------------------------------------------------------------------------- */

#define PROA_MAX_PIXELS 250000000

/* Start from PROA_DOCUMENT_OPTIONS_INIT; a field left zero takes its default. */
typedef struct proa_document_options {
    size_t size;        /* sizeof(proa_document_options) */
    int64_t max_pixels; /* a larger page is refused before it is decoded; PROA_MAX_PIXELS */
    int dpi;            /* at which the pages of a PDF are drawn; 144 */
    const char *pdfium; /* the library that draws them; "libpdfium.so" */
} proa_document_options;

#define PROA_DOCUMENT_OPTIONS_INIT                                                                 \
    { sizeof(proa_document_options), 0, 0, NULL }

/* A JPEG, PNG, TIFF, WebP, BMP or PDF file, told apart by content. It serves one call at a time.
 * PDF needs PDFium, which is opened when first needed, from $PROA_PDFIUM if that is set. Without
 * it, a PDF fails with PROA_UNSUPPORTED. */
typedef struct proa_document proa_document;

/* `options` may be NULL. */
PROA_API PROA_NODISCARD proa_code proa_document_open(const char *path,
                                                     const proa_document_options *options,
                                                     proa_document **out_document,
                                                     proa_error *error);

/* The same from a file's contents, which must outlive the document. Errors call it `name`. */
PROA_API PROA_NODISCARD proa_code proa_document_open_memory(const void *data, size_t size,
                                                            const char *name,
                                                            const proa_document_options *options,
                                                            proa_document **out_document,
                                                            proa_error *error);

PROA_API void proa_document_close(proa_document *document); /* NULL is ignored */

/* At least 1, and more only for a TIFF or a PDF. */
PROA_API int proa_document_page_count(const proa_document *document);

/* Decodes a page, counted from 0, into a new image, turned as its EXIF orientation says. A damaged
 * page fails as a whole, and the others can still be read. */
PROA_API PROA_NODISCARD proa_code proa_document_read_page(proa_document *document, int index,
                                                          proa_image *out_image, proa_error *error);

/* Reads a file of one page, with the default options. One with more pages is refused. */
PROA_API PROA_NODISCARD proa_code proa_image_read(const char *path, proa_image *out_image,
                                                  proa_error *error);

/* Visits the files in a folder and below it that are documents by their contents or their suffix,
 * with "page2" before "page10". Hidden names and links to folders are passed over. A path that
 * cannot be listed, such as a file's, is itself visited, and opening it says what is wrong. */
typedef void proa_document_visitor(void *user, const char *path);
PROA_API PROA_NODISCARD proa_code proa_find_documents(const char *path,
                                                      proa_document_visitor *visit, void *user,
                                                      proa_error *error);

/* ---- Drawing and writing --------------------------------------------------------------------- */

/* Colours are 0xRRGGBB. Lines and letters grow with the image, and are clipped to it. */

/* Outlines the polygon through `count` corners, given as x0, y0, x1, y1 and so on. */
PROA_API void proa_image_draw_outline(proa_image *image, const float *corners, int count,
                                      uint32_t colour);

/* Writes a line of text on a patch of `colour` whose lower left corner is at (x, y), or as near as
 * keeps it in the image. Only ASCII has glyphs; any other character shows as '?'. */
PROA_API void proa_image_draw_label(proa_image *image, float x, float y, const char *text,
                                    uint32_t colour);

/* The height of such a patch, for setting one below another. */
PROA_API int proa_image_label_height(const proa_image *image);

/* The file appears whole or not at all. */
PROA_API PROA_NODISCARD proa_code proa_image_write_png(const proa_image *image, const char *path,
                                                       proa_error *error);

#ifdef __cplusplus
}
#endif
#endif
