/* An open device, through the tables of <proa/plugin.h>. The executor reaches even the CPU so. */
#ifndef PROA_DEVICE_DEVICE_H
#define PROA_DEVICE_DEVICE_H

#include "ops/ops.h"

struct proa_device {
    proa_driver driver; /* copies, with zeros where the plug-in's tables were shorter */
    proa_traits traits;
    void *context;
    bool is_fast;
    char name[128]; /* as shown to users, such as "cpu (avx2)" */
};

/* Copies a size-tagged table. Returns false if it is shorter than `least`. */
bool proa_adopt_table(void *ours, size_t size, const void *theirs, size_t least);

/* Stopping a zeroed or failed device is harmless. */
proa_code proa_device_start(proa_device *device, const proa_driver *driver,
                            const proa_open_request *request, proa_error *error);
void proa_device_stop(proa_device *device);

/* These name the device or engine in an error that it gave, unless `code` is PROA_OK. */
proa_code proa_accuse(const char *kind, const char *name, proa_code code, proa_error *error);
proa_code proa_blame(const proa_device *device, proa_code code, proa_error *error);

/* Calls a function of the driver that takes an error. */
#define PROA_ASK(device, error, function, ...)                                                     \
    ((error)->message[0] = '\0',                                                                   \
     proa_blame(device, (device)->driver.function((device)->context, __VA_ARGS__, error), error))

/* Whether two nodes' `stream`s name one. */
bool proa_same_stream(const char *a, const char *b);

/* What a graph is compiled for. */
typedef struct proa_target {
    const proa_device *device; /* NULL for the CPU alone */
    const proa_engine *engine; /* or NULL */
    enum { PROA_PLACE_AUTO, PROA_PLACE_DEVICE, PROA_PLACE_STRICT } placement;
    const char *cpu_ops;
    bool inputs_on_device, outputs_on_device;
} proa_target;

#endif
