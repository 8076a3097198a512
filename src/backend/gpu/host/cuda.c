/* CUDA and HIP, which differ only in how they start and in how a thread chooses its device. */
#include "backend/gpu/host/launches.h"
#include "backend/gpu/host/rtc.h"
#include "backend/gpu/host/spares.h"
#include "backend/gpu/host/toolkits.h"
#include "backend/gpu/host/vendor.h"
#include "base/system.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PROA_TABLE proa_cuda_api

typedef struct cuda_chip {
    proa_chip base;
    void *context;          /* CUDA's primary one, which other libraries in the process use too */
    char architecture[256]; /* HIP's */
    proa_rtc rtc;
    proa_spares spares;
} cuda_chip;

typedef struct cuda_kernel {
    void *module, *function;
    int threads;
    _Alignas(16) char image[]; /* HIP does not copy it, and keeps pointers into it */
} cuda_kernel;

static proa_cuda_api cuda, hip;

static cuda_chip *own(proa_chip *chip) {
    return (cuda_chip *)chip;
}

static const proa_cuda_api *api_of(const proa_chip *chip) {
    return chip->vendor == &proa_cuda ? &cuda : &hip;
}

/* Since ROCm 7 a thread keeps its last error, which another library would take for its own. */
static void forget_error(const proa_cuda_api *api) {
    if (api == &hip) hip.clear_error();
}

static proa_code describe(const proa_cuda_api *api, int status, proa_error *error) {
    const char *name = NULL, *text = NULL;
    forget_error(api);
    if (status == PROA_CUDA_OUT_OF_MEMORY) return proa_fail_memory(error);
    if (api == &hip) name = hip.name_of_error(status);
    if (api == &cuda && !cuda.get_error_name(status, &name)) cuda.get_error_text(status, &text);
    if (!name) return proa_fail(error, PROA_DEVICE_ERROR, "error %d", status);
    proa_fail(error, PROA_DEVICE_ERROR, "%s", name);
    if (text) proa_append(error, " (%s)", text);
    if (status == PROA_CUDA_NOT_INITIALIZED)
        proa_append(error, ", as in the child of a fork whose parent has used a GPU");
    return error->code;
}

static proa_code explain(const proa_chip *chip, int status, proa_error *error) {
    return describe(api_of(chip), status, error);
}

/* ---- The thread's current device ---- */

/* What the thread had before, which is put back: its other libraries rely on it. */
typedef struct visit {
    const proa_cuda_api *api;
    void *context;
    int device;
    bool has_switched;
} visit;

/* If this fails, so does the call that follows. */
static visit enter(proa_chip *chip) {
    visit v = {api_of(chip)};
    if (v.api == &cuda && !cuda.get_context(&v.context) && v.context != own(chip)->context)
        v.has_switched = !cuda.set_context(own(chip)->context);
    if (v.api == &hip && !hip.get_current(&v.device) && v.device != chip->index)
        v.has_switched = !hip.set_current(chip->index);
    return v;
}

static void leave(const visit *v) {
    if (v->has_switched && v->api == &cuda) cuda.set_context(v->context);
    if (v->has_switched && v->api == &hip) hip.set_current(v->device);
}

/* Makes the chip current until the block ends, and declares `api`. */
#define VISIT(chip)                                                                                \
    __attribute__((cleanup(leave))) const visit current = enter(chip);                             \
    const proa_cuda_api *api = current.api

/* ---- Devices ---- */

static proa_code count_devices(const proa_cuda_api *api, int *out_count, proa_error *error) {
    int status = api->init(0);
    if (!status) status = api->count_devices(out_count);
    if (!status) return PROA_OK;
    describe(api, status, error);
    return proa_wrap(error, "the driver finds no GPU that it can use");
}

static proa_code count_cuda(int *out_count, proa_error *error) {
    static const proa_symbol symbols[] = {PROA_CUDA_AND_HIP_FUNCTIONS(PROA_CUDA_SYMBOL)
                                              PROA_CUDA_FUNCTIONS(PROA_OWN_SYMBOL){NULL}};
    static bool is_bound;
    void *library;
    if (!is_bound && proa_library_open("libcuda.so.1", &library, error))
        return proa_wrap(error, "there is no NVIDIA driver");
    if (!is_bound && proa_library_bind(library, symbols, &cuda, error))
        return proa_wrap(error, "the NVIDIA driver is older than CUDA 12");
    is_bound = true;
    return count_devices(&cuda, out_count, error);
}

