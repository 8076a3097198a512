/* NVRTC and hipRTC, neither of which needs a GPU. */
#ifndef PROA_BACKEND_GPU_HOST_RTC_H
#define PROA_BACKEND_GPU_HOST_RTC_H

#include "backend/gpu/host/compiler.h"
#include "backend/gpu/host/cuda_api.h"

#include <limits.h>

typedef struct proa_rtc {
    proa_compiler base;
    proa_rtc_api api;
    char target[300];           /* the option that names the architecture */
    const char *const *options; /* the others; NULL ends them */
} proa_rtc;

/* `capability` is such as 90. A driver loads nothing from a later major release of CUDA than its
 * own, which is `newest_release`. A device that is newer than the compiler gets PTX. */
proa_code proa_nvrtc_open(proa_rtc *rtc, int capability, int newest_release, proa_error *error);

/* `architecture` is such as "gfx90a" or "gfx90a:sramecc+:xnack-". */
proa_code proa_hiprtc_open(proa_rtc *rtc, const char *architecture, proa_error *error);

/* One of ROCm's libraries, such as "amdhip64". The process's own comes first, as PyTorch brings one
 * and no other knows its streams and memory; and then the newest release. */
proa_code proa_open_rocm_library(const char *name, void **out_library, proa_error *error);

/* Where one of NVIDIA's libraries may be, for a release of CUDA. The ways are tried in order. */
enum { PROA_NVIDIA_WAYS = 4 };
void proa_spell_nvidia(char path[PATH_MAX], int way, int release, const char *wheel,
                       const char *name, int version);

#endif
