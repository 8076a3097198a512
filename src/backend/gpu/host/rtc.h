/* NVRTC and hipRTC, neither of which needs a GPU. */
#ifndef PROA_BACKEND_GPU_HOST_RTC_H
#define PROA_BACKEND_GPU_HOST_RTC_H

#include "backend/gpu/host/compiler.h"
#include "backend/gpu/host/cuda_api.h"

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

#endif
