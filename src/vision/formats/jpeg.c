/* JPEG, through libjpeg-turbo. */
#include "vision/formats/format.h"

#include <setjmp.h>
#include <stdio.h> /* jpeglib.h needs it first */
#include <string.h>

#include <jerror.h>
#include <jpeglib.h>

enum { MAX_SCANS = 500 }; /* each takes a pass over the image, and encoders write about ten */

typedef struct decoder {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    proa_error *error;
    bool is_one_scan, has_run_out;
} decoder;

static void on_error(j_common_ptr jpeg) {
    decoder *self = (decoder *)jpeg;
    char cause[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, cause);
    int code = jpeg->err->msg_code;
    if (code == JERR_OUT_OF_MEMORY)
        proa_fail_memory(self->error);
    else if (code == JERR_BAD_PRECISION || code == JERR_SOF_UNSUPPORTED)
        proa_fail(self->error, PROA_BAD_INPUT, "this kind of JPEG is not supported: %s", cause);
    else
        proa_fail_damaged("JPEG", self->has_run_out ? "it ends early" : cause, self->error);
    longjmp(self->escape, 1);
}

/* Encoders leave a few spare bytes, or zeros. More show that decoding lost its step in the data. */
static bool is_padding(const decoder *self) {
    enum { FEW = 16 };
    int count = self->errors.msg_parm.i[0];
    if (!self->jpeg.input_scan_number || count <= FEW) return true;
    if (self->has_run_out) return false;
    const uint8_t *end = self->jpeg.src->next_input_byte;
    for (const uint8_t *byte = end - (count - FEW); byte < end; byte++)
        if (*byte) return false;
    return true;
}

/* After most warnings, libjpeg makes up what it cannot decode. */
static bool is_harmless(decoder *self) {
    switch (self->errors.msg_code) {
    case JWRN_JPEG_EOF: /* if more than the end marker is lost, another warning follows */
        self->has_run_out = true;
        return self->is_one_scan;
    case JWRN_EXTRANEOUS_DATA: return is_padding(self);
    case JWRN_ADOBE_XFORM:
    case JWRN_JFIF_MAJOR:
    case JWRN_NOT_SEQUENTIAL: return true;
    default: return false;
    }
}

static void on_message(j_common_ptr jpeg, int level) {
    if (level < 0 && !is_harmless((decoder *)jpeg)) on_error(jpeg);
}

static void on_progress(j_common_ptr jpeg) {
    decoder *self = (decoder *)jpeg;
    if (self->jpeg.input_scan_number <= MAX_SCANS) return;
    proa_fail(self->error, PROA_BAD_INPUT, "this JPEG is past the limit of %d scans", MAX_SCANS);
    longjmp(self->escape, 1);
}

/* Files hold each ink inverted, as Photoshop writes them. */
static void convert_inks(const uint8_t *cmyk, uint8_t *rgb, size_t width) {
    for (size_t x = 0; x < width; x++, cmyk += 4, rgb += 3)
        for (int c = 0; c < 3; c++) rgb[c] = (cmyk[c] * cmyk[3] + 127) / 255;
}

static void prepare(decoder *self, proa_error *error) {
    *self = (decoder){.progress.progress_monitor = on_progress, .error = error};
    self->jpeg.err = jpeg_std_error(&self->errors);
    self->errors.error_exit = on_error;
    self->errors.emit_message = on_message;
}

static void read_header(decoder *self, const uint8_t *data, size_t size) {
    j_decompress_ptr jpeg = &self->jpeg;
    jpeg_create_decompress(jpeg);
    jpeg->progress = &self->progress;
    jpeg_mem_src(jpeg, data, size);
    jpeg_save_markers(jpeg, JPEG_APP0 + 1, UINT16_MAX);
    jpeg_read_header(jpeg, TRUE);
    self->is_one_scan = !jpeg_has_multiple_scans(jpeg) && !jpeg->arith_code;
}

static proa_code decode(decoder *self, const proa_document *document, proa_raster *out) {
    j_decompress_ptr jpeg = &self->jpeg;
    if (setjmp(self->escape)) return self->error->code;
    read_header(self, document->data, document->size);
    for (jpeg_saved_marker_ptr marker = jpeg->marker_list; marker; marker = marker->next)
        if (!out->orientation && marker->data_length > 4 && !memcmp(marker->data, "Exif", 4))
            PROA_TRY(proa_raster_read_exif(out, marker->data, marker->data_length, self->error));
    PROA_TRY(proa_raster_create(document, jpeg->image_width, jpeg->image_height, 3, PROA_U8, out,
                                self->error));

    JSAMPARRAY inks = NULL;
    if (jpeg->out_color_space == JCS_CMYK)
        inks = jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, 4 * jpeg->image_width, 1);
    else
        jpeg->out_color_space = JCS_RGB;
    jpeg_start_decompress(jpeg);
    while (jpeg->output_scanline < jpeg->output_height) {
        JSAMPROW row = proa_raster_row(out, jpeg->output_scanline);
        jpeg_read_scanlines(jpeg, inks ? inks : &row, 1);
        if (inks) convert_inks(*inks, row, jpeg->output_width);
    }
    jpeg_finish_decompress(jpeg);
    return PROA_OK;
}

static proa_code read_page(proa_document *document, int index, proa_raster *out,
                           proa_error *error) {
    (void)index;
    decoder self;
    prepare(&self, error);
    proa_code code = decode(&self, document, out);
    jpeg_destroy_decompress(&self.jpeg);
    return code;
}

static bool recognises(const proa_document *document) {
    return PROA_HAS_MARK(document, 0, "\xFF\xD8\xFF");
}

const proa_image_format proa_jpeg_format = {recognises, read_page};

/* At an eighth of the size, little is done but to follow the codes. */
static bool skim(decoder *self, const uint8_t *data, size_t size, uint32_t height) {
    j_decompress_ptr jpeg = &self->jpeg;
    if (setjmp(self->escape)) return jpeg->image_height != height || !jpeg->input_scan_number;
    read_header(self, data, size);
    if (jpeg->image_height != height) return true;
    jpeg->scale_denom = 8;
    jpeg->out_color_space = jpeg->jpeg_color_space;
    jpeg_start_decompress(jpeg);
    JSAMPARRAY row = jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE,
                                             jpeg->output_width * jpeg->output_components, 1);
    while (jpeg->output_scanline < jpeg->output_height) jpeg_read_scanlines(jpeg, row, 1);
    jpeg_finish_decompress(jpeg);
    return true;
}

bool proa_jpeg_seems_whole(const uint8_t *data, size_t size, uint32_t height) {
    decoder self;
    prepare(&self, &(proa_error){0});
    bool is_whole = skim(&self, data, size, height);
    jpeg_destroy_decompress(&self.jpeg);
    return is_whole;
}
