/* Rounding and the elementary functions. The polynomials are minimax fits. An error in units means
 * units in the last place, and infinities, NaNs and zeros behave as in C. */

#include <float.h>
#include <math.h>

typedef double doubles __attribute__((vector_size(LANES * sizeof(double))));

#define TO_DOUBLES(a) __builtin_convertvector(a, doubles)
#define TO_FLOATS(a) __builtin_convertvector(a, vector)

/* Adding and then subtracting this rounds a double to a whole number. */
#define DOUBLE_ROUNDER 0x1.8p52

/* The coefficients go from the highest power down. */
#define POLYNOMIAL(x, ...)                                                                         \
    polynomial(x, (const float[]){__VA_ARGS__}, PROA_COUNT(((const float[]){__VA_ARGS__})))

/* Two terms at a time, since a chain of half the length is what sets the speed. */
PROA_INLINE vector polynomial(vector x, const float *coefficients, int count) {
    const float *c = coefficients;
    vector sum = splat(c[0]);
    if (count % 2 == 0) sum = fused(sum, x, splat(c[1]));
    PROA_UNROLL
    for (int i = 2 - count % 2; i < count; i += 2)
        sum = fused(sum, x * x, fused(splat(c[i]), x, splat(c[i + 1])));
    return sum;
}

/* The steps of a function form one long chain, which fills the CPU's queue while its pipes wait. So
 * the commonest ones work in place on `count` vectors, which take each step side by side. */
enum { ABREAST = 4 };
#define EACH_ABREAST(v)                                                                            \
    PROA_UNROLL                                                                                    \
    for (int v = 0; v < count; v++)

PROA_INLINE void load_abreast(const float *from, vector x[ABREAST]) {
    PROA_UNROLL
    for (int v = 0; v < ABREAST; v++) x[v] = load(from + v * LANES);
}

PROA_INLINE void store_abreast(float *to, const vector x[ABREAST]) {
    PROA_UNROLL
    for (int v = 0; v < ABREAST; v++) store(to + v * LANES, x[v]);
}

PROA_INLINE void polynomials(const vector *x, int count, const float *coefficients, int terms,
                             vector *sums) {
    EACH_ABREAST (v) sums[v] = splat(coefficients[0]);
    PROA_UNROLL
    for (int i = 1; i < terms; i++) {
        EACH_ABREAST (v) {
            sums[v] = fused(sums[v], x[v], splat(coefficients[i]));
            KEEP_IN_ORDER(sums[v]);
        }
    }
}

PROA_INLINE vector magnitude(vector x) {
    return (vector)((bits)x & 0x7FFFFFFFU);
}

PROA_INLINE vector with_sign(vector x, vector sign) {
    bits sign_bit = (bits)splat(-0.0f);
    KEEP_IN_REGISTER(sign_bit); /* clang 14 mixes up the operands of a masked vpternlog of memory */
    return (vector)(((bits)x & ~sign_bit) | ((bits)sign & sign_bit));
}

PROA_INLINE vector one_where(integers mask) {
    return (vector)(mask & (integers)splat(1));
}

/* These two pass on a NaN in either. */
PROA_INLINE vector maximum(vector x, vector y) {
    return choose(is_nan(x), x, larger(x, y));
}

PROA_INLINE vector minimum(vector x, vector y) {
    return choose(is_nan(x), x, smaller(x, y));
}

/* ---- Rounding ---- */

#ifndef HAS_ROUNDING
PROA_INLINE vector nearest_whole(vector x) {
    vector rounder = with_sign(splat(0x1p23f), x);
    return with_sign(choose(magnitude(x) < 0x1p23f, (x + rounder) - rounder, x), x);
}

PROA_INLINE vector whole_below(vector x) {
    vector nearest = nearest_whole(x);
    return nearest - one_where(nearest > x);
}
#endif

/* ---- Exponentials ---- */

/* e^x as 2^n * (1 + rest). */
typedef struct exponential {
    integers n;
    vector rest;
} exponential;

/* e^r, for |r| <= ln(2) / 2. The first terms alone are (e^r - 1 - r) / r^2. */
static const float exp_series[] = {
    0.0013940653f, 0.008366403f, 0.041666403f, 0.16666545f, 0.5f, 1, 1};
