#include "base/error.h"

#include <proa/image.h>
#include <stdlib.h>

proa_code proa_image_create(int width, int height, proa_image *out_image, proa_error *error) {
    error = PROA_ERROR_OR_SPARE(error);
    *out_image = (proa_image){0};
    if (width < 1 || height < 1)
        return proa_fail(error, PROA_BAD_INPUT, "an image of %dx%d has no pixels", width, height);
    size_t stride = 3 * (size_t)width, bytes;
    uint8_t *pixels = __builtin_mul_overflow(stride, (size_t)height, &bytes) ? NULL : malloc(bytes);
    if (!pixels) return proa_fail_memory(error);
    *out_image = (proa_image){pixels, width, height, stride};
    return PROA_OK;
}

void proa_image_free(proa_image *image) {
    free(image->pixels);
    *image = (proa_image){0};
}
