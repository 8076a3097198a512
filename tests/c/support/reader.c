#include "support/reader.h"

#include <stdlib.h>

reader reader_open(int threads) {
    proa_options options = PROA_OPTIONS_INIT;
    options.threads = threads;
    proa_error error;
    reader r = {0};
    EXPECT(!proa_model_load(LINE_READER, &options, &r.model, &error) &&
               !proa_context_create(r.model, &r.context, &error),
           "%s", error.message);
    return r;
}

void reader_close(reader *r) {
    proa_context_free(r->context);
    proa_model_free(r->model);
}

proa_tensor line_image(int64_t batch, int64_t width) {
    int64_t count = batch * 3 * 32 * width;
    float *pixels = poisoned((size_t)count * sizeof(float));
    rng r = {(uint64_t)width};
    for (int64_t i = 0; i < count; i++) pixels[i] = random_real(&r);
    return (proa_tensor){pixels, PROA_F32, 4, {batch, 3, 32, width}};
}

/* FNV-1a. */
uint64_t hash_tensor(const proa_tensor *tensor) {
    size_t bytes;
    if (!tensor || proa_tensor_bytes(tensor, &bytes, NULL)) return 0;
    uint64_t hash = 0xCBF29CE484222325U;
    for (size_t i = 0; i < bytes; i++)
        hash = (hash ^ ((const uint8_t *)tensor->data)[i]) * 0x100000001B3U;
    return hash;
}

uint64_t read_line(proa_context *context, int64_t batch, int64_t width) {
    proa_tensor image = line_image(batch, width);
    proa_code code = proa_run(context, &image, 1, NULL);
    free(image.data);
    return code ? 0 : hash_tensor(proa_context_output(context, 0));
}
