/* A clock that never goes back. */
#ifndef PROA_BASE_CLOCK_H
#define PROA_BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

static inline int64_t proa_now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline double proa_now_seconds(void) {
    return (double)proa_now_ns() / 1e9;
}

#endif