enum { EXPM1_TERMS = PROA_COUNT(exp_series) - 2 };

PROA_INLINE vector small_expm1(vector r) {
    return fused(polynomial(r, exp_series, EXPM1_TERMS), r * r, r);
}

/* x - n ln 2 */
PROA_INLINE vector less_twos(vector x, vector n) {
    return fused(n, splat(2.12194440e-4f), fused(n, splat(-0.693359375f), x));
}

PROA_INLINE exponential split_exp(vector x) {
    const vector rounder = splat(0x1.8p23f); /* leaves a whole number in the low bits */
    vector shifted = fused(x, splat(1.44269504f), rounder);
    return (exponential){(integers)((bits)shifted - (bits)rounder),
                         small_expm1(less_twos(x, shifted - rounder))};
}

/* For n up to 127. It is 0 for -127. */
PROA_INLINE vector power_of_two(integers n) {
    return (vector)(((bits)n + 127) << 23);
}

/* In two steps, so that the result may be subnormal or infinite. */
PROA_INLINE vector join_exp(exponential e) {
    vector half = power_of_two(e.n >> 1);
    return fused(e.rest, half, half) * power_of_two(e.n - (e.n >> 1));
}

/* Within 2 units. */
PROA_INLINE vector exp_of(vector x) {
    return join_exp(split_exp(clamp(x, splat(-105), splat(90))));
}

/* Turns each x from -88 to 89 into a small r, and gives e^x / e^r. That is a power of two, but 0
 * below about -87.7 and infinite above 88.4. */
PROA_INLINE void take_out_twos(vector *x, int count, vector *twos) {
    const vector rounder = splat(0x1.8p23f + 127); /* leaves an exponent in the low bits */
    EACH_ABREAST (v) twos[v] = fused(x[v], splat(1.44269504f), rounder);
    EACH_ABREAST (v) x[v] = less_twos(x[v], twos[v] - rounder);
    EACH_ABREAST (v) twos[v] = (vector)((bits)twos[v] << 23);
}

/* The same, but x becomes e^r. The product of the two is within 2 units. */
PROA_INLINE void factor_exps(vector *x, int count, vector *twos) {
    vector r[ABREAST];
    EACH_ABREAST (v) r[v] = x[v];
    take_out_twos(r, count, twos);
    polynomials(r, count, exp_series, PROA_COUNT(exp_series), x);
}

PROA_INLINE void exps_of_negatives(vector *x, int count) {
    vector twos[ABREAST];
    EACH_ABREAST (v) x[v] = larger(splat(-88), x[v]);
    factor_exps(x, count, twos);
    EACH_ABREAST (v) x[v] *= twos[v];
}

/* For x <= 88. */
PROA_INLINE vector expm1_of_modest(vector x) {
    exponential e = split_exp(larger(splat(-30), x));
    vector scale = power_of_two(e.n);
    return fused(e.rest, scale, scale - 1);
}

/* Within 2 units. */
PROA_INLINE vector expm1_of(vector x) {
    return with_sign(choose(x > 30, exp_of(x), expm1_of_modest(x)), x);
}

/* x times the sigmoid of its gate, within 3 units. */
PROA_INLINE void gate_by_sigmoids(vector *x, vector *gates, int count) {
    vector twos[ABREAST];
    EACH_ABREAST (v) gates[v] = -clamp(gates[v], splat(-89), splat(88));
    factor_exps(gates, count, twos);
    EACH_ABREAST (v) x[v] /= fused(gates[v], twos[v], splat(1));
}

PROA_INLINE void sigmoids(vector *x, int count) {
    vector gates[ABREAST];
    EACH_ABREAST (v) gates[v] = x[v], x[v] = splat(1);
    gate_by_sigmoids(x, gates, count);
}

PROA_INLINE void swishes(vector *x, int count) {
    vector gates[ABREAST];
    EACH_ABREAST (v) gates[v] = x[v];
    gate_by_sigmoids(x, gates, count);
}

