/* BMP, through stb_image. That takes missing bytes for zeros, so the size is checked here. It also
 * lacks run-length coding. */
#include "vision/formats/format.h"

#include <limits.h>
#include <stb_image.h>
#include <stdlib.h>
#include <string.h>

/* Where the header has its fields. */
enum { DATA_AT = 10, HEADER_SIZE = 14, WIDTH = 18, HEIGHT = 22, BITS = 28, COMPRESSION = 30 };
enum { OS2_HEADER = 12, WINDOWS_HEADER = 40, LARGEST_HEADER = 124 };
enum { PLAIN, RUNS_OF_BYTES, RUNS_OF_NIBBLES, BIT_FIELDS };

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
    if (field(document, COMPRESSION) < PLAIN || field(document, COMPRESSION) > BIT_FIELDS)
        return proa_fail(error, PROA_BAD_INPUT, "this BMP's compression is not supported");
    return PROA_OK;
}

/* ---- Run-length coding ----------------------------------------------------------------------- */

typedef struct painter {
    const proa_raster *raster;
    const uint8_t *palette; /* of blue, green, red and a spare byte */
    int64_t colours, x, y;  /* y runs up */
    bool has_nibbles;
} painter;

/* Takes `count` pixels from `codes`, or all from its first byte if `step` is 0. Writers may pad a
 * row, so what lies past its end is left out. */
static bool paint(painter *p, const uint8_t *codes, int step, int count) {
    const proa_pixels *pixels = &p->raster->pixels;
    if (p->y >= pixels->height) return false;
    uint8_t *row = proa_raster_row(p->raster, (size_t)(pixels->height - 1 - p->y));
    for (int i = 0; i < count && p->x < pixels->width; i++, p->x++) {
        int64_t index = codes[(ptrdiff_t)step * (i >> p->has_nibbles)];
        if (p->has_nibbles) index = i % 2 ? index & 15 : index >> 4;
        if (index >= p->colours) return false;
        for (int c = 0; c < 3; c++) row[3 * p->x + c] = p->palette[4 * index + 2 - c];
    }
    return true;
}

/* Gives what is wrong, or NULL. */
static const char *paint_runs(painter *p, const uint8_t *at, const uint8_t *end) {
    enum { END_OF_ROW, END_OF_IMAGE, JUMP }; /* after a 0. More is a count of pixels that follow */
    while (end - at >= 2) {
        int count = at[0], code = at[1];
        at += 2;
        if (count) {
            if (!paint(p, at - 1, 0, count)) return "a run is wrong";
        } else if (code == END_OF_IMAGE) {
            return NULL;
        } else if (code == END_OF_ROW) {
            p->x = 0;
            p->y++;
        } else {
            int64_t size =
                code == JUMP ? 2 : proa_round_up(code, 2 << p->has_nibbles) >> p->has_nibbles;
            if (end - at < size) break;
            if (code == JUMP) {
                p->x += at[0];
                p->y += at[1];
            } else if (!paint(p, at, 1, code)) {
                return "a run is wrong";
            }
            at += size;
        }
    }
    return p->y + (p->x >= p->raster->pixels.width) < p->raster->pixels.height ? "it ends early"
                                                                               : NULL;
}

static proa_code read_runs(const proa_document *document, proa_raster *out, proa_error *error) {
    int64_t palette = HEADER_SIZE + field(document, HEADER_SIZE), start = field(document, DATA_AT);
    int64_t width = field(document, WIDTH), height = field(document, HEIGHT);
    if (start < palette + 4 || height < 0)
        return proa_fail_damaged("BMP", "its header is wrong", error);
    if (start > (int64_t)document->size) return proa_fail_damaged("BMP", "it ends early", error);
    PROA_TRY(proa_raster_create(document, width, height, 3, PROA_U8, out, error));
    painter p = {out, document->data + palette, (start - palette) / 4,
                 .has_nibbles = field(document, COMPRESSION) == RUNS_OF_NIBBLES};
    /* Pixels that are jumped over have the first colour. */
    const uint8_t first[] = {p.palette[2], p.palette[1], p.palette[0]};
    for (int64_t i = 0; i < width * height; i++) memcpy(proa_raster_row(out, 0) + 3 * i, first, 3);
    const char *fault = paint_runs(&p, document->data + start, document->data + document->size);
    return fault ? proa_fail_damaged("BMP", fault, error) : PROA_OK;
}

/* ---- Other codings --------------------------------------------------------------------------- */

static proa_code check_size(const proa_document *document, proa_error *error) {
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
    int64_t coding = field(document, COMPRESSION);
    if (coding == RUNS_OF_BYTES || coding == RUNS_OF_NIBBLES)
        return read_runs(document, out, error);
    PROA_TRY(check_size(document, error));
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
