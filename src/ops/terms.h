/* What the expressions in graph/primitives.def are made of. This is also the text of part of each
 * GPU kernel, so it must be C, C++ and OpenCL C at once. Whoever includes it defines PROA_TERM,
 * which starts a function, and proa_wide, the widest float. */
#ifndef PROA_OPS_TERMS_H
#define PROA_OPS_TERMS_H

#define AT_LEAST(x, least) ((x) < (least) ? (least) : (x))
#define clamp(x, least, most) (AT_LEAST(x, least) > (most) ? (most) : AT_LEAST(x, least))

PROA_TERM proa_wide floor_remainder(proa_wide x, proa_wide y) {
    proa_wide rest = fmod(x, y);
    return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

PROA_TERM proa_wide rounded(proa_wide x, bool is_single) {
    return is_single ? (float)x : x;
}

/* As in Python. It differs from floor(x / y) where that quotient rounds up to a whole number.
 * Paddle and NumPy round each step to the dtype, which shows in a large quotient. */
PROA_TERM proa_wide floor_divide(proa_wide x, proa_wide y, bool is_single) {
    if (y == 0) return x / y;
    proa_wide rest = fmod(x, y);
    proa_wide quotient = rounded(rounded(x - rest, is_single) / y, is_single);
    quotient = rounded(quotient - (rest != 0 && (rest < 0) != (y < 0)), is_single);
    if (quotient == 0) return copysign((proa_wide)0, x / y);
    return floor(quotient) + (quotient - floor(quotient) > 0.5);
}

/* Winitzki's estimate, and then Halley's method. */
PROA_TERM proa_wide inverse_erf(proa_wide x) {
    proa_wide size = fabs(x);
    if (!(size < 1)) return size == 1 ? x * INFINITY : NAN;
    proa_wide gap = log1p(-size * size), middle = 2 / (M_PI * 0.147) + gap / 2;
    proa_wide y = sqrt(fmax((proa_wide)0, sqrt(middle * middle - gap / 0.147) - middle));
    for (int i = 0; i < 4; i++) {
        proa_wide error = size < 0.5 ? erf(y) - size : (1 - size) - erfc(y);
        y -= error / (M_2_SQRTPI * exp(-y * y) + y * error);
    }
    return copysign(y, x);
}

PROA_TERM uint64_t integer_power(uint64_t base, uint64_t exponent) {
    uint64_t power = 1;
    for (; exponent; exponent >>= 1, base *= base)
        if (exponent & 1) power *= base;
    return power;
}

PROA_TERM bool is_negative(int64_t x) {
    return x < 0;
}

#define WRAP(a, operation, b) ((uint64_t)(a)operation(uint64_t)(b))
#define NEGATIVE(a) (IS_SIGNED && is_negative((int64_t)(a)))
#define MAGNITUDE(a) (WRAP(a, ^, WRAP(0, -, NEGATIVE(a))) + NEGATIVE(a)) /* with no branch */
#define SHIFTS_OUT(a) ((uint64_t)(a) >= 8 * sizeof(a))
#define BITS(a) ((uint64_t)(a)&UINT64_MAX >> (64 - 8 * sizeof(a)))
#define OPPOSES(a, b) ((a) != 0 && NEGATIVE(a) != NEGATIVE(b))
/* The least integer over -1 would trap. */
#define IS_MINUS_ONE(a) (NEGATIVE(a) && MAGNITUDE(a) == 1)
#define QUOTIENT(a, b) (IS_MINUS_ONE(b) ? WRAP(0, -, a) : (uint64_t)((a) / (b)))
#define REST(a, b) (IS_MINUS_ONE(b) ? 0 : (a) % (b))

#endif
