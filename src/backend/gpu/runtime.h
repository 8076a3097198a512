/* Where the generated kernels and the GPU drivers meet. The kernels print sources and choose grids;
 * a driver compiles and launches them, and knows nothing of ops. */
#ifndef PROA_BACKEND_GPU_RUNTIME_H
#define PROA_BACKEND_GPU_RUNTIME_H

#include "base/error.h"

#include <proa/plugin.h>

typedef enum proa_gpu_dialect { PROA_GPU_CUDA, PROA_GPU_HIP, PROA_GPU_OPENCL } proa_gpu_dialect;

/* A whole translation unit, which includes no header and has one entry point. Its shared memory is
 * static. Compile it as OpenCL C 1.2 or as C++, with no fast math, with correctly rounded division
 * and square roots where that is on offer, and for NVRTC with --fmad=false: the source says where
 * arithmetic is fused. */
typedef struct proa_gpu_source {
    const char *name; /* of the entry point, with C linkage; different sources may share it */
    const char *text;
    int threads; /* in a group, all along x */
} proa_gpu_source;

/* The driver's own record of a source. */
typedef struct proa_gpu_function proa_gpu_function;

/* In CUDA and HIP each argument is one parameter. In OpenCL an address or the error word is two: a
 * buffer, and a ulong offset into it in bytes. An address is never NULL, but may be that of an
 * empty array, which is not followed. */
typedef struct proa_gpu_argument {
    enum { PROA_GPU_ADDRESS, PROA_GPU_INT32, PROA_GPU_INT64, PROA_GPU_ERROR_WORD } kind;
    union {
        const void *address;
        int32_t int32;
        int64_t int64;
    };
} proa_gpu_argument;

enum { PROA_GPU_MOST_ARGUMENTS = 160 };

typedef struct proa_gpu_call {
    const proa_gpu_function *function;
    uint32_t groups[3]; /* at least 1; below 2^31 along x, and 2^16 along y and z */
    int argument_count;
    proa_gpu_argument arguments[PROA_GPU_MOST_ARGUMENTS];
} proa_gpu_call;

/* The driver gives each stream an error word: an int32 that the device can write, which starts as
 * 0. A kernel that meets bad data stores one of these in it, with no atomics, and finishes without
 * a stray access. The next wait on the host reports it, as PROA_BAD_INPUT, and clears it. */
enum { PROA_GPU_BAD_INDEX = 1, PROA_GPU_ZERO_DIVISOR };

static inline proa_code proa_gpu_explain(int32_t error_word, proa_error *error) {
    return proa_fail(error, PROA_BAD_INPUT, "%s",
                     error_word == PROA_GPU_BAD_INDEX ? "an index is out of range"
                                                      : "integer division by zero");
}

/* The first member of what a GPU driver's `open` gives, so a launch's `device` points to it. */
typedef struct proa_gpu {
    proa_gpu_dialect dialect;
    int capability;      /* CUDA's, such as 90; else 0 */
    int units;           /* multiprocessors or compute units */
    int most_threads;    /* in a group; the kernels need 256 */
    size_t shared_bytes; /* that a group may declare; the kernels need 32 KiB */
    bool is_fast;        /* from the request */

    /* While a model loads. The source is copied, equal texts get the same function, and all are
     * compiled by `finish_loading`. NULL if memory runs out. */
    const proa_gpu_function *(*add_source)(struct proa_gpu *gpu, const proa_gpu_source *source);

    /* Queues a call, from any thread. The same sizes and addresses always make the same calls. */
    proa_code (*launch)(struct proa_gpu *gpu, void *stream, const proa_gpu_call *call,
                        proa_error *error);
} proa_gpu;

/* The kernels for a driver's traits, which must set takes_fused_nodes and need no op list. NULL
 * ends the list. All have priority 0 to 9, and their key is PROA_LAYOUT_ANY. */
const proa_kernel *const *proa_gpu_kernels(bool has_float64);

#endif
