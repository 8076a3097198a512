#include "backend/gpu/host/rtc.h"

#include "backend/gpu/host/toolkits.h"
#include "base/system.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PROA_TABLE proa_rtc_api

enum { MOST_OPTIONS = 8, MOST_ARCHITECTURES = 128 };

/* ---- Compiling ---- */

static bool fetch(void *program, int (*measure)(void *, size_t *), int (*get)(void *, char *),
                  proa_gpu_binary *out) {
    size_t size;
    return !measure(program, &size) && size && proa_gpu_binary_allocate(out, size) &&
           !get(program, out->data);
}

static proa_code compile(const proa_compiler *compiler, const proa_gpu_source *source,
                         proa_gpu_binary *out_binary, proa_error *error) {
    const proa_rtc *rtc = (const proa_rtc *)compiler;
    const proa_rtc_api *api = &rtc->api;
    const char *options[MOST_OPTIONS] = {rtc->target};
    int count = 1;
    for (const char *const *option = rtc->options; *option; option++) options[count++] = *option;
    void *program;
    int status = api->create(&program, source->text, "kernel.cu", 0, NULL, NULL);
    if (status) return proa_fail(error, PROA_DEVICE_ERROR, "the compiler gave error %d", status);
    status = api->compile(program, count, options);
    proa_code code = PROA_OK;
    if (status || !fetch(program, api->measure_code, api->get_code, out_binary)) {
        proa_gpu_binary log = {0};
        code = proa_fail(error, PROA_DEVICE_ERROR, "%s gave error %d", compiler->identity, status);
        if (fetch(program, api->measure_log, api->get_log, &log))
            proa_append(error, "\n%s", log.data);
        free(log.data);
    }
    api->destroy(&program);
    return code;
}

/* A version leaves out patches, and hipRTC's never changes, so the library's size counts too. */
static void identify(proa_rtc *rtc, const char *name, const char *suffix) {
    int major = 0, minor = 0;
    rtc->api.get_version(&major, &minor);
    rtc->base = (proa_compiler){.suffix = suffix, .compile = compile};
    proa_error text = {PROA_OK};
    proa_append(&text, "%s %d.%d (%zu bytes) %s", name, major, minor,
                proa_library_size((void *)rtc->api.compile), rtc->target);
    for (const char *const *option = rtc->options; *option; option++)
        proa_append(&text, " %s", *option);
    snprintf(rtc->base.identity, sizeof rtc->base.identity, "%.1000s", text.message);
}

/* ---- NVRTC ---- */

/* NVRTC opens its built-in functions by their bare name, which the loader does not find in a folder
 * that is off its path unless they are open already. */
static void open_builtins(const proa_rtc *rtc, const char *path) {
    const char *slash = strrchr(path, '/');
    char beside[PATH_MAX];
    int major, minor;
    if (!slash || rtc->api.get_version(&major, &minor)) return;
    snprintf(beside, sizeof beside, "%.*s/libnvrtc-builtins.so.%d.%d", (int)(slash - path), path,
             major, minor);
    proa_library_open(beside, &(void *){NULL}, &(proa_error){PROA_OK});
}

/* The newest that it knows up to `capability`, or 0. */
static int nearest_architecture(const proa_rtc_api *api, int capability) {
    int known[MOST_ARCHITECTURES], count, nearest = 0;
    if (api->count_architectures(&count) || count > MOST_ARCHITECTURES ||
        api->get_architectures(known))
        return 0;
    for (int i = 0; i < count; i++)
        if (known[i] <= capability && known[i] > nearest) nearest = known[i];
    return nearest;
}

static proa_code adopt_nvrtc(proa_rtc *rtc, void *library, const char *path, int capability,
                             proa_error *error) {
    static const proa_symbol symbols[] = {PROA_NVRTC_AND_HIPRTC_FUNCTIONS(PROA_CUDA_SYMBOL)
                                              PROA_NVRTC_FUNCTIONS(PROA_OWN_SYMBOL){NULL}};
    static const char *const options[] = {"--std=c++17", "--fmad=false", "-w", NULL};
    PROA_TRY(proa_library_bind(library, symbols, &rtc->api, error));
    int nearest = nearest_architecture(&rtc->api, capability);
    if (!nearest)
        return proa_fail(error, PROA_DEVICE_ERROR, "%s cannot compile for sm_%d", path, capability);
    open_builtins(rtc, path);
    bool is_known = nearest == capability;
    if (!is_known) {
        rtc->api.measure_code = rtc->api.measure_ptx;
        rtc->api.get_code = rtc->api.get_ptx;
    }
    snprintf(rtc->target, sizeof rtc->target, "--gpu-architecture=%s_%d",
             is_known ? "sm" : "compute", nearest);
    rtc->options = options;
    identify(rtc, "NVRTC", is_known ? "cubin" : "ptx");
    return PROA_OK;
}

