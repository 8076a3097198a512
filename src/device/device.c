#include "device/device.h"

#include <string.h>

bool proa_adopt_table(void *ours, size_t size, const void *theirs, size_t least) {
    size_t their_size = theirs ? *(const size_t *)theirs : 0;
    memset(ours, 0, size);
    if (!theirs || their_size < least) return false;
    memcpy(ours, theirs, their_size < size ? their_size : size);
    return true;
}

proa_code proa_accuse(const char *kind, const char *name, proa_code code, proa_error *error) {
    if (!code) return PROA_OK;
    error->message[sizeof error->message - 1] = '\0';
    if (!error->message[0]) proa_fail(error, code, "it failed, and did not say why");
    bool is_telling = code == PROA_NO_MEMORY || code == PROA_BAD_INPUT || code == PROA_BAD_ARGUMENT;
    error->code = is_telling ? code : PROA_DEVICE_ERROR;
    return proa_wrap(error, "%s %s", kind, name);
}

proa_code proa_blame(const proa_device *device, proa_code code, proa_error *error) {
    return proa_accuse("device", device->name, code, error);
}

static const char *missing_function(const proa_driver *d, bool is_asynchronous) {
#define NEED(function)                                                                             \
    if (!d->function) return #function
    NEED(open);
    NEED(allocate);
    NEED(release);
    NEED(copy);
    if (!is_asynchronous) return NULL;
    NEED(create_stream);
    NEED(destroy_stream);
    NEED(synchronize);
    NEED(create_event);
    NEED(destroy_event);
    NEED(record);
    NEED(wait);
    return NULL;
#undef NEED
}

static proa_code check_driver(const proa_device *device, proa_error *error) {
    const char *missing = missing_function(&device->driver, device->traits.is_asynchronous);
    return missing ? proa_fail(error, PROA_DEVICE_ERROR, "its driver lacks '%s'", missing)
                   : PROA_OK;
}

static proa_code check_traits(const proa_traits *traits, proa_error *error) {
    if (!traits->kernels || traits->kernel_size < sizeof(proa_kernel))
        return proa_fail(error, PROA_DEVICE_ERROR, "its traits lack 'kernels' or 'kernel_size'");
    for (const proa_kernel *const *row = traits->kernels; *row; row++)
        if (!(*row)->op || !(*row)->name || !(*row)->run || !(*row)->dtypes ||
            (unsigned)(*row)->layout > PROA_LAYOUT_NCHW8C)
            return proa_fail(error, PROA_DEVICE_ERROR,
                             "its kernel %td lacks an op, a layout, dtypes, a name or 'run'",
                             row - traits->kernels);
    if (traits->borrowed_count && !traits->borrowed)
        return proa_fail(error, PROA_DEVICE_ERROR, "its traits lack 'borrowed'");
    for (size_t i = 0; i < traits->borrowed_count; i++) {
        size_t width = proa_dtype_size(traits->borrowed[i].dtype);
        if (!width || width != proa_dtype_size(traits->borrowed[i].as))
            return proa_fail(error, PROA_DEVICE_ERROR, "it borrows a type of another width");
    }
    return PROA_OK;
}

static proa_code open_chip(proa_device *device, const proa_open_request *request,
                           const proa_traits **out_traits, proa_error *error) {
    int count = 1;
    PROA_TRY(check_driver(device, error));
    if (device->driver.count) PROA_TRY(device->driver.count(&count, error));
    if (request->index >= count)
        return proa_fail(error, count ? PROA_BAD_ARGUMENT : PROA_DEVICE_ERROR,
                         "there is no such device; this machine has %d of its kind", count);
    return device->driver.open(request, &device->context, out_traits, error);
}

proa_code proa_device_start(proa_device *device, const proa_driver *driver,
                            const proa_open_request *request, proa_error *error) {
    *device = (proa_device){.is_fast = request->is_fast};
    error->message[0] = '\0';
    proa_adopt_table(&device->driver, sizeof device->driver, driver, 0);
    snprintf(device->name, sizeof device->name, request->index ? "%s:%d" : "%s", driver->name,
             request->index);
    const proa_traits *traits = NULL;
    proa_code code = open_chip(device, request, &traits, error);
    if (code) device->driver.close = NULL;
    proa_adopt_table(&device->traits, sizeof device->traits, code ? NULL : traits, 0);
    if (!code) code = check_traits(&device->traits, error);
    if (!code) code = check_driver(device, error);
    if (code) {
        code = proa_blame(device, code, error);
        proa_device_stop(device);
        return code;
    }
    size_t length = strlen(device->name);
    if (device->traits.chip)
        snprintf(device->name + length, sizeof device->name - length, " (%s)", device->traits.chip);
    return PROA_OK;
}

void proa_device_stop(proa_device *device) {
    if (device->driver.close) device->driver.close(device->context);
    *device = (proa_device){0};
}

bool proa_same_stream(const char *a, const char *b) {
    return a && b ? strcmp(a, b) == 0 : a == b;
}

proa_code proa_device_allocate(const proa_device *device, size_t bytes, void **out_memory,
                               proa_error *error) {
    error = PROA_ERROR_OR_SPARE(error);
    *out_memory = device->driver.allocate(device->context, bytes ? bytes : 1);
    if (*out_memory) return PROA_OK;
    return proa_fail(error, PROA_NO_MEMORY, "out of memory: %s has no room for %.1f MB",
                     device->name, (double)bytes / 1e6);
}

void proa_device_release(const proa_device *device, void *memory, size_t bytes) {
    if (memory) device->driver.release(device->context, memory, bytes ? bytes : 1);
}

proa_code proa_device_copy(const proa_device *device, proa_direction direction, void *to,
                           const void *from, size_t bytes, proa_error *error) {
    error = PROA_ERROR_OR_SPARE(error);
    return bytes ? PROA_ASK(device, error, copy, NULL, direction, to, from, bytes) : PROA_OK;
}
