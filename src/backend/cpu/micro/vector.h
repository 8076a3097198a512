/* Vector functions that are the same for every instruction set. */
#include "backend/cpu/isa.h"

#include <string.h>

/* A loop with a small, constant count. An array of vectors stays in registers only if every loop
 * over it is unrolled. With a sanitizer's checks in every copy, that takes minutes to compile. */
#ifndef PROA_UNROLL
#ifdef PROA_SANITIZED
#define PROA_UNROLL
#elif defined(__clang__)
#define PROA_UNROLL _Pragma("clang loop unroll(full)")
#else
#define PROA_UNROLL _Pragma("GCC unroll 32")
#endif
#endif

enum { LINE = PROA_CACHE_LINE / sizeof(float) };

typedef float unaligned __attribute__((vector_size(sizeof(vector)), aligned(4), may_alias));
typedef uint32_t bits __attribute__((vector_size(sizeof(vector))));

PROA_INLINE vector splat(float x) {
    return x - (vector){0};
}

/* Two neighbours, over and over. */
PROA_INLINE vector splat_two(const float *from) {
    int64_t both;
    memcpy(&both, from, sizeof both);
    return (vector)(both + (wide_integers){0});
}

PROA_INLINE vector load(const float *from) {
    return *(const unaligned *)from;
}

PROA_INLINE void store(float *to, vector a) {
    *(unaligned *)to = a;
}

/* These two move a whole vector, or `count` lanes if that is fewer. */
PROA_INLINE vector load_up_to(const float *from, int64_t count) {
    return __builtin_expect(count >= LANES, 1) ? load(from) : load_some(from, count);
}

PROA_INLINE void store_up_to(float *to, vector a, int64_t count) {
    if (__builtin_expect(count >= LANES, 1))
        store(to, a);
    else
        store_some(to, a, count);
}

/* Stops the compiler from loading a value again for each of its uses. */
#ifdef VECTOR_REGISTER
#define KEEP_IN_REGISTER(a) __asm__("" : "+" VECTOR_REGISTER(a))
#define KEEP_IN_ORDER(a) __asm__ volatile("" : "+" VECTOR_REGISTER(a)) /* too, so few are live */
#else
#define KEEP_IN_REGISTER(a) (void)(a)
#define KEEP_IN_ORDER(a) (void)(a)
#endif

#ifndef fused_by_number
#define fused_by_number(a, b, c) fused(splat(a), b, c)
#endif

/* In these three, a NaN stays one. */
#ifndef at_least
#define at_least(x, least) larger(least, x)
#define at_most(x, most) smaller(most, x)
#endif

PROA_INLINE vector clamp(vector x, vector least, vector most) {
    return at_most(at_least(x, least), most);
}

PROA_INLINE vector choose(integers mask, vector yes, vector no) {
    return (vector)((mask & (integers)yes) | (~mask & (integers)no));
}

PROA_INLINE integers is_nan(vector x) {
    return ~(x <= __builtin_inff());
}

PROA_INLINE integers lane_numbers(void) {
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    integers lanes;
    memcpy(&lanes, numbers, sizeof lanes);
    return lanes;
}

/* The first `count` lanes of a, and then the filler. */
PROA_INLINE vector first_lanes(vector a, int64_t count, float filler) {
    return choose(lane_numbers() < (int32_t)proa_min(count, LANES), a, splat(filler));
}

/* Lane i takes the place of lane i ^ pattern. */
PROA_INLINE vector swap_lanes(vector a, int pattern) {
#ifdef __clang__
    vector moved;
    PROA_UNROLL
    for (int i = 0; i < LANES; i++) moved[i] = a[i ^ pattern];
    return moved;
#else
    return __builtin_shuffle(a, lane_numbers() ^ pattern);
#endif
}

/* The sum of each two neighbouring lanes, of a and then of b. */
PROA_INLINE vector sums_of_neighbours(vector a, vector b) {
#ifdef __clang__
    vector sums;
    PROA_UNROLL
    for (int i = 0; i < LANES; i += 2)
        sums[i / 2] = a[i] + a[i + 1], sums[(LANES + i) / 2] = b[i] + b[i + 1];
    return sums;
#else
    return __builtin_shuffle(a, b, 2 * lane_numbers()) +
           __builtin_shuffle(a, b, 2 * lane_numbers() + 1);
#endif
}

PROA_INLINE float sum_of_lanes(vector a) {
    PROA_UNROLL
    for (int bit = LANES / 2; bit; bit /= 2) a += swap_lanes(a, bit);
    return a[0];
}

/* A NaN may be lost. */
PROA_INLINE float largest_lane(vector a) {
    PROA_UNROLL
    for (int bit = LANES / 2; bit; bit /= 2) a = larger(a, swap_lanes(a, bit));
    return a[0];
}

PROA_INLINE void activate(vector *sums, int count, const proa_activation *activation) {
    if (activation->kind == PROA_ACTIVATE_CLAMP) {
        vector least = splat(activation->least), most = splat(activation->most);
        PROA_UNROLL
        for (int i = 0; i < count; i++) sums[i] = at_least(sums[i], least);
        if (activation->most == __builtin_inff()) return;
        PROA_UNROLL
        for (int i = 0; i < count; i++) sums[i] = at_most(sums[i], most);
    } else if (activation->kind == PROA_ACTIVATE_LEAKY) {
        vector slope = splat(activation->slope);
        PROA_UNROLL
        for (int i = 0; i < count; i++)
            sums[i] = choose(sums[i] > splat(0), sums[i], sums[i] * slope);
    } else if (activation->kind == PROA_ACTIVATE_GATE) {
        vector least = splat(activation->least), most = splat(activation->most);
        vector slope = splat(activation->slope), intercept = splat(activation->intercept);
        vector shift = splat(activation->shift);
        PROA_UNROLL
        for (int i = 0; i < count; i++)
            sums[i] = fused(sums[i], clamp(fused(sums[i], slope, intercept), least, most), shift);
    }
}
