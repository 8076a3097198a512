#include "api/devices.h"

#include "backend/cpu/cpu.h"
#include "backend/gpu/host/driver.h"
#include "backend/gpu/host/offline.h"
#include "device/engine.h"
#include "device/kernels.h"
#include "import/import.h"
#include "ops/collectives.h"

#include <stdlib.h>
#include <string.h>

const proa_plugin proa_built_in = {
    sizeof(proa_plugin), PROA_ABI,
    .drivers = (const proa_driver *const[]){&proa_cpu_driver, &proa_cuda_driver, &proa_hip_driver,
                                            &proa_opencl_driver, NULL}};

static proa_code start_by_name(proa_device *device, const char *name, bool is_fast,
                               proa_error *error) {
    enum { MOST_DIGITS = 6 };
    char kind[64];
    size_t length = strcspn(name, ":");
    const char *number = name[length] ? name + length + 1 : "0";
    size_t digits = strspn(number, "0123456789");
    bool is_local = strcmp(number, "local") == 0;
    if (length >= sizeof kind || (!is_local && (!digits || digits > MOST_DIGITS || number[digits])))
        return proa_fail(error, PROA_BAD_ARGUMENT, "a device is NAME or NAME:NUMBER, not '%s'",
                         name);
    proa_job job;
    if (is_local) PROA_TRY(proa_job_join(&job, error));
    snprintf(kind, sizeof kind, "%.*s", (int)length, name);
    const proa_driver *driver;
    PROA_TRY(proa_find_driver(&proa_built_in, kind, &driver, error));
    proa_open_request request = {is_local ? job.local_rank : (int)strtol(number, NULL, 10),
                                 is_fast};
    return proa_device_start(device, driver, &request, error);
}

proa_code proa_device_open(const char *name, proa_device **out_device, proa_error *error) {
    error = PROA_ERROR_OR_SPARE(error);
    if (!(*out_device = calloc(1, sizeof **out_device))) return proa_fail_memory(error);
    proa_code code = start_by_name(*out_device, name ? name : "cpu", false, error);
    if (!code) return PROA_OK;
    free(*out_device);
    *out_device = NULL;
    return code;
}

void proa_device_close(proa_device *device) {
    if (device) proa_device_stop(device);
    free(device);
}

/* `choices` ends in NULL, and the first is the default. */
static proa_code choose(const char *option, const char *given, const char *const *choices,
                        int *out_index, proa_error *error) {
    for (*out_index = 0; choices[*out_index]; ++*out_index)
        if (!given || strcmp(given, choices[*out_index]) == 0) return PROA_OK;
    proa_fail(error, PROA_BAD_ARGUMENT, "%s must be %s", option, choices[0]);
    while (*++choices) proa_append(error, "%s%s", choices[1] ? ", " : " or ", *choices);
    return proa_append(error, ", not '%s'", given);
}

static bool is_op(const char *name) {
    static const proa_op *const core[] = {
#define PROA_OP(name) &proa_op_##name,
#include "ops/ops.def"
    };
    for (int i = 0; i < PROA_COUNT(core); i++)
        if (strcmp(core[i]->name, name) == 0) return true;
    for (int i = 0; i < PROA_COUNT(proa_collective_ops); i++)
        if (strcmp(proa_collective_ops[i].name, name) == 0) return true;
    for (proa_primitive primitive = 0; primitive < PROA_PRIMITIVE_COUNT; primitive++)
        if (strcmp(proa_public_name(primitive), name) == 0) return true;
    return proa_can_import(name);
}

static proa_code check_op_names(const char *list, proa_error *error) {
    while (list && *(list += strspn(list, ", "))) {
        char name[128];
        size_t length = strcspn(list, ", ");
        snprintf(name, sizeof name, "%.*s", (int)proa_min((int64_t)length, sizeof name - 1), list);
        if (!is_op(name))
            return proa_fail(error, PROA_BAD_ARGUMENT,
                             "'%s' cannot be kept on the CPU: it is no op of proa's, Paddle's or "
                             "ONNX's",
                             name);
        list += length;
    }
    return PROA_OK;
}

