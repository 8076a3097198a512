/* Where the libraries of CUDA and ROCm are found. */
#ifndef PROA_BACKEND_GPU_HOST_TOOLKITS_H
#define PROA_BACKEND_GPU_HOST_TOOLKITS_H

#include "base/library.h"

#include <limits.h>

enum { PROA_OLDEST_CUDA = 12, PROA_NEWEST_CUDA = 14, PROA_NVIDIA_PLACES = 4 };

/* lib<name>.so.<version>, for a major release of CUDA. */
typedef struct proa_nvidia_library {
    const char *name;
    int version, release;
    const char *wheel; /* its folder among NVIDIA's wheels, if they do not share one */
} proa_nvidia_library;

/* Its path in one of the places, which are numbered in the order to try them. */
void proa_nvidia_path(const proa_nvidia_library *library, int place, char path[PATH_MAX]);

/* Fills the table from the first place where it has all the symbols. */
bool proa_open_nvidia(proa_nvidia_library library, const proa_symbol *symbols, void *table);

/* One of ROCm's libraries, such as "amdhip64". The process's own comes first, as PyTorch brings one
 * and no other knows its streams and memory; and then the newest release. */
proa_code proa_open_rocm(const char *name, void **out_library, proa_error *error);

#endif
