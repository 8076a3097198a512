/* The devices and the engine that a model's options name. */
#ifndef PROA_API_DEVICES_H
#define PROA_API_DEVICES_H

#include "device/plugins.h"

extern const proa_plugin proa_built_in;

typedef struct proa_platform {
    proa_device host, device;
    proa_engine engine;
    proa_target target; /* points into this, and into the options */
    int threads;
    const char *skip_passes;
    size_t max_memory;
    double timeout;
} proa_platform;

/* Checks the options, which may be NULL. Close the platform even if this fails. */
proa_code proa_platform_open(proa_platform *platform, const proa_options *given, proa_error *error);
/* The same for proa_compile: the device is one that only takes kernels for `target`. */
proa_code proa_platform_aim(proa_platform *platform, const proa_options *given, const char *target,
                            proa_error *error);
void proa_platform_close(proa_platform *platform);

#endif
