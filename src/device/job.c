/* A library of collectives trusts every rank to make the same call; if one does not, it hangs or
 * gives wrong numbers. So each collective starts with a roll call, in which every rank says in a
 * line of text what it is about to do. Failing and leaving are such things too. All the ranks see
 * the same lines, and so reach the same verdict. */
#include "device/job.h"

#include "base/fnv.h"
#include "base/launcher.h"
#include "base/system.h"
#include "device/plugins.h"
#include "ops/collectives.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_TIMEOUT_S = 120, LONGEST_TIMEOUT_S = 1000000 };

typedef struct intent {
    char text[88];
    uint64_t cause; /* the hash of a failure's message */
} intent;

static const intent failing = {"an error"}, leaving = {"its end"};

typedef struct group {
    proa_collectives table;
    void *handle;
    char device[sizeof((proa_device){0}.name)];
    struct group *next;
} group;

static struct {
    proa_job facts; /* its size is 0 until it is joined */
    int process;
    group host; /* the devices' follow it */
    intent *roll;
    proa_error fault; /* that ended it */
    bool is_cut_off;  /* so that not even a fault can be shared */
    atomic_bool is_busy;
} job;

/* ---- Calling the tables ---- */

/* Ends the job here, and has the other ranks find that out. */
static proa_code give_up(const group *g, proa_code code, proa_error *error) {
    if (!code) return PROA_OK;
    proa_accuse("collectives", g->table.name, code, error);
    job.fault = *error;
    job.is_cut_off = true;
    if (job.host.table.leave) job.host.table.leave(job.host.handle, false, &(proa_error){PROA_OK});
    return error->code;
}

#define ASK(g, error, function, ...)                                                               \
    ((error)->message[0] = '\0', give_up(g, (g)->table.function(__VA_ARGS__, error), error))

/* What only moves is bytes to a table. */
static proa_exchange simplified(proa_exchange x) {
    if (proa_combines(x.collective)) return x;
    x.count *= proa_dtype_size(x.dtype);
    x.dtype = PROA_U8;
    return x;
}

proa_code proa_exchange_unchecked(const proa_exchange *exchange, proa_error *error) {
    proa_exchange x = simplified(*exchange);
    return x.count ? job.host.table.exchange(job.host.handle, NULL, &x, error) : PROA_OK;
}

static proa_code exchange_on(const group *g, void *stream, proa_exchange x, proa_error *error) {
    x = simplified(x);
    return x.count ? ASK(g, error, exchange, g->handle, stream, &x) : PROA_OK;
}

static proa_code adopt(group *g, const proa_collectives *table, proa_error *error) {
    proa_adopt_table(&g->table, sizeof g->table, table, 0);
    if (g->table.name && g->table.join && g->table.exchange) return PROA_OK;
    return proa_fail(error, PROA_DEVICE_ERROR,
                     "a table of collectives lacks its name, 'join' or 'exchange'");
}

/* A device joins at its first collective, so loading a model waits for no other rank. */
static proa_code find_group(const proa_device *device, group **out_group, proa_error *error) {
    group *last = &job.host;
    for (; (*out_group = last->next); last = last->next)
        if (strcmp(last->next->device, device->name) == 0) return PROA_OK;
    group *g = calloc(1, sizeof *g);
    if (!g) return give_up(&job.host, proa_fail_memory(error), error);
    proa_job facts = job.facts;
    proa_code code = give_up(&job.host, adopt(g, device->driver.collectives, error), error);
    if (!code) code = ASK(g, error, join, device->context, &facts, &g->handle);
    memcpy(g->device, device->name, sizeof g->device);
    if (code)
        free(g);
    else
        *out_group = last->next = g;
    return code;
}

/* ---- The roll call ---- */

static bool says(int rank, const intent *what) {
    return memcmp(job.roll[rank].text, what->text, sizeof what->text) == 0;
}

static proa_code share_cause(int rank, const proa_error *cause, proa_error *error) {
    proa_error text = {PROA_OK};
    if (cause) proa_append(&text, "%s", cause->message);
    proa_exchange x = {PROA_BROADCAST, PROA_U8, sizeof text, &text, &text, .root = rank};
    PROA_TRY(exchange_on(&job.host, NULL, x, error));
    return proa_fail(error, PROA_DEVICE_ERROR, "rank %d failed: %s", rank, text.message);
}

/* `cause` is NULL unless this rank is failing. */
static proa_code call_roll(const intent *mine, const proa_error *cause, proa_error *error) {
    if (job.fault.code) return (*error = job.fault).code;
    intent line = *mine;
    if (cause) line.cause = proa_fnv(0, cause->message, strlen(cause->message));
    proa_exchange x = {PROA_ALL_GATHER, PROA_U8, sizeof line, &line, job.roll};
    PROA_TRY(exchange_on(&job.host, NULL, x, error));
    int size = job.facts.size, other = 0, failed = 0;
    while (other < size && says(other, mine)) other++;
    if (other == size) return PROA_OK;
    while (failed < size && !says(failed, &failing)) failed++;
    if (failed < size)
        share_cause(failed, cause, error);
    else
        proa_fail(error, PROA_DEVICE_ERROR,
                  "the ranks are out of step: rank %d has come to %s, and rank %d to %s",
                  job.facts.rank, mine->text, other, job.roll[other].text);
    return (job.fault = *error).code;
}

