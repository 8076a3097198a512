/* Results as numbers, so that they can be compared without keeping them. None of this allocates. */
#ifndef PROA_TESTS_FAULTS_DIGEST_H
#define PROA_TESTS_FAULTS_DIGEST_H

#include <proa/ocr.h>

/* Each adds to a digest, which starts at 0. */
void digest_bytes(uint32_t *digest, const void *bytes, size_t size);
void digest_text(uint32_t *digest, const char *text);
void digest_outputs(uint32_t *digest, const proa_context *context);
void digest_image(uint32_t *digest, const proa_image *image);
void digest_page(uint32_t *digest, const proa_ocr_page *page);

#endif
