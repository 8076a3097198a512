#include "base/rehearsal.h"

#include "base/system.h"

/* Each thread takes its seat, and later leaves it, by writing to a line that they all share. */
enum { BARRIER_NS = 1000, SEAT_NS = 100 };

_Thread_local proa_rehearsal *proa_current_rehearsal;

/* Returns when the last thread would be done. A task runs in the seat that the pool would start it
 * in, and its time goes to the thread with the least, as they steal from each other. */
static int64_t deal_tasks(int seats, int64_t count, proa_task *task, void *user) {
    int64_t loads[PROA_MAX_THREADS] = {0}, longest = 0;
    for (int64_t index = 0; index < count; index++) {
        int64_t *least = loads;
        for (int i = 1; i < seats; i++) least = loads[i] < *least ? loads + i : least;
        int64_t start = proa_now_ns();
        task(user, index, (int)(index * seats / count));
        *least += proa_now_ns() - start;
        longest = proa_max(longest, *least);
    }
    return longest;
}

void proa_rehearse_loop(int seats, int64_t count, proa_task *task, void *user) {
    proa_rehearsal *r = proa_current_rehearsal;
    bool is_nested = r->is_in_loop;
    r->is_in_loop = true;
    int64_t start = proa_now_ns(), longest = deal_tasks(seats, count, task, user);
    if (is_nested) return; /* it is part of a task, and the other cores are busy */
    int64_t spent = proa_now_ns() - start;
    r->is_in_loop = false;
    r->barriers++;
    r->shared_ns += spent;
    r->saved_ns += spent - (longest + BARRIER_NS + (int64_t)SEAT_NS * seats);
}

int64_t proa_rehearsed_now_ns(void) {
    return proa_now_ns() - (proa_current_rehearsal ? proa_current_rehearsal->saved_ns : 0);
}
