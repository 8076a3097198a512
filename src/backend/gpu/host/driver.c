#include "backend/gpu/host/driver.h"

#include "backend/gpu/host/cache.h"
#include "backend/gpu/host/nccl.h"
#include "backend/gpu/host/sources.h"
#include "backend/gpu/host/stream.h"
#include "backend/gpu/libraries/library.h"
#include "device/device.h"

#include <proa/gpu.h>
#include <stdlib.h>

enum { NEEDED_THREADS = 256, NEEDED_SHARED_BYTES = 32 << 10 };

/* One model's use of a chip. */
typedef struct opening {
    proa_sources sources;
    proa_chip *chip;
    const proa_compiler *compiler;
} opening;

proa_chip *proa_chip_of(void *device) {
    return ((opening *)device)->chip;
}

/* ---- Kernels ---- */

static proa_code load_binary(proa_chip *chip, proa_gpu_function *function, proa_gpu_binary *binary,
                             proa_error *error) {
    proa_code code = PROA_VENDOR(chip, error, "loading a kernel", load, &function->source, binary,
                                 &function->kernel);
    free(binary->data);
    return code;
}

/* A binary from the cache that the device refuses, as after an upgrade, is compiled again. */
static proa_code load_function(proa_sources *sources, proa_gpu_function *function,
                               proa_error *error) {
    const opening *o = (opening *)sources;
    proa_gpu_binary binary;
    if (proa_cache_read(o->compiler, function->source.text, &binary) &&
        !load_binary(o->chip, function, &binary, error))
        return PROA_OK;
    PROA_TRY(proa_compile_kernel(o->compiler, &function->source, &binary, error));
    return load_binary(o->chip, function, &binary, error);
}

static proa_code finish_loading(void *device, proa_error *error) {
    opening *o = device;
    if (!o->sources.count) return PROA_OK;
    PROA_TRY(proa_find_compiler(o->chip, &o->compiler, error));
    PROA_TRY(proa_sources_visit(&o->sources, load_function, error));
    return proa_hold_trials(&o->sources, error);
}

static proa_code launch(proa_gpu *gpu, void *stream, const proa_gpu_call *call, proa_error *error) {
    (void)gpu;
    return proa_stream_launch(stream, call->function->kernel, call, error);
}

/* ---- Opening ---- */

static proa_code open_device(const proa_vendor *vendor, const proa_open_request *request,
                             void **out_device, const proa_traits **out_traits, proa_error *error) {
    proa_chip *chip;
    PROA_TRY(proa_open_chip(vendor, request->index, &chip, error));
    if (chip->limits.most_threads < NEEDED_THREADS ||
        chip->limits.shared_bytes < NEEDED_SHARED_BYTES)
        return proa_fail(error, PROA_DEVICE_ERROR,
                         "%s is too small: proa needs groups of %d threads that share %d KiB",
                         chip->name, NEEDED_THREADS, NEEDED_SHARED_BYTES >> 10);
    opening *o = calloc(1, sizeof *o);
    if (!o) return proa_fail_memory(error);
    proa_sources_start(&o->sources, &chip->limits, chip->name, chip->has_float64, request->is_fast);
    o->sources.gpu.launch = launch;
    o->chip = chip;
    if (proa_offer_libraries(&o->sources, chip, error)) {
        proa_heap_free(&o->sources.heap);
        free(o);
        return error->code;
    }
    *out_device = o;
    *out_traits = &o->sources.traits;
    return PROA_OK;
}

static void close_device(void *device) {
    opening *o = device;
    for (size_t i = 0; i < o->sources.count && !proa_is_forked(); i++) {
        void *kernel = o->sources.functions[i]->kernel;
        if (kernel) o->chip->vendor->unload(o->chip, kernel);
    }
    proa_heap_free(&o->sources.heap);
    free(o);
}

/* ---- Memory ---- */

/* A forked child gets an address that no call will accept, as NULL would be told as a lack of
 * memory. */
static void *allocate(void *device, size_t bytes) {
    static _Alignas(PROA_CACHE_LINE) char nowhere;
    proa_chip *chip = proa_chip_of(device);
    return proa_is_forked() ? &nowhere : chip->vendor->allocate(chip, bytes);
}

