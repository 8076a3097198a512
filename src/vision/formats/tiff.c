/* TIFF. Grey and RGB samples are read as they are, so that they convert as a PNG's do; libtiff
 * itself converts the rest. */
#include "vision/formats/libtiff.h"

#include <string.h>

static uint16_t short_tag(const proa_tiff *tiff, uint32_t tag) {
    uint16_t value = 0;
    tiff->call->GetFieldDefaulted(tiff->handle, tag, &value);
    return value;
}

static uint32_t long_tag(const proa_tiff *tiff, uint32_t tag) {
    uint32_t value = 0;
    tiff->call->GetField(tiff->handle, tag, &value);
    return value;
}

static float pixel_aspect_of(const proa_tiff *tiff) {
    float across = 0, down = 0;
    tiff->call->GetField(tiff->handle, TIFFTAG_XRESOLUTION, &across);
    tiff->call->GetField(tiff->handle, TIFFTAG_YRESOLUTION, &down);
    return down > 0 ? across / down : 0;
}

/* ---- Pages ----------------------------------------------------------------------------------- */

static proa_code add_page(const proa_tiff *tiff, proa_document *document, proa_error *error) {
    uint64_t *offsets = proa_heap_grow(&document->heap, document->page_offsets,
                                       (size_t)document->page_count, sizeof *offsets);
    if (!offsets) return proa_fail_memory(error);
    offsets[document->page_count++] = tiff->call->CurrentDirOffset(tiff->handle);
    document->page_offsets = offsets;
    return PROA_OK;
}

/* Thumbnails and masks are not pages, unless there is nothing else. */
static proa_code list_pages(proa_tiff *tiff, proa_document *document, proa_error *error) {
    while (!tiff->is_cut_short) {
        bool is_last = tiff->call->LastDirectory(tiff->handle);
        bool is_page =
            !(long_tag(tiff, TIFFTAG_SUBFILETYPE) & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK));
        if (is_page || (is_last && !document->page_count))
            PROA_TRY(add_page(tiff, document, error));
        if (is_last) return PROA_OK;
        *tiff->complaint = '\0';
        if (!tiff->call->ReadDirectory(tiff->handle)) break;
    }
    return proa_tiff_fail(tiff, error);
}

static proa_code count_pages(proa_document *document, proa_error *error) {
    proa_tiff tiff;
    proa_code code = proa_tiff_open(&tiff, document, error);
    if (!code) code = list_pages(&tiff, document, error);
    proa_tiff_close(&tiff);
    return code;
}

/* ---- Plain samples --------------------------------------------------------------------------- */

static bool has_plain_samples(const proa_tiff *tiff) {
    uint16_t extras = 0, *kinds = NULL, colours = short_tag(tiff, TIFFTAG_PHOTOMETRIC);
    tiff->call->GetField(tiff->handle, TIFFTAG_EXTRASAMPLES, &extras, &kinds);
    int bits = short_tag(tiff, TIFFTAG_BITSPERSAMPLE);
    int channels = short_tag(tiff, TIFFTAG_SAMPLESPERPIXEL);
    int opaque = channels - (extras == 1 && kinds && *kinds == EXTRASAMPLE_UNASSALPHA);
    return (bits == 8 || bits == 16) &&
           (channels == 1 || short_tag(tiff, TIFFTAG_PLANARCONFIG) == PLANARCONFIG_CONTIG) &&
           ((colours == PHOTOMETRIC_MINISBLACK && opaque == 1) ||
            (colours == PHOTOMETRIC_RGB && opaque == 3));
}

static bool read_rows(const proa_tiff *tiff, const proa_raster *out) {
    for (uint32_t y = 0; y < (uint32_t)out->pixels.height; y++)
        if (tiff->call->ReadScanline(tiff->handle, proa_raster_row(out, y), y, 0) < 0) return false;
    return true;
}

static bool read_tiles(const proa_tiff *tiff, const proa_raster *tile, const proa_raster *out) {
    int64_t width = out->pixels.width, height = out->pixels.height;
    size_t pixel = out->pixels.stride / (size_t)width;
    for (int64_t top = 0; top < height; top += tile->pixels.height)
        for (int64_t left = 0; left < width; left += tile->pixels.width) {
            if (tiff->call->ReadTile(tiff->handle, proa_raster_row(tile, 0), left, top, 0, 0) < 0)
                return false;
            for (int64_t y = 0; y < proa_min(tile->pixels.height, height - top); y++)
                memcpy(proa_raster_row(out, top + y) + left * pixel, proa_raster_row(tile, y),
                       proa_min(tile->pixels.width, width - left) * pixel);
        }
    return true;
}

