/* What proa's own GPU devices add to <proa/proa.h>. docs/gpu.md is the guide. */
#ifndef PROA_GPU_H
#define PROA_GPU_H

#include <proa/proa.h>

#ifdef __cplusplus
extern "C" {
#endif

/* How many kernels this process has compiled. Those that came from the disk cache do not count. */
PROA_API uint64_t proa_compilation_count(void);

#ifdef __cplusplus
}
#endif
#endif
