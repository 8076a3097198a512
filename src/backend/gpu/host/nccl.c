/* NCCL waits for ever on a rank that is gone, and so does whatever waits on its stream. So a
 * watchdog joins for the caller, and then abandons the communicator if NCCL reports a fault or its
 * queue stands still. That frees the stream, and `verify` then fails the run. */
#include "backend/gpu/host/nccl.h"

#include "backend/gpu/host/cuda_api.h"
#include "backend/gpu/host/driver.h"
#include "backend/gpu/host/nccl_api.h"
#include "backend/gpu/host/stream.h"
#include "backend/gpu/host/toolkits.h"
#include "base/system.h"
#include "base/thread.h"
#include "device/job.h"
#include "ops/collectives.h"

#include <stdatomic.h>

enum { TICK_MS = 50, TIMED_OUT = -1 };

typedef struct nccl_api {
    PROA_NCCL_FUNCTIONS(PROA_OWN_MEMBER)
    PROA_NCCL_DRIVER_FUNCTIONS(PROA_OWN_MEMBER)
} nccl_api;

#define PROA_TABLE nccl_api

static nccl_api nccl;

/* A rank has one GPU. */
static struct {
    proa_chip *chip;
    proa_job job;
    proa_nccl_id id;
    void *communicator;
    _Atomic enum { JOINING, JOINED, LEAVING, GONE } state;
    atomic_int status; /* the first that was not success */
    atomic_int_fast64_t queued, done;
} member;

static void note(int status) {
    atomic_compare_exchange_strong(&member.status, &(int){0}, status);
}

static proa_code verify(void *group, proa_error *error) {
    (void)group;
    if (member.status == TIMED_OUT)
        return proa_fail(error, PROA_DEVICE_ERROR,
                         "the other GPUs have not answered for %d s (PROA_JOB_TIMEOUT)",
                         member.job.timeout_s);
    return member.status ? proa_fail(error, PROA_DEVICE_ERROR, "%s", nccl.describe(member.status))
                         : PROA_OK;
}

/* Sleeps for a tick, and counts it. */
static void tick(int *ticks) {
    proa_sleep_ms(TICK_MS);
    if (++*ticks > member.job.timeout_s * (1000 / TICK_MS)) note(TIMED_OUT);
}

/* ---- The watchdog ---- */

static void watch(void *stream, void *unused) {
    (void)stream, (void)unused;
    note(nccl.join(&member.communicator, member.job.size, member.id, member.job.rank));
    if (member.status) return;
    member.state = JOINED;
    int64_t seen = 0;
    for (int ticks = 0, status = 0; member.state == JOINED && !member.status; tick(&ticks)) {
        if (member.done != seen || member.done == member.queued) ticks = 0;
        seen = member.done;
        note(nccl.get_status(member.communicator, &status));
        note(status);
    }
    proa_sleep_ms(TICK_MS); /* a call that began before the fault has now ended, or is stuck */
    note((member.status ? nccl.abandon : nccl.leave)(member.communicator));
    member.state = GONE;
}

static void *start_watching(void *unused) {
    member.chip->vendor->lend(member.chip, NULL, watch, NULL);
    return unused;
}

/* ---- The table ---- */

static proa_code open_nccl(int release, proa_error *error) {
    static const proa_symbol symbols[] = {PROA_NCCL_FUNCTIONS(PROA_OWN_SYMBOL){NULL}};
    const char *given = proa_environment("PROA_NCCL");
    if (given) return proa_library_load(given, symbols, &nccl, error);
    if (proa_open_nvidia((proa_nvidia_library){"nccl", 2, release, "nccl"}, symbols, &nccl))
        return PROA_OK;
    return proa_fail(error, PROA_DEVICE_ERROR, "there is no libnccl.so.2 that loads");
}

static proa_code open_libraries(const proa_chip *chip, proa_error *error) {
    static const proa_symbol symbols[] = {PROA_NCCL_DRIVER_FUNCTIONS(PROA_OWN_SYMBOL){NULL}};
    if (open_nccl(chip->release, error))
        return proa_append(error, "; install NCCL, or name its library in PROA_NCCL");
    return proa_library_load("libcuda.so.1", symbols, &nccl, error);
}

static proa_code join(void *device, proa_job *job, void **out_group, proa_error *error) {
    if (member.chip)
        return proa_fail(error, PROA_BAD_ARGUMENT, "a rank's collectives must all be on one GPU");
    PROA_TRY(open_libraries(proa_chip_of(device), error));
    member.chip = proa_chip_of(device);
    member.job = *job;
    *out_group = &member;
    if (!job->rank) note(nccl.make_id(&member.id));
    PROA_TRY(verify(NULL, error));
    proa_exchange id = {PROA_BROADCAST, PROA_U8, sizeof member.id, &member.id, &member.id};
    PROA_TRY(proa_exchange_unchecked(&id, error));
    if (!proa_start_thread(start_watching, "proa nccl")) return proa_fail_memory(error);
    for (int ticks = 0; member.state == JOINING && !member.status;) tick(&ticks);
    if (!verify(NULL, error)) return PROA_OK;
    return proa_append(error, "; each rank needs a GPU of its own, as with 'cuda:local'");
}

static proa_code leave(void *group, bool is_together, proa_error *error) {
    (void)is_together;
    member.state = LEAVING;
    for (int ticks = 0; member.state != GONE && !member.status;) tick(&ticks);
    return verify(group, error);
}

static void count_done(void *unused) {
    (void)unused;
    member.done++;
}

typedef struct request {
    const proa_exchange *exchange;
    int driver_status;
} request;

static void queue(void *stream, void *user) {
#define ROW(ours, theirs, value) [ours] = (value),
    static const int dtypes[] = {PROA_NCCL_DTYPES(ROW)}, combinings[] = {PROA_NCCL_COMBININGS(ROW)};
    request *r = user;
    const proa_exchange *x = r->exchange;
    int dtype = dtypes[x->dtype], how = combinings[x->combining];
    void *all = member.communicator;
    member.queued++;
    if (x->collective == PROA_ALL_GATHER)
        note(nccl.all_gather(x->from, x->to, x->count, dtype, all, stream));
    else if (x->collective == PROA_BROADCAST)
        note(nccl.broadcast(x->from, x->to, x->count, dtype, x->root, all, stream));
    else
        note((x->collective == PROA_ALL_REDUCE ? nccl.all_reduce : nccl.reduce_scatter)(
            x->from, x->to, x->count, dtype, how, all, stream));
    r->driver_status = nccl.call_back(stream, (void *)count_done, NULL);
}

static proa_code exchange(void *group, void *stream, const proa_exchange *x, proa_error *error) {
    request r = {x};
    PROA_TRY(verify(group, error));
    PROA_TRY(
        PROA_VENDOR(member.chip, error, "queueing", lend, proa_stream_queue(stream), queue, &r));
    PROA_TRY(proa_vendor_status(member.chip, r.driver_status, "queueing", error));
    return verify(group, error);
}

const proa_collectives proa_nccl = {.size = sizeof proa_nccl,
                                    .name = "nccl",
                                    .dtypes = PROA_COMBINED_DTYPES,
                                    .join = join,
                                    .leave = leave,
                                    .exchange = exchange,
                                    .verify = verify};
