/* Convolutions by cuDNN 9, with channels last. The algorithm is fixed, so nothing is searched. */
#include "backend/gpu/libraries/library.h"

#define PROA_TABLE struct table

enum { ALGORITHM = PROA_CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM };

static struct table { PROA_CUDNN_FUNCTIONS(PROA_OWN_MEMBER) } cudnn;

/* cuDNN aborts if it cannot find a part that it opens for itself, so libcudnn is passed over for
 * the part that does convolutions, and cuBLASLt is opened beforehand. */
static const void *open_cudnn(int release) {
    static const proa_symbol symbols[] = {PROA_CUDNN_FUNCTIONS(PROA_OWN_SYMBOL){NULL}};
    proa_nvidia_library convolutions = {"cudnn_cnn", 9, release, "cudnn"};
    proa_nvidia_library products = {"cublasLt", release, release, "cublas"};
    bool is_open = proa_open_nvidia(convolutions, symbols, &cudnn) &&
                   cudnn.get_cuda_version() / 1000 == (size_t)release &&
                   proa_open_nvidia(products, &(proa_symbol){NULL}, NULL);
    return is_open ? (void *)cudnn.convolve : NULL;
}

static int start(proa_errand *e) {
    return cudnn.create(&e->handle);
}

static int forget(proa_errand *e) {
    const proa_piece *p = e->piece;
    if (p->cudnn.x) cudnn.destroy_tensor(p->cudnn.x);
    if (p->cudnn.y) cudnn.destroy_tensor(p->cudnn.y);
    if (p->cudnn.filter) cudnn.destroy_filter(p->cudnn.filter);
    if (p->cudnn.window) cudnn.destroy_window(p->cudnn.window);
    return 0;
}

static int describe_images(void **out, const proa_value *images, int64_t count) {
    proa_dim *const *dims = images->type.dims;
    int status = cudnn.create_tensor(out);
    if (status) return status;
    return cudnn.set_tensor(*out, PROA_CUDNN_TENSOR_NHWC, PROA_CUDNN_DATA_FLOAT, (int)count,
                            (int)dims[1]->number, (int)dims[2]->number, (int)dims[3]->number);
}

/* cuDNN's default arithmetic is TF32. */
static int describe_layer(const proa_items *items, proa_piece *p) {
    const proa_window *w = &items->node->attrs.conv.window;
    int status = cudnn.create_filter(&p->cudnn.filter);
    if (!status)
        status = cudnn.set_filter(p->cudnn.filter, PROA_CUDNN_DATA_FLOAT, PROA_CUDNN_TENSOR_NHWC,
                                  (int)items->outputs, (int)items->inputs, (int)w->size[0],
                                  (int)w->size[1]);
    if (!status) status = cudnn.create_window(&p->cudnn.window);
    if (!status)
        status = cudnn.set_window(p->cudnn.window, (int)w->before[0]->number,
                                  (int)w->before[1]->number, (int)w->stride[0], (int)w->stride[1],
                                  (int)w->dilation[0], (int)w->dilation[1],
                                  PROA_CUDNN_CROSS_CORRELATION, PROA_CUDNN_DATA_FLOAT);
    int math = items->is_fast ? PROA_CUDNN_DEFAULT_MATH : PROA_CUDNN_FMA_MATH;
    return status ? status : cudnn.set_math(p->cudnn.window, math);
}

static int plan(proa_errand *e) {
    proa_piece *p = e->piece;
    int status = describe_images(&p->cudnn.x, e->items->node->operands[0], p->count);
    if (!status) status = describe_images(&p->cudnn.y, e->items->node->results[0], p->count);
    if (!status) status = describe_layer(e->items, p);
    if (!status)
        status = cudnn.measure_workspace(e->handle, p->cudnn.x, p->cudnn.filter, p->cudnn.window,
                                         p->cudnn.y, ALGORITHM, &p->workspace_bytes);
    if (status) forget(e);
    return status;
}

static int run(proa_errand *e) {
    const proa_piece *p = e->piece;
    int status = cudnn.set_stream(e->handle, e->stream);
    if (status) return status;
    return cudnn.convolve(e->handle, &(float){1}, p->cudnn.x, e->x, p->cudnn.filter, e->weights,
                          p->cudnn.window, ALGORITHM, e->workspace, p->workspace_bytes, &(float){0},
                          p->cudnn.y, e->y);
}

proa_gpu_library proa_cudnn = {
    "cuDNN", open_cudnn, start, plan, forget, run, PTHREAD_MUTEX_INITIALIZER};