proa_code proa_nvrtc_open(proa_rtc *rtc, int capability, int newest_release, proa_error *error) {
    void *library;
    const char *given = proa_environment("PROA_NVRTC");
    if (given) {
        if (proa_library_open(given, &library, error)) return proa_wrap(error, "PROA_NVRTC");
        return adopt_nvrtc(rtc, library, given, capability, error);
    }
    proa_error why;
    proa_fail(&why, PROA_DEVICE_ERROR, "there is no NVRTC (libnvrtc.so.%d) to compile kernels",
              PROA_OLDEST_CUDA);
    newest_release = (int)proa_min(newest_release, PROA_NEWEST_CUDA);
    for (int place = 0; place < PROA_NVIDIA_PLACES; place++)
        for (int release = newest_release; release >= PROA_OLDEST_CUDA; release--) {
            char path[PATH_MAX];
            proa_nvidia_path(&(proa_nvidia_library){"nvrtc", release, release, "cuda_nvrtc"}, place,
                             path);
            if (!proa_library_open(path, &library, &(proa_error){PROA_OK}) &&
                !adopt_nvrtc(rtc, library, path, capability, &why))
                return PROA_OK;
        }
    return proa_fail(error, why.code, "%s; install proa[cuda], or name the library in PROA_NVRTC",
                     why.message);
}

/* ---- hipRTC ---- */

/* ROCm 5.2 crashes if two threads are in hipRTC at once. */
static pthread_mutex_t hiprtc_turn = PTHREAD_MUTEX_INITIALIZER;

static proa_code compile_in_turn(const proa_compiler *compiler, const proa_gpu_source *source,
                                 proa_gpu_binary *out_binary, proa_error *error) {
    pthread_mutex_lock(&hiprtc_turn);
    proa_code code = compile(compiler, source, out_binary, error);
    pthread_mutex_unlock(&hiprtc_turn);
    return code;
}

/* It also crashes on an architecture that it does not know, so its back end is asked first. */
static bool knows_architecture(proa_rtc_api *api, const char *architecture) {
    static const proa_symbol symbols[] = {PROA_COMGR_FUNCTIONS(PROA_OWN_SYMBOL){NULL}};
    if (proa_library_load("libamd_comgr.so.2", symbols, api, &(proa_error){PROA_OK})) return true;
    char name[300];
    proa_comgr_node node;
    snprintf(name, sizeof name, "amdgcn-amd-amdhsa--%.256s", architecture);
    return !api->describe(name, &node) && !api->forget(node);
}

proa_code proa_hiprtc_open(proa_rtc *rtc, const char *architecture, proa_error *error) {
    static const proa_symbol symbols[] = {PROA_NVRTC_AND_HIPRTC_FUNCTIONS(PROA_HIP_SYMBOL){NULL}};
    static const char *const options[] = {"-std=c++17", "-O3", "-ffp-contract=off", "-w", NULL};
    void *library;
    proa_error why;
    if (proa_open_rocm("hiprtc", &library, &why)) { /* early in ROCm 5, it was no library */
        if (proa_open_rocm("amdhip64", &library, &(proa_error){PROA_OK}))
            return (*error = why).code;
        if (!knows_architecture(&rtc->api, architecture))
            return proa_fail(error, PROA_DEVICE_ERROR, "hipRTC cannot compile for %s",
                             architecture);
    }
    PROA_TRY(proa_library_bind(library, symbols, &rtc->api, error));
    snprintf(rtc->target, sizeof rtc->target, "--gpu-architecture=%.256s", architecture);
    rtc->options = options;
    pthread_mutex_lock(&hiprtc_turn);
    identify(rtc, "hipRTC", "hsaco");
    pthread_mutex_unlock(&hiprtc_turn);
    rtc->base.compile = compile_in_turn;
    return PROA_OK;
}