/* `device` is NULL for the host. */
static proa_code make_collective(const proa_device *device, void *stream, const proa_exchange *x,
                                 proa_error *error) {
    static const char *const combinings[] = {"sum", "max", "min", "prod"};
    intent mine = {""};
    snprintf(mine.text, sizeof mine.text, "%s of %zu %s (%s, root %d, on %.16s)",
             proa_collective_ops[x->collective].name, x->count, proa_dtype_name(x->dtype),
             combinings[x->combining], x->root, device ? device->driver.name : "the host");
    PROA_TRY(call_roll(&mine, NULL, error));
    group *g = &job.host;
    if (device) PROA_TRY(find_group(device, &g, error));
    return exchange_on(g, stream, *x, error);
}

/* ---- Joining and leaving ---- */

typedef struct search {
    const proa_collectives *found;
    proa_error faults;
} search;

static bool look(void *user, const char *path, const proa_plugin *plugin, const proa_error *fault) {
    (void)path;
    search *s = user;
    if (!plugin) proa_append(&s->faults, "; a plug-in does not load: %s", fault->message);
    return (s->found = plugin ? plugin->collectives : NULL);
}

static proa_code read_timeout(int *out_seconds, proa_error *error) {
    const char *text = proa_environment("PROA_JOB_TIMEOUT");
    char *end = "";
    long seconds = text ? strtol(text, &end, 10) : DEFAULT_TIMEOUT_S;
    if (*end || seconds < 1 || seconds > LONGEST_TIMEOUT_S)
        return proa_fail(error, PROA_BAD_ARGUMENT,
                         "PROA_JOB_TIMEOUT must be whole seconds from 1 to %d, not '%s'",
                         LONGEST_TIMEOUT_S, text);
    *out_seconds = (int)seconds;
    return PROA_OK;
}

static proa_code meet_others(proa_job *facts, int launched, proa_error *error) {
    search s = {0};
    PROA_TRY(read_timeout(&facts->timeout_s, error));
    PROA_TRY(proa_each_plugin(&(proa_plugin){0}, "mpi", look, &s, error));
    if (!s.found)
        return proa_fail(error, PROA_DEVICE_ERROR,
                         "this process is one of %d ranks, but there is no MPI plug-in; install "
                         "libopenmpi-dev and build proa again%s",
                         launched, s.faults.message);
    PROA_TRY(adopt(&job.host, s.found, error));
    if (!(job.roll = calloc((size_t)launched, sizeof *job.roll))) return proa_fail_memory(error);
    error->message[0] = '\0';
    PROA_TRY(proa_accuse("collectives", job.host.table.name,
                         job.host.table.join(NULL, facts, &job.host.handle, error), error));
    if (facts->size == launched) return PROA_OK;
    return proa_fail(error, PROA_DEVICE_ERROR,
                     "%d ranks were started, but %s finds %d; use the mpirun of the MPI that proa "
                     "was built with",
                     launched, job.host.table.name, facts->size);
}

static void leave_at_exit(void) {
    proa_code ignored = proa_job_leave(NULL); /* the launcher reports a rank that did not */
    (void)ignored;
}

static void join(void) {
    proa_job facts = {.size = 1, .local_size = 1};
    int launched = proa_launched_count();
    if (launched > 1 && meet_others(&facts, launched, &job.fault)) return;
    if (launched > 1) proa_after_success(leave_at_exit);
    facts.threads = proa_fair_threads(facts.local_size);
    job.process = proa_process_id();
    job.facts = facts;
}

proa_code proa_job_join(proa_job *out_job, proa_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    error = PROA_ERROR_OR_SPARE(error);
    pthread_once(&once, join);
    *out_job = job.facts;
    if (!job.facts.size) return (*error = job.fault).code;
    if (job.facts.size == 1 || job.process == proa_process_id()) return PROA_OK;
    return proa_fail(error, PROA_BAD_ARGUMENT, "the child of a fork is not a rank of the job");
}

/* ---- Turns ---- */

proa_code proa_job_begin_run(proa_error *error) {
    proa_job facts;
    PROA_TRY(proa_job_join(&facts, error));
    if (facts.size == 1 || !atomic_exchange(&job.is_busy, true)) return PROA_OK;
    return proa_fail(error, PROA_BAD_ARGUMENT,
                     "another thread is making collectives, and their order would be left to luck");
}

