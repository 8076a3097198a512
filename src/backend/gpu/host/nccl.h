/* The CUDA driver's collectives. NCCL is opened when a job of several ranks first needs it. */
#ifndef PROA_BACKEND_GPU_HOST_NCCL_H
#define PROA_BACKEND_GPU_HOST_NCCL_H

#include <proa/plugin.h>

extern const proa_collectives proa_nccl;

#endif
