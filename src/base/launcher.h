/* This process, as one of those that a launcher such as mpirun started. */
#ifndef PROA_BASE_LAUNCHER_H
#define PROA_BASE_LAUNCHER_H

#include "base/common.h"

/* How many there are, by the environment; 1 if it says nothing. */
int proa_launched_count(void);

/* The threads that one of `sharers` processes on this machine should use. */
int proa_fair_threads(int sharers);

int proa_process_id(void);

/* Has a function called when the process exits with status 0. */
void proa_after_success(void (*function)(void));

#endif
