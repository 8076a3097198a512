/* AVX2 with FMA. portable.h says what each function does. */
#define ISA proa_isa_avx2
#define LANES 8
#define REGISTERS 16

#include <immintrin.h>
#include <stdint.h>

typedef float vector __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t integers __attribute__((vector_size(sizeof(vector))));

#define fused _mm256_fmadd_ps
#define larger _mm256_max_ps
#define smaller _mm256_min_ps
#define square_root _mm256_sqrt_ps

/* A vector to and from float16s in memory. Every CPU with AVX2 has these. */
#define LOAD_HALVES(from) _mm256_cvtph_ps(_mm_loadu_si128((const void *)(from)))
#define STORE_HALVES(to, a)                                                                        \
    _mm_storeu_si128((void *)(to), _mm256_cvtps_ph(a, _MM_FROUND_TO_NEAREST_INT))

/* Multiplies int16s, and adds each product to its neighbour. */
#define MULTIPLY_PAIRS(a, b) ((integers)_mm256_madd_epi16((__m256i)(a), (__m256i)(b)))

static inline int true_lanes(integers mask) {
    return _mm256_movemask_ps((__m256)mask);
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
