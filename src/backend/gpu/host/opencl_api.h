/* As much of OpenCL 1.2 as proa uses. The tests compare this with Khronos's header. */
#ifndef PROA_BACKEND_GPU_HOST_OPENCL_API_H
#define PROA_BACKEND_GPU_HOST_OPENCL_API_H

#include <stddef.h>
#include <stdint.h>

/* Each is CL_NAME there, and PROA_CL_NAME here. */
#define PROA_CL_CONSTANTS(X)                                                                       \
    X(DEVICE_NOT_AVAILABLE, -2)                                                                    \
    X(COMPILER_NOT_AVAILABLE, -3)                                                                  \
    X(MEM_OBJECT_ALLOCATION_FAILURE, -4)                                                           \
    X(OUT_OF_RESOURCES, -5)                                                                        \
    X(OUT_OF_HOST_MEMORY, -6)                                                                      \
    X(EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, -14)                                              \
    X(INVALID_MEM_OBJECT, -38)                                                                     \
    X(INVALID_BINARY, -42)                                                                         \
    X(INVALID_WORK_GROUP_SIZE, -54)                                                                \
    X(DEVICE_TYPE_CPU, 2)                                                                          \
    X(DEVICE_TYPE_GPU, 4)                                                                          \
    X(DEVICE_TYPE_ACCELERATOR, 8)                                                                  \
    X(DEVICE_TYPE, 0x1000)                                                                         \
    X(DEVICE_MAX_COMPUTE_UNITS, 0x1002)                                                            \
    X(DEVICE_MAX_WORK_GROUP_SIZE, 0x1004)                                                          \
    X(DEVICE_SINGLE_FP_CONFIG, 0x101B)                                                             \
    X(DEVICE_LOCAL_MEM_SIZE, 0x1023)                                                               \
    X(DEVICE_NAME, 0x102B)                                                                         \
    X(DRIVER_VERSION, 0x102D)                                                                      \
    X(DEVICE_VERSION, 0x102F)                                                                      \
    X(DEVICE_PLATFORM, 0x1031)                                                                     \
    X(DEVICE_DOUBLE_FP_CONFIG, 0x1032)                                                             \
    X(FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, 128)                                                       \
    X(CONTEXT_PLATFORM, 0x1084)                                                                    \
    X(MEM_READ_WRITE, 1)                                                                           \
    X(MEM_ALLOC_HOST_PTR, 16)                                                                      \
    X(MAP_READ, 1)                                                                                 \
    X(MAP_WRITE, 2)                                                                                \
    X(PROGRAM_BINARY_SIZES, 0x1165)                                                                \
    X(PROGRAM_BINARIES, 0x1166)                                                                    \
    X(PROGRAM_BUILD_LOG, 0x1183)

/* Each is clName there. Every handle is a plain pointer here, and PROA_CL_EVENTS stands for the
 * events to wait for and the one to make. */
#define PROA_CL_EVENTS uint32_t, void *const *, void **
#define PROA_CL_FUNCTIONS(X)                                                                       \
    X(int, GetPlatformIDs, uint32_t, void **, uint32_t *)                                          \
    X(int, GetDeviceIDs, void *, uint64_t, uint32_t, void **, uint32_t *)                          \
    X(int, GetDeviceInfo, void *, uint32_t, size_t, void *, size_t *)                              \
    X(void *, CreateContext, const intptr_t *, uint32_t, void *const *, void *, void *, int *)     \
    X(void *, CreateCommandQueue, void *, void *, uint64_t, int *)                                 \
    X(int, ReleaseCommandQueue, void *)                                                            \
    X(int, Flush, void *)                                                                          \
    X(int, Finish, void *)                                                                         \
    X(void *, CreateBuffer, void *, uint64_t, size_t, void *, int *)                               \
    X(int, ReleaseMemObject, void *)                                                               \
    X(void *, EnqueueMapBuffer, void *, void *, uint32_t, uint64_t, size_t, size_t,                \
      PROA_CL_EVENTS, int *)                                                                       \
    X(int, EnqueueUnmapMemObject, void *, void *, void *, PROA_CL_EVENTS)                          \
    X(int, EnqueueReadBuffer, void *, void *, uint32_t, size_t, size_t, void *, PROA_CL_EVENTS)    \
    X(int, EnqueueWriteBuffer, void *, void *, uint32_t, size_t, size_t, const void *,             \
      PROA_CL_EVENTS)                                                                              \
    X(int, EnqueueCopyBuffer, void *, void *, void *, size_t, size_t, size_t, PROA_CL_EVENTS)      \
    X(int, EnqueueMarkerWithWaitList, void *, PROA_CL_EVENTS)                                      \
    X(int, EnqueueBarrierWithWaitList, void *, PROA_CL_EVENTS)                                     \
    X(int, WaitForEvents, uint32_t, void *const *)                                                 \
    X(int, ReleaseEvent, void *)                                                                   \
    X(void *, CreateProgramWithSource, void *, uint32_t, const char **, const size_t *, int *)     \
    X(void *, CreateProgramWithBinary, void *, uint32_t, void *const *, const size_t *,            \
      const unsigned char **, int *, int *)                                                        \
    X(int, BuildProgram, void *, uint32_t, void *const *, const char *, void *, void *)            \
    X(int, GetProgramInfo, void *, uint32_t, size_t, void *, size_t *)                             \
    X(int, GetProgramBuildInfo, void *, void *, uint32_t, size_t, void *, size_t *)                \
    X(int, ReleaseProgram, void *)                                                                 \
    X(void *, CreateKernel, void *, const char *, int *)                                           \
    X(int, SetKernelArg, void *, uint32_t, size_t, const void *)                                   \
    X(int, ReleaseKernel, void *)                                                                  \
    X(int, EnqueueNDRangeKernel, void *, void *, uint32_t, const size_t *, const size_t *,         \
      const size_t *, PROA_CL_EVENTS)

#define PROA_CL_CONSTANT(name, value) PROA_CL_##name = (value),
enum { PROA_CL_CONSTANTS(PROA_CL_CONSTANT) };

#define PROA_CL_MEMBER(result, name, ...) result (*name)(__VA_ARGS__);
typedef struct proa_opencl_api {
    PROA_CL_FUNCTIONS(PROA_CL_MEMBER)
} proa_opencl_api;

#endif
