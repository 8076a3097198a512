/* The CPU's kernels. A node that none accepts runs on its op's reference kernel. */
#ifndef PROA_BACKEND_CPU_KERNELS_H
#define PROA_BACKEND_CPU_KERNELS_H

#include "device/device.h"

#define PROA_CPU_KERNELS(X)                                                                        \
    X(map)                                                                                         \
    X(gather)                                                                                      \
    X(scatter) X(put_spans) X(pad) X(argsort) X(resample) X(sample) X(roi_align) X(suppress)       \
        X(fade) X(copy) X(concat) X(matmul) X(packed_matmul) X(pointwise) X(attention) X(conv)     \
            X(conv_transpose) X(depthwise) X(winograd) X(pool) X(adaptive_pool) X(resize)          \
                X(reduce) X(arg_reduce) X(accumulate) X(softmax) X(layer_norm) X(line_winograd)    \
                    X(recur)

#define PROA_DECLARE_KERNEL(name) extern const proa_kernel proa_cpu_##name;
PROA_CPU_KERNELS(PROA_DECLARE_KERNEL)

extern const proa_kernel *const proa_cpu_kernels[];

#endif
