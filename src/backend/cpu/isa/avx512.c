/* AVX-512F. portable.h says what each function does. */
#define ISA proa_isa_avx512
#define LANES 16
#define REGISTERS 32

#include <immintrin.h>
#include <stdint.h>

typedef float vector __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t integers __attribute__((vector_size(sizeof(vector))));

#define fused _mm512_fmadd_ps
#define larger _mm512_max_ps
#define smaller _mm512_min_ps
#define square_root _mm512_sqrt_ps

#define LOAD_HALVES(from) _mm512_cvtph_ps(_mm256_loadu_si256((const void *)(from)))
#define STORE_HALVES(to, a)                                                                        \
    _mm256_storeu_si256((void *)(to), _mm512_cvtps_ph(a, _MM_FROUND_TO_NEAREST_INT))

static inline int true_lanes(integers mask) {
    return _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask);
}

static inline vector load_some(const float *from, int64_t count) {
    return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), from);
}

static inline void store_some(float *to, vector a, int64_t count) {
    _mm512_mask_storeu_ps(to, (__mmask16)((1U << count) - 1), a);
}

#include "backend/cpu/micro/table.h"
