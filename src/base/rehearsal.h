/* Parallel loops that one thread does alone, while it works out how long many would have taken. */
#ifndef PROA_BASE_REHEARSAL_H
#define PROA_BASE_REHEARSAL_H

#include "base/common.h"

typedef struct proa_rehearsal {
    int64_t barriers;
    int64_t shared_ns, saved_ns; /* the loops' time, and how much of it the threads would save */
    bool is_in_loop;
} proa_rehearsal;

/* While a thread has one, its parallel loops are rehearsed. */
extern _Thread_local proa_rehearsal *proa_current_rehearsal;

void proa_rehearse_loop(int seats, int64_t count, proa_task *task, void *user);

/* proa_now_ns, less what a rehearsal has saved. */
int64_t proa_rehearsed_now_ns(void);

#endif
