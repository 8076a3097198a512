/* The CPU's kernels. A node that none accepts runs on its op's reference kernel. */
#ifndef PROA_BACKEND_CPU_KERNELS_H
#define PROA_BACKEND_CPU_KERNELS_H

#include "device/store.h"

// clang-format off
#define PROA_CPU_KERNELS(X)                                                                        \
    X(map) X(copy) X(concat) X(pad) X(put_spans) X(gather) X(scatter) X(argsort) X(sort)           \
    X(matmul) X(packed_matmul) X(pointwise) X(attention) X(recur) X(sparse_matmul)                 \
    X(conv) X(conv_transpose) X(depthwise) X(winograd) X(pyramid) X(long_winograd)                            \
    X(filter_grad) X(depthwise_filter_grad) X(depthwise_transpose) X(pool_grad)                    \
    X(adaptive_pool_grad)                                                                          \
    X(pool) X(adaptive_pool) X(resize) X(resample) X(sample) X(roi_align) X(suppress) X(fade)      \
    X(reduce) X(arg_reduce) X(accumulate) X(softmax) X(layer_norm) X(fft) X(likeliest)
// clang-format on

#define PROA_DECLARE_KERNEL(name) extern const proa_kernel proa_cpu_##name;
PROA_CPU_KERNELS(PROA_DECLARE_KERNEL)

#endif
