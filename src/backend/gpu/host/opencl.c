/* OpenCL 1.2, through the system's loader. Its devices are numbered across all platforms, with the
 * GPUs first. */
#include "backend/gpu/host/opencl_api.h"
#include "backend/gpu/host/vendor.h"
#include "base/library.h"
#include "base/system.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_PLATFORMS = 16, MOST_DEVICES = 64 };

/* OpenCL has buffers and no addresses, so one is made up of a buffer's number and an offset. */
enum { OFFSET_BITS = 40, MOST_BUFFERS = 1 << 20 };

typedef struct opencl_chip {
    proa_chip base;
    void *device, *context;
    char options[96];
    proa_compiler compiler;
    void *buffers[MOST_BUFFERS]; /* by number, from 1 */
    size_t lowest_free;          /* no number below this is free */
} opencl_chip;

typedef struct opencl_kernel {
    void *handle;
    size_t threads;
    pthread_mutex_t mutex; /* its arguments are state, which launches from two threads would mix */
} opencl_kernel;

static proa_opencl_api cl;
static void *devices[MOST_DEVICES];
static int device_count;

static opencl_chip *own(proa_chip *chip) {
    return (opencl_chip *)chip;
}

static proa_code explain(const proa_chip *chip, int status, proa_error *error) {
    (void)chip;
    if (status == PROA_CL_MEM_OBJECT_ALLOCATION_FAILURE || status == PROA_CL_OUT_OF_HOST_MEMORY)
        return proa_fail_memory(error);
#define NAME_IF(name, value)                                                                       \
    if (status == (value)) return proa_fail(error, PROA_DEVICE_ERROR, "CL_" #name);
    if (status < 0) {
        PROA_CL_CONSTANTS(NAME_IF)
    }
    return proa_fail(error, PROA_DEVICE_ERROR, "OpenCL error %d", status);
}

/* ---- Devices ---- */

static proa_code open_library(proa_error *error) {
#define SYMBOL(result, name, ...) {"cl" #name, offsetof(proa_opencl_api, name)},
    static const proa_symbol symbols[] = {PROA_CL_FUNCTIONS(SYMBOL){NULL}};
    void *library;
    if (proa_library_open("libOpenCL.so.1", &library, error))
        return proa_wrap(error, "there is no OpenCL loader");
    return proa_library_bind(library, symbols, &cl, error);
}

static void find_devices(void) {
    static const uint64_t types[] = {PROA_CL_DEVICE_TYPE_GPU, PROA_CL_DEVICE_TYPE_ACCELERATOR,
                                     PROA_CL_DEVICE_TYPE_CPU};
    void *platforms[MOST_PLATFORMS], *found[MOST_DEVICES];
    uint32_t platform_count, count;
    if (cl.GetPlatformIDs(MOST_PLATFORMS, platforms, &platform_count)) return;
    for (int t = 0; t < PROA_COUNT(types); t++)
        for (int p = 0; p < proa_min(platform_count, MOST_PLATFORMS); p++) {
            if (cl.GetDeviceIDs(platforms[p], types[t], MOST_DEVICES, found, &count)) continue;
            for (int i = 0; i < proa_min(count, MOST_DEVICES) && device_count < MOST_DEVICES; i++) {
                int at = 0; /* a simulator is of every type */
                while (at < device_count && devices[at] != found[i]) at++;
                if (at == device_count) devices[device_count++] = found[i];
            }
        }
}

static proa_code count(int *out_count, proa_error *error) {
    if (!device_count) {
        PROA_TRY(open_library(error));
        find_devices();
    }
    if ((*out_count = device_count)) return PROA_OK;
    return proa_fail(error, PROA_DEVICE_ERROR,
                     "no OpenCL driver is installed, or none has a device");
}

/* These give zero, or nothing, if the device does not say. */
#define FACT(type, device, name)                                                                   \
    (*(type *)read_fact(device, PROA_CL_##name, &(type){0}, sizeof(type)))
#define TEXT(device, name) (char *)read_fact(device, PROA_CL_##name, (char[256]){0}, 255)

static void *read_fact(void *device, uint32_t name, void *out, size_t size) {
    cl.GetDeviceInfo(device, name, size, out, NULL);
    return out;
}

static proa_code open_chip(proa_chip *chip, proa_error *error) {
    void *device = own(chip)->device = devices[chip->index];
    snprintf(chip->name, sizeof chip->name, "%.95s", TEXT(device, DEVICE_NAME));
    chip->has_float64 = FACT(uint64_t, device, DEVICE_DOUBLE_FP_CONFIG);
    chip->is_cpu = FACT(uint64_t, device, DEVICE_TYPE) & PROA_CL_DEVICE_TYPE_CPU;
    chip->limits =
        (proa_gpu){PROA_GPU_OPENCL, .units = (int)FACT(uint32_t, device, DEVICE_MAX_COMPUTE_UNITS),
                   .most_threads = (int)proa_min(
                       (int64_t)FACT(size_t, device, DEVICE_MAX_WORK_GROUP_SIZE), 1024),
                   .shared_bytes = FACT(uint64_t, device, DEVICE_LOCAL_MEM_SIZE)};
    bool rounds =
        FACT(uint64_t, device, DEVICE_SINGLE_FP_CONFIG) & PROA_CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
    snprintf(own(chip)->options, sizeof own(chip)->options, "-cl-std=CL1.2 -w%s",
             rounds ? " -cl-fp32-correctly-rounded-divide-sqrt" : "");
    intptr_t properties[] = {PROA_CL_CONTEXT_PLATFORM, FACT(intptr_t, device, DEVICE_PLATFORM), 0};
    int status;
    own(chip)->context = cl.CreateContext(properties, 1, &device, NULL, NULL, &status);
    own(chip)->lowest_free = 1;
    return proa_vendor_status(chip, status, "making a context", error);
}

/* ---- Memory ---- */

static void *buffer_at(proa_chip *chip, const void *address) {
    uint64_t number = (uintptr_t)address >> OFFSET_BITS;
    return number < MOST_BUFFERS ? own(chip)->buffers[number] : NULL;
}

static uint64_t offset_of(const void *address) {
    return (uintptr_t)address & (((uint64_t)1 << OFFSET_BITS) - 1);
}

void *proa_opencl_buffer(proa_chip *chip, const void *address, size_t *out_offset) {
    *out_offset = offset_of(address);
    return buffer_at(chip, address);
}

static void *allocate(proa_chip *chip, size_t bytes) {
    opencl_chip *c = own(chip);
    void *buffer = bytes >> OFFSET_BITS
                       ? NULL
                       : cl.CreateBuffer(c->context, PROA_CL_MEM_READ_WRITE, bytes, NULL, NULL);
    if (!buffer) return NULL;
    proa_lock();
    while (c->lowest_free < MOST_BUFFERS && c->buffers[c->lowest_free]) c->lowest_free++;
    uintptr_t number = c->lowest_free % MOST_BUFFERS;
    if (number) c->buffers[number] = buffer;
    proa_unlock();
    if (!number) cl.ReleaseMemObject(buffer);
    return (void *)(number << OFFSET_BITS); /* NOLINT(performance-no-int-to-ptr) */
}

static void release(proa_chip *chip, void *memory, size_t bytes) {
    (void)bytes;
    size_t number = (uintptr_t)memory >> OFFSET_BITS;
    cl.ReleaseMemObject(buffer_at(chip, memory));
    proa_lock();
    own(chip)->buffers[number] = NULL;
    if (number < own(chip)->lowest_free) own(chip)->lowest_free = number;
    proa_unlock();
}

/* Drivers pin the memory of a buffer that they have put on the host. */
static int pin(proa_chip *chip, size_t bytes, proa_pinned *out) {
    int status;
    out->handle =
        cl.CreateBuffer(own(chip)->context, PROA_CL_MEM_READ_WRITE | PROA_CL_MEM_ALLOC_HOST_PTR,
                        bytes, NULL, &status);
    if (status) return status;
    out->memory =
        cl.EnqueueMapBuffer(chip->queue, out->handle, true, PROA_CL_MAP_READ | PROA_CL_MAP_WRITE, 0,
                            bytes, 0, NULL, NULL, &status);
    if (status) cl.ReleaseMemObject(out->handle);
    return status;
}

static void unpin(proa_chip *chip, const proa_pinned *pinned) {
    cl.EnqueueUnmapMemObject(chip->queue, pinned->handle, pinned->memory, 0, NULL, NULL);
    cl.Finish(chip->queue);
    cl.ReleaseMemObject(pinned->handle);
}

/* ---- Queues ---- */

static int create_queue(proa_chip *chip, void **out_queue) {
    int status;
    *out_queue = cl.CreateCommandQueue(own(chip)->context, own(chip)->device, 0, &status);
    return status;
}

static void destroy_queue(proa_chip *chip, void *queue) {
    (void)chip;
    cl.ReleaseCommandQueue(queue);
}

static int finish(proa_chip *chip, void *queue) {
    (void)chip;
    return cl.Finish(queue);
}

static int copy(proa_chip *chip, void *queue, proa_direction direction, void *to, const void *from,
                size_t bytes) {
    if (direction == PROA_TO_DEVICE)
        return cl.EnqueueWriteBuffer(queue, buffer_at(chip, to), false, offset_of(to), bytes, from,
                                     0, NULL, NULL);
    if (direction == PROA_TO_HOST)
        return cl.EnqueueReadBuffer(queue, buffer_at(chip, from), false, offset_of(from), bytes, to,
                                    0, NULL, NULL);
    return cl.EnqueueCopyBuffer(queue, buffer_at(chip, from), buffer_at(chip, to), offset_of(from),
                                offset_of(to), bytes, 0, NULL, NULL);
}

static void destroy_event(proa_chip *chip, void *event) {
    (void)chip;
    cl.ReleaseEvent(event);
}

/* Another queue may wait for an event only once the event's own has been flushed. */
static int record(proa_chip *chip, void *queue, void **event) {
    void *marker;
    int status = cl.EnqueueMarkerWithWaitList(queue, 0, NULL, &marker);
    if (status) return status;
    if (*event) destroy_event(chip, *event);
    *event = marker;
    return cl.Flush(queue);
}

static int wait_for(proa_chip *chip, void *queue, void *event) {
    (void)chip;
    return queue ? cl.EnqueueBarrierWithWaitList(queue, 1, &event, NULL)
                 : cl.WaitForEvents(1, &event);
}

/* ---- Kernels ---- */

static int build(const opencl_chip *c, void *program) {
    return cl.BuildProgram(program, 1, &c->device, c->options, NULL, NULL);
}

static proa_code append_log(const opencl_chip *c, void *program, proa_error *error) {
    size_t size = 0;
    proa_gpu_binary log;
    cl.GetProgramBuildInfo(program, c->device, PROA_CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    if (proa_gpu_binary_allocate(&log, size)) {
        cl.GetProgramBuildInfo(program, c->device, PROA_CL_PROGRAM_BUILD_LOG, size, log.data, NULL);
        proa_append(error, "\n%s", log.data);
    }
    free(log.data);
    return error->code;
}

static int fetch_binary(void *program, proa_gpu_binary *binary) {
    size_t size;
    int status = cl.GetProgramInfo(program, PROA_CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL);
    if (status) return status;
    if (!proa_gpu_binary_allocate(binary, size)) return PROA_CL_OUT_OF_HOST_MEMORY;
    return cl.GetProgramInfo(program, PROA_CL_PROGRAM_BINARIES, sizeof(char *), &binary->data,
                             NULL);
}

static proa_code compile(const proa_compiler *compiler, const proa_gpu_source *source,
                         proa_gpu_binary *out_binary, proa_error *error) {
    const opencl_chip *c = (const void *)((const char *)compiler - offsetof(opencl_chip, compiler));
    int status;
    void *program =
        cl.CreateProgramWithSource(c->context, 1, &(const char *){source->text}, NULL, &status);
    if (status) return explain(&c->base, status, error);
    if (!(status = build(c, program))) status = fetch_binary(program, out_binary);
    if (status) explain(&c->base, status, error);
    proa_code code = status ? append_log(c, program, error) : PROA_OK;
    cl.ReleaseProgram(program);
    return code;
}

static proa_code find_compiler(proa_chip *chip, const proa_compiler **out_compiler,
                               proa_error *error) {
    (void)error;
    opencl_chip *c = own(chip);
    *out_compiler = &c->compiler;
    if (c->compiler.compile) return PROA_OK;
    c->compiler = (proa_compiler){.suffix = "bin", .compile = compile};
    snprintf(c->compiler.identity, sizeof c->compiler.identity, "%s, driver %s, for %s with %s",
             TEXT(c->device, DEVICE_VERSION), TEXT(c->device, DRIVER_VERSION), chip->name,
             c->options);
    return PROA_OK;
}

static int load(proa_chip *chip, const proa_gpu_source *source, const proa_gpu_binary *binary,
                void **out_kernel) {
    opencl_chip *c = own(chip);
    opencl_kernel *kernel = calloc(1, sizeof *kernel);
    if (!kernel) return PROA_CL_OUT_OF_HOST_MEMORY;
    int status;
    const unsigned char *data = (unsigned char *)binary->data;
    void *program =
        cl.CreateProgramWithBinary(c->context, 1, &c->device, &binary->size, &data, NULL, &status);
    if (!status) status = build(c, program);
    if (!status) kernel->handle = cl.CreateKernel(program, source->name, &status);
    if (program) cl.ReleaseProgram(program); /* the kernel keeps it */
    if (status) {
        free(kernel);
        return status;
    }
    kernel->threads = (size_t)source->threads;
    pthread_mutex_init(&kernel->mutex, NULL);
    *out_kernel = kernel;
    return 0;
}

static void unload(proa_chip *chip, void *loaded) {
    (void)chip;
    opencl_kernel *kernel = loaded;
    cl.ReleaseKernel(kernel->handle);
    pthread_mutex_destroy(&kernel->mutex);
    free(kernel);
}

static int set_address(proa_chip *chip, void *kernel, uint32_t *next, const void *address) {
    void *buffer = buffer_at(chip, address);
    uint64_t offset = offset_of(address);
    if (!buffer) return PROA_CL_INVALID_MEM_OBJECT;
    int status = cl.SetKernelArg(kernel, (*next)++, sizeof buffer, &buffer);
    return status ? status : cl.SetKernelArg(kernel, (*next)++, sizeof offset, &offset);
}

static int set_argument(proa_chip *chip, void *kernel, uint32_t *next, const proa_gpu_argument *a,
                        const void *error_word) {
    switch (a->kind) {
    case PROA_GPU_INT32: return cl.SetKernelArg(kernel, (*next)++, sizeof a->int32, &a->int32);
    case PROA_GPU_INT64: return cl.SetKernelArg(kernel, (*next)++, sizeof a->int64, &a->int64);
    case PROA_GPU_ERROR_WORD: return set_address(chip, kernel, next, error_word);
    default: return set_address(chip, kernel, next, a->address);
    }
}

static int launch(proa_chip *chip, void *queue, void *loaded, const proa_gpu_call *call,
                  const void *error_word) {
    opencl_kernel *kernel = loaded;
    size_t local[] = {kernel->threads, 1, 1};
    size_t global[] = {call->groups[0] * kernel->threads, call->groups[1], call->groups[2]};
    int status = 0;
    uint32_t next = 0;
    pthread_mutex_lock(&kernel->mutex);
    for (int i = 0; i < call->argument_count && !status; i++)
        status = set_argument(chip, kernel->handle, &next, &call->arguments[i], error_word);
    if (!status)
        status =
            cl.EnqueueNDRangeKernel(queue, kernel->handle, 3, NULL, global, local, 0, NULL, NULL);
    pthread_mutex_unlock(&kernel->mutex);
    return status;
}

static int lend(proa_chip *chip, void *queue, void (*work)(void *stream, void *user), void *user) {
    (void)chip;
    work(queue, user);
    return 0;
}

const proa_vendor proa_opencl = {.count = count,
                                 .open = open_chip,
                                 .find_compiler = find_compiler,
                                 .chip_size = sizeof(opencl_chip),
                                 .explain = explain,
                                 .allocate = allocate,
                                 .release = release,
                                 .pin = pin,
                                 .unpin = unpin,
                                 .create_queue = create_queue,
                                 .destroy_queue = destroy_queue,
                                 .finish = finish,
                                 .copy = copy,
                                 .record = record,
                                 .wait = wait_for,
                                 .destroy_event = destroy_event,
                                 .load = load,
                                 .unload = unload,
                                 .launch = launch,
                                 .lend = lend};
