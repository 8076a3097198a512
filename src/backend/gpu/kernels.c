#include "backend/gpu/runtime.h"

const proa_kernel *const *proa_gpu_kernels(bool has_float64) {
    static const proa_kernel *const kernels[] = {NULL};
    (void)has_float64;
    return kernels;
}
