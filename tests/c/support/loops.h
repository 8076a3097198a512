#ifndef PROA_TESTS_LOOPS_H
#define PROA_TESTS_LOOPS_H

#include "support/trial.h"

typedef enum rolling { UNROLLED, ROLLED } rolling;

/* A random nest of loops and branches that swap, grow, update and collect a few matrices. Unrolled,
 * it is the same arithmetic with no control flow, which makes it the other's oracle. */
recipe random_loops(int seed, rolling how);

#endif
