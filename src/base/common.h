/* Small things that every file needs. */
#ifndef PROA_BASE_COMMON_H
#define PROA_BASE_COMMON_H

#include <proa/proa.h>

#define PROA_COUNT(array) ((int)(sizeof(array) / sizeof(array)[0]))
#define PROA_PRINTF(text, first) __attribute__((format(printf, text, first)))

#ifdef PROA_SANITIZED /* a kernel with checks in each of its copies is very slow to compile */
#define PROA_INLINE static inline
#else
#define PROA_INLINE static inline __attribute__((always_inline))
#endif

enum { PROA_CACHE_LINE = 64 };

static inline int64_t proa_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t proa_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t proa_limit(int64_t x, int64_t low, int64_t high) {
    return proa_min(proa_max(x, low), high);
}

/* These two want a >= 0 and b > 0. */
static inline int64_t proa_ceil_div(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}

static inline int64_t proa_round_up(int64_t a, int64_t b) {
    return proa_ceil_div(a, b) * b;
}

static inline bool proa_is_float(proa_dtype dtype) {
    return dtype >= PROA_F16 && dtype <= PROA_F64;
}

#endif