/* Within 3 units. */
PROA_INLINE void tanhs(vector *x, int count) {
    vector r[ABREAST], twos[ABREAST], e[ABREAST]; /* e^(-2 |x|) - 1 */
    EACH_ABREAST (v) r[v] = larger(splat(-30), magnitude(x[v]) * -2);
    take_out_twos(r, count, twos);
    polynomials(r, count, exp_series, EXPM1_TERMS, e);
    EACH_ABREAST (v) e[v] = fused(fused(e[v], r[v] * r[v], r[v]), twos[v], twos[v] - 1);
    EACH_ABREAST (v) x[v] = with_sign(e[v] / (e[v] + 2), x[v]);
}

/* erf(x) rounds to 1 beyond this. */
#define ERF_LIMIT 3.92f

/* erf(x) / x is a quotient of these in x * x, which has fewer steps than an exponential. */
static const float erf_top[] = {2.0500877e-06f, 0.00028488346f, 0.0037656366f,
                                0.052748784f,   0.19040689f,    1.1283791f};
static const float erf_bottom[] = {3.8091755e-05f, 0.0011625407f, 0.014969256f,
                                   0.11410929f,    0.50207645f,   1};

/* Within 6 units. */
PROA_INLINE vector erf_of(vector x) {
    vector size = magnitude(x) * polynomial(x * x, erf_top, PROA_COUNT(erf_top)) /
                  polynomial(x * x, erf_bottom, PROA_COUNT(erf_bottom));
    return with_sign(choose(magnitude(x) > ERF_LIMIT, splat(1), smaller(splat(1), size)), x);
}

/* Both GELUs are within 3e-7 * |x|. The normal distribution's tail is the fourth power of a
 * polynomial, which needs no division. */
PROA_INLINE void gelus(vector *x, int count) {
    /* Fitted so that the tail is also within a thousandth of itself as far as 4. */
    static const float root[] = {
        1.08106569e-07f, -5.15692909e-06f, 6.99494485e-05f, -0.000347005727f, 4.15530267e-05f,
        0.00371065014f,  0.00470137224f,   -0.0502133667f,  -0.167732134f,    0.840896368f};
    const float end_of_tail = 5.55f;
    vector sizes[ABREAST], sums[ABREAST];
    EACH_ABREAST (v) sizes[v] = magnitude(x[v]);
    polynomials(sizes, count, root, PROA_COUNT(root), sums);
    EACH_ABREAST (v) {
        integers is_near = (integers)sizes[v] < (integers)splat(end_of_tail);
        vector square = (vector)(is_near & (integers)(sums[v] * sums[v]));
        x[v] *= magnitude(fused(-square, square, one_where(~((integers)x[v] >> 31))));
    }
}

/* The same with a shorter polynomial, which ends at 0. Within 4e-5. */
PROA_INLINE void rough_gelus(vector *x, int count) {
    static const float root[] = {-0.0005759697f, 0.003558772f, 0.006318867f,
                                 -0.05175305f,   -0.1673066f,  0.8408774f};
    vector sizes[ABREAST], sums[ABREAST];
    EACH_ABREAST (v) sizes[v] = smaller(magnitude(x[v]), splat(4.637023f));
    polynomials(sizes, count, root, PROA_COUNT(root), sums);
    EACH_ABREAST (v) {
        vector square = sums[v] * sums[v];
        x[v] = fused(-(square * sizes[v]), square, larger(splat(0), x[v]));
    }
}

PROA_INLINE void gelus_by_tanh(vector *x, int count) {
    const float slope = (float)(M_2_SQRTPI * M_SQRT2);
    vector gates[ABREAST];
    EACH_ABREAST (v) gates[v] = x[v] * POLYNOMIAL(x[v] * x[v], slope * 0.044715f, slope);
    gate_by_sigmoids(x, gates, count);
}

/* ---- Logarithms and powers ---- */

/* A positive, finite x as 2^n * (1 + the result), the last factor being near 1. */
PROA_INLINE vector split_log(vector x, vector *out_n) {
    integers is_subnormal = x < FLT_MIN;
    bits normal = (bits)choose(is_subnormal, x * 0x1p23f, x);
    integers n = (integers)(normal - (bits)splat((float)M_SQRT1_2)) >> 23;
    *out_n = TO_FLOATS(n - (is_subnormal & 23));
    return (vector)(normal - ((bits)n << 23)) - 1;
}

