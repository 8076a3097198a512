/* What the fuzz targets share. libFuzzer or replay.c drives each. */
#ifndef PROA_FUZZ_FUZZ_H
#define PROA_FUZZ_FUZZ_H

#include <proa/proa.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* One thread, and limits that keep each input quick. */
extern const proa_options fuzz_options;

/* Any error will do for a bad input, but for one that owns up to a fault in proa. */
proa_code fuzz_accept(proa_code code, const proa_error *error);

/* For what no input can make fail. */
void fuzz_require(bool holds, const char *what);

/* Reads each byte, so that the sanitizer sees any that is not there. */
void fuzz_read(const void *bytes, size_t size);

/* The first call makes a folder that goes when the process ends, and works in it from then on. */
void fuzz_write(const char *name, const void *bytes, size_t size);
void fuzz_copy_model(const char *name); /* from models/ */

#endif
