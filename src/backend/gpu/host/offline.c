#include "backend/gpu/host/offline.h"

#include "backend/gpu/host/cache.h"
#include "backend/gpu/host/rtc.h"
#include "backend/gpu/host/sources.h"
#include "backend/gpu/host/vendor.h"
#include "base/draft.h"
#include "base/file.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct offline {
    proa_sources sources;
    proa_rtc rtc;
    const proa_compiler *compiler; /* NULL for OpenCL with no device to lend its own */
    const char *folder;
} offline;

/* ---- A driver whose memory holds nothing ---- */

static void *allocate(void *device, size_t bytes) {
    (void)bytes;
    return device;
}

static void release(void *device, void *memory, size_t bytes) {
    (void)device, (void)memory, (void)bytes;
}

static proa_code copy(void *device, void *stream, proa_direction direction, void *to,
                      const void *from, size_t bytes, proa_error *error) {
    (void)device, (void)stream, (void)direction, (void)to, (void)from, (void)bytes, (void)error;
    return PROA_OK;
}

static void close_device(void *device) {
    proa_heap_free(&((offline *)device)->sources.heap);
    free(device);
}

/* ---- Targets ---- */

/* What follows `prefix`, if that is from 2 to 40 of these characters; else NULL. */
static const char *after(const char *text, const char *prefix, const char *characters) {
    if (strncmp(text, prefix, strlen(prefix)) != 0) return NULL;
    const char *rest = text + strlen(prefix);
    size_t length = strspn(rest, characters);
    return length >= 2 && length <= 40 && !rest[length] ? rest : NULL;
}

/* The limits are those of a large device of each kind. */
static proa_code aim(offline *o, const char *target, bool is_fast, proa_error *error) {
    proa_gpu limits = {.units = 128, .most_threads = 1024, .shared_bytes = 48 << 10};
    bool has_float64 = true;
    const char *digits = after(target, "cuda:sm_", "0123456789");
    o->compiler = &o->rtc.base;
    if (digits && strlen(digits) <= 3) {
        limits.dialect = PROA_GPU_CUDA;
        limits.capability = (int)strtol(digits, NULL, 10);
        PROA_TRY(proa_nvrtc_open(&o->rtc, limits.capability, INT32_MAX, error));
    } else if (after(target, "hip:gfx", "0123456789abcdefghijklmnopqrstuvwxyz:+-")) {
        limits.dialect = PROA_GPU_HIP;
        limits.shared_bytes = 64 << 10;
        PROA_TRY(proa_hiprtc_open(&o->rtc, target + strlen("hip:"), error));
    } else if (strcmp(target, "opencl") == 0) {
        proa_chip *chip;
        limits = (proa_gpu){PROA_GPU_OPENCL, 0, limits.units, 256, 32 << 10};
        o->compiler = NULL;
        if (!proa_count_chips(&proa_opencl, &(int){0}, &(proa_error){PROA_OK})) {
            PROA_TRY(proa_open_chip(&proa_opencl, 0, &chip, error));
            PROA_TRY(proa_find_compiler(chip, &o->compiler, error));
            limits = chip->limits;
            has_float64 = chip->has_float64;
        }
    } else {
        return proa_fail(error, PROA_BAD_ARGUMENT,
                         "a target is such as cuda:sm_90, hip:gfx90a or opencl, not '%s'", target);
    }
    proa_sources_start(&o->sources, &limits, NULL, has_float64, is_fast);
    return PROA_OK;
}

proa_code proa_offline_start(proa_device *device, const char *target, bool is_fast,
                             proa_error *error) {
    offline *o = calloc(1, sizeof *o);
    if (!o) return proa_fail_memory(error);
    *device = (proa_device){
        {.close = close_device, .allocate = allocate, .release = release, .copy = copy},
        .context = o};
    PROA_TRY(aim(o, target, is_fast, error));
    device->traits = o->sources.traits;
    snprintf(device->name, sizeof device->name, "%s", target);
    return PROA_OK;
}

/* ---- Files ---- */

/* A file is named for its source, so models may share a folder. */
static proa_code write_file(const offline *o, const proa_gpu_function *function, const char *suffix,
                            const char *data, size_t size, proa_error *error) {
    char *path;
    if (asprintf(&path, "%s/%s-%016" PRIx64 ".%s", o->folder, function->source.name, function->hash,
                 suffix) < 0)
        return proa_fail_memory(error);
    proa_draft draft;
    proa_code code = proa_draft_open(&draft, path, error);
    free(path);
    if (code) return code;
    fwrite(data, 1, size, draft.stream);
    return proa_draft_publish(&draft, error);
}

/* The source comes first, to be read beside the compiler's log. */
static proa_code write_function(proa_sources *sources, proa_gpu_function *function,
                                proa_error *error) {
    static const char *const suffixes[] = {
        [PROA_GPU_CUDA] = "cu", [PROA_GPU_HIP] = "hip", [PROA_GPU_OPENCL] = "cl"};
    const offline *o = (offline *)sources;
    const proa_gpu_source *source = &function->source;
    PROA_TRY(write_file(o, function, suffixes[sources->gpu.dialect], source->text,
                        strlen(source->text), error));
    if (!o->compiler) return PROA_OK;
    proa_gpu_binary binary;
    if (!proa_cache_read(o->compiler, source->text, &binary))
        PROA_TRY(proa_compile_kernel(o->compiler, source, &binary, error));
    bool is_text = strcmp(o->compiler->suffix, "ptx") == 0;
    proa_code code = write_file(o, function, o->compiler->suffix, binary.data,
                                is_text ? strlen(binary.data) : binary.size, error);
    free(binary.data);
    return code;
}

proa_code proa_offline_write(const proa_device *device, const char *folder, proa_compiled *out,
                             proa_error *error) {
    offline *o = device->context;
    o->folder = folder;
    PROA_TRY(proa_folder_make(folder, error));
    PROA_TRY(proa_sources_visit(&o->sources, write_function, error));
    *out = (proa_compiled){o->sources.count};
    snprintf(out->compiler, sizeof out->compiler, "%s", o->compiler ? o->compiler->identity : "");
    return PROA_OK;
}
