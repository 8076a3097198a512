/* A device that only takes a model's kernels, to compile them for a GPU that need not be here. */
#ifndef PROA_BACKEND_GPU_HOST_OFFLINE_H
#define PROA_BACKEND_GPU_HOST_OFFLINE_H

#include "device/device.h"

#include <proa/gpu.h>

/* `target` is as for proa_compile. Stop the device even if this fails. */
proa_code proa_offline_start(proa_device *device, const char *target, bool is_fast,
                             proa_error *error);

/* Compiles the kernels that have been prepared, and writes them with their sources. */
proa_code proa_offline_write(const proa_device *device, const char *folder, proa_compiled *out,
                             proa_error *error);

#endif
