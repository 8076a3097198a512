/* The primitives, and copying. */

PROA_INLINE vector apply(proa_primitive primitive, vector x, vector y, vector alpha, vector beta) {
    switch (primitive) {
    case PROA_ADD: return x + y;
    case PROA_SUBTRACT: return x - y;
    case PROA_MULTIPLY: return x * y;
    case PROA_DIVIDE: return x / y;
    case PROA_AFFINE: return fused(x, alpha, beta);
    case PROA_CLAMP: return clamp(x, alpha, beta);
    case PROA_SQRT: return square_root(x);
    case PROA_SIGMOID: return sigmoid(x);
    case PROA_SWISH: return x * sigmoid(x);
    case PROA_HARDSWISH:
        return x * clamp(fused(x, splat(1.0f / 6), splat(0.5f)), splat(0), splat(1));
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

#define VECTOR_PRIMITIVES(X)                                                                       \
    X(ADD)                                                                                         \
    X(SUBTRACT) X(MULTIPLY) X(DIVIDE) X(AFFINE) X(CLAMP) X(SQRT) X(SIGMOID) X(SWISH) X(HARDSWISH)

#define VECTOR_LOOP(id)                                                                            \
    static void loop_##id(int64_t count, const float *x, const float *y, float alpha, float beta,  \
                          float *out) {                                                            \
        apply_to_all(PROA_##id, count, x, y, splat(alpha), splat(beta), out);                      \
    }
VECTOR_PRIMITIVES(VECTOR_LOOP)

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
