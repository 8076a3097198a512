/* AVX2 with FMA and F16C. portable.h says what each function does. */
#define ISA proa_isa_avx2
#define LANES 8
#define REGISTERS 16
#define VECTOR_REGISTER "x"
#define TYPED_LOOPS proa_avx2_typed_loops

#include <immintrin.h>
#include <stdbool.h>
#include <stdint.h>

typedef float vector __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t integers __attribute__((vector_size(sizeof(vector))));
typedef int64_t wide_integers __attribute__((vector_size(sizeof(vector))));

#define fused _mm256_fmadd_ps
#define larger _mm256_max_ps
#define smaller _mm256_min_ps
#define square_root _mm256_sqrt_ps

#define HAS_ROUNDING
#define nearest_whole(a) _mm256_round_ps(a, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC)
#define whole_below(a) _mm256_round_ps(a, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC)

/* A vector to and from float16s in memory. */
#define LOAD_HALVES(from) _mm256_cvtph_ps(_mm_loadu_si128((const void *)(from)))
#define STORE_HALVES(to, a)                                                                        \
    _mm_storeu_si128((void *)(to), _mm256_cvtps_ph(a, _MM_FROUND_TO_NEAREST_INT))

/* Multiplies int16s, and adds each two neighbouring products. */
#define SUM_PAIRS(a, b) (integers) _mm256_madd_epi16((__m256i)(a), (__m256i)(b))

/* As in avx512.c, with AVX-VNNI. */
#define ADD_PAIRS add_int16_pairs
static inline integers add_int16_pairs(integers total, integers a, integers b) {
    __asm__ volatile("%{vex%} vpdpwssd %2, %1, %0" : "+x"(total) : "x"(a), "x"(b));
    return total;
}

#define ADD_QUADS add_byte_quads
#define QUAD_BIAS 0
static inline integers add_byte_quads(integers total, integers a, integers b) {
    __asm__ volatile("%{vex%} vpdpbusd %2, %1, %0" : "+x"(total) : "x"(a), "x"(b));
    return total;
}

/* Adds the SUM_PAIRS of a0 + b1 and a1 + b0, where b1 comes with its constraint. A tile needs all
 * sixteen registers, and given intrinsics, compilers spill some. */
#define ADD_CROSSED(total, a0, a1, b0, b1)                                                         \
    do {                                                                                           \
        integers left, right;                                                                      \
        __asm__ volatile("vpaddw %6, %3, %1\n\tvpaddw %5, %4, %2\n\t"                              \
                         "vpmaddwd %2, %1, %1\n\tvpaddd %1, %0, %0"                                \
                         : "+x"(total), "=&x"(left), "=&x"(right)                                  \
                         : "x"(a0), "x"(a1), "x"(b0), b1);                                         \
    } while (0)

/* Two steps of crossed.h, for two vectors. A tile needs all sixteen registers, and compilers spill
 * a sum unless they are told which to use for what. */
#define CROSS cross
static inline void cross(vector *plain, vector *crossed, const float *a, const vector b[2],
                         const vector c[2]) {
    register vector b0 __asm__("ymm10") = b[0], b1 __asm__("ymm11") = b[1];
    register vector c0 __asm__("ymm12") = c[0], c1 __asm__("ymm13") = c[1];
    __asm__ volatile("vbroadcastss %2, %%ymm14\n\t"
                     "vbroadcastss %3, %%ymm15\n\t"
                     "vfmadd231ps %4, %%ymm14, %0\n\t"
                     "vfmadd231ps %5, %%ymm15, %0\n\t"
                     "vaddps %7, %%ymm14, %%ymm14\n\t"
                     "vaddps %6, %%ymm15, %%ymm15\n\t"
                     "vfmadd231ps %%ymm15, %%ymm14, %1"
                     : "+x"(*plain), "+x"(*crossed)
                     : "m"(a[0]), "m"(a[1]), "x"(b0), "x"(b1), "x"(c0), "x"(c1)
                     : "ymm14", "ymm15");
}

static inline int true_lanes(integers mask) {
    return _mm256_movemask_ps((__m256)mask);
}

static inline void order(integers *low, integers *high, bool is_wide) {
    __m256i a = (__m256i)*low, b = (__m256i)*high;
    if (is_wide) {
        __m256i change = _mm256_cmpgt_epi64(a, b) & (a ^ b);
        *low = (integers)(a ^ change), *high = (integers)(b ^ change);
    } else {
        *low = (integers)_mm256_min_epi32(a, b), *high = (integers)_mm256_max_epi32(a, b);
    }
}

/* For each set of lanes, an order of all the lanes that has those last, as a digit for each. */
#define LANE_DIGIT(set, i)                                                                         \
    (uint32_t)(i) << 4 * ((set) >> (i)&1 ? 8 - __builtin_popcount((set) >> (i))                    \
                                         : __builtin_popcount(~(set) & ((1 << (i)) - 1)))
#define ORDER(set)                                                                                 \
    LANE_DIGIT(set, 1) | LANE_DIGIT(set, 2) | LANE_DIGIT(set, 3) | LANE_DIGIT(set, 4) |            \
        LANE_DIGIT(set, 5) | LANE_DIGIT(set, 6) | LANE_DIGIT(set, 7)
#define ORDERS_4(set) ORDER(set), ORDER((set) + 1), ORDER((set) + 2), ORDER((set) + 3)
#define ORDERS_16(set) ORDERS_4(set), ORDERS_4((set) + 4), ORDERS_4((set) + 8), ORDERS_4((set) + 12)
#define ORDERS_64(set)                                                                             \
    ORDERS_16(set), ORDERS_16((set) + 16), ORDERS_16((set) + 32), ORDERS_16((set) + 48)
static const uint32_t lane_orders[] = {ORDERS_64(0), ORDERS_64(64), ORDERS_64(128), ORDERS_64(192)};

/* The lanes in order, but with those of a set last. Only the low three bits of each count. */
static inline integers order_with_last(int set) {
    return ((int32_t)lane_orders[set] + (integers){0}) >> (integers){0, 4, 8, 12, 16, 20, 24, 28};
}

#define reordered(a, order) _mm256_permutevar8x32_ps(a, (__m256i)(order))

/* Moves the keys that are above the pivots to the end, and returns how many lanes they fill. */
#define PARTITION_VECTOR partition_vector
static inline int partition_vector(integers *keys, integers pivots, bool is_wide) {
    int above = true_lanes(is_wide ? (integers)((wide_integers)*keys > (wide_integers)pivots)
                                   : *keys > pivots);
    *keys = (integers)reordered((vector)*keys, order_with_last(above));
    return __builtin_popcount((unsigned)above);
}

static inline vector load_some(const float *from, int64_t count) {
    return _mm256_maskload_ps(from, (__m256i)((integers){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)count));
}

/* In pieces, because a masked store is very slow on AMD. */
static inline void store_some(float *to, vector a, int64_t count) {
    __m128 half = _mm256_castps256_ps128(a);
    for (; count >= 4; count -= 4, to += 4) {
        _mm_storeu_ps(to, half);
        half = _mm256_extractf128_ps(a, 1);
    }
    if (count & 2) {
        _mm_storeu_si64(to, _mm_castps_si128(half));
        half = _mm_movehl_ps(half, half);
        to += 2;
    }
    if (count & 1) _mm_store_ss(to, half);
}

#include "backend/cpu/micro/table.h"
