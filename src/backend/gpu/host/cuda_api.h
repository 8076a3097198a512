/* As much of the CUDA driver and NVRTC as proa uses, beside the same calls of HIP and hipRTC. Every
 * handle and device address is a plain pointer here. The tests compare all of this with the
 * vendors' headers. */
#ifndef PROA_BACKEND_GPU_HOST_CUDA_API_H
#define PROA_BACKEND_GPU_HOST_CUDA_API_H

#include <stddef.h>

/* Our name, CUDA's and its value, then HIP's and its value. */
#define PROA_CUDA_ATTRIBUTES(X)                                                                    \
    X(units, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16, hipDeviceAttributeMultiprocessorCount,  \
      63)                                                                                          \
    X(threads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1, hipDeviceAttributeMaxThreadsPerBlock, \
      56)                                                                                          \
    X(shared_bytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, 8,                            \
      hipDeviceAttributeMaxSharedMemoryPerBlock, 74)

enum {
    /* The same in both. */
    PROA_CUDA_OUT_OF_MEMORY = 2,
    PROA_CUDA_NOT_INITIALIZED = 3,
    PROA_CUDA_STREAM_NON_BLOCKING = 1,
    PROA_CUDA_EVENT_DISABLE_TIMING = 2,

    PROA_CUDA_CAPABILITY_MAJOR = 75,
    PROA_CUDA_CAPABILITY_MINOR = 76
};

/* CUDA_KERNEL_NODE_PARAMS_v2 */
typedef struct proa_cuda_node {
    void *function;
    unsigned groups[3], threads[3], shared_bytes;
    void **arguments, **extra, *kernel, *context;
} proa_cuda_node;

/* What the symbol hipGetDeviceProperties fills in. HIP 6 gave its new layout another symbol. */
typedef struct proa_hip_properties {
    _Alignas(8) char before[396];
    char architecture[256];
    char after[4096]; /* more than any release has */
} proa_hip_properties;

/* Our name, CUDA's symbol, HIP's symbol, and the parameters. All return a status. */
#define PROA_CUDA_AND_HIP_FUNCTIONS(X)                                                             \
    X(init, cuInit, hipInit, unsigned)                                                             \
    X(count_devices, cuDeviceGetCount, hipGetDeviceCount, int *)                                   \
    X(get_device, cuDeviceGet, hipDeviceGet, int *, int)                                           \
    X(get_name, cuDeviceGetName, hipDeviceGetName, char *, int, int)                               \
    X(get_attribute, cuDeviceGetAttribute, hipDeviceGetAttribute, int *, int, int)                 \
    X(finish_all, cuCtxSynchronize, hipDeviceSynchronize, void)                                    \
    X(allocate, cuMemAlloc_v2, hipMalloc, void **, size_t)                                         \
    X(release, cuMemFree_v2, hipFree, void *)                                                      \
    X(pin, cuMemHostAlloc, hipHostMalloc, void **, size_t, unsigned)                               \
    X(unpin, cuMemFreeHost, hipHostFree, void *)                                                   \
    X(upload, cuMemcpyHtoDAsync_v2, hipMemcpyHtoDAsync, void *, const void *, size_t, void *)      \
    X(download, cuMemcpyDtoHAsync_v2, hipMemcpyDtoHAsync, void *, const void *, size_t, void *)    \
    X(copy, cuMemcpyDtoDAsync_v2, hipMemcpyDtoDAsync, void *, const void *, size_t, void *)        \
    X(create_stream, cuStreamCreate, hipStreamCreateWithFlags, void **, unsigned)                  \
    X(destroy_stream, cuStreamDestroy_v2, hipStreamDestroy, void *)                                \
    X(finish_stream, cuStreamSynchronize, hipStreamSynchronize, void *)                            \
    X(await_event, cuStreamWaitEvent, hipStreamWaitEvent, void *, void *, unsigned)                \
    X(create_event, cuEventCreate, hipEventCreateWithFlags, void **, unsigned)                     \
    X(destroy_event, cuEventDestroy_v2, hipEventDestroy, void *)                                   \
    X(record_event, cuEventRecord, hipEventRecord, void *, void *)                                 \
    X(finish_event, cuEventSynchronize, hipEventSynchronize, void *)                               \
    X(load_module, cuModuleLoadData, hipModuleLoadData, void **, const void *)                     \
    X(unload_module, cuModuleUnload, hipModuleUnload, void *)                                      \
    X(get_function, cuModuleGetFunction, hipModuleGetFunction, void **, void *, const char *)      \
    X(launch, cuLaunchKernel, hipModuleLaunchKernel, void *, unsigned, unsigned, unsigned,         \
      unsigned, unsigned, unsigned, unsigned, void *, void **, void **)

