#include "device/engine.h"

#include "base/system.h"
#include "graph/run.h"

#include <stdlib.h>

static const char *missing_function(const proa_engine *e) {
    if (!e->claims) return "claims";
    if (!e->create) return "create";
    if (!e->destroy) return "destroy";
    if (!e->execute) return "execute";
    if (!e->needs_static_shapes) return NULL;
    return !e->build ? "build" : !e->release ? "release" : NULL;
}

proa_code proa_engine_adopt(proa_engine *ours, const proa_engine *theirs, proa_error *error) {
    proa_adopt_table(ours, sizeof *ours, theirs, 0);
    const char *missing = missing_function(ours);
    if (!missing) return PROA_OK;
    return proa_fail(error, PROA_DEVICE_ERROR, "engine %s: its table lacks '%s'", ours->name,
                     missing);
}

/* Calls a function of the engine, and names the engine if that fails. */
#define ASK(engine, error, function, ...)                                                          \
    ((error)->message[0] = '\0',                                                                   \
     proa_accuse("engine", (engine)->name, (engine)->function(__VA_ARGS__, error), error))

/* ---- The cache ---- */

typedef struct entry {
    struct entry *next;
    void *executable;
    int threads;
    int64_t sizes[]; /* of the partition's dims */
} entry;

/* A call takes its executable out of the list, so no lock is held while an engine works. */
typedef struct instance {
    const proa_partition *partition;
    void *state;
    entry **idle; /* the most recently used first */
} instance;

static bool fits(const entry *e, const proa_partition *partition, const proa_launch *launch) {
    for (int i = 0; i < partition->size_count; i++)
        if (e->sizes[i] != proa_dim_value(launch, partition->sizes[i])) return false;
    return e->threads == launch->threads;
}

static entry *take(const instance *in, const proa_launch *launch) {
    proa_lock();
    entry **link = in->idle;
    while (*link && !fits(*link, in->partition, launch)) link = &(*link)->next;
    entry *found = *link;
    if (found) *link = found->next;
    proa_unlock();
    return found;
}

static entry *build(const instance *in, const proa_launch *launch, proa_error *error) {
    const proa_partition *partition = in->partition;
    entry *e = calloc(1, sizeof *e + (size_t)partition->size_count * sizeof(int64_t));
    if (!e) {
        proa_fail_memory(error);
        return NULL;
    }
    e->threads = launch->threads;
    for (int i = 0; i < partition->size_count; i++)
        e->sizes[i] = proa_dim_value(launch, partition->sizes[i]);
    if (!ASK(partition->engine, error, build, in->state, launch, &e->executable)) return e;
    free(e);
    return NULL;
}

static void discard(const instance *in, entry *e) {
    in->partition->engine->release(e->executable);
    free(e);
}

static void give_back(const instance *in, entry *e) {
    proa_lock();
    e->next = *in->idle;
    *in->idle = e;
    entry **link = in->idle;
    for (int i = 0; *link && i < PROA_KEPT_EXECUTABLES; i++) link = &(*link)->next;
    entry *oldest = *link;
    *link = NULL;
    proa_unlock();
    if (oldest) discard(in, oldest);
}

/* ---- The kernel ---- */

/* An executable is not free for another call until the work that it queued is done. */
static proa_code execute_static(const instance *in, const proa_launch *launch, proa_error *error) {
    entry *e = take(in, launch);
    if (!e && !(e = build(in, launch, error))) return error->code;
    proa_code code = ASK(in->partition->engine, error, execute, e->executable, launch);
    if (launch->stream) {
        proa_error spare, *fault = code ? &spare : error;
        proa_code late =
            PROA_ASK(launch->node->results[0]->type.place, fault, synchronize, launch->stream);
        if (!code) code = late;
    }
    (code || launch->run->has_failed ? discard : give_back)(in, e);
    return code;
}

static void run(const proa_launch *ours) {
    const instance *in = ours->state;
    const proa_engine *engine = in->partition->engine;
    proa_launch launch = *ours;
    launch.state = in->state;
    proa_error error;
    if (engine->needs_static_shapes ? execute_static(in, &launch, &error)
                                    : ASK(engine, &error, execute, NULL, &launch))
        proa_launch_raise(ours, &error);
}

static void destroy(void *self) {
    const instance *in = self;
    for (entry *e = *in->idle, *next; e; e = next) {
        next = e->next;
        discard(in, e);
    }
    in->partition->engine->destroy(in->state);
}

static bool prepare(proa_preparation *preparation) {
    const proa_partition *partition = preparation->node->attrs.partition;
    struct {
        instance instance;
        entry *idle;
        proa_cleanup cleanup;
    } *kept = proa_store_allocate(preparation->store, sizeof *kept);
    if (!kept) return false;
    kept->instance = (instance){partition, .idle = &kept->idle};
    if (ASK(partition->engine, preparation->error, create, &partition->subgraph,
            preparation->device, &kept->instance.state))
        return false;
    kept->cleanup = (proa_cleanup){destroy, &kept->instance, preparation->store->cleanups};
    preparation->store->cleanups = &kept->cleanup;
    preparation->state = &kept->instance;
    proa_release_constants(preparation->store->budget, partition);
    return true;
}

proa_kernel proa_engine_kernel(const proa_engine *engine) {
    return (proa_kernel){proa_op_engine.name,  PROA_LAYOUT_ROWS,   PROA_ANY_DTYPE,
                         .name = engine->name, .prepare = prepare, .run = run};
}