/* Within 2 units. */
PROA_INLINE vector log_of(vector x) {
    vector n, f = split_log(x, &n);
    vector p = POLYNOMIAL(f, -0.078628555f, 0.12884045f, -0.13128579f, 0.1418083f, -0.16624546f,
                          0.20002304f, -0.2500081f, 0.33333316f, -0.5f);
    vector small = fused(p, f * f, n * -2.12194440e-4f) + f;
    vector y = choose(x < INFINITY, fused(n, splat(0.693359375f), small), x);
    return choose(x <= 0, choose(x < 0, splat(NAN), splat(-INFINITY)), y);
}

/* Within 2 units. The quotient makes up for what the sum lost. */
PROA_INLINE vector log1p_of(vector x) {
    vector sum = x + 1, lost = (x - (sum - 1)) / sum;
    return with_sign(log_of(sum) + choose(is_nan(lost), splat(0), lost), x);
}

/* Within 3 units, or 0 where it would be subnormal. */
PROA_INLINE vector softplus(vector x) {
    vector small = -magnitude(x);
    exps_of_negatives(&small, 1);
    return larger(x, splat(0)) + log1p_of(small);
}

/* Within 2 units. The logarithm is a double, since its error is multiplied by y. */
PROA_INLINE vector power(vector x, vector y) {
    vector n, size = magnitude(x);
    doubles f = TO_DOUBLES(split_log(size, &n)), s = f / (f + 2), s2 = s * s;
    doubles series = (((s2 * (2. / 11) + 2. / 9) * s2 + 2. / 7) * s2 + 2. / 5) * s2 + 2. / 3;
    doubles twos = ((series * s2 + 2) * s * M_LOG2E + TO_DOUBLES(n)) * TO_DOUBLES(y);
    doubles whole = (twos + DOUBLE_ROUNDER) - DOUBLE_ROUNDER;
    vector exponent = smaller(larger(TO_FLOATS(whole), splat(-160)), splat(160));
    vector rest = smaller(larger(TO_FLOATS((twos - whole) * M_LN2), splat(-1)), splat(1));
    vector result =
        join_exp((exponential){__builtin_convertvector(exponent, integers), small_expm1(rest)});

    result = choose(size == 0, choose(y > 0, size, splat(INFINITY)), result);
    integers is_whole = nearest_whole(y) == y;
    integers is_odd = is_whole & (nearest_whole(y * 0.5f) * 2 != y);
    result = choose(is_odd, with_sign(result, x), result);
    result = choose((x < 0) & ~is_whole, splat(NAN), result);
    integers is_plain = (size < INFINITY) & (magnitude(y) < INFINITY) & (y != 0);
    if (true_lanes(~is_plain))
        for (int i = 0; i < LANES; i++)
            result[i] = is_plain[i] ? result[i] : (float)pow((double)x[i], (double)y[i]);
    return result;
}

/* ---- Waves ---- */

/* Within 3 units, or 2e-16 * |x| if that is more. */
PROA_INLINE vector wave(vector x, bool is_cosine) {
    double phase = is_cosine ? 0.5 : 0;
    doubles n = (TO_DOUBLES(x) * M_1_PI + phase + DOUBLE_ROUNDER) - DOUBLE_ROUNDER;
    vector r = TO_FLOATS(TO_DOUBLES(x) - (n - phase) * M_PI);
    vector p = POLYNOMIAL(r * r, 2.6105959e-06f, -0.00019811995f, 0.008333103f, -0.16666661f);
    vector y = with_sign(fused(p, r * r * r, r), r);
    y = (vector)((bits)y ^ (bits)(TO_FLOATS(n) + 0x1.8p23f) << 31); /* an odd n turns it over */
    integers is_far = magnitude(x) > 0x1p23f;
    if (true_lanes(is_far))
        for (int i = 0; i < LANES; i++)
            y[i] = !is_far[i] ? y[i] : is_cosine ? cosf(x[i]) : sinf(x[i]);
    return y;
}
