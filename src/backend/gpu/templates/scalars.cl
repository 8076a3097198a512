/* What ops/terms.h and the expressions of graph/primitives.def expect of C's library. */

#define PROA_TERM FUNCTION
#if HAS_FLOAT64
typedef f64 proa_wide;
#else
typedef f32 proa_wide;
#endif

#undef clamp
#undef lgamma_r
#undef UINT64_MAX
#undef M_PI
#undef M_SQRT2
#undef M_SQRT1_2
#undef M_2_SQRTPI
#define int64_t i64
#define uint64_t u64
#define UINT64_MAX (~(u64)0)
#define __builtin_popcountll(x) (int)COUNT_ONES(x)
#define __builtin_clzll(x) (int)LEADING_ZEROS(x)
#define lgamma_r(x, sign) lgamma(x)

/* Each step's function has its own `real`. */
typedef proa_wide real;
#define M_PI (real)3.14159265358979323846
#define M_SQRT2 (real)1.41421356237309504880
#define M_SQRT1_2 (real)0.70710678118654752440
#define M_2_SQRTPI (real)1.12837916709551257390

#define SATURATE(x, type, least, most)                                                             \
    (isnan(x)             ? (type)0                                                                \
     : x <= (real)(least) ? (type)(least)                                                          \
     : x >= (real)(most)  ? (type)(most)                                                           \
                          : (type)x)

FUNCTION f32 widen_float16(u16 bits) {
    f32 x;
    WIDEN_HALF(x, bits);
    return x;
}

FUNCTION u16 narrow_float16(f32 x) {
    u16 bits;
    NARROW_HALF(bits, x);
    return bits;
}

FUNCTION f32 widen_bfloat16(u16 bits) {
    return FLOAT_OF((u32)bits << 16);
}

FUNCTION u16 narrow_bfloat16(f32 x) {
    u32 word = BITS_OF(x);
    return (u16)((isnan(x) ? word | 0x400000 : word + 0x7FFF + (word >> 16 & 1)) >> 16);
}

/* Truncates, and makes an inexact result odd, so that it can be rounded again with no harm. */
FUNCTION f32 round_to_odd(proa_wide x) {
    f32 nearest = (f32)x;
    return FLOAT_OF((BITS_OF(nearest) - (fabs((proa_wide)nearest) > fabs(x))) | (nearest != x));
}
