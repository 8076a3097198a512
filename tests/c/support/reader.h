/* The example line reader, through the public API. It takes [batch, 3, 32, width]. */
#ifndef PROA_TESTS_READER_H
#define PROA_TESTS_READER_H

#include "support/testing.h"

typedef struct reader {
    proa_model *model;
    proa_context *context;
} reader;

reader reader_open(int threads);
void reader_close(reader *r);

/* Seeded noise. The caller frees its data. */
proa_tensor line_image(int64_t batch, int64_t width);

uint64_t hash_tensor(const proa_tensor *tensor);

/* Runs on line_image, and returns the output's hash, or 0 on failure. Any thread may call it. */
uint64_t read_line(proa_context *context, int64_t batch, int64_t width);

#endif