/* An engine that works in a device's memory brings that device with it. */
static proa_code find_engine(proa_engine *engine, proa_options *options, proa_error *error) {
    const proa_engine *theirs;
    PROA_TRY(proa_find_engine(&proa_built_in, options->engine, &theirs, error));
    PROA_TRY(proa_engine_adopt(engine, theirs, error));
    if (engine->driver && strcmp(engine->driver, proa_cpu_driver.name) == 0) engine->driver = NULL;
    if (!engine->driver) return PROA_OK;
    if (!options->device || strcmp(options->device, proa_cpu_driver.name) == 0)
        options->device = engine->driver;
    size_t length = strcspn(options->device, ":");
    if (length == strlen(engine->driver) && memcmp(options->device, engine->driver, length) == 0)
        return PROA_OK;
    return proa_fail(error, PROA_BAD_ARGUMENT, "engine %s works on %s, and not on %s", engine->name,
                     engine->driver, options->device);
}

static proa_code adopt_options(proa_options *options, const proa_options *given,
                               proa_error *error) {
    *options = (proa_options)PROA_OPTIONS_INIT;
    if (!given || proa_adopt_table(options, sizeof *options, given, sizeof *options))
        return PROA_OK;
    return proa_fail(error, PROA_BAD_ARGUMENT, "options must start from PROA_OPTIONS_INIT");
}

proa_code proa_platform_open(proa_platform *platform, const proa_options *given,
                             proa_error *error) {
    static const char *const precisions[] = {"fp32", "fast", NULL};
    static const char *const placements[] = {"auto", "device", "strict", NULL};
    *platform = (proa_platform){0};
    proa_options options;
    PROA_TRY(adopt_options(&options, given, error));
    int is_fast, placement;
    PROA_TRY(choose("precision", options.precision, precisions, &is_fast, error));
    PROA_TRY(choose("placement", options.placement, placements, &placement, error));
    PROA_TRY(check_op_names(options.cpu_ops, error));
    if (options.threads < 0)
        return proa_fail(error, PROA_BAD_ARGUMENT, "threads cannot be %d", options.threads);
    if (!(options.timeout >= 0))
        return proa_fail(error, PROA_BAD_ARGUMENT, "the timeout cannot be %g", options.timeout);
    platform->max_memory = options.max_memory;
    platform->timeout = options.timeout;
    platform->threads =
        options.threads ? (int)proa_min(options.threads, PROA_MAX_THREADS) : proa_default_threads();
    platform->skip_passes = options.skip_passes;

    if (options.engine) PROA_TRY(find_engine(&platform->engine, &options, error));
    PROA_TRY(start_by_name(&platform->host, "cpu", is_fast, error));
    if (options.device) PROA_TRY(start_by_name(&platform->device, options.device, is_fast, error));
    bool is_cpu = !options.device || platform->device.driver.open == proa_cpu_driver.open;
    platform->target = (proa_target){.device = is_cpu ? NULL : &platform->device,
                                     .engine = options.engine ? &platform->engine : NULL,
                                     .placement = placement,
                                     .cpu_ops = options.cpu_ops,
                                     .inputs_on_device = options.inputs_on_device,
                                     .outputs_on_device = options.outputs_on_device};
    return PROA_OK;
}

proa_code proa_platform_aim(proa_platform *platform, const proa_options *given, const char *target,
                            proa_error *error) {
    proa_options options;
    PROA_TRY(adopt_options(&options, given, error));
    options.device = options.engine = NULL;
    PROA_TRY(proa_platform_open(platform, &options, error));
    platform->target.device = &platform->device;
    return proa_offline_start(&platform->device, target, platform->host.is_fast, error);
}

void proa_platform_close(proa_platform *platform) {
    proa_device_stop(&platform->device);
    proa_device_stop(&platform->host);
}
