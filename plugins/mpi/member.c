/* A thread of its own joins the job, sends a beat to every rank at each tick, and leaves. So a rank
 * may compute for as long as it likes, while one that is stopped or cut off is soon missed; and no
 * caller is ever inside one of MPI's blocking calls, from which there is no way back.
 *
 * Time is counted in ticks, so a job that is suspended as a whole loses nobody. */
#include "group.h"

#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    LONGEST_TICK_MS = 1000,
    FEWEST_TICKS = 8, /* in a timeout */
    PROBES = 32       /* that must find nothing in a row; each only moves MPI on a little */
};

/* A beat is an empty message, with one of these as its tag. */
typedef enum beat { ALIVE, LEAVING, FAILED } beat;

typedef struct peer {
    int silence; /* in ticks */
    bool has_left;
} peer;

static struct {
    group group;
    MPI_Comm beats;
    peer *peers; /* by rank */
    int tick_ms, patience;
    bool is_guest; /* the application started MPI, and will end it */

    pthread_mutex_t mutex; /* guards the rest */
    pthread_cond_t changed;
    enum { JOINING, JOINED, GONE } state;
    beat wish;
    proa_error loss;
} member = {.mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

/* ---- Between the threads ---- */

#define ANNOUNCE(change)                                                                           \
    do {                                                                                           \
        pthread_mutex_lock(&member.mutex);                                                         \
        change;                                                                                    \
        pthread_cond_broadcast(&member.changed);                                                   \
        pthread_mutex_unlock(&member.mutex);                                                       \
    } while (0)

/* The first cause is kept. Returns false. */
__attribute__((format(printf, 1, 2))) static bool lose(const char *format, ...) {
    proa_error cause = {PROA_DEVICE_ERROR};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause.message, sizeof cause.message, format, arguments);
    va_end(arguments);
    ANNOUNCE(if (!atomic_exchange(&member.group.is_lost, true)) member.loss = cause);
    return false;
}

proa_code report_loss(proa_error *error) {
    ANNOUNCE(*error = member.loss);
    return error->code;
}

bool succeeded(int status) {
    if (status == MPI_SUCCESS) return true;
    char text[MPI_MAX_ERROR_STRING] = "";
    MPI_Error_string(status, text, &(int){0});
    return lose("%s", text);
}

/* With the mutex held. Returns false if it woke early. */
static bool sleep_ms(int ms) {
    struct timespec end;
    clock_gettime(CLOCK_MONOTONIC, &end);
    int64_t ns = end.tv_nsec + ms * INT64_C(1000000);
    end = (struct timespec){end.tv_sec + ns / 1000000000, ns % 1000000000};
    return pthread_cond_clockwait(&member.changed, &member.mutex, CLOCK_MONOTONIC, &end);
}

static proa_code await_state(unsigned state, const char *verb, proa_error *error) {
    pthread_mutex_lock(&member.mutex);
    for (int ticks = 0; member.state < state && ticks < member.patience;)
        ticks += sleep_ms(member.tick_ms);
    bool is_late = member.state < state;
    pthread_mutex_unlock(&member.mutex);
    if (is_late)
        lose("not all the ranks could %s the job in %d s (PROA_JOB_TIMEOUT)", verb,
             member.group.job.timeout_s);
    return member.group.is_lost ? report_loss(error) : PROA_OK;
}

/* ---- The heartbeat ---- */

static void send_beats(beat what) {
    MPI_Request request;
    for (int rank = 0; rank < member.group.job.size; rank++)
        if (succeeded(MPI_Isend(NULL, 0, MPI_BYTE, rank, (int)what, member.beats, &request)))
            MPI_Request_free(&request);
}

static void receive_beats(void) {
    MPI_Status from;
    for (int misses = 0, has_come; misses < PROBES; misses = has_come ? 0 : misses + 1) {
        if (!succeeded(MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, member.beats, &has_come, &from)))
            return;
        if (!has_come) continue;
        MPI_Recv(NULL, 0, MPI_BYTE, from.MPI_SOURCE, from.MPI_TAG, member.beats, MPI_STATUS_IGNORE);
        member.peers[from.MPI_SOURCE] = (peer){.has_left = from.MPI_TAG == LEAVING};
        if (from.MPI_TAG == FAILED) lose("rank %d has failed", from.MPI_SOURCE);
    }
}

static void count_silences(void) {
    for (int rank = 0; rank < member.group.job.size; rank++)
        if (member.peers[rank].silence++ > member.patience)
            lose("rank %d has been silent for %d s (PROA_JOB_TIMEOUT)", rank,
                 member.group.job.timeout_s);
}

