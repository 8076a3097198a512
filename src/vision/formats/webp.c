/* WebP, through libwebp. */
#include "vision/formats/format.h"

#include <webp/decode.h>
#include <webp/demux.h>

static proa_code read_orientation(const proa_document *document, proa_raster *out,
                                  proa_error *error) {
    WebPDemuxer *chunks = WebPDemux(&(WebPData){document->data, document->size});
    if (!chunks) return proa_fail_damaged("WebP", "it ends early, or a chunk is wrong", error);
    proa_code code = PROA_OK;
    WebPChunkIterator exif;
    if (WebPDemuxGetChunk(chunks, "EXIF", 1, &exif)) {
        code = proa_raster_read_exif(out, exif.chunk.bytes, exif.chunk.size, error);
        WebPDemuxReleaseChunkIterator(&exif);
    }
    WebPDemuxDelete(chunks);
    return code;
}

static proa_code read_page(proa_document *document, int index, proa_raster *out,
                           proa_error *error) {
    (void)index;
    PROA_TRY(read_orientation(document, out, error));
    WebPBitstreamFeatures kind;
    if (WebPGetFeatures(document->data, document->size, &kind) != VP8_STATUS_OK)
        return proa_fail_damaged("WebP", "its header is wrong", error);
    if (kind.has_animation)
        return proa_fail(error, PROA_BAD_INPUT, "an animated WebP is not supported");
    PROA_TRY(proa_raster_create(document, kind.width, kind.height, kind.has_alpha ? 4 : 3, PROA_U8,
                                out, error));
    size_t stride = out->pixels.stride;
    if ((kind.has_alpha ? WebPDecodeRGBAInto : WebPDecodeRGBInto)(
            document->data, document->size, proa_raster_row(out, 0), stride * kind.height,
            (int)stride))
        return PROA_OK;
    return proa_fail_damaged("WebP", "its pixels cannot be decoded", error);
}

static bool recognises(const proa_document *document) {
    return PROA_HAS_MARK(document, 0, "RIFF") && PROA_HAS_MARK(document, 8, "WEBP");
}

const proa_image_format proa_webp_format = {recognises, read_page};
