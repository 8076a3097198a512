/* Tells a file's format by its contents, and reads its pages. */
#include "vision/formats/format.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_DPI = 144 };

/* PDF is last, since its mark may follow other bytes. */
static const proa_image_format *const formats[] = {&proa_jpeg_format, &proa_png_format,
                                                   &proa_tiff_format, &proa_webp_format,
                                                   &proa_bmp_format,  &proa_pdf_format};

const proa_image_format *proa_format_of(const proa_document *document) {
    for (int i = 0; i < PROA_COUNT(formats); i++)
        if (formats[i]->recognises(document)) return formats[i];
    return NULL;
}

bool proa_has_mark(const proa_document *document, size_t at, const char *mark, size_t length) {
    return document->size >= at + length && !memcmp(document->data + at, mark, length);
}

proa_code proa_fail_damaged(const char *format, const char *cause, proa_error *error) {
    return proa_fail(error, PROA_BAD_INPUT, "this %s file is damaged: %s", format, cause);
}

static proa_code refuse(const proa_document *document, proa_error *error) {
    static const struct {
        size_t at;
        const char *mark, *name;
    } others[] = {{0, "GIF8", "GIF"},       {4, "ftyphei", "HEIC"},  {4, "ftypmif1", "HEIF"},
                  {4, "ftypavi", "AVIF"},   {4, "JXL ", "JPEG XL"},  {0, "\xFF\x0A", "JPEG XL"},
                  {4, "jP  ", "JPEG 2000"}, {0, "AT&TFORM", "DjVu"}, {0, "PK\3\4", "ZIP"}};
    if (!document->size) return proa_fail(error, PROA_BAD_INPUT, "the file is empty");
    proa_fail(error, PROA_BAD_INPUT, "this is not a JPEG, PNG, TIFF, WebP, BMP or PDF file");
    for (int i = 0; i < PROA_COUNT(others); i++)
        if (proa_has_mark(document, others[i].at, others[i].mark, strlen(others[i].mark)))
            proa_append(error, "; %s is not supported", others[i].name);
    return PROA_BAD_INPUT;
}

static proa_code take_options(proa_document *document, const proa_document_options *given,
                              proa_error *error) {
    proa_document_options *options = &document->options;
    if (given && given->size < sizeof *given)
        return proa_fail(error, PROA_BAD_ARGUMENT, "start from PROA_DOCUMENT_OPTIONS_INIT");
    if (given) *options = *given;
    if (options->max_pixels < 0 || options->dpi < 0)
        return proa_fail(error, PROA_BAD_ARGUMENT, "max_pixels and dpi cannot be negative");
    if (!options->max_pixels) options->max_pixels = PROA_MAX_PIXELS;
    if (!options->dpi) options->dpi = DEFAULT_DPI;
    if (options->pdfium &&
        !(options->pdfium = proa_heap_printf(&document->heap, "%s", options->pdfium)))
        return proa_fail_memory(error);
    return PROA_OK;
}

static proa_code identify(proa_document *document, proa_error *error) {
    if (!(document->format = proa_format_of(document))) return refuse(document, error);
    errno = 0;
    if (document->format->count_pages)
        return proa_blame_memory(document->format->count_pages(document, error), error);
    document->page_count = 1;
    return PROA_OK;
}

/* Otherwise the process would come to hold all of a long file. */
static void let_go_of_file(const proa_document *document) {
    proa_file_evict(&document->file, document->data, document->size);
}

proa_code proa_document_open_memory(const void *data, size_t size, const char *name,
                                    const proa_document_options *options,
                                    proa_document **out_document, proa_error *error) {
    error = PROA_ERROR_OR_SPARE(error);
    proa_document *document = *out_document = calloc(1, sizeof *document);
    if (!document) return proa_fail_memory(error);
    document->data = data;
    document->size = size;
    document->name = proa_heap_printf(&document->heap, "%s", name);
    proa_code code =
        document->name ? take_options(document, options, error) : proa_fail_memory(error);
    if (!code && identify(document, error)) code = proa_wrap(error, "%s", name);
    if (!code) return PROA_OK;
    proa_document_close(document);
    *out_document = NULL;
    return code;
}

proa_code proa_document_open(const char *path, const proa_document_options *options,
                             proa_document **out_document, proa_error *error) {
    error = PROA_ERROR_OR_SPARE(error);
    *out_document = NULL;
    proa_file file;
    PROA_TRY(proa_file_open(&file, path, error));
    proa_code code =
        proa_document_open_memory(file.data, file.size, path, options, out_document, error);
    if (!*out_document) {
        proa_file_close(&file);
        return code;
    }
    (*out_document)->file = file;
    let_go_of_file(*out_document);
    return PROA_OK;
}

void proa_document_close(proa_document *document) {
    if (!document) return;
    proa_file_close(&document->file);
    proa_heap_free(&document->heap);
    free(document);
}

int proa_document_page_count(const proa_document *document) {
    return document->page_count;
}

proa_code proa_document_read_page(proa_document *document, int index, proa_image *out_image,
                                  proa_error *error) {
    error = PROA_ERROR_OR_SPARE(error);
    *out_image = (proa_image){0};
    if (index < 0 || index >= document->page_count)
        return proa_fail(error, PROA_BAD_ARGUMENT, "%s: there is no page at index %d, of %d",
                         document->name, index, document->page_count);
    proa_raster raster = {0};
    errno = 0;
    proa_code code = document->format->read_page(document, index, &raster, error);
    code = proa_check_decoder_memory(proa_blame_memory(code, error), error);
    let_go_of_file(document);
    if (!code) code = proa_raster_finish(&raster, out_image, error);
    proa_raster_free(&raster);
    if (!code) return PROA_OK;
    if (document->page_count > 1) proa_wrap(error, "page %d", index + 1);
    return proa_wrap(error, "%s", document->name);
}

proa_code proa_image_read(const char *path, proa_image *out_image, proa_error *error) {
    error = PROA_ERROR_OR_SPARE(error);
    *out_image = (proa_image){0};
    proa_document *document;
    proa_code code = proa_document_open(path, NULL, &document, error);
    if (!document) return code;
    code = document->page_count == 1
               ? proa_document_read_page(document, 0, out_image, error)
               : proa_fail(error, PROA_BAD_INPUT, "%s: there are %d pages here, not one image",
                           path, document->page_count);
    proa_document_close(document);
    return code;
}
