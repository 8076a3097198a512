/* PDF, drawn by PDFium, which is opened when it is first needed.
 *
 * PDFium keeps every object that it has parsed until its document is closed. So each call here
 * opens the document anew, which takes far less time than drawing a page, and memory stays flat. */
#include "vision/formats/format.h"

#include <dlfcn.h>
#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* From fpdfview.h and fpdf_edit.h, which no distribution packages. */
typedef struct file_access {
    unsigned long size;
    int (*read)(void *user, unsigned long at, unsigned char *out, unsigned long size);
    void *user;
} file_access;

typedef struct image_metadata {
    unsigned width, height;
    float horizontal_dpi, vertical_dpi;
    unsigned bits_per_pixel;
    int colour_space, marked_content;
} image_metadata;

#define PDFIUM_FUNCTIONS(X)                                                                        \
    X(void, FPDF_InitLibrary, void)                                                                \
    X(void *, FPDF_LoadCustomDocument, file_access *file, const char *password)                    \
    X(unsigned long, FPDF_GetLastError, void)                                                      \
    X(int, FPDF_GetPageCount, void *document)                                                      \
    X(int, FPDF_GetSecurityHandlerRevision, void *document)                                        \
    X(int, FPDF_DocumentHasValidCrossReferenceTable, void *document)                               \
    X(void, FPDF_CloseDocument, void *document)                                                    \
    X(void *, FPDF_LoadPage, void *document, int index)                                            \
    X(float, FPDF_GetPageWidthF, void *page)                                                       \
    X(float, FPDF_GetPageHeightF, void *page)                                                      \
    X(void, FPDF_ClosePage, void *page)                                                            \
    X(void *, FPDFPage_GetObject, void *page, int index)                                           \
    X(int, FPDFImageObj_GetImageMetadata, void *image, void *page, image_metadata *out)            \
    X(unsigned long, FPDFImageObj_GetImageFilter, void *image, int index, void *out,               \
      unsigned long room)                                                                          \
    X(unsigned long, FPDFImageObj_GetImageDataRaw, void *image, void *out, unsigned long room)     \
    X(void *, FPDFBitmap_CreateEx, int width, int height, int format, void *pixels, int stride)    \
    X(void, FPDFBitmap_Destroy, void *bitmap)                                                      \
    X(void, FPDF_RenderPageBitmap, void *bitmap, void *page, int left, int top, int width,         \
      int height, int turns, int flags)

enum { BITMAP_BGR = 2, DRAW_ANNOTATIONS = 0x01, REVERSE_BYTE_ORDER = 0x10 };
enum { ERROR_PASSWORD = 4, ERROR_SECURITY = 5 };
enum { POINTS_PER_INCH = 72 };

/* PDFium serves one thread at a time, in the whole process. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
#define FIELD(result, name, ...) result (*name)(__VA_ARGS__);
    PDFIUM_FUNCTIONS(FIELD)
    bool is_open;
} pdfium;

static void take_lock(void) {
    pthread_mutex_lock(&lock);
}

static void drop_lock(void) {
    pthread_mutex_unlock(&lock);
}

static void guard_forks(void) {
    pthread_atfork(take_lock, drop_lock, drop_lock);
}

static proa_code open_pdfium(const char *path, proa_error *error) {
    const char *setting = getenv("PROA_PDFIUM");
    if (setting && *setting) path = setting;
    void *library = dlopen(path ? path : "libpdfium.so", RTLD_LAZY);
    if (!library && errno == ENOMEM) return proa_fail_memory(error);
    if (!library)
        return proa_fail(error, PROA_UNSUPPORTED,
                         "reading a PDF needs PDFium: run `pip install 'proa[pdf]'`, or set "
                         "PROA_PDFIUM to the path of a libpdfium.so (%s)",
                         dlerror());
#define FIND(result, name, ...)                                                                    \
    if (!(pdfium.name = dlsym(library, #name)))                                                    \
        return proa_fail(error, PROA_UNSUPPORTED, "this PDFium lacks %s", #name);
    PDFIUM_FUNCTIONS(FIND)
    pdfium.is_open = true;
    return PROA_OK;
}

typedef struct reader {
    const proa_document *document;
    size_t window; /* where the last read began, rounded down */
    bool checks_streams, has_broken_stream;
} reader;

static reader source; /* of the one open document */

/* Finding one page visits all those before it, which would bring the whole file into memory. */
static int read_block(void *user, unsigned long at, unsigned char *out, unsigned long size) {
    enum { WINDOW = 4 << 20 };
    reader *self = user;
    const proa_document *document = self->document;
    if (at > document->size || size > document->size - at) return false;
    if (at - at % WINDOW != self->window)
        proa_file_evict(&document->file, document->data, document->size);
    self->window = at - at % WINDOW;
    memcpy(out, document->data + at, size);
    self->has_broken_stream |=
        self->checks_streams && proa_pdf_has_broken_stream(document, at, size);
    return true;
}

static proa_code load(const proa_document *document, void **out_pdf, proa_error *error) {
    if (!pdfium.is_open) PROA_TRY(open_pdfium(document->options.pdfium, error));
    pdfium.FPDF_InitLibrary(); /* each time, as pypdfium2 may share the library and shut it down */
    static file_access file;
    source = (reader){document};
    file = (file_access){document->size, read_block, &source};
    if ((*out_pdf = pdfium.FPDF_LoadCustomDocument(&file, NULL))) return PROA_OK;
    unsigned long cause = pdfium.FPDF_GetLastError();
    if (cause == ERROR_PASSWORD || cause == ERROR_SECURITY)
        return proa_fail(error, PROA_BAD_INPUT, "this PDF is encrypted, and needs a %s",
                         cause == ERROR_PASSWORD ? "password" : "key");
    return proa_fail_damaged("PDF", "its structure cannot be read", error);
}