/* Returns how this rank means to end. A lost group is left untouched, or MPI would carry on with a
 * collective whose memory has gone. */
static beat keep_beating(void) {
    for (;;) {
        pthread_mutex_lock(&member.mutex);
        if (member.wish == ALIVE) sleep_ms(member.tick_ms);
        beat wish = member.wish;
        pthread_mutex_unlock(&member.mutex);
        if (member.group.is_lost) return FAILED;
        send_beats(wish);
        receive_beats();
        if (wish != ALIVE) return wish;
        count_silences();
    }
}

/* MPI may end only once every message has been received, and LEAVING is the last of each rank. */
static bool await_leavers(void) {
    for (int rank = 0; rank < member.group.job.size; rank++)
        while (!member.peers[rank].has_left && !member.group.is_lost) {
            nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
            receive_beats();
        }
    return !member.group.is_lost;
}

/* ---- Joining and leaving ---- */

/* MPI calls this when the application is about to end it. */
static int leave_first(MPI_Comm comm, int key, void *value, void *unused) {
    (void)comm, (void)key, (void)value, (void)unused;
    ANNOUNCE(member.wish = member.wish == ALIVE ? LEAVING : member.wish);
    await_state(GONE, "leave", &(proa_error){PROA_OK});
    lose("the application has ended MPI");
    await_state(GONE, "leave", &(proa_error){PROA_OK}); /* if it was late, it has now given up */
    return MPI_SUCCESS;
}

static bool start_mpi(void) {
    int is_started, has_ended, level, key;
    MPI_Initialized(&is_started);
    MPI_Finalized(&has_ended);
    if (has_ended) return lose("the application has ended MPI");
    member.is_guest = is_started;
    if (!succeeded(is_started ? MPI_Query_thread(&level)
                              : MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level)))
        return false;
    if (level != MPI_THREAD_MULTIPLE) return lose("MPI is running without MPI_THREAD_MULTIPLE");
    return !is_started ||
           (succeeded(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, leave_first, &key, NULL)) &&
            succeeded(MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL)));
}

static bool meet(group *g) {
    MPI_Comm machine;
    if (!succeeded(MPI_Comm_dup(MPI_COMM_WORLD, &g->comm)) ||
        !succeeded(MPI_Comm_set_errhandler(g->comm, MPI_ERRORS_RETURN)) ||
        !succeeded(MPI_Comm_dup(g->comm, &member.beats)) ||
        !succeeded(MPI_Comm_split_type(g->comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine)))
        return false;
    MPI_Comm_rank(g->comm, &g->job.rank);
    MPI_Comm_size(g->comm, &g->job.size);
    MPI_Comm_rank(machine, &g->job.local_rank);
    MPI_Comm_size(machine, &g->job.local_size);
    MPI_Comm_free(&machine);
    member.peers = calloc((size_t)g->job.size, sizeof(peer));
    if (!member.peers || !make_room(g)) return lose("out of memory");
    /* MPI connects two ranks when they first talk, which between ticks would take many. */
    return succeeded(MPI_Alltoall(member.peers, 1, MPI_BYTE, g->pieces, 1, MPI_BYTE, g->comm));
}

static void *take_part(void *unused) {
    if (start_mpi() && meet(&member.group)) {
        ANNOUNCE(member.state = JOINED);
        if (keep_beating() == LEAVING && await_leavers() && !member.is_guest) MPI_Finalize();
    }
    ANNOUNCE(member.state = GONE);
    return unused;
}

proa_code join_job(void *device, proa_job *job, void **out_group, proa_error *error) {
    (void)device;
    int timeout_ms = 1000 * job->timeout_s;
    member.tick_ms = timeout_ms / FEWEST_TICKS;
    if (member.tick_ms > LONGEST_TICK_MS) member.tick_ms = LONGEST_TICK_MS;
    member.patience = timeout_ms / member.tick_ms;
    member.group.job = *job;

    sigset_t all, previous;
    sigfillset(&all); /* signals belong to the application's threads */
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pthread_t thread;
    bool has_thread = !pthread_create(&thread, NULL, take_part, NULL) && !pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (!has_thread) return lose("the system refused a thread"), report_loss(error);
    if (await_state(JOINED, "join", error)) return error->code;
    *job = member.group.job;
    *out_group = &member.group;
    return PROA_OK;
}

proa_code leave_job(void *handle, bool is_together, proa_error *error) {
    (void)handle;
    ANNOUNCE(member.wish = is_together ? LEAVING : FAILED);
    return is_together ? await_state(GONE, "leave", error) : PROA_OK;
}
