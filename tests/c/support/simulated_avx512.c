/* The library's own AVX-512 source, over SIMDe's intrinsics, so that any machine can run it. */
#define SIMDE_ENABLE_NATIVE_ALIASES
#define simde_math_roundevenf rintf /* its own stand-in turns -0.5 into +0 */
#include <simde/x86/avx512.h>
#include <simde/x86/f16c.h>
#include <string.h>

/* NOLINTBEGIN(bugprone-reserved-identifier): what older releases of SIMDe lack */
#define __mmask16 simde__mmask16
#ifndef _MM_FROUND_NO_EXC
#define _MM_FROUND_NO_EXC SIMDE_MM_FROUND_NO_EXC
#endif

#ifndef _mm512_maskz_loadu_ps
static __m512 _mm512_maskz_loadu_ps(__mmask16 mask, const float *from) {
    float lanes[16] = {0};
    for (int i = 0; i < 16; i++)
        if (mask >> i & 1) memcpy(lanes + i, from + i, sizeof(float));
    return _mm512_loadu_ps(lanes);
}
#endif

#ifndef _mm512_mask_storeu_ps
static void _mm512_mask_storeu_ps(float *to, __mmask16 mask, __m512 a) {
    for (int i = 0; i < 16; i++)
        if (mask >> i & 1) memcpy(to + i, (const float *)&a + i, sizeof(float));
}
#endif

#ifndef _mm512_mask_expand_epi32
static __m512i _mm512_mask_expand_epi32(__m512i others, __mmask16 mask, __m512i a) {
    for (size_t i = 0, next = 0; i < 16; i++)
        if (mask >> i & 1) memcpy((char *)&others + 4 * i, (const char *)&a + 4 * next++, 4);
    return others;
}
#endif

#ifndef _mm512_cvtph_ps
static __m512 _mm512_cvtph_ps(__m256i a) {
    __m256 parts[] = {_mm256_cvtph_ps(_mm256_extracti128_si256(a, 0)),
                      _mm256_cvtph_ps(_mm256_extracti128_si256(a, 1))};
    return _mm512_loadu_ps(parts);
}
#endif

#ifndef _mm512_cvtps_ph
static __m256i _mm512_cvtps_ph(__m512 a, int rounding) {
    __m256 parts[2];
    _mm512_storeu_ps(parts, a);
    return _mm256_set_m128i(_mm256_cvtps_ph(parts[1], rounding),
                            _mm256_cvtps_ph(parts[0], rounding));
}
#endif

#undef _mm512_madd_epi16 /* or has with the wrong arguments */
#define _mm512_madd_epi16 simde_mm512_madd_epi16
/* NOLINTEND(bugprone-reserved-identifier) */

#define PROA_UNROLL /* which would take minutes to compile */
#define ISA simulated_avx512
#define ADD_PAIRS(total, a, b)                                                                     \
    (integers) _mm512_dpwssd_epi32((__m512i)(total), (__m512i)(a), (__m512i)(b))
#define ADD_QUADS(total, a, b)                                                                     \
    (integers) _mm512_dpbusd_epi32((__m512i)(total), (__m512i)(a), (__m512i)(b))
#define QUAD_BIAS 0

#include "backend/cpu/isa/avx512.h"

#include "backend/cpu/micro/table.h"
