#include "faults/digest.h"

#include <string.h>
#include <zlib.h>

void digest_bytes(uint32_t *digest, const void *bytes, size_t size) {
    if (size) *digest = (uint32_t)crc32_z(*digest, bytes, size);
}

void digest_text(uint32_t *digest, const char *text) {
    digest_bytes(digest, text, strlen(text) + 1);
}

void digest_outputs(uint32_t *digest, const proa_context *context) {
    const proa_tensor *output;
    for (size_t i = 0, size; (output = proa_context_output(context, i)); i++) {
        digest_bytes(digest, output->shape, (size_t)output->rank * sizeof *output->shape);
        if (!proa_tensor_bytes(output, &size, NULL)) digest_bytes(digest, output->data, size);
    }
}

void digest_image(uint32_t *digest, const proa_image *image) {
    digest_bytes(digest, &image->width, sizeof image->width);
    digest_bytes(digest, image->pixels, (size_t)image->height * image->stride);
}

void digest_page(uint32_t *digest, const proa_ocr_page *page) {
    digest_text(digest, page->text);
    for (const proa_ocr_line *line = page->lines; line < page->lines + page->line_count; line++) {
        digest_bytes(digest, line->box, sizeof line->box);
        digest_bytes(digest, &line->score, sizeof line->score);
        for (size_t i = 0; i < line->word_count; i++) digest_text(digest, line->words[i].text);
    }
}