static proa_code read_plain(const proa_tiff *tiff, proa_raster *out, proa_error *error) {
    int channels = short_tag(tiff, TIFFTAG_SAMPLESPERPIXEL);
    proa_dtype dtype = short_tag(tiff, TIFFTAG_BITSPERSAMPLE) == 8 ? PROA_U8 : PROA_U16;
    PROA_TRY(proa_raster_create(tiff->document, long_tag(tiff, TIFFTAG_IMAGEWIDTH),
                                long_tag(tiff, TIFFTAG_IMAGELENGTH), channels, dtype, out, error));
    if (!tiff->call->IsTiled(tiff->handle))
        return read_rows(tiff, out) ? PROA_OK : proa_tiff_fail(tiff, error);
    proa_raster tile = {0};
    PROA_TRY(proa_raster_create(tiff->document, long_tag(tiff, TIFFTAG_TILEWIDTH),
                                long_tag(tiff, TIFFTAG_TILELENGTH), channels, dtype, &tile, error));
    bool is_read = read_tiles(tiff, &tile, out);
    proa_raster_free(&tile);
    return is_read ? PROA_OK : proa_tiff_fail(tiff, error);
}

/* ---- Bits, palettes, inks and the rest ------------------------------------------------------- */

/* libtiff gives words, with each colour multiplied by alpha. */
static void unpack(const proa_raster *raster) {
    uint8_t *pixel = proa_raster_row(raster, 0);
    for (const uint8_t *end = proa_raster_row(raster, raster->pixels.height); pixel < end;
         pixel += 4) {
        uint32_t word;
        memcpy(&word, pixel, sizeof word);
        uint32_t alpha = TIFFGetA(word);
        for (int c = 0; c < 4; c++) pixel[c] = (uint8_t)(word >> 8 * c);
        for (int c = 0; c < 3 && alpha && alpha < 255; c++)
            pixel[c] = (uint8_t)proa_min((pixel[c] * 255 + alpha / 2) / alpha, 255);
    }
}

static proa_code read_converted(const proa_tiff *tiff, proa_raster *out, proa_error *error) {
    uint32_t width = long_tag(tiff, TIFFTAG_IMAGEWIDTH);
    uint32_t height = long_tag(tiff, TIFFTAG_IMAGELENGTH);
    PROA_TRY(proa_raster_create(tiff->document, width, height, 4, PROA_U8, out, error));
    TIFFRGBAImage image;
    char cause[1024];
    if (!tiff->call->RGBAImageBegin(&image, tiff->handle, true, cause))
        return proa_fail(error, PROA_BAD_INPUT, "this kind of TIFF is not supported: %s", cause);
    image.req_orientation = image.orientation; /* it can mirror, but not transpose */
    bool is_read = tiff->call->RGBAImageGet(&image, (uint32_t *)out->pixels.data, width, height);
    tiff->call->RGBAImageEnd(&image);
    if (!is_read) return proa_tiff_fail(tiff, error);
    unpack(out);
    return PROA_OK;
}

static proa_code decode(proa_tiff *tiff, int index, proa_raster *out, proa_error *error) {
    uint64_t offset = tiff->document->page_offsets[index];
    if (tiff->call->CurrentDirOffset(tiff->handle) != offset &&
        !tiff->call->SetSubDirectory(tiff->handle, offset))
        return proa_tiff_fail(tiff, error);
    uint16_t numbers = short_tag(tiff, TIFFTAG_SAMPLEFORMAT);
    if (numbers != SAMPLEFORMAT_UINT && numbers != SAMPLEFORMAT_VOID)
        return proa_fail(error, PROA_BAD_INPUT,
                         "a TIFF of signed or floating-point samples is not supported");
    if (tiff->call->IsTiled(tiff->handle) &&
        proa_check_pixels(tiff->document, long_tag(tiff, TIFFTAG_TILEWIDTH),
                          long_tag(tiff, TIFFTAG_TILELENGTH), error))
        return proa_wrap(error, "a tile");
    out->orientation = short_tag(tiff, TIFFTAG_ORIENTATION);
    out->pixel_aspect = pixel_aspect_of(tiff);
    *tiff->complaint = '\0';
    PROA_TRY((has_plain_samples(tiff) ? read_plain : read_converted)(tiff, out, error));
    bool is_sound = !*tiff->complaint && !tiff->is_cut_short && !tiff->has_run_out;
    return is_sound ? PROA_OK : proa_tiff_fail(tiff, error);
}

static proa_code read_page(proa_document *document, int index, proa_raster *out,
                           proa_error *error) {
    proa_tiff tiff;
    proa_code code = proa_tiff_open(&tiff, document, error);
    if (!code) code = decode(&tiff, index, out, error);
    proa_tiff_close(&tiff);
    return code;
}

static bool recognises(const proa_document *document) {
    return PROA_HAS_MARK(document, 0, "II*\0") || PROA_HAS_MARK(document, 0, "MM\0*") ||
           PROA_HAS_MARK(document, 0, "II+\0") || PROA_HAS_MARK(document, 0, "MM\0+");
}

const proa_image_format proa_tiff_format = {recognises, read_page, count_pages};
