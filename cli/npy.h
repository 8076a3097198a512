/* NumPy's .npy files. */
#ifndef PROA_CLI_NPY_H
#define PROA_CLI_NPY_H

#include "status.h"

/* Reads versions 1 to 3, in either memory order and either byte order. The caller frees
 * `out->data`, even after a failure. */
status npy_read(const char *path, proa_tensor *out);

/* Replaces `path` with a whole file, or leaves it as it was. */
status npy_write(const char *path, const proa_tensor *tensor);

#endif
