/* A plug-in whose devices each have one planted fault, for `proa check` to find. */
#include "support/flaws.h"

#include <proa/plugin.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static const proa_host *host;

typedef struct device {
    flaw flaw;
    pthread_t copier; /* of a copy that was left running */
    void *to;
    const void *from;
    size_t bytes;
} device;

static void *finish_later(void *user) {
    const device *d = user;
    nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
    return memcpy(d->to, d->from, d->bytes);
}

static void settle(device *d) {
    if (d->to) pthread_join(d->copier, NULL);
    d->to = NULL;
}

static void *allocate(void *d, size_t bytes) {
    (void)d;
    void *memory;
    return bytes >> 40 || posix_memalign(&memory, 64, bytes) ? NULL : memory;
}

static void release(void *d, void *memory, size_t bytes) {
    (void)bytes;
    settle(d);
    free(memory);
}

static proa_code copy(void *context, void *stream, proa_direction direction, void *to,
                      const void *from, size_t bytes, proa_error *error) {
    (void)stream, (void)error;
    device *d = context;
    settle(d);
    if (d->flaw == (direction == PROA_TO_HOST ? EARLY_DOWNLOAD : EARLY_UPLOAD)) {
        d->to = to, d->from = from, d->bytes = bytes;
        return pthread_create(&d->copier, NULL, finish_later, d) ? PROA_DEVICE_ERROR : PROA_OK;
    }
    memcpy(to, from, bytes);
    return PROA_OK;
}

static size_t scratch_size(const proa_launch *launch) {
    (void)launch;
    return 100;
}

static void run(const proa_launch *launch) {
    host->reference(launch);
    const proa_array *result = launch->results;
    float *y = result->data;
    int64_t count = 1;
    for (int axis = 0; axis < result->rank; axis++) count *= result->shape[axis];
    flaw planted = ((const device *)launch->device)->flaw;
    if (strcmp(host->node(launch->node).op, "softmax") != 0) {
        for (int64_t i = 0; planted == ROUNDED_PRODUCT && i < count; i++) y[i] *= 1 - 0x1p-22f;
        return;
    }
    if (planted == WRONG_KERNEL) y[count - 1] += 0.01f;
    if (planted == RESULT_OVERRUN) y[count] = 0;
    if (planted == SCRATCH_OVERRUN) memset(launch->scratch, 0, 101);
}

static void run_spare(const proa_launch *launch) {
    host->reference(launch);
    if (((const device *)launch->device)->flaw == WRONG_SPARE_KERNEL)
        *(float *)launch->results->data += 0.01f;
}

#define KERNEL(op, priority, name, run)                                                            \
    &(const proa_kernel) {                                                                         \
        op, PROA_LAYOUT_ROWS, PROA_DTYPE(PROA_F32), priority, name, NULL, NULL, scratch_size, run  \
    }
static const proa_kernel *const kernels[] = {
    KERNEL("matmul", 0, "planted", run), KERNEL("softmax", 1, "planted", run),
    KERNEL("softmax", 0, "spare", run_spare), KERNEL("abacus", 0, "planted", run), NULL};

static proa_code count_devices(int *out_count, proa_error *error) {
    (void)error;
    *out_count = FLAW_COUNT;
    return PROA_OK;
}

static proa_code open_device(const proa_open_request *request, void **out_device,
                             const proa_traits **out_traits, proa_error *error) {
    (void)error;
    static const proa_traits traits = {sizeof traits, NULL, sizeof(proa_kernel), kernels};
    device *d = *out_device = calloc(1, sizeof *d);
    *out_traits = &traits;
    if (d) d->flaw = (flaw)request->index;
    return d ? PROA_OK : PROA_NO_MEMORY;
}

const proa_plugin *proa_plugin_entry(const proa_host *given) {
    static const proa_driver driver = {sizeof driver, "flawed", count_devices, open_device,
                                       free,          allocate, release,       copy};
    static const proa_driver *const drivers[] = {&driver, NULL};
    static const proa_plugin plugin = {sizeof plugin, PROA_ABI, drivers};
    host = given;
    return &plugin;
}
