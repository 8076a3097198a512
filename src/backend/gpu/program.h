/* A generated kernel, and where each launch finds its arguments. */
#ifndef PROA_BACKEND_GPU_PROGRAM_H
#define PROA_BACKEND_GPU_PROGRAM_H

#include "backend/gpu/runtime.h"
#include "device/kernels.h"

/* Kernels index with 32 bits, and need a little room past their last index. */
#define PROA_GPU_MOST_ELEMENTS (((int64_t)1 << 31) - (1 << 24))

/* Memory that is neither an operand nor a result. */
enum { PROA_GPU_PACKED = -1, PROA_GPU_SCRATCH = -2 };

typedef struct proa_gpu_binding {
    enum {
        PROA_BIND_ADDRESS, /* of the array `index`, plus `dim` bytes; a multiple of `number` */
        PROA_BIND_FAULT,
        PROA_BIND_INT64, /* `number` */
        PROA_BIND_INT32,
        PROA_BIND_SIZE,  /* `dim`, or without one the given number `index`; 0 if `length` is 1 */
        PROA_BIND_MAGIC, /* these two follow a size, and turn dividing by it into multiplying */
        PROA_BIND_SHIFT
    } kind;
    int index;
    int64_t number;
    const proa_dim *dim, *length;
} proa_gpu_binding;

typedef struct proa_gpu_program {
    const proa_gpu_function *function;
    const proa_dim *groups;
    int count;
    proa_gpu_binding bindings[];
} proa_gpu_program;

/* Launches `groups` by `splits` groups, unless that is none, or fails the run. */
void proa_gpu_launch(const proa_launch *launch, const proa_gpu_program *program,
                     const int64_t *givens, int64_t groups, int64_t splits);

/* The same, with the groups that the program asked for. */
void proa_gpu_launch_whole(const proa_launch *launch, const proa_gpu_program *program,
                           const int64_t *givens);

/* The `run` of a kernel whose state is such a program, and needs no givens. */
void proa_gpu_run(const proa_launch *launch);

#endif