/* The result, our name, the symbol, and the parameters. */
#define PROA_CUDA_FUNCTIONS(X)                                                                     \
    X(int, get_version, cuDriverGetVersion, int *)                                                 \
    X(int, get_error_name, cuGetErrorName, int, const char **)                                     \
    X(int, get_error_text, cuGetErrorString, int, const char **)                                   \
    X(int, retain_context, cuDevicePrimaryCtxRetain, void **, int)                                 \
    X(int, get_context, cuCtxGetCurrent, void **)                                                  \
    X(int, set_context, cuCtxSetCurrent, void *)                                                   \
    X(int, create_graph, cuGraphCreate, void **, unsigned)                                         \
    X(int, destroy_graph, cuGraphDestroy, void *)                                                  \
    X(int, add_node, cuGraphAddKernelNode_v2, void **, void *, void *const *, size_t,              \
      const proa_cuda_node *)                                                                      \
    X(int, instantiate, cuGraphInstantiateWithFlags, void **, void *, unsigned long long)          \
    X(int, destroy_instance, cuGraphExecDestroy, void *)                                           \
    X(int, launch_instance, cuGraphLaunch, void *, void *)

#define PROA_HIP_FUNCTIONS(X)                                                                      \
    X(const char *, name_of_error, hipGetErrorName, int)                                           \
    X(int, clear_error, hipGetLastError, void)                                                     \
    X(int, get_current, hipGetDevice, int *)                                                       \
    X(int, set_current, hipSetDevice, int)                                                         \
    X(int, get_properties, hipGetDeviceProperties, void *, int)

#define PROA_NVRTC_AND_HIPRTC_FUNCTIONS(X)                                                         \
    X(get_version, nvrtcVersion, hiprtcVersion, int *, int *)                                      \
    X(create, nvrtcCreateProgram, hiprtcCreateProgram, void **, const char *, const char *, int,   \
      const char **, const char **)                                                                \
    X(destroy, nvrtcDestroyProgram, hiprtcDestroyProgram, void **)                                 \
    X(compile, nvrtcCompileProgram, hiprtcCompileProgram, void *, int, const char *const *)        \
    X(measure_log, nvrtcGetProgramLogSize, hiprtcGetProgramLogSize, void *, size_t *)              \
    X(get_log, nvrtcGetProgramLog, hiprtcGetProgramLog, void *, char *)                            \
    X(measure_code, nvrtcGetCUBINSize, hiprtcGetCodeSize, void *, size_t *)                        \
    X(get_code, nvrtcGetCUBIN, hiprtcGetCode, void *, char *)

#define PROA_NVRTC_FUNCTIONS(X)                                                                    \
    X(int, count_architectures, nvrtcGetNumSupportedArchs, int *)                                  \
    X(int, get_architectures, nvrtcGetSupportedArchs, int *)                                       \
    X(int, measure_ptx, nvrtcGetPTXSize, void *, size_t *)                                         \
    X(int, get_ptx, nvrtcGetPTX, void *, char *)

/* Of the code object manager, which hipRTC is built on. */
typedef struct proa_comgr_node {
    unsigned long long handle;
} proa_comgr_node;

#define PROA_COMGR_FUNCTIONS(X)                                                                    \
    X(int, describe, amd_comgr_get_isa_metadata, const char *, proa_comgr_node *)                  \
    X(int, forget, amd_comgr_destroy_metadata, proa_comgr_node)

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define PROA_SHARED_MEMBER(name, cuda, hip, ...) int (*name)(__VA_ARGS__);
#define PROA_OWN_MEMBER(result, name, symbol, ...) result (*name)(__VA_ARGS__);
/* NOLINTEND(bugprone-macro-parentheses) */

/* The other vendor's own functions are NULL. */
typedef struct proa_cuda_api {
    PROA_CUDA_AND_HIP_FUNCTIONS(PROA_SHARED_MEMBER)
    PROA_CUDA_FUNCTIONS(PROA_OWN_MEMBER)
    PROA_HIP_FUNCTIONS(PROA_OWN_MEMBER)
} proa_cuda_api;

typedef struct proa_rtc_api {
    PROA_NVRTC_AND_HIPRTC_FUNCTIONS(PROA_SHARED_MEMBER)
    PROA_NVRTC_FUNCTIONS(PROA_OWN_MEMBER)
    PROA_COMGR_FUNCTIONS(PROA_OWN_MEMBER)
} proa_rtc_api;

/* Rows of proa_symbol, for the table that PROA_TABLE names. */
#define PROA_CUDA_SYMBOL(name, cuda, hip, ...) {#cuda, offsetof(PROA_TABLE, name)},
#define PROA_HIP_SYMBOL(name, cuda, hip, ...) {#hip, offsetof(PROA_TABLE, name)},
#define PROA_OWN_SYMBOL(result, name, symbol, ...) {#symbol, offsetof(PROA_TABLE, name)},

#endif
