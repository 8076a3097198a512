#include "backend/gpu/host/cache.h"

#include <proa/gpu.h>
#include <stdatomic.h>
#include <stdlib.h>

static _Atomic uint64_t compilations;

uint64_t proa_compilation_count(void) {
    return compilations;
}

bool proa_gpu_binary_allocate(proa_gpu_binary *binary, size_t size) {
    *binary = (proa_gpu_binary){calloc(size + 1, 1), size};
    return binary->data;
}

proa_code proa_compile_kernel(const proa_compiler *compiler, const proa_gpu_source *source,
                              proa_gpu_binary *out_binary, proa_error *error) {
    *out_binary = (proa_gpu_binary){0};
    compilations++;
    if (compiler->compile(compiler, source, out_binary, error)) {
        free(out_binary->data);
        return proa_wrap(error, "kernel '%s' does not compile", source->name);
    }
    proa_cache_write(compiler, source->text, out_binary);
    return PROA_OK;
}
