// Compiles only if proa's declarations of CUDA, or of HIP, agree with the vendor's headers.
#include "abi.hpp"
#include "vendor.hpp"

#define _Alignas alignas
#include "backend/gpu/host/cuda_api.h"

#define OWN(result, name, symbol, ...) CHECK_FUNCTION(#symbol, symbol, result, __VA_ARGS__)

#ifdef HIP
#include <amd_comgr.h>
#define SHARED(name, cuda, hip, ...) CHECK_FUNCTION(#hip, hip, int, __VA_ARGS__)
#define ATTRIBUTE(name, cuda, cuda_value, hip, hip_value) static_assert(hip == hip_value);
#else
#define SHARED(name, cuda, hip, ...) CHECK_FUNCTION(#cuda, cuda, int, __VA_ARGS__)
#define ATTRIBUTE(name, cuda, cuda_value, hip, hip_value) static_assert(cuda == cuda_value);
#endif

PROA_CUDA_AND_HIP_FUNCTIONS(SHARED)
PROA_NVRTC_AND_HIPRTC_FUNCTIONS(SHARED)
PROA_CUDA_ATTRIBUTES(ATTRIBUTE)

#define SAME(ours, theirs) static_assert((long)(ours) == (long)(theirs));
SAME(0, EITHER(CUDA_SUCCESS, hipSuccess))
SAME(0, EITHER(NVRTC_SUCCESS, HIPRTC_SUCCESS))
SAME(PROA_CUDA_OUT_OF_MEMORY, EITHER(CUDA_ERROR_OUT_OF_MEMORY, hipErrorOutOfMemory))
SAME(PROA_CUDA_NOT_INITIALIZED, EITHER(CUDA_ERROR_NOT_INITIALIZED, hipErrorNotInitialized))
SAME(PROA_CUDA_STREAM_NON_BLOCKING, EITHER(CU_STREAM_NON_BLOCKING, hipStreamNonBlocking))
SAME(PROA_CUDA_EVENT_DISABLE_TIMING, EITHER(CU_EVENT_DISABLE_TIMING, hipEventDisableTiming))

#ifdef HIP
PROA_HIP_FUNCTIONS(OWN)
PROA_COMGR_FUNCTIONS(OWN)
SAME(offsetof(proa_hip_properties, architecture), offsetof(hipDeviceProp_t, gcnArchName))
SAME(sizeof(proa_hip_properties::architecture), sizeof(hipDeviceProp_t::gcnArchName))
static_assert(sizeof(proa_hip_properties) >= sizeof(hipDeviceProp_t));
static_assert(alignof(proa_hip_properties) >= alignof(hipDeviceProp_t));
#else
PROA_CUDA_FUNCTIONS(OWN)
PROA_NVRTC_FUNCTIONS(OWN)
SAME(PROA_CUDA_CAPABILITY_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
SAME(PROA_CUDA_CAPABILITY_MINOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)

#define FIELD(ours, theirs)                                                                        \
    SAME(offsetof(proa_cuda_node, ours), offsetof(CUDA_KERNEL_NODE_PARAMS, theirs))
FIELD(function, func)
FIELD(groups[0], gridDimX)
FIELD(groups[2], gridDimZ)
FIELD(threads[0], blockDimX)
FIELD(threads[2], blockDimZ)
FIELD(shared_bytes, sharedMemBytes)
FIELD(arguments, kernelParams)
FIELD(extra, extra)
FIELD(kernel, kern)
FIELD(context, ctx)
#endif