static proa_code count_hip(int *out_count, proa_error *error) {
    static const proa_symbol symbols[] = {PROA_CUDA_AND_HIP_FUNCTIONS(PROA_HIP_SYMBOL)
                                              PROA_HIP_FUNCTIONS(PROA_OWN_SYMBOL){NULL}};
    static bool is_bound;
    void *library;
    if (!is_bound) {
        PROA_TRY(proa_open_rocm("amdhip64", &library, error));
        PROA_TRY(proa_library_bind(library, symbols, &hip, error));
    }
    is_bound = true;
    return count_devices(&hip, out_count, error);
}

static int read_limits(proa_chip *chip, int device) {
    const proa_cuda_api *api = api_of(chip);
    int units = 0, threads = 0, shared_bytes = 0;
    int status = api->get_name(chip->name, sizeof chip->name - 1, device);
#define READ(name, cuda_name, cuda_value, hip_name, hip_value)                                     \
    if (!status)                                                                                   \
        status = api->get_attribute(&(name), api == &cuda ? (cuda_value) : (hip_value), device);
    PROA_CUDA_ATTRIBUTES(READ)
    chip->has_float64 = true;
    chip->limits = (proa_gpu){api == &cuda ? PROA_GPU_CUDA : PROA_GPU_HIP, .units = units,
                              .most_threads = threads, .shared_bytes = (size_t)shared_bytes};
    return status;
}

static int open_cuda(proa_chip *chip, int device) {
    int major, minor, status = cuda.get_attribute(&major, PROA_CUDA_CAPABILITY_MAJOR, device);
    if (!status) status = cuda.get_attribute(&minor, PROA_CUDA_CAPABILITY_MINOR, device);
    int version; /* such as 12040 */
    if (!status) status = cuda.get_version(&version);
    if (status) return status;
    chip->release = version / 1000;
    chip->limits.capability = 10 * major + minor;
    return cuda.retain_context(&own(chip)->context, device);
}

static int open_hip(proa_chip *chip) {
    proa_hip_properties properties = {0};
    int status = hip.get_properties(&properties, chip->index);
    memcpy(own(chip)->architecture, properties.architecture, sizeof properties.architecture - 1);
    return status;
}

static proa_code open_chip(proa_chip *chip, proa_error *error) {
    int device, status = api_of(chip)->get_device(&device, chip->index);
    if (!status) status = read_limits(chip, device);
    if (!status) status = api_of(chip) == &cuda ? open_cuda(chip, device) : open_hip(chip);
    return proa_vendor_status(chip, status, "opening it", error);
}

static proa_code find_compiler(proa_chip *chip, const proa_compiler **out_compiler,
                               proa_error *error) {
    proa_rtc *rtc = &own(chip)->rtc;
    *out_compiler = &rtc->base;
    if (rtc->base.compile) return PROA_OK;
    if (api_of(chip) == &hip) return proa_hiprtc_open(rtc, own(chip)->architecture, error);
    return proa_nvrtc_open(rtc, chip->limits.capability, chip->release, error);
}

/* ---- Memory ---- */

static void free_block(proa_chip *chip, void *memory) {
    VISIT(chip);
    api->release(memory);
}

/* Returns whether there was one. */
static bool free_a_spare(proa_chip *chip) {
    void *memory = proa_spares_take_oldest(&own(chip)->spares);
    if (memory) free_block(chip, memory);
    return memory;
}

static void *allocate(proa_chip *chip, size_t bytes) {
    size_t size = proa_spare_size(bytes);
    void *memory = proa_spares_take(&own(chip)->spares, size);
    if (memory) return memory;
    VISIT(chip);
    for (int status; (status = api->allocate(&memory, size));) {
        forget_error(api);
        if (status != PROA_CUDA_OUT_OF_MEMORY || !free_a_spare(chip)) return NULL;
    }
    return memory;
}

static void release(proa_chip *chip, void *memory, size_t bytes) {
    size_t size = proa_spare_size(bytes);
    if (proa_is_too_large_to_keep(size))
        free_block(chip, memory);
    else
        while (!proa_spares_keep(&own(chip)->spares, memory, size)) free_a_spare(chip);
}

static int pin(proa_chip *chip, size_t bytes, proa_pinned *out) {
    VISIT(chip);
    void *memory;
    int status = api->pin(&memory, bytes, 0);
    if (!status) out->memory = memory;
    return status;
}

static void unpin(proa_chip *chip, const proa_pinned *pinned) {
    VISIT(chip);
    api->unpin(pinned->memory);
}

/* ---- Queues, each of which is a proa_launches ---- */

static void *stream_of(void *queue) {
    return ((proa_launches *)queue)->stream;
}

