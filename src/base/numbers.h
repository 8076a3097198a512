/* Reading and writing an element of any real dtype. Given a constant dtype, each of these compiles
 * to a plain load or store. */
#ifndef PROA_BASE_NUMBERS_H
#define PROA_BASE_NUMBERS_H

#include "base/common.h"

#include <math.h>
#include <string.h>

/* X(dtype, type, least, most, the caller's own arguments...) */
#define PROA_INTEGER_DTYPES(X, ...)                                                                \
    X(PROA_BOOL, uint8_t, 0, 1, __VA_ARGS__)                                                       \
    X(PROA_I8, int8_t, INT8_MIN, INT8_MAX, __VA_ARGS__)                                            \
    X(PROA_I16, int16_t, INT16_MIN, INT16_MAX, __VA_ARGS__)                                        \
    X(PROA_I32, int32_t, INT32_MIN, INT32_MAX, __VA_ARGS__)                                        \
    X(PROA_I64, int64_t, INT64_MIN, INT64_MAX, __VA_ARGS__)                                        \
    X(PROA_U8, uint8_t, 0, UINT8_MAX, __VA_ARGS__)                                                 \
    X(PROA_U16, uint16_t, 0, UINT16_MAX, __VA_ARGS__)                                              \
    X(PROA_U32, uint32_t, 0, UINT32_MAX, __VA_ARGS__)                                              \
    X(PROA_U64, uint64_t, 0, UINT64_MAX, __VA_ARGS__)

/* The floats that arithmetic is done in. */
#define PROA_FLOAT_DTYPES(X, ...)                                                                  \
    X(PROA_F32, float, -INFINITY, INFINITY, __VA_ARGS__)                                           \
    X(PROA_F64, double, -INFINITY, INFINITY, __VA_ARGS__)

static inline bool proa_is_real(proa_dtype dtype) {
    return dtype <= PROA_F64;
}

static inline bool proa_is_complex(proa_dtype dtype) {
    return dtype == PROA_C64 || dtype == PROA_C128;
}

/* The dtype of a complex number's parts; any other is its own. An element is aligned as a part. */
static inline proa_dtype proa_part_dtype(proa_dtype dtype) {
    return dtype == PROA_C64 ? PROA_F32 : dtype == PROA_C128 ? PROA_F64 : dtype;
}

static inline proa_dtype proa_complex_dtype(proa_dtype dtype) {
    return proa_part_dtype(dtype) == PROA_F64 ? PROA_C128 : PROA_C64;
}

static inline bool proa_is_index(proa_dtype dtype) {
    return dtype == PROA_I32 || dtype == PROA_I64;
}

static inline bool proa_is_half(proa_dtype dtype) {
    return dtype == PROA_F16 || dtype == PROA_BF16;
}

/* ---- 16-bit floats. Narrowing rounds to the nearest, and a tie to even. ---- */

PROA_INLINE uint32_t proa_bits_of(float x) {
    uint32_t word;
    memcpy(&word, &x, sizeof word);
    return word;
}

PROA_INLINE float proa_float_of(uint32_t word) {
    float x;
    memcpy(&x, &word, sizeof x);
    return x;
}

/* Without a branch, which would keep a loop from being vectorised. */
PROA_INLINE uint32_t proa_pick_bits(bool condition, uint32_t yes, uint32_t no) {
    return no ^ ((yes ^ no) & -(uint32_t)condition);
}

PROA_INLINE float proa_widen_f16(uint32_t half) {
    uint32_t size = half & 0x7FFF;
    uint32_t normal = (size << 13) + proa_pick_bits(size >= 0x7C00, 0x70000000, 0x38000000);
    uint32_t subnormal = proa_bits_of((float)(int32_t)size * 0x1p-24f);
    return proa_float_of((half & 0x8000) << 16 | proa_pick_bits(size < 0x400, subnormal, normal));
}

PROA_INLINE uint16_t proa_narrow_f16(float x) {
    uint32_t word = proa_bits_of(x), size = word & 0x7FFFFFFF;
    uint32_t normal = (size - 0x38000000 + 0xFFF + (size >> 13 & 1)) >> 13;
    uint32_t subnormal = proa_bits_of(proa_float_of(size) + 0.5f) - 0x3F000000; /* the sum rounds */
    uint32_t finite = proa_pick_bits(size < 0x38800000, subnormal, normal);
    uint32_t other = proa_pick_bits(size > 0x7F800000, 0x7E00, 0x7C00);
    return (uint16_t)((word >> 16 & 0x8000) | proa_pick_bits(size < 0x47800000, finite, other));
}

