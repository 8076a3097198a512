/* The kernels of one model: gathered while it loads, and then compiled side by side. */
#ifndef PROA_BACKEND_GPU_HOST_SOURCES_H
#define PROA_BACKEND_GPU_HOST_SOURCES_H

#include "backend/gpu/runtime.h"
#include "base/heap.h"

struct proa_gpu_function {
    proa_gpu_source source;
    uint64_t hash; /* of the text */
    void *kernel;  /* the vendor's, once it is loaded */
};

typedef struct proa_sources {
    proa_gpu gpu; /* first, as kernels take their device for this */
    proa_traits traits;
    proa_heap heap;
    proa_gpu_function **functions;
    size_t count;
    struct proa_library_use *libraries; /* NULL if the model may use none */
} proa_sources;

/* Sets up all but the launching of kernels. Free the heap afterwards. */
void proa_sources_start(proa_sources *sources, const proa_gpu *limits, const char *chip,
                        bool has_float64, bool is_fast);

/* Calls `visit` for each function, from several threads, until one fails. */
typedef proa_code proa_source_visitor(proa_sources *sources, proa_gpu_function *function,
                                      proa_error *error);
proa_code proa_sources_visit(proa_sources *sources, proa_source_visitor *visit, proa_error *error);

#endif