static int create_queue(proa_chip *chip, void **out_queue) {
    VISIT(chip);
    proa_launches *queue = calloc(1, sizeof *queue);
    if (!queue) return PROA_CUDA_OUT_OF_MEMORY;
    const char *graphs = proa_environment("PROA_CUDA_GRAPHS");
    queue->api = api;
    queue->makes_graphs = api == &cuda && !(graphs && strcmp(graphs, "0") == 0);
    int status = api->create_stream(&queue->stream, PROA_CUDA_STREAM_NON_BLOCKING);
    if (status)
        free(queue);
    else
        *out_queue = queue;
    return status;
}

static void destroy_queue(proa_chip *chip, void *queue) {
    VISIT(chip);
    proa_launches_free(queue);
    api->destroy_stream(stream_of(queue));
    free(queue);
}

/* It waits even after a launch has failed, as earlier ones may be running. */
static int finish(proa_chip *chip, void *queue) {
    VISIT(chip);
    if (!queue) return api->finish_all();
    int launched = proa_launches_flush(queue), finished = api->finish_stream(stream_of(queue));
    return launched ? launched : finished;
}

static int copy(proa_chip *chip, void *queue, proa_direction direction, void *to, const void *from,
                size_t bytes) {
    VISIT(chip);
    int status = proa_launches_flush(queue);
    if (status) return status;
    return (direction == PROA_TO_DEVICE ? api->upload
            : direction == PROA_TO_HOST ? api->download
                                        : api->copy)(to, from, bytes, stream_of(queue));
}

static int record(proa_chip *chip, void *queue, void **event) {
    VISIT(chip);
    void *made = *event;
    int status = proa_launches_flush(queue);
    if (!status && !made) status = api->create_event(&made, PROA_CUDA_EVENT_DISABLE_TIMING);
    return status ? status : api->record_event(*event = made, stream_of(queue));
}

static int wait_for(proa_chip *chip, void *queue, void *event) {
    VISIT(chip);
    if (!queue) return api->finish_event(event);
    int status = proa_launches_flush(queue);
    return status ? status : api->await_event(stream_of(queue), event, 0);
}

static void destroy_event(proa_chip *chip, void *event) {
    VISIT(chip);
    api->destroy_event(event);
}

/* ---- Kernels ---- */

static int load(proa_chip *chip, const proa_gpu_source *source, const proa_gpu_binary *binary,
                void **out_kernel) {
    VISIT(chip);
    cuda_kernel *kernel = calloc(1, sizeof *kernel + binary->size + 1);
    if (!kernel) return PROA_CUDA_OUT_OF_MEMORY;
    kernel->threads = source->threads;
    memcpy(kernel->image, binary->data, binary->size);
    int status = api->load_module(&kernel->module, kernel->image);
    if (!status && (status = api->get_function(&kernel->function, kernel->module, source->name)))
        api->unload_module(kernel->module);
    if (status)
        free(kernel);
    else
        *out_kernel = kernel;
    return status;
}

static void unload(proa_chip *chip, void *kernel) {
    VISIT(chip);
    api->unload_module(((cuda_kernel *)kernel)->module);
    free(kernel);
}

static int launch(proa_chip *chip, void *queue, void *loaded, const proa_gpu_call *call,
                  const void *error_word) {
    const cuda_kernel *kernel = loaded;
    if (!proa_launches_add(queue, kernel->function, kernel->threads, call, error_word)) return 0;
    visit current = enter(chip);
    int status = proa_launches_send(queue);
    leave(&current);
    return status;
}

static int lend(proa_chip *chip, void *queue, void (*work)(void *stream, void *user), void *user) {
    visit current = enter(chip);
    int status = queue ? proa_launches_flush(queue) : 0;
    if (!status) work(queue ? stream_of(queue) : NULL, user);
    leave(&current);
    return status;
}

#define VENDOR(counter)                                                                            \
    {                                                                                              \
        .count = (counter), .open = open_chip, .find_compiler = find_compiler,                     \
        .chip_size = sizeof(cuda_chip), .explain = explain, .allocate = allocate,                  \
        .release = release, .pin = pin, .unpin = unpin, .create_queue = create_queue,              \
        .destroy_queue = destroy_queue, .finish = finish, .copy = copy, .record = record,          \
        .wait = wait_for, .destroy_event = destroy_event, .load = load, .unload = unload,          \
        .launch = launch, .lend = lend, .native_stream = stream_of                                 \
    }

const proa_vendor proa_cuda = VENDOR(count_cuda), proa_hip = VENDOR(count_hip);
