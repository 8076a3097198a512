/* From a kernel's source to a binary, by way of the disk cache. */
#ifndef PROA_BACKEND_GPU_HOST_COMPILER_H
#define PROA_BACKEND_GPU_HOST_COMPILER_H

#include "backend/gpu/runtime.h"

typedef struct proa_gpu_binary {
    char *data; /* from malloc, with a zero after it */
    size_t size;
} proa_gpu_binary;

/* One compiler, set up for one device. */
typedef struct proa_compiler {
    char identity[1024]; /* all that a binary depends on, but for its source */
    const char *suffix;  /* of a binary's file */
    /* From any thread. An error has the compiler's log. */
    proa_code (*compile)(const struct proa_compiler *compiler, const proa_gpu_source *source,
                         proa_gpu_binary *out_binary, proa_error *error);
} proa_compiler;

/* False if memory runs out. */
bool proa_gpu_binary_allocate(proa_gpu_binary *binary, size_t size);

/* Compiles a kernel, and keeps it in the cache. */
proa_code proa_compile_kernel(const proa_compiler *compiler, const proa_gpu_source *source,
                              proa_gpu_binary *out_binary, proa_error *error);

#endif
