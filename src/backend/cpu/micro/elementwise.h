/* The primitives, casts and copying. */

PROA_INLINE vector apply(proa_primitive primitive, vector x, vector y, vector alpha, vector beta) {
    switch (primitive) {
    case PROA_ADD: return x + y;
    case PROA_SUBTRACT: return x - y;
    case PROA_MULTIPLY: return x * y;
    case PROA_DIVIDE: return x / y;
    case PROA_AFFINE: return fused(x, alpha, beta);
    case PROA_CLAMP: return clamp(x, alpha, beta);
    case PROA_SQRT: return square_root(x);
    case PROA_MINIMUM: return minimum(x, y);
    case PROA_MAXIMUM: return maximum(x, y);
    case PROA_PRELU: return choose(x > 0, x, x * y);
    case PROA_POWER: return power(x, y);
    case PROA_NEGATE: return -x;
    case PROA_ABS: return magnitude(x);
    case PROA_SIGN: return choose(is_nan(x), x, one_where(x > 0) - one_where(x < 0));
    case PROA_FLOOR: return whole_below(x);
    case PROA_CEIL: return -whole_below(-x);
    case PROA_ROUND: return nearest_whole(x);
    case PROA_TRUNC: return with_sign(whole_below(magnitude(x)), x);
    case PROA_EXP: return exp_of(x);
    case PROA_EXPM1: return expm1_of(x);
    case PROA_LOG: return log_of(x);
    case PROA_LOG1P: return log1p_of(x);
    case PROA_SIN: return wave(x, false);
    case PROA_COS: return wave(x, true);
    case PROA_ERF: return erf_of(x);
    case PROA_SOFTPLUS: return softplus(x);
    case PROA_HARDSWISH:
        return x * clamp(fused(x, splat(1.0f / 6), splat(0.5f)), splat(0), splat(1));
    case PROA_CLAMP_GRAD: return (vector)((x > alpha) & (x < beta) & (integers)y);
    case PROA_HARDSWISH_GRAD: {
        vector slope = choose(x >= 3, splat(1), fused(x, splat(1.0f / 3), splat(0.5f)));
        return choose(x <= -3, splat(0), y * slope);
    }
    default: break;
    }
    return x;
}

PROA_INLINE void apply_to_all(proa_primitive primitive, int64_t count, const float *x,
                              const float *y, vector alpha, vector beta, float *out) {
    int64_t i = 0;
    _Pragma("GCC unroll 2") for (; i + LANES <= count; i += LANES)
        store(out + i, apply(primitive, load(x + i), load(y + i), alpha, beta));
    if (i == count) return;
    int64_t rest = count - i;
    store_some(out + i,
               apply(primitive, load_some(x + i, rest), load_some(y + i, rest), alpha, beta), rest);
}

// clang-format off
#define VECTOR_PRIMITIVES(X)                                                                       \
    X(ADD) X(SUBTRACT) X(MULTIPLY) X(DIVIDE) X(AFFINE) X(CLAMP) X(SQRT) X(MINIMUM) X(MAXIMUM)      \
    X(PRELU) X(POWER) X(NEGATE) X(ABS) X(SIGN) X(FLOOR) X(CEIL) X(ROUND) X(TRUNC) X(EXP) X(EXPM1)  \
    X(LOG) X(LOG1P) X(SIN) X(COS) X(ERF) X(SOFTPLUS) X(HARDSWISH) X(CLAMP_GRAD)            \
    X(HARDSWISH_GRAD)
#define PRIMITIVES_ABREAST(X)                                                                      \
    X(GELU, gelus) X(GELU_TANH, gelus_by_tanh) X(SIGMOID, sigmoids) X(SWISH, swishes) X(TANH, tanhs)
// clang-format on