/* `*out_pdf` is the caller's to use until it calls `leave`, which it must, after a failure too. */
static proa_code enter(const proa_document *document, void **out_pdf, proa_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, guard_forks);
    take_lock();
    *out_pdf = NULL;
    return load(document, out_pdf, error);
}

static void leave(void *pdf) {
    if (pdf) pdfium.FPDF_CloseDocument(pdf);
    drop_lock();
}

/* PDFium makes what it can of a file that was cut short, and draws its lost pages blank. */
static bool ends_early(const proa_document *document) {
    for (size_t at = document->size; at--;) {
        if (PROA_HAS_MARK(document, at, "%%EOF")) return false;
        if (PROA_HAS_MARK(document, at, " obj")) break;
    }
    return true;
}

static proa_code count_pages(proa_document *document, proa_error *error) {
    if (ends_early(document)) return proa_fail_damaged("PDF", "it ends early", error);
    void *pdf;
    proa_code code = enter(document, &pdf, error);
    if (!code && (document->page_count = pdfium.FPDF_GetPageCount(pdf)) < 1)
        code = proa_fail_damaged("PDF", "it has no pages", error);
    leave(pdf);
    return code;
}

static int64_t in_pixels(const proa_document *document, float points) {
    double scale = (double)document->options.dpi / POINTS_PER_INCH;
    return (int64_t)fmin(ceil(points * scale), 1e15);
}

/* PDFium silently draws what it can of a damaged image, and a scanned page is mostly one JPEG. */
static proa_code check_object(const proa_document *document, void *object, proa_error *error) {
    char filter[sizeof "DCTDecode"] = "";
    image_metadata image;
    pdfium.FPDFImageObj_GetImageFilter(object, 0, filter, sizeof filter);
    if (strcmp(filter, "DCTDecode") != 0 ||
        !pdfium.FPDFImageObj_GetImageMetadata(object, NULL, &image))
        return PROA_OK;
    if (proa_check_pixels(document, image.width, image.height, error))
        return proa_wrap(error, "an image on the page");
    unsigned long size = pdfium.FPDFImageObj_GetImageDataRaw(object, NULL, 0);
    uint8_t *data = malloc(size + 1);
    if (!data) return proa_fail_memory(error);
    pdfium.FPDFImageObj_GetImageDataRaw(object, data, size);
    bool is_whole = proa_jpeg_seems_whole(data, size, image.height);
    free(data);
    return is_whole ? PROA_OK : proa_fail_damaged("PDF", "an image on the page is broken", error);
}

static proa_code draw(const proa_document *document, void *page, proa_raster *out,
                      proa_error *error) {
    if (proa_raster_create(document, in_pixels(document, pdfium.FPDF_GetPageWidthF(page)),
                           in_pixels(document, pdfium.FPDF_GetPageHeightF(page)), 3, PROA_U8, out,
                           error))
        return proa_append(error, ", at %d dpi", document->options.dpi);
    void *object;
    for (int i = 0; (object = pdfium.FPDFPage_GetObject(page, i)); i++)
        PROA_TRY(check_object(document, object, error));

    int width = out->pixels.width, height = out->pixels.height;
    uint8_t *pixels = memset(proa_raster_row(out, 0), 0xFF, out->pixels.stride * height);
    void *bitmap =
        pdfium.FPDFBitmap_CreateEx(width, height, BITMAP_BGR, pixels, (int)out->pixels.stride);
    if (!bitmap) return proa_fail_memory(error);
    pdfium.FPDF_RenderPageBitmap(bitmap, page, 0, 0, width, height, 0,
                                 DRAW_ANNOTATIONS | REVERSE_BYTE_ORDER);
    pdfium.FPDFBitmap_Destroy(bitmap);
    return PROA_OK;
}

static bool is_blank(const proa_raster *raster) {
    const uint8_t *pixels = raster->pixels.data;
    return !memcmp(pixels, pixels + 1, raster->pixels.stride * raster->pixels.height - 1);
}

static proa_code read_checked(const proa_document *document, void *pdf, int index, proa_raster *out,
                              proa_error *error) {
    source.checks_streams = pdfium.FPDF_GetSecurityHandlerRevision(pdf) < 0; /* not enciphered */
    void *page = pdfium.FPDF_LoadPage(pdf, index);
    if (!page) return proa_fail_damaged("PDF", "the page cannot be read", error);
    proa_code code = draw(document, page, out, error);
    pdfium.FPDF_ClosePage(page);
    PROA_TRY(code);
    if (source.has_broken_stream)
        return proa_fail_damaged("PDF", "compressed data of the page is broken", error);
    if (pdfium.FPDF_DocumentHasValidCrossReferenceTable(pdf) || !is_blank(out)) return PROA_OK;
    return proa_fail_damaged("PDF", "its index is wrong, and nothing is found on the page", error);
}

static proa_code read_page(proa_document *document, int index, proa_raster *out,
                           proa_error *error) {
    void *pdf;
    proa_code code = enter(document, &pdf, error);
    if (!code) code = read_checked(document, pdf, index, out, error);
    leave(pdf);
    return code;
}

static bool recognises(const proa_document *document) {
    enum { SEARCHED = 1024 }; /* as far as Acrobat looks */
    for (size_t at = 0; at < SEARCHED; at++)
        if (PROA_HAS_MARK(document, at, "%PDF-")) return true;
    return false;
}

const proa_image_format proa_pdf_format = {recognises, read_page, count_pages};
