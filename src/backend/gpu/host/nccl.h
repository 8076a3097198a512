/* The CUDA driver's collectives. NCCL is opened when a job of several ranks first needs it. */
#ifndef PROA_BACKEND_GPU_HOST_NCCL_H
#define PROA_BACKEND_GPU_HOST_NCCL_H

#include "backend/gpu/host/vendor.h"

extern const proa_collectives proa_nccl;

/* Of what the driver's `open` gave. */
proa_chip *proa_chip_of(void *device);

#endif
