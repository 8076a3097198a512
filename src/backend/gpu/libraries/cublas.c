/* Products by cuBLAS. Its matrices lie in columns, so it is asked for the transpose of each. */
#include "backend/gpu/libraries/library.h"

#define PROA_TABLE struct table

static struct table {
    PROA_CUBLAS_FUNCTIONS(PROA_OWN_MEMBER)
} cublas;

static const void *open_cublas(int release) {
    static const proa_symbol symbols[] = {PROA_CUBLAS_FUNCTIONS(PROA_OWN_SYMBOL){NULL}};
    proa_nvidia_library library = {"cublas", release, release, "cublas"};
    return proa_open_nvidia(library, symbols, &cublas) ? (void *)cublas.create : NULL;
}

static int start(proa_errand *e) {
    return cublas.create(&e->handle);
}

/* The workspace is what NVIDIA recommends. */
static int plan(proa_errand *e) {
    enum { HOPPER = 90 };
    e->piece->workspace_bytes = e->chip->limits.capability >= HOPPER ? 32 << 20 : 4 << 20;
    return 0;
}

/* Setting the stream resets the workspace. The pedantic mode is float32 whatever the environment
 * asks for. */
static int run(proa_errand *e) {
    const proa_items *items = e->items;
    int math = items->is_fast ? PROA_CUBLAS_TF32_TENSOR_OP_MATH : PROA_CUBLAS_PEDANTIC_MATH;
    int status = cublas.set_stream(e->handle, e->stream);
    if (!status) status = cublas.set_workspace(e->handle, e->workspace, e->piece->workspace_bytes);
    if (!status) status = cublas.set_math(e->handle, math);
    if (status) return status;
    return cublas.multiply(e->handle, items->is_transposed ? PROA_CUBLAS_OP_T : PROA_CUBLAS_OP_N,
                           PROA_CUBLAS_OP_N, (int)items->outputs, (int)e->piece->count,
                           (int)items->inputs, &(float){1}, e->weights,
                           (int)(items->is_transposed ? items->inputs : items->outputs), e->x,
                           (int)items->x_step, &(float){0}, e->y, (int)items->y_step);
}

proa_gpu_library proa_cublas = {
    "cuBLAS", open_cublas, start, plan, NULL, run, PTHREAD_MUTEX_INITIALIZER};