static void release(void *device, void *memory, size_t bytes) {
    proa_chip *chip = proa_chip_of(device);
    if (!proa_is_forked()) chip->vendor->release(chip, memory, bytes);
}

static proa_code copy(void *device, void *stream, proa_direction direction, void *to,
                      const void *from, size_t bytes, proa_error *error) {
    return stream ? proa_stream_copy(stream, direction, to, from, bytes, error)
                  : proa_chip_copy(proa_chip_of(device), direction, to, from, bytes, error);
}

/* ---- Streams and events ---- */

static proa_code create_stream(void *device, void **out_stream, proa_error *error) {
    proa_stream *stream;
    PROA_TRY(proa_stream_create(proa_chip_of(device), &stream, error));
    *out_stream = stream;
    return PROA_OK;
}

static void destroy_stream(void *device, void *stream) {
    (void)device;
    proa_stream_destroy(stream);
}

static proa_code synchronize(void *device, void *stream, proa_error *error) {
    (void)device;
    return proa_stream_synchronize(stream, error);
}

static proa_code create_event(void *device, void **out_event, proa_error *error) {
    (void)device;
    return (*out_event = calloc(1, sizeof(proa_event))) ? PROA_OK : proa_fail_memory(error);
}

static void destroy_event(void *device, void *event) {
    proa_chip *chip = proa_chip_of(device);
    void *handle = ((proa_event *)event)->handle;
    if (handle && !proa_is_forked()) chip->vendor->destroy_event(chip, handle);
    free(event);
}

static proa_code record_event(void *device, void *stream, void *event, proa_error *error) {
    (void)device;
    return proa_stream_record(stream, event, error);
}

static proa_code wait_for_event(void *device, void *stream, void *event, proa_error *error) {
    (void)device;
    return proa_stream_wait(stream, event, error);
}

#define DRIVER(vendor, its_collectives)                                                            \
    static proa_code count_##vendor(int *out_count, proa_error *error) {                           \
        return proa_count_chips(&proa_##vendor, out_count, error);                                 \
    }                                                                                              \
    static proa_code open_##vendor(const proa_open_request *request, void **out_device,            \
                                   const proa_traits **out_traits, proa_error *error) {            \
        return open_device(&proa_##vendor, request, out_device, out_traits, error);                \
    }                                                                                              \
    const proa_driver proa_##vendor##_driver = {.size = sizeof(proa_driver),                       \
                                                .name = #vendor,                                   \
                                                .count = count_##vendor,                           \
                                                .open = open_##vendor,                             \
                                                .close = close_device,                             \
                                                .allocate = allocate,                              \
                                                .release = release,                                \
                                                .copy = copy,                                      \
                                                .finish_loading = finish_loading,                  \
                                                .create_stream = create_stream,                    \
                                                .destroy_stream = destroy_stream,                  \
                                                .synchronize = synchronize,                        \
                                                .create_event = create_event,                      \
                                                .destroy_event = destroy_event,                    \
                                                .record = record_event,                            \
                                                .wait = wait_for_event,                            \
                                                .collectives = (its_collectives)}

DRIVER(cuda, &proa_nccl);
DRIVER(hip, NULL);
DRIVER(opencl, NULL);

/* ---- For other libraries ---- */

/* NULL unless they can share the device. */
static proa_chip *shared_chip(const proa_device *device) {
    bool is_ours = device->driver.close == close_device;
    return is_ours && proa_chip_of(device->context)->vendor->native_stream
               ? proa_chip_of(device->context)
               : NULL;
}

void *proa_device_stream(const proa_device *device) {
    const proa_chip *chip = shared_chip(device);
    return chip ? chip->vendor->native_stream(chip->queue) : NULL;
}

proa_code proa_device_wait(const proa_device *device, bool for_all_streams, proa_error *error) {
    error = PROA_ERROR_OR_SPARE(error);
    proa_chip *chip = shared_chip(device);
    if (!chip) return PROA_OK;
    void *queue = for_all_streams ? NULL : chip->queue;
    return proa_blame(device, PROA_VENDOR(chip, error, "waiting", finish, queue), error);
}
