/* The C library's allocator, files and threads, made to fail on cue. A program that links this has
 * them replaced for every library in it. It needs glibc. */
#ifndef PROA_TESTS_FAULTS_SYSTEM_H
#define PROA_TESTS_FAULTS_SYSTEM_H

#include <stdbool.h>
#include <stdint.h>

typedef enum resource { MEMORY, FILES, THREADS, RESOURCE_COUNT } resource;

/* If it is set, each call asks it whether to fail, with ENOMEM, EIO or EAGAIN. */
extern bool (*_Atomic should_fail)(resource needed);

/* What the process holds now. */
typedef struct holdings {
    int64_t heap;   /* in blocks, or under a sanitizer in bytes */
    int64_t mapped; /* in pages */
    int descriptors, threads;
} holdings;

holdings current_holdings(void);
void expect_holdings(holdings wanted);

#endif
