/* What the driver needs of CUDA, HIP or OpenCL: their own calls, under one set of names. */
#ifndef PROA_BACKEND_GPU_HOST_VENDOR_H
#define PROA_BACKEND_GPU_HOST_VENDOR_H

#include "backend/gpu/host/compiler.h"

/* A device, which is opened once and lasts as long as the process. A vendor's own record of it
 * starts with this. */
typedef struct proa_chip {
    const struct proa_vendor *vendor;
    int index;
    struct proa_chip *next;
    void *queue; /* for copies that have no stream; threads share it */

    /* The vendor fills these in. */
    char name[96];
    proa_gpu limits;
    bool has_float64, is_cpu;
    int release; /* of CUDA, such as 12, that the driver is for */
} proa_chip;

/* Host memory that the device can copy while the host goes on. */
typedef struct proa_pinned {
    char *memory;
    void *handle;
} proa_pinned;

/* Those that return an int give the vendor's status, which is 0 for success. */
typedef struct proa_vendor {
    /* Calls of these three are made one at a time. `count` comes first, and opens the library. */
    proa_code (*count)(int *out_count, proa_error *error);
    proa_code (*open)(proa_chip *chip, proa_error *error);
    proa_code (*find_compiler)(proa_chip *chip, const proa_compiler **out_compiler,
                               proa_error *error);
    size_t chip_size;

    proa_code (*explain)(const proa_chip *chip, int status, proa_error *error);

    void *(*allocate)(proa_chip *chip, size_t bytes);
    void (*release)(proa_chip *chip, void *memory, size_t bytes);
    int (*pin)(proa_chip *chip, size_t bytes, proa_pinned *out_pinned);
    void (*unpin)(proa_chip *chip, const proa_pinned *pinned);

    /* A queue may hold its work back until the next `record` or `finish`. */
    int (*create_queue)(proa_chip *chip, void **out_queue);
    void (*destroy_queue)(proa_chip *chip, void *queue);
    int (*finish)(proa_chip *chip, void *queue);
    int (*copy)(proa_chip *chip, void *queue, proa_direction direction, void *to, const void *from,
                size_t bytes);

    /* An event is NULL until it is first recorded. With no queue, the host waits. */
    int (*record)(proa_chip *chip, void *queue, void **event);
    int (*wait)(proa_chip *chip, void *queue, void *event);
    void (*destroy_event)(proa_chip *chip, void *event);

    int (*load)(proa_chip *chip, const proa_gpu_source *source, const proa_gpu_binary *binary,
                void **out_kernel);
    void (*unload)(proa_chip *chip, void *kernel);
    int (*launch)(proa_chip *chip, void *queue, void *kernel, const proa_gpu_call *call,
                  const void *error_word);

    /* Calls `work` with the chip current, and with the vendor's own stream for the queue, which
     * has then been sent all that the queue held. The queue may be NULL. */
    int (*lend)(proa_chip *chip, void *queue, void (*work)(void *stream, void *user), void *user);

    /* Only where other libraries can share the device's memory and streams. `finish` then takes a
     * NULL queue for all the work of the process. */
    void *(*native_stream)(void *queue);
} proa_vendor;

extern const proa_vendor proa_cuda, proa_hip, proa_opencl;

/* The buffer that an OpenCL address lies in. The offset is in bytes. */
void *proa_opencl_buffer(proa_chip *chip, const void *address, size_t *out_offset);

/* The vendor's functions of these names, in turn and never in a forked child. */
proa_code proa_count_chips(const proa_vendor *vendor, int *out_count, proa_error *error);
proa_code proa_open_chip(const proa_vendor *vendor, int index, proa_chip **out_chip,
                         proa_error *error);
proa_code proa_find_compiler(proa_chip *chip, const proa_compiler **out_compiler,
                             proa_error *error);

/* No vendor's library survives a fork, so a child of a process that has used one calls none. */
bool proa_is_forked(void);
proa_code proa_refuse_forked(proa_error *error);

/* Turns a vendor's status into an error that says what was being done. */
proa_code proa_vendor_status(const proa_chip *chip, int status, const char *doing,
                             proa_error *error);

/* Calls a function of the vendor that gives a status. */
#define PROA_VENDOR(chip, error, doing, function, ...)                                             \
    (proa_is_forked()                                                                              \
         ? proa_refuse_forked(error)                                                               \
         : proa_vendor_status(chip, (chip)->vendor->function(chip, __VA_ARGS__), doing, error))

/* Returns when the copy is done. */
proa_code proa_chip_copy(proa_chip *chip, proa_direction direction, void *to, const void *from,
                         size_t bytes, proa_error *error);

#endif
