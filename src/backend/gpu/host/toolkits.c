#include "backend/gpu/host/toolkits.h"

#include "base/system.h"

#include <stdio.h>

/* NVIDIA's wheels lie beside proa's package, which holds libproa. */
void proa_nvidia_path(const proa_nvidia_library *library, int place, char path[PATH_MAX]) {
    enum { SHARED_WHEELS, OWN_WHEEL, ON_PATH, IN_TOOLKIT };
    const char *toolkit = proa_environment("CUDA_HOME"), *package = proa_library_folder();
    int at = 0;
    if (place == SHARED_WHEELS)
        at = snprintf(path, PATH_MAX, "%.4000s/../nvidia/cu%d/lib/", package, library->release);
    if (place == OWN_WHEEL)
        at = snprintf(path, PATH_MAX, "%.4000s/../nvidia/%.20s/lib/", package, library->wheel);
    if (place == IN_TOOLKIT)
        at = snprintf(path, PATH_MAX, "%.4000s/lib64/", toolkit ? toolkit : "/usr/local/cuda");
    snprintf(path + at, PATH_MAX - (size_t)at, "lib%s.so.%d", library->name, library->version);
}

bool proa_open_nvidia(proa_nvidia_library library, const proa_symbol *symbols, void *table) {
    for (int place = 0; place < PROA_NVIDIA_PLACES; place++) {
        char path[PATH_MAX];
        proa_nvidia_path(&library, place, path);
        if (!proa_library_load(path, symbols, table, &(proa_error){PROA_OK})) return true;
    }
    return false;
}

proa_code proa_open_rocm(const char *name, void **out_library, proa_error *error) {
    enum { OLDEST_ROCM = 5, NEWEST_ROCM = 8 };
    enum { IN_PROCESS, ON_PATH, IN_ROOT, PLACES };
    const char *root = proa_environment("ROCM_PATH");
    char path[PATH_MAX];
    int folder = snprintf(path, sizeof path, "%.4000s/lib/", root ? root : "/opt/rocm");
    for (int place = 0; place < PLACES; place++)
        for (int release = NEWEST_ROCM; release >= OLDEST_ROCM; release--) {
            snprintf(path + folder, sizeof path - (size_t)folder, "lib%s.so.%d", name, release);
            if (place == IN_PROCESS)
                *out_library = proa_library_find(path + folder);
            else
                proa_library_open(place == IN_ROOT ? path : path + folder, out_library,
                                  &(proa_error){PROA_OK});
            if (*out_library) return PROA_OK;
        }
    return proa_fail(error, PROA_DEVICE_ERROR, "there is no lib%s.so of ROCm %d or later", name,
                     OLDEST_ROCM);
}
