/* A plug-in whose streams are only numbers. It writes what it is asked to do into `stream_log`. */
#include <proa/plugin.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

PROA_API char stream_log[4096];

static const proa_host *host;
static char streams[16];
static int stream_count;

static proa_code note(const char *what, const void *stream) {
    size_t end = strlen(stream_log);
    if (stream)
        snprintf(stream_log + end, sizeof stream_log - end, "%s:%td ", what,
                 (const char *)stream - streams);
    return PROA_OK;
}

static void run_map(const proa_launch *launch) {
    note(host->step(launch->node, 0).primitive, launch->stream);
    host->reference(launch);
}

static proa_code open_device(const proa_open_request *request, void **out_device,
                             const proa_traits **out_traits, proa_error *error) {
    static const proa_kernel map = {"map", PROA_LAYOUT_ROWS, PROA_ANY_DTYPE, .name = "log",
                                    .run = run_map};
    static const proa_kernel *const kernels[] = {&map, NULL};
    static const proa_traits traits = {sizeof traits, NULL, sizeof map, kernels,
                                       .is_asynchronous = true};
    (void)request, (void)out_device, (void)error;
    *out_traits = &traits;
    stream_log[0] = '\0';
    stream_count = 0;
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
    (void)device, (void)error;
    memcpy(to, from, bytes);
    return note(direction == PROA_TO_HOST ? "down" : "up", stream);
}

static proa_code create_stream(void *device, void **out_stream, proa_error *error) {
    (void)device, (void)error;
    *out_stream = &streams[stream_count++ % 16];
    return PROA_OK;
}

static proa_code create_event(void *device, void **out_event, proa_error *error) {
    (void)device, (void)error;
    *out_event = NULL;
    return PROA_OK;
}

static void destroy(void *device, void *handle) {
    (void)device, (void)handle;
}

static proa_code synchronize(void *device, void *stream, proa_error *error) {
    (void)device, (void)error;
    return note("join", stream);
}

static proa_code record(void *device, void *stream, void *event, proa_error *error) {
    (void)device, (void)event, (void)error;
    return note("record", stream);
}

static proa_code wait_for_event(void *device, void *stream, void *event, proa_error *error) {
    (void)device, (void)event, (void)error;
    return note("wait", stream);
}

const proa_plugin *proa_plugin_entry(const proa_host *the_host) {
    static const proa_driver driver = {sizeof driver,
                                       "stream-log",
                                       .open = open_device,
                                       .allocate = allocate,
                                       .release = release,
                                       .copy = copy,
                                       .create_stream = create_stream,
                                       .destroy_stream = destroy,
                                       .synchronize = synchronize,
                                       .create_event = create_event,
                                       .destroy_event = destroy,
                                       .record = record,
                                       .wait = wait_for_event};
    static const proa_driver *const drivers[] = {&driver, NULL};
    static const proa_plugin plugin = {sizeof plugin, PROA_ABI, drivers};
    host = the_host;
    return &plugin;
}
