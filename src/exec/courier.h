/* The thread that makes the host's collectives, in order, while a run goes on computing. A process
 * has one, since only one run at a time may have collectives. */
#ifndef PROA_EXEC_COURIER_H
#define PROA_EXEC_COURIER_H

#include "graph/op.h"

/* Queues a launch of a collective's kernel. If the system refuses a thread, it runs now. */
void proa_courier_send(const proa_kernel *kernel, const proa_launch *launch);

/* A ticket stands for all that has been sent so far. */
int64_t proa_courier_ticket(void);
void proa_courier_wait(int64_t ticket);

#endif
