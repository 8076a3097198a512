/* The generated kernels. */
#ifndef PROA_BACKEND_GPU_KERNELS_H
#define PROA_BACKEND_GPU_KERNELS_H

#include "backend/gpu/templates.h"
#include "backend/gpu/writer.h"

// clang-format off
#define PROA_GPU_KERNELS(X) \
    X(map) X(copy) X(concat) X(put_spans) X(pad) X(gather) X(iota) \
    X(tiled_matmul) X(tiled_conv) X(tiled_conv_transpose) X(depthwise) \
    X(plain_matmul) X(plain_conv) X(plain_conv_transpose) \
    X(pool) X(adaptive_pool) X(resize) X(resample) X(sample) \
    X(reduce) X(arg_reduce) X(softmax) X(layer_norm) X(attention)
// clang-format on

#define PROA_GPU_DECLARE(name) extern const proa_kernel proa_gpu_##name;
PROA_GPU_KERNELS(PROA_GPU_DECLARE)

/* Defines one of them. The rest of its fields follow by name. */
#define PROA_GPU_KERNEL(id, op, dtypes, ...)                                                       \
    const proa_kernel proa_gpu_##id = {op, PROA_LAYOUT_ANY, dtypes, .name = #id, __VA_ARGS__}

#define PROA_GPU_FLOATS (PROA_DTYPE(PROA_F32) | PROA_DTYPE(PROA_F64))

/* Finishes a writer, and makes its program the state that proa_gpu_run takes. */
#define PROA_GPU_CONCLUDE(w, name, ...)                                                            \
    (((w)->preparation->state = PROA_GPU_FINISH(w, name, __VA_ARGS__)) != NULL)

/* Declares what templates/window.cl needs of a convolution or a pool. */
void proa_gpu_window(proa_gpu_writer *w, const proa_window *window);

#endif
