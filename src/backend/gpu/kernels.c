#include "backend/gpu/kernels.h"

#include <pthread.h>

#define ROW(name) &proa_gpu_##name,
static const proa_kernel *const all[] = {PROA_GPU_KERNELS(ROW) NULL};

static proa_kernel narrowed[PROA_COUNT(all) - 1];
static const proa_kernel *without_float64[PROA_COUNT(all)];

static bool reads_no_float64(const proa_node *node) {
    for (int i = 0; i < node->operand_count; i++)
        if (node->operands[i]->type.dtype == PROA_F64) return false;
    return true;
}

/* The kernels with a predicate of their own all read the dtype that they write. */
static void narrow(void) {
    for (int i = 0; all[i]; i++) {
        narrowed[i] = *all[i];
        narrowed[i].dtypes &= ~PROA_DTYPE(PROA_F64);
        if (!narrowed[i].accepts) narrowed[i].accepts = reads_no_float64;
        without_float64[i] = &narrowed[i];
    }
}

const proa_kernel *const *proa_gpu_kernels(bool has_float64) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, narrow);
    return has_float64 ? all : without_float64;
}