#define VECTOR_LOOP(id)                                                                            \
    static void loop_##id(int64_t count, const float *x, const float *y, float alpha, float beta,  \
                          float *out) {                                                            \
        apply_to_all(PROA_##id, count, x, y, splat(alpha), splat(beta), out);                      \
    }
VECTOR_PRIMITIVES(VECTOR_LOOP)

#define LOOP_ABREAST(id, function)                                                                 \
    static void loop_##id(int64_t count, const float *x, const float *y, float alpha, float beta,  \
                          float *out) {                                                            \
        (void)y, (void)alpha, (void)beta;                                                          \
        vector some[ABREAST];                                                                      \
        int64_t i = 0;                                                                             \
        for (; i + ABREAST * LANES <= count; i += ABREAST * LANES) {                               \
            load_abreast(x + i, some);                                                             \
            function(some, ABREAST);                                                               \
            store_abreast(out + i, some);                                                          \
        }                                                                                          \
        for (; i < count; i += LANES) {                                                            \
            vector one = load_up_to(x + i, count - i);                                             \
            function(&one, 1);                                                                     \
            store_up_to(out + i, one, count - i);                                                  \
        }                                                                                          \
    }
PRIMITIVES_ABREAST(LOOP_ABREAST)
LOOP_ABREAST(ROUGH_GELU, rough_gelus)

PROA_INLINE vector rounded(vector x, const proa_rounding *r) {
    x = clamp(fused(x, splat(r->before[0]), splat(r->before[1])), splat(r->least), splat(r->most));
    return fused(nearest_whole(x), splat(r->after[0]), splat(r->after[1]));
}

static void round_between(int64_t count, const float *x, const proa_rounding *given, float *out) {
    const proa_rounding r = *given;
    int64_t i = 0;
    _Pragma("GCC unroll 2") for (; i + LANES <= count; i += LANES)
        store(out + i, rounded(load(x + i), &r));
    if (i < count) store_some(out + i, rounded(load_some(x + i, count - i), &r), count - i);
}

PROA_INLINE bool cast_with_floats(proa_dtype other, bool widens, int64_t count, const void *x,
                                  void *out) {
    if (widens)
        proa_cast_all(other, PROA_F32, count, x, out);
    else
        proa_cast_all(PROA_F32, other, count, x, out);
    return true;
}

static bool cast_halves(bool widens, int64_t count, const char *x, char *out) {
#ifdef LOAD_HALVES
    for (; widens && count >= LANES; count -= LANES, x += sizeof(vector) / 2, out += sizeof(vector))
        store((float *)out, LOAD_HALVES(x));
    for (; count >= LANES; count -= LANES, x += sizeof(vector), out += sizeof(vector) / 2)
        STORE_HALVES(out, load((const float *)x));
#endif
    return cast_with_floats(PROA_F16, widens, count, x, out);
}

/* The casts of quantised and 16-bit models, which the compiler vectorises. */
static bool cast(proa_dtype from, proa_dtype to, int64_t count, const void *x, void *out) {
    bool widens = to == PROA_F32;
    if (!widens && from != PROA_F32) return false;
    switch (widens ? from : to) {
    case PROA_I8: return cast_with_floats(PROA_I8, widens, count, x, out);
    case PROA_U8: return cast_with_floats(PROA_U8, widens, count, x, out);
    case PROA_I32: return cast_with_floats(PROA_I32, widens, count, x, out);
    case PROA_F16: return cast_halves(widens, count, x, out);
    case PROA_BF16: return cast_with_floats(PROA_BF16, widens, count, x, out);
    default: return false;
    }
}

static void change_signs(int64_t count, const uint16_t *x, bool clears, uint16_t *out) {
    const uint16_t kept = clears ? 0x7FFF : 0xFFFF, flipped = clears ? 0 : 0x8000;
    PROA_INDEPENDENT
    for (int64_t i = 0; i < count; i++) out[i] = (x[i] & kept) ^ flipped;
}

static void fill(int64_t count, int64_t pattern, float *to) {
    vector a = (vector)(pattern + (wide_integers){0});
    int64_t i = 0;
    _Pragma("GCC unroll 2") for (; i + LANES <= count; i += LANES) store(to + i, a);
    if (i < count) store_some(to + i, a, count - i);
}

static void copy_rows(int64_t rows, int64_t columns, const float *from, int64_t from_stride,
                      float *to, int64_t to_stride) {
    for (int64_t row = 0; row < rows; row++) {
        const float *x = from + row * from_stride;
        float *y = to + row * to_stride;
        int64_t i = 0;
        for (; i + LANES <= columns; i += LANES) {
            vector a = load(x + i);
            KEEP_IN_REGISTER(a); /* or the loop becomes a call to memcpy */
            store(y + i, a);
        }
        if (i < columns) store_some(y + i, load_some(x + i, columns - i), columns - i);
    }
}