PROA_INLINE uint16_t proa_narrow_bf16(float x) {
    uint32_t word = proa_bits_of(x), rounded = word + 0x7FFF + (word >> 16 & 1);
    bool is_nan = (word & 0x7FFFFFFF) > 0x7F800000;
    return (uint16_t)(proa_pick_bits(is_nan, word | 0x400000, rounded) >> 16);
}

/* Truncates, and makes an inexact result odd, so that it can be rounded again with no harm. */
PROA_INLINE float proa_round_to_odd(double x) {
    float nearest = (float)x;
    return proa_float_of((proa_bits_of(nearest) - (fabs((double)nearest) > fabs(x))) |
                         (nearest != x));
}

/* ---- Elements ---- */

#define PROA_READ_CASE(dtype, type, least, most, as)                                               \
    case dtype: return (as)((const type *)data)[index];

/* Of a bool or an integer. A uint64 keeps its bits. */
PROA_INLINE int64_t proa_integer_at(proa_dtype dtype, const void *data, int64_t index) {
    switch (dtype) {
        PROA_INTEGER_DTYPES(PROA_READ_CASE, int64_t)
    default: return 0;
    }
}

PROA_INLINE float proa_float_at(proa_dtype dtype, const void *data, int64_t index) {
    switch (dtype) {
        PROA_INTEGER_DTYPES(PROA_READ_CASE, float)
        PROA_FLOAT_DTYPES(PROA_READ_CASE, float)
    case PROA_F16: return proa_widen_f16(((const uint16_t *)data)[index]);
    case PROA_BF16: return proa_float_of((uint32_t)((const uint16_t *)data)[index] << 16);
    default: return 0;
    }
}

PROA_INLINE double proa_real_at(proa_dtype dtype, const void *data, int64_t index) {
    switch (dtype) {
        PROA_INTEGER_DTYPES(PROA_READ_CASE, double)
    case PROA_F64: return ((const double *)data)[index];
    default: return proa_float_at(dtype, data, index);
    }
}

/* Into a bool, or into an integer, which wraps around. */
PROA_INLINE void proa_set_integer(proa_dtype dtype, void *data, int64_t index, int64_t number) {
    if (dtype == PROA_BOOL) number = number != 0;
    switch (dtype) {
#define PROA_WRAP_CASE(dtype, type, ...)                                                           \
    case dtype: ((type *)data)[index] = (type)number; break;
        PROA_INTEGER_DTYPES(PROA_WRAP_CASE, )
    default: break;
    }
}

#define PROA_SATURATE_CASE(dtype, type, least, most, real)                                         \
    case dtype:                                                                                    \
        ((type *)data)[index] = isnan(number)             ? 0                                      \
                                : number <= (real)(least) ? (least)                                \
                                : number >= (real)(most)  ? (most)                                 \
                                                          : (type)number;                           \
        break;

/* In these two an integer is truncated and saturates, and NaN is 0. */
PROA_INLINE void proa_set_float(proa_dtype dtype, void *data, int64_t index, float number) {
    if (dtype == PROA_BOOL) number = number != 0;
    switch (dtype) {
        PROA_INTEGER_DTYPES(PROA_SATURATE_CASE, float)
    case PROA_F16: ((uint16_t *)data)[index] = proa_narrow_f16(number); break;
    case PROA_BF16: ((uint16_t *)data)[index] = proa_narrow_bf16(number); break;
    case PROA_F32: ((float *)data)[index] = number; break;
    case PROA_F64: ((double *)data)[index] = number; break;
    default: break;
    }
}

PROA_INLINE void proa_set_real(proa_dtype dtype, void *data, int64_t index, double number) {
    if (dtype == PROA_BOOL) number = number != 0;
    switch (dtype) {
        PROA_INTEGER_DTYPES(PROA_SATURATE_CASE, double)
    case PROA_F32: ((float *)data)[index] = (float)number; break;
    case PROA_F64: ((double *)data)[index] = number; break;
    default: proa_set_float(dtype, data, index, proa_round_to_odd(number)); break;
    }
}

#endif
