/* Products by CLBlast, which compiles its kernels in its first call for each device. */
#include "backend/gpu/libraries/library.h"

#define PROA_TABLE struct table

static struct table {
    PROA_CLBLAST_FUNCTIONS(PROA_OWN_MEMBER)
} clblast;

static const void *open_clblast(int release) {
    (void)release;
    static const proa_symbol symbols[] = {PROA_CLBLAST_FUNCTIONS(PROA_OWN_SYMBOL){NULL}};
    bool is_open = !proa_library_load("libclblast.so.1", symbols, &clblast, &(proa_error){PROA_OK});
    return is_open ? (void *)clblast.multiply : NULL;
}

static int run(proa_errand *e) {
    enum { INVALID_VALUE = -30 };
    const proa_items *items = e->items;
    const void *addresses[] = {e->x, e->weights, e->y};
    void *buffers[3];
    size_t offsets[3];
    for (int i = 0; i < 3; i++) {
        buffers[i] = proa_opencl_buffer(e->chip, addresses[i], &offsets[i]);
        offsets[i] /= sizeof(float);
        if (offsets[i] > INT32_MAX / 2) return INVALID_VALUE; /* its kernels count in ints */
    }
    return clblast.multiply(
        PROA_CLBlastLayoutRowMajor, PROA_CLBlastTransposeNo,
        items->is_transposed ? PROA_CLBlastTransposeYes : PROA_CLBlastTransposeNo,
        (size_t)e->piece->count, (size_t)items->outputs, (size_t)items->inputs, 1, buffers[0],
        offsets[0], (size_t)items->x_step, buffers[1], offsets[1],
        (size_t)(items->is_transposed ? items->inputs : items->outputs), 0, buffers[2], offsets[2],
        (size_t)items->y_step, &e->stream, NULL);
}

proa_gpu_library proa_clblast = {"CLBlast", open_clblast, .run = run, PTHREAD_MUTEX_INITIALIZER};
