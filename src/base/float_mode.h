/* A thread's rounding mode, and whether it treats subnormal numbers as zero. */
#ifndef PROA_BASE_FLOAT_MODE_H
#define PROA_BASE_FLOAT_MODE_H

#include <stdint.h>

typedef uint64_t proa_float_mode;

#if defined(__x86_64__)
#include <xmmintrin.h>

enum { PROA_FLUSH_SUBNORMALS = 0x8040 };

static inline proa_float_mode proa_get_float_mode(void) {
    return _mm_getcsr();
}

static inline void proa_set_float_mode(proa_float_mode mode) {
    _mm_setcsr((unsigned)mode);
}
#elif defined(__aarch64__)
enum { PROA_FLUSH_SUBNORMALS = 1 << 24 };

static inline proa_float_mode proa_get_float_mode(void) {
    proa_float_mode mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

static inline void proa_set_float_mode(proa_float_mode mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}
#else
#include <fenv.h>

enum { PROA_FLUSH_SUBNORMALS = 0 };

static inline proa_float_mode proa_get_float_mode(void) {
    return (proa_float_mode)fegetround();
}

static inline void proa_set_float_mode(proa_float_mode mode) {
    fesetround((int)mode);
}
#endif

#endif
