/* The process's one thread pool.
 *
 * A caller posts its job with a bit for each free seat, and starts on it at once. A worker that
 * takes a seat is counted, and the caller waits for those workers alone, so a job never depends on
 * a worker turning up. Each seat starts with a run of tasks of its own, which keeps a thread on the
 * same part of a tensor from layer to layer, and then steals from the others. */
#include "base/common.h"
#include "base/float_mode.h"
#include "base/rehearsal.h"
#include "base/system.h"
#include "base/thread.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>

enum {
    JOB_COUNT = 16,   /* a caller that finds them all in use works alone */
    SPIN_NS = 300000, /* long enough to bridge the gap between layers */
    SPINS_PER_YIELD = 64
};

typedef struct lane {
    _Alignas(PROA_CACHE_LINE) atomic_int_fast64_t next;
    int64_t end;
} lane;

typedef struct job {
    _Alignas(PROA_CACHE_LINE) atomic_uint_fast64_t free_seats;
    atomic_int workers_done;
    atomic_bool in_use;
    proa_task *task;
    void *user;
    int seats;
    proa_float_mode float_mode; /* the caller's, so that no bit depends on who runs a task */
    lane lanes[PROA_MAX_THREADS];
} job;

static struct {
    job jobs[JOB_COUNT];
    atomic_int workers, sleepers, spinners;
    pthread_mutex_t mutex;
    pthread_cond_t job_posted;
} pool = {.mutex = PTHREAD_MUTEX_INITIALIZER, .job_posted = PTHREAD_COND_INITIALIZER};

/* Waits a moment. Now and then it lets another thread have the CPU, and returns true. */
static bool spin(unsigned count) {
#if defined(__x86_64__)
    _mm_pause();
#endif
    if (count % SPINS_PER_YIELD) return false;
    sched_yield();
    return true;
}

static void run_tasks(job *j, int seat) {
    for (int i = 0; i < j->seats; i++) {
        lane *l = &j->lanes[(seat + i) % j->seats];
        if (l->next >= l->end) continue; /* reading leaves the line shared among the thieves */
        for (int64_t index; (index = l->next++) < l->end;) j->task(j->user, index, seat);
    }
}

static job *find_job(void) {
    for (job *j = pool.jobs; j < pool.jobs + JOB_COUNT; j++)
        if (j->free_seats) return j;
    return NULL;
}

static job *wait_for_job(void) {
    job *j;
    pool.spinners++;
    int64_t deadline = proa_now_ns() + SPIN_NS;
    for (unsigned count = 1; !(j = find_job()); count++)
        if (spin(count) && proa_now_ns() > deadline) break;
    pool.spinners--;
    if (j) return j;

    pthread_mutex_lock(&pool.mutex);
    pool.sleepers++;
    if (!find_job()) pthread_cond_wait(&pool.job_posted, &pool.mutex);
    pool.sleepers--;
    pthread_mutex_unlock(&pool.mutex);
    return NULL;
}

/* Returns 0, the caller's seat, if none is free. */
static int take_seat(job *j, int favourite) {
    for (uint_fast64_t seats = j->free_seats; seats;) {
        int seat = seats >> favourite & 1 ? favourite : __builtin_ctzll(seats);
        if (atomic_compare_exchange_weak(&j->free_seats, &seats, seats & ~(UINT64_C(1) << seat)))
            return seat;
    }
    return 0;
}

static void *work(void *unused) {
    for (int last_seat = 1;;) {
        job *j = wait_for_job();
        int seat = j ? take_seat(j, last_seat) : 0;
        if (!seat) continue;
        last_seat = seat;
        proa_set_float_mode(j->float_mode);
        run_tasks(j, seat);
        j->workers_done++;
    }
    return unused;
}

/* The child of a fork has none of the workers. Jobs that were in use stay so, and are skipped. */
static void forget_workers(void) {
    for (job *j = pool.jobs; j < pool.jobs + JOB_COUNT; j++) j->free_seats = 0;
    pool.workers = pool.sleepers = pool.spinners = 0;
    pthread_mutex_init(&pool.mutex, NULL);
    pthread_cond_init(&pool.job_posted, NULL);
}

static void watch_for_forks(void) {
    pthread_atfork(NULL, NULL, forget_workers);
}

/* If the system refuses a thread, the ones there are do the work. */
static void hire_workers(int count) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_for_forks);
    pthread_mutex_lock(&pool.mutex);
    while (pool.workers < count && proa_start_thread(work, "proa")) pool.workers++;
    pthread_mutex_unlock(&pool.mutex);
}

static void wake_workers(int count) {
    if (count <= 0 || !pool.sleepers) return;
    pthread_mutex_lock(&pool.mutex);
    while (count--) pthread_cond_signal(&pool.job_posted);
    pthread_mutex_unlock(&pool.mutex);
}

static job *claim_job(void) {
    for (job *j = pool.jobs; j < pool.jobs + JOB_COUNT; j++)
        if (!atomic_exchange(&j->in_use, true)) return j;
    return NULL;
}

void proa_parallel_for(int threads, int64_t count, proa_task *task, void *user) {
    int seats = (int)proa_min(proa_min(threads, PROA_MAX_THREADS), count);
    if (seats > 1 && proa_current_rehearsal) {
        proa_rehearse_loop(seats, count, task, user);
        return;
    }
    job *j = seats > 1 ? claim_job() : NULL;
    if (!j) {
        for (int64_t index = 0; index < count; index++) task(user, index, 0);
        return;
    }
    if (pool.workers < seats - 1) hire_workers(seats - 1);

    j->task = task;
    j->user = user;
    j->seats = seats;
    j->float_mode = proa_get_float_mode();
    int64_t begin = 0;
    for (int seat = 0; seat < seats; seat++) {
        atomic_store_explicit(&j->lanes[seat].next, begin, memory_order_relaxed);
        j->lanes[seat].end = begin += count / seats + (seat < count % seats);
    }
    atomic_store_explicit(&j->workers_done, 0, memory_order_relaxed);
    j->free_seats = (UINT64_MAX >> (64 - seats)) & ~UINT64_C(1);
    wake_workers(seats - 1 - pool.spinners);

    run_tasks(j, 0);
    int seated = seats - 1 - __builtin_popcountll(atomic_exchange(&j->free_seats, 0));
    for (unsigned spins = 1; j->workers_done < seated; spins++) spin(spins);
    j->in_use = false;
}
