// The real headers of CUDA, or with -DHIP those of HIP, and one name for what both have.
#pragma once

#ifdef HIP
#define __HIP_PLATFORM_AMD__
#define __HIP_DISABLE_CPP_FUNCTIONS__
#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>
#define EITHER(cuda, hip) hip
#else
#include <cuda.h>
#include <nvrtc.h>
#define EITHER(cuda, hip) cuda
#endif
