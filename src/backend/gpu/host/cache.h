/* Compiled kernels on disk. Nothing here can fail: what cannot be read is compiled again, and what
 * cannot be written is not kept. */
#ifndef PROA_BACKEND_GPU_HOST_CACHE_H
#define PROA_BACKEND_GPU_HOST_CACHE_H

#include "backend/gpu/host/compiler.h"

/* A kernel's key is its source. */
bool proa_cache_read(const proa_compiler *compiler, const char *key, proa_gpu_binary *out_binary);
void proa_cache_write(const proa_compiler *compiler, const char *key,
                      const proa_gpu_binary *binary);

/* Removes the entries that were used longest ago, until the rest are within the limit. */
void proa_cache_trim(void);

#endif
