/* The device "spy" is xpu-sim, but it counts its calls, fails the one that it is told to, and can
 * give damaged tables. tests/python/test_plugins.py reads and sets `spy`. */
#include <proa/plugin.h>

#include <stdio.h>
#include <string.h>

PROA_API struct {
    const proa_plugin *(*real_entry)(const proa_host *host);
    const char *tables;  /* how they differ from the usual */
    const char *failing; /* the function that fails, once, after so many calls of it */
    long calls_left;
    long open_devices, live_bytes, copies[3];
} spy;

static const proa_host *proa;
static const proa_driver *real;
static const proa_kernel *real_matmul;

static bool has_tables(const char *kind) {
    return spy.tables && strcmp(spy.tables, kind) == 0;
}

static bool fails(const char *function, proa_error *error) {
    if (!spy.failing || strcmp(spy.failing, function) != 0 || spy.calls_left--) return false;
    if (error) snprintf(error->message, sizeof error->message, "%s broke", function);
    return true;
}

/* A table as a later header would have it. What lies past a table's size is never to be read. */
#define LONGER(type)                                                                               \
    struct {                                                                                       \
        type table;                                                                                \
        char later[40];                                                                            \
    }

static void resize(void *table, size_t room, size_t shorter) {
    size_t *size = table;
    size_t used = has_tables("shorter") ? shorter : *size;
    memset((char *)table + used, 0xAB, room - used);
    *size = has_tables("longer") ? room : used;
}

static bool prepare_matmul(proa_preparation *preparation) {
    if (!fails("prepare", preparation->error)) return true;
    preparation->error->code = PROA_DEVICE_ERROR;
    return false;
}

static void run_matmul(const proa_launch *launch) {
    if (fails("run", NULL))
        proa->fail(launch, PROA_DEVICE_ERROR, "run broke");
    else
        real_matmul->run(launch);
}

static const proa_traits *copy_traits(const proa_traits *theirs) {
    static LONGER(proa_traits) traits;
    static LONGER(proa_kernel) matmul;
    static const proa_kernel *kernels[64];
    for (int i = 0; (kernels[i] = theirs->kernels[i]); i++) {
        if (strcmp(kernels[i]->op, "matmul") != 0) continue;
        matmul.table = *(real_matmul = kernels[i]);
        matmul.table.prepare = prepare_matmul;
        matmul.table.run = has_tables("kernel without run") ? NULL : run_matmul;
        kernels[i] = &matmul.table;
    }
    traits.table = *theirs;
    traits.table.kernels = has_tables("no kernels") ? NULL : kernels;
    if (has_tables("no borrowed types")) traits.table.borrowed = NULL;
    traits.table.is_asynchronous = has_tables("no streams");
    if (has_tables("longer")) traits.table.kernel_size = sizeof matmul;
    resize(&traits, sizeof traits, offsetof(proa_traits, is_asynchronous));
    return &traits.table;
}

static proa_code open_device(const proa_open_request *request, void **out_device,
                             const proa_traits **out_traits, proa_error *error) {
    if (fails("open", error) || real->open(request, out_device, out_traits, error))
        return PROA_DEVICE_ERROR;
    *out_traits = has_tables("no traits") ? NULL : copy_traits(*out_traits);
    spy.open_devices++;
    return PROA_OK;
}

static void close_device(void *device) {
    (void)device;
    spy.open_devices--;
}

static void *allocate(void *device, size_t bytes) {
    void *memory = fails("allocate", NULL) ? NULL : real->allocate(device, bytes);
    if (memory) spy.live_bytes += (long)bytes;
    return memory;
}

static void release(void *device, void *memory, size_t bytes) {
    spy.live_bytes -= (long)bytes;
    real->release(device, memory, bytes);
}

static proa_code copy(void *device, void *stream, proa_direction direction, void *to,
                      const void *from, size_t bytes, proa_error *error) {
    if (fails("copy", error)) return PROA_DEVICE_ERROR;
    spy.copies[direction]++;
    return real->copy(device, stream, direction, to, from, bytes, error);
}

static proa_code finish_loading(void *device, proa_error *error) {
    (void)device;
    return fails("finish_loading", error) ? PROA_DEVICE_ERROR : PROA_OK;
}

const proa_plugin *proa_plugin_entry(const proa_host *host) {
    static LONGER(proa_driver) driver;
    static LONGER(proa_plugin) plugin;
    static const proa_driver *const drivers[] = {&driver.table, NULL};
    real = spy.real_entry(proa = host)->drivers[0];
    driver.table = (proa_driver){.size = sizeof(proa_driver),
                                 .name = has_tables("no name") ? NULL : "spy",
                                 .open = open_device,
                                 .close = close_device,
                                 .allocate = allocate,
                                 .release = release,
                                 .copy = has_tables("no copy") ? NULL : copy,
                                 .finish_loading = finish_loading};
    plugin.table = (proa_plugin){
        .size = sizeof(proa_plugin), .abi = PROA_ABI + has_tables("next ABI"), .drivers = drivers};
    resize(&driver, sizeof driver, offsetof(proa_driver, finish_loading));
    resize(&plugin, sizeof plugin, offsetof(proa_plugin, engines));
    return has_tables("none") ? NULL : &plugin.table;
}
