/* What proa's own GPU devices add to <proa/proa.h>. docs/gpu.md is the guide. */
#ifndef PROA_GPU_H
#define PROA_GPU_H

#include <proa/proa.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct proa_compiled {
    size_t kernels;
    char compiler[1024]; /* with its options; empty if only the sources were written */
} proa_compiled;

/* Writes the source and the binary of each of a model's kernels into `folder`, and the binaries
 * into the disk cache too. `target` is such as "cuda:sm_90", "hip:gfx90a" or "opencl", and takes
 * the place of the options' device. No GPU is needed, but OpenCL's compilers come with its devices:
 * it is compiled for the first of them, or not at all if there is none. */
PROA_API PROA_NODISCARD proa_code proa_compile(const char *path, const proa_options *options,
                                               const char *target, const char *folder,
                                               proa_compiled *out_compiled, proa_error *error);

/* How many kernels this process has compiled. Those that came from the disk cache do not count. */
PROA_API uint64_t proa_compilation_count(void);

/* On CUDA and HIP, an address is the vendor's own, in the device's primary context, so other
 * libraries can share it. A run does not wait for their work: have it come before this CUstream or
 * hipStream_t, which lasts as long as the process, and call proa_device_wait. NULL on any other
 * device. */
PROA_API void *proa_device_stream(const proa_device *device);

/* Waits for that stream, or for all that the process has queued on the device. */
PROA_API PROA_NODISCARD proa_code proa_device_wait(const proa_device *device, bool for_all_streams,
                                                   proa_error *error);

#ifdef __cplusplus
}
#endif
#endif
