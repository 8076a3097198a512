/* AVX-512's vectors, which the tests also compile over SIMDe. portable.h says what each function
 * does. */
#define LANES 16
#define REGISTERS 32

#include <stdbool.h>
#include <stdint.h>

typedef float vector __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t integers __attribute__((vector_size(sizeof(vector))));
typedef int64_t wide_integers __attribute__((vector_size(sizeof(vector))));

#define fused _mm512_fmadd_ps
#define larger _mm512_max_ps
#define smaller _mm512_min_ps
#define square_root _mm512_sqrt_ps

/* SIMDe's macro needs the inner parentheses. */
#define HAS_ROUNDING
#define nearest_whole(a) _mm512_roundscale_ps(a, (_MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC))
#define whole_below(a) _mm512_roundscale_ps(a, (_MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC))

#define LOAD_HALVES(from) _mm512_cvtph_ps(_mm256_loadu_si256((const void *)(from)))
#define STORE_HALVES(to, a)                                                                        \
    _mm256_storeu_si256((void *)(to), _mm512_cvtps_ph(a, _MM_FROUND_TO_NEAREST_INT))

#define SUM_PAIRS(a, b) (integers) _mm512_madd_epi16((__m512i)(a), (__m512i)(b))

static inline int true_lanes(integers mask) {
    return _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask);
}

static inline void order(integers *low, integers *high, bool is_wide) {
    __m512i a = (__m512i)*low, b = (__m512i)*high;
    *low = (integers)(is_wide ? _mm512_min_epi64(a, b) : _mm512_min_epi32(a, b));
    *high = (integers)(is_wide ? _mm512_max_epi64(a, b) : _mm512_max_epi32(a, b));
}

#define PARTITION_VECTOR partition_vector
static inline int partition_vector(integers *keys, integers pivots, bool is_wide) {
    int above = true_lanes(is_wide ? (integers)((wide_integers)*keys > (wide_integers)pivots)
                                   : *keys > pivots);
    int count = __builtin_popcount((unsigned)above);
    __m512i first = _mm512_maskz_compress_epi32((__mmask16)~above, (__m512i)*keys);
    __m512i last = _mm512_maskz_compress_epi32((__mmask16)above, (__m512i)*keys);
    *keys = (integers)_mm512_mask_expand_epi32(first, (__mmask16)(0xFFFF0000U >> count), last);
    return count;
}

static inline vector load_some(const float *from, int64_t count) {
    return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), from);
}

static inline void store_some(float *to, vector a, int64_t count) {
    _mm512_mask_storeu_ps(to, (__mmask16)((1U << count) - 1), a);
}
