#include "backend/gpu/libraries/library.h"

#include "backend/gpu/host/stream.h"
#include "base/system.h"

#include <string.h>

static proa_chip *_Atomic latest_cuda;

proa_code proa_offer_libraries(proa_sources *sources, proa_chip *chip, proa_error *error) {
    static const proa_kernel *const for_cuda[] = {&proa_cublas_matmul, &proa_cublas_conv,
                                                  &proa_cudnn_conv, &proa_cufft_fft, NULL};
    static const proa_kernel *const for_opencl[] = {&proa_clblast_matmul, &proa_clblast_conv, NULL};
    const char *mode = proa_environment("PROA_GPU_LIBRARIES");
    if (!mode) mode = chip->is_cpu ? "never" : "auto"; /* CLBlast compiles for long on a CPU */
    bool is_forced = strcmp(mode, "always") == 0, is_off = strcmp(mode, "never") == 0;
    if (!is_forced && !is_off && strcmp(mode, "auto") != 0)
        return proa_fail(error, PROA_BAD_ARGUMENT,
                         "PROA_GPU_LIBRARIES is auto, always or never, not '%s'", mode);
    if (is_off || chip->vendor == &proa_hip || chip->index >= PROA_MOST_LIBRARY_CHIPS)
        return PROA_OK;

    size_t count = 0;
    while (sources->traits.kernels[count]) count++;
    const proa_kernel **all =
        PROA_NEW(&sources->heap, const proa_kernel *, count + PROA_COUNT(for_cuda));
    if (!all || !(sources->libraries = PROA_NEW(&sources->heap, proa_library_use, 1)))
        return proa_fail_memory(error);
    *sources->libraries = (proa_library_use){chip, is_forced};
    memcpy(all, sources->traits.kernels, count * sizeof(proa_kernel *));
    for (const proa_kernel *const *row = chip->vendor == &proa_cuda ? for_cuda : for_opencl; *row;)
        all[count++] = *row++;
    sources->traits.kernels = all;
    if (chip->vendor == &proa_cuda) latest_cuda = chip;
    return PROA_OK;
}

/* ---- Calling ---- */

typedef struct request {
    proa_library_call *call;
    proa_errand *errand;
} request;

static void make_call(void *stream, void *user) {
    const request *r = user;
    r->errand->stream = stream;
    r->errand->status = r->call(r->errand);
}

/* Calls only queue their work, and each sets its own stream and workspace, so all threads can share
 * a handle in turn. */
proa_code proa_ask_library(proa_gpu_library *library, proa_library_call *call, void *stream,
                           proa_errand *errand, proa_error *error) {
    errand->status = 0;
    if (proa_is_forked()) return proa_refuse_forked(error);
    if (!call) return PROA_OK;
    pthread_mutex_lock(&library->turn);
    errand->handle = library->seats[errand->chip->index].handle;
    proa_code code =
        PROA_VENDOR(errand->chip, error, "launching a kernel", lend,
                    stream ? proa_stream_queue(stream) : NULL, make_call, &(request){call, errand});
    pthread_mutex_unlock(&library->turn);
    if (!errand->status) return code;
    return proa_fail(error, PROA_DEVICE_ERROR,
                     "%s gave error %d; PROA_GPU_LIBRARIES=never does without it", library->name,
                     errand->status);
}

/* ---- Opening ---- */

static void take_seat(proa_gpu_library *library, proa_chip *chip, struct proa_library_seat *seat) {
    int oldest = (int)proa_min(chip->release, PROA_OLDEST_CUDA); /* OpenCL has one, which is 0 */
    for (int release = chip->release; !library->symbol && release >= oldest; release--)
        library->symbol = library->open(release);
    proa_errand errand = {chip};
    if (library->symbol && library->start)
        chip->vendor->lend(chip, NULL, make_call, &(request){library->start, &errand});
    *seat = (struct proa_library_seat){true, library->symbol && !errand.status, errand.handle};
}

bool proa_library_is_ready(proa_gpu_library *library, proa_chip *chip) {
    if (proa_is_forked()) return false;
    if (!chip) chip = latest_cuda;
    struct proa_library_seat *seat = &library->seats[chip->index];
    pthread_mutex_lock(&library->turn);
    if (!seat->was_tried) take_seat(library, chip, seat);
    pthread_mutex_unlock(&library->turn);
    return seat->is_ready;
}
