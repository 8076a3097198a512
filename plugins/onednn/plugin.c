/* An engine on oneDNN: its table, and its dealings with OpenMP and with forks. */
#include "claims.h"
#include "program.h"

#include <dlfcn.h>
#include <oneapi/dnnl/dnnl_debug.h>
#include <pthread.h>
#include <stdio.h>

const proa_host *host;
dnnl_engine_t cpu;

/* Held for all but running programs. It guards the weights' layouts, and keeps a fork from catching
 * oneDNN with the lock of its own cache held. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* ---- OpenMP ---- */

/* From the runtime that oneDNN itself is linked to; NULL if it runs on one thread. */
static struct {
    int (*get_threads)(void);
    void (*set_threads)(int count);
    int (*pause)(int kind);
} openmp;

static const char *unfitness; /* why this oneDNN cannot be used, or NULL */

/* GNU OpenMP's child would wait for ever for the forking thread's workers, so they are let go
 * first. Parent and child each start new ones when they next need them. */
static void before_fork(void) {
    enum { PAUSE_SOFT = 1 };
    pthread_mutex_lock(&lock);
    if (openmp.pause) openmp.pause(PAUSE_SOFT);
}

static void after_fork(void) {
    pthread_mutex_unlock(&lock);
}

static bool find_openmp(void) {
    Dl_info info;
    void *library = dladdr(dnnl_version(), &info) ? dlopen(info.dli_fname, RTLD_LAZY) : NULL;
    if (!library) return false;
    openmp.get_threads = (int (*)(void))dlsym(library, "omp_get_max_threads");
    openmp.set_threads = (void (*)(int))dlsym(library, "omp_set_num_threads");
    openmp.pause = (int (*)(int))dlsym(library, "omp_pause_resource_all");
    return openmp.get_threads && openmp.set_threads && openmp.pause;
}

static void start(void) {
    unsigned runtime = dnnl_version()->cpu_runtime;
    if (runtime != DNNL_RUNTIME_SEQ && !(runtime == DNNL_RUNTIME_OMP && find_openmp()))
        unfitness = "oneDNN must be built for OpenMP 5 or for one thread, so that its threads can "
                    "be limited and can outlast a fork";
    else if (dnnl_engine_create(&cpu, dnnl_cpu, 0) ||
             pthread_atfork(before_fork, after_fork, after_fork))
        unfitness = "oneDNN cannot start";
}

/* The setting is the calling thread's own. Returns what it was. */
static int set_threads(int count) {
    if (!openmp.set_threads) return 1;
    int before = openmp.get_threads();
    openmp.set_threads(count);
    return before;
}

/* ---- The table ---- */

static proa_code report(dnnl_status_t status, proa_error *error) {
    if (!status) return PROA_OK;
    bool lacks_memory = status == dnnl_out_of_memory;
    snprintf(error->message, sizeof error->message, "%s%s",
             lacks_memory ? "out of memory" : "oneDNN failed: ",
             lacks_memory ? "" : dnnl_status2str(status));
    return lacks_memory ? PROA_NO_MEMORY : PROA_DEVICE_ERROR;
}

static bool claims(const proa_node *node) {
    return kind_of(node, NULL) != UNFIT;
}

static proa_code create(const proa_subgraph *subgraph, void *device, void **out_state,
                        proa_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void)device;
    pthread_once(&once, start);
    if (unfitness) {
        snprintf(error->message, sizeof error->message, "%s", unfitness);
        return PROA_DEVICE_ERROR;
    }
    *out_state = network_create(subgraph);
    return report(*out_state ? dnnl_success : dnnl_out_of_memory, error);
}

static void destroy(void *state) {
    network_free(state);
}

static void release(void *executable) {
    pthread_mutex_lock(&lock);
    program_free(executable);
    pthread_mutex_unlock(&lock);
}

static proa_code build(void *state, const proa_launch *launch, void **out_executable,
                       proa_error *error) {
    program *p = program_create();
    if (!p) return report(dnnl_out_of_memory, error);
    int threads = set_threads(launch->threads);
    pthread_mutex_lock(&lock);
    lower(p, state, launch->dims);
    pthread_mutex_unlock(&lock);
    set_threads(threads);
    dnnl_status_t status = p->status;
    if (status)
        release(p);
    else
        program_finish(*out_executable = p);
    return report(status, error);
}

static proa_code execute(void *executable, const proa_launch *launch, proa_error *error) {
    int threads = set_threads(launch->threads);
    dnnl_status_t status = program_run(executable, launch);
    set_threads(threads);
    return report(status, error);
}

static const proa_engine engine = {.size = sizeof engine,
                                   .name = "onednn",
                                   .needs_static_shapes = true,
                                   .claims = claims,
                                   .create = create,
                                   .destroy = destroy,
                                   .build = build,
                                   .release = release,
                                   .execute = execute};

const proa_plugin *proa_plugin_entry(const proa_host *given) {
    static const proa_engine *const engines[] = {&engine, NULL};
    static const proa_plugin plugin = {sizeof plugin, PROA_ABI, .engines = engines};
    if (host != given) host = given;
    return &plugin;
}
