/* The thread pool. */
#include "base/rehearsal.h"
#include "base/system.h"
#include "support/testing.h"

#include <fenv.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

enum { MOST_TASKS = 300 };

/* The plain fields are there for ThreadSanitizer to see any missing order between threads. */
typedef struct tally {
    int threads, depth;
    pthread_barrier_t *barrier; /* the first task waits here, if it is not NULL */
    int runs[MOST_TASKS], runs_by_seat[PROA_MAX_THREADS];
    atomic_bool seat_is_taken[PROA_MAX_THREADS], has_fault;
} tally;

static bool runs_each_task_once(int threads, int count, int depth, pthread_barrier_t *barrier);

static void count_task(void *user, int64_t index, int seat) {
    tally *t = user;
    if (seat < 0 || seat >= proa_limit(t->threads, 1, PROA_MAX_THREADS) ||
        atomic_exchange_explicit(&t->seat_is_taken[seat], true, memory_order_relaxed)) {
        t->has_fault = true;
        return;
    }
    t->runs[index]++;
    t->runs_by_seat[seat]++;
    if (t->barrier && index == 0) pthread_barrier_wait(t->barrier);
    if (t->depth && !runs_each_task_once(3, 5, t->depth - 1, NULL)) t->has_fault = true;
    atomic_store_explicit(&t->seat_is_taken[seat], false, memory_order_relaxed);
}

static bool runs_each_task_once(int threads, int count, int depth, pthread_barrier_t *barrier) {
    tally t = {threads, depth, .barrier = barrier};
    proa_parallel_for(threads, count, count_task, &t);
    for (int i = 0; i < MOST_TASKS; i++)
        if (t.runs[i] != (i < count)) return false;
    return !t.has_fault;
}

TEST(each_task_runs_once) {
    static const int thread_counts[] = {-1, 0, 1, 2, 3, 8, PROA_MAX_THREADS, PROA_MAX_THREADS + 1};
    static const int task_counts[] = {-1, 0, 1, 2, 7, 64, 65, MOST_TASKS};
    EACH_ROW (threads, thread_counts)
        EACH_ROW (tasks, task_counts)
            EXPECT(runs_each_task_once(*threads, *tasks, 0, NULL), "%d tasks on %d threads", *tasks,
                   *threads);
}

TEST(workers_turn_up_whether_spinning_or_asleep) {
    for (int round = 0; round < 20; round++) {
        assert_true(pool_threads_meet(2 + round % 4));
        if (round % 2) usleep(3000);
    }
}

TEST(calls_may_be_nested) {
    for (int round = 0; round < 10; round++) assert_true(runs_each_task_once(4, 9, 3, NULL));
}

/* All callers are inside their first call at once, so the pool has no job for some of them. */
static void *call_repeatedly(void *barrier) {
    bool succeeded = true;
    for (int round = 0; round < 50; round++)
        succeeded &= runs_each_task_once(3, 20, round % 2, round ? NULL : barrier);
    return succeeded ? barrier : NULL;
}

TEST(callers_may_outnumber_the_jobs) {
    enum { CALLERS = 24 };
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, CALLERS);
    pthread_t callers[CALLERS];
    for (int i = 0; i < CALLERS; i++)
        assert_int_equal(pthread_create(&callers[i], NULL, call_repeatedly, &barrier), 0);
    for (int i = 0; i < CALLERS; i++) {
        void *result;
        pthread_join(callers[i], &result);
        assert_non_null(result);
    }
    pthread_barrier_destroy(&barrier);
}

typedef struct division {
    pthread_barrier_t barrier; /* puts each task on a thread of its own */
    volatile float quotients[3];
} division;

static void divide(void *user, int64_t index, int seat) {
    (void)seat;
    division *d = user;
    pthread_barrier_wait(&d->barrier);
    d->quotients[index] /= 3;
}

TEST(workers_round_as_the_caller_does) {
    division d = {.quotients = {1, 1, 1}};
    pthread_barrier_init(&d.barrier, NULL, 3);
    fesetround(FE_DOWNWARD);
    proa_parallel_for(3, 3, divide, &d);
    fesetround(FE_TONEAREST);
    pthread_barrier_destroy(&d.barrier);
    for (int i = 0; i < 3; i++) assert_true(d.quotients[i] == 0x1.555554p-2f);
}

enum { NAP_MS = 20, NAP_NS = NAP_MS * 1000000 };

static void nap(void *user, int64_t index, int seat) {
    (void)index, (void)seat;
    ++*(int *)user;
    proa_sleep_ms(NAP_MS);
}

/* A nap can only be too long, so each bound is from below. */
TEST(a_rehearsal_deals_its_tasks_to_the_seats) {
    proa_rehearsal rehearsal = {0};
    int naps = 0;
    proa_current_rehearsal = &rehearsal;
    int64_t start = proa_rehearsed_now_ns();
    proa_parallel_for(4, 5, nap, &naps);
    proa_parallel_for(4, 1, nap, &naps); /* which no other thread would join */
    int64_t predicted = proa_rehearsed_now_ns() - start;
    proa_current_rehearsal = NULL;
    assert_int_equal(naps, 6);
    assert_int_equal(rehearsal.barriers, 1);
    assert_true(predicted / NAP_NS >= 3);
    assert_true(rehearsal.shared_ns / NAP_NS >= 5);
    assert_true(rehearsal.saved_ns > 2.9 * NAP_NS);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(workers_turn_up_whether_spinning_or_asleep),
        cmocka_unit_test(calls_may_be_nested),
        cmocka_unit_test(callers_may_outnumber_the_jobs),
        cmocka_unit_test(workers_round_as_the_caller_does),
        cmocka_unit_test(a_rehearsal_deals_its_tasks_to_the_seats),
        cmocka_unit_test(each_task_runs_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
