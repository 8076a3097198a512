/* A whole device for proa: convolution, matrix products and a little elementwise work, in float32.
 * proa runs all else on the CPU. docs/plugins.md walks through it. */
#include <proa/plugin.h>

#include <stdlib.h>
#include <string.h>

static const proa_host *proa;

/* ---- Kernels. Their arrays are packed rows, as their keys ask. ---- */

static int64_t count_of(const proa_array *array) {
    int64_t count = 1;
    for (int axis = 0; axis < array->rank; axis++) count *= array->shape[axis];
    return count;
}

static float bias_at(const proa_launch *launch, int64_t index) {
    return launch->operand_count > 2 ? ((const float *)launch->operands[2].data)[index] : 0;
}

static bool accepts_conv(const proa_node *node) {
    return proa->value(node, 0, NULL).rank == 4;
}

static void run_conv(const proa_launch *launch) {
    const proa_array *x = &launch->operands[0], *filter = &launch->operands[1];
    const proa_array *y = launch->results;
    int64_t stride[PROA_MAX_RANK], dilation[PROA_MAX_RANK], before[PROA_MAX_RANK];
    proa->integers(launch->node, "stride", launch->dims, stride);
    proa->integers(launch->node, "dilation", launch->dims, dilation);
    proa->integers(launch->node, "before", launch->dims, before);
    int64_t height = x->shape[2], width = x->shape[3], inputs = filter->shape[1];
    int64_t outputs = y->shape[1] / (x->shape[1] / inputs); /* of one group */
    int64_t taps = filter->shape[2] * filter->shape[3];

    for (int64_t i = 0, count = count_of(y); i < count; i++) {
        int64_t column = i % y->shape[3], row = i / y->shape[3] % y->shape[2];
        int64_t plane = i / y->shape[3] / y->shape[2], channel = plane % y->shape[1];
        const float *image = (const float *)x->data + plane / outputs * inputs * height * width;
        const float *weights = (const float *)filter->data + channel * inputs * taps;
        float sum = bias_at(launch, channel);
        for (int64_t tap = 0; tap < taps; tap++) {
            int64_t v = row * stride[0] + tap / filter->shape[3] * dilation[0] - before[0];
            int64_t u = column * stride[1] + tap % filter->shape[3] * dilation[1] - before[1];
            if (v < 0 || v >= height || u < 0 || u >= width) continue;
            for (int64_t c = 0; c < inputs; c++)
                sum += image[(c * height + v) * width + u] * weights[c * taps + tap];
        }
        ((float *)y->data)[i] = sum;
    }
}

/* With one matrix on the right, the left is only so many rows. */
static bool accepts_matmul(const proa_node *node) {
    return proa->value(node, 1, NULL).rank == 2;
}

static void run_matmul(const proa_launch *launch) {
    const float *a = launch->operands[0].data, *b = launch->operands[1].data;
    float *y = launch->results->data;
    int64_t k = launch->operands[1].shape[0], n = launch->operands[1].shape[1];
    for (int64_t i = 0, count = count_of(launch->results); i < count; i++) {
        y[i] = bias_at(launch, i % n);
        for (int64_t j = 0; j < k; j++) y[i] += a[i / n * k + j] * b[j * n + i % n];
    }
}

/* Every elementwise op is a "map", whose step names a primitive. ReLU is a "clamp". */
static bool accepts_map(const proa_node *node) {
    const char *primitive = proa->step(node, 0).primitive;
    return strcmp(primitive, "clamp") == 0 || strcmp(primitive, "add") == 0;
}

/* The element of an operand that is broadcast to the result's `index`th. */
static float element_for(const proa_array *x, const proa_array *y, int64_t index) {
    int64_t offset = 0;
    for (int back = 1; back <= x->rank; index /= y->shape[y->rank - back++])
        offset += index % x->shape[x->rank - back] * x->strides[x->rank - back];
    return ((const float *)x->data)[offset];
}

static void run_map(const proa_launch *launch) {
    const proa_array *y = launch->results;
    proa_step_info step = proa->step(launch->node, 0);
    float low = (float)step.alpha, high = (float)step.beta;
    bool adds = strcmp(step.primitive, "add") == 0;
    for (int64_t i = 0, count = count_of(y); i < count; i++) {
        float x = element_for(&launch->operands[step.x], y, i);
        if (adds)
            x += element_for(&launch->operands[step.y], y, i);
        else
            x = x < low ? low : x > high ? high : x;
        ((float *)y->data)[i] = x;
    }
}

#define KERNEL(op_name, its_accepts, its_run)                                                      \
    &(const proa_kernel) {                                                                         \
        .op = (op_name), .layout = PROA_LAYOUT_ROWS, .dtypes = PROA_DTYPE(PROA_F32),               \
        .name = "tiny", .accepts = (its_accepts), .run = (its_run)                                 \
    }

static const proa_kernel *const kernels[] = {KERNEL("conv", accepts_conv, run_conv),
                                             KERNEL("matmul", accepts_matmul, run_matmul),
                                             KERNEL("map", accepts_map, run_map), NULL};

/* ---- The driver. The heap stands in for the device's memory. ---- */

static proa_code open_device(const proa_open_request *request, void **out_device,
                             const proa_traits **out_traits, proa_error *error) {
    static const proa_traits traits = {
        .size = sizeof traits, .kernel_size = sizeof(proa_kernel), .kernels = kernels};
    (void)request, (void)error;
    *out_device = NULL; /* whatever the other functions need */
    *out_traits = &traits;
    return PROA_OK;
}

static void *allocate(void *device, size_t bytes) {
    (void)device;
    return aligned_alloc(64, (bytes + 63) / 64 * 64);
}

static void release(void *device, void *memory, size_t bytes) {
    (void)device, (void)bytes;
    free(memory);
}

static proa_code copy(void *device, void *stream, proa_direction direction, void *to,
                      const void *from, size_t bytes, proa_error *error) {
    (void)device, (void)stream, (void)direction, (void)error;
    memcpy(to, from, bytes);
    return PROA_OK;
}

static const proa_driver driver = {.size = sizeof driver,
                                   .name = "tiny",
                                   .open = open_device,
                                   .allocate = allocate,
                                   .release = release,
                                   .copy = copy};

const proa_plugin *proa_plugin_entry(const proa_host *host) {
    static const proa_driver *const drivers[] = {&driver, NULL};
    static const proa_plugin plugin = {.size = sizeof plugin, .abi = PROA_ABI, .drivers = drivers};
    if (!proa) proa = host;
    return &plugin;
}