proa_code proa_job_end_run(proa_code code, proa_error *error) {
    if (job.facts.size == 1) return code;
    for (const group *g = job.host.next; g && !job.fault.code; g = g->next)
        if (g->table.verify && ASK(g, error, verify, g->handle)) code = error->code;
    if (code) call_roll(&failing, error, &(proa_error){PROA_OK});
    job.is_busy = false;
    return code;
}

void proa_job_fail(const proa_error *cause) {
    proa_error error;
    if (proa_job_begin_run(&error)) return;
    error = *cause;
    proa_job_end_run(PROA_DEVICE_ERROR, &error);
}

static bool is_like_mine(int rank) {
    return memcmp(&job.roll[rank], &job.roll[job.facts.rank], sizeof(intent)) == 0;
}

/* By the last roll, each cause is told by the first rank that had it. If none was failing they were
 * out of step, and rank 0 tells of that. */
static void tell_if_first(const proa_error *cause, void (*tell)(const char *message)) {
    int rank = job.facts.rank, failures = 0, alike = 0, earlier = 0;
    for (int other = 0; other < job.facts.size; other++) {
        failures += says(other, &failing);
        alike += is_like_mine(other);
        earlier += other < rank && is_like_mine(other);
    }
    if (failures ? earlier || !says(rank, &failing) : rank > 0) return;
    proa_error text = *cause;
    if (failures && alike < job.facts.size) proa_wrap(&text, "rank %d", rank);
    tell(text.message);
}

void proa_job_tell(const proa_error *cause, void (*tell)(const char *message)) {
    proa_job_fail(cause);
    if (job.facts.size < 2 || job.is_cut_off || job.process != proa_process_id()) {
        tell(cause->message);
        return;
    }
    tell_if_first(cause, tell);
    int32_t nothing = 0;
    exchange_on(&job.host, NULL, (proa_exchange){PROA_ALL_REDUCE, PROA_I32, 1, &nothing, &nothing},
                &(proa_error){PROA_OK});
    if (job.fault.code) job.is_cut_off = true; /* the others may be gone by the next time */
}

static proa_code exchange_on_host(const proa_exchange *x, proa_error *error) {
    PROA_TRY(proa_check_exchange(x, job.facts.size, error));
    if (x->count && (!x->from || !x->to))
        return proa_fail(error, PROA_BAD_ARGUMENT, "the collective's data is NULL");
    if (job.facts.size > 1) return make_collective(NULL, NULL, x, error);
    if (x->count) memmove(x->to, x->from, x->count * proa_dtype_size(x->dtype));
    return PROA_OK;
}

proa_code proa_job_exchange(const proa_exchange *exchange, proa_error *error) {
    error = PROA_ERROR_OR_SPARE(error);
    PROA_TRY(proa_job_begin_run(error));
    return proa_job_end_run(exchange_on_host(exchange, error), error);
}

static proa_code leave_together(proa_error *error) {
    PROA_TRY(call_roll(&leaving, NULL, error));
    for (const group *g = job.host.next; g; g = g->next)
        if (g->table.leave) PROA_TRY(ASK(g, error, leave, g->handle, true));
    if (job.host.table.leave) PROA_TRY(ASK(&job.host, error, leave, job.host.handle, true));
    proa_fail(&job.fault, PROA_BAD_ARGUMENT, "this process has left the job");
    job.is_cut_off = true;
    return PROA_OK;
}

proa_code proa_job_leave(proa_error *error) {
    error = PROA_ERROR_OR_SPARE(error);
    if (job.facts.size < 2) return PROA_OK;
    PROA_TRY(proa_job_begin_run(error));
    return proa_job_end_run(leave_together(error), error);
}

/* ---- The kernel ---- */

bool proa_has_collective(const proa_device *device, const proa_node *node) {
    proa_collectives table;
    proa_exchange x = proa_exchange_of(node);
    return proa_adopt_table(&table, sizeof table, device->driver.collectives, 0) &&
           (!proa_combines(x.collective) || table.dtypes & PROA_DTYPE(x.dtype));
}

static void run_collective(const proa_launch *launch) {
    proa_exchange x = proa_exchange_of(launch->node);
    x.count =
        (size_t)proa_min(proa_array_count(launch->operands), proa_array_count(launch->results));
    x.from = launch->operands->data;
    x.to = launch->results->data;
    const proa_device *place = launch->node->results[0]->type.place;
    proa_error error;
    proa_code code = PROA_OK;
    if (job.facts.size > 1)
        code =
            make_collective(place->driver.collectives ? place : NULL, launch->stream, &x, &error);
    else if (x.count && x.to != x.from)
        code = PROA_ASK(place, &error, copy, launch->stream, PROA_WITHIN_DEVICE, x.to, x.from,
                        x.count * proa_dtype_size(x.dtype));
    if (code) proa_launch_raise(launch, &error);
}

const proa_kernel proa_collective_kernel = {.name = "collective", .run = run_collective};
