/* The GPUs as devices. A vendor's library is opened when its devices are first counted. */
#ifndef PROA_BACKEND_GPU_HOST_DRIVER_H
#define PROA_BACKEND_GPU_HOST_DRIVER_H

#include <proa/plugin.h>

extern const proa_driver proa_cuda_driver, proa_hip_driver, proa_opencl_driver;

/* Of what their `open` gave. */
struct proa_chip *proa_chip_of(void *device);

#endif
