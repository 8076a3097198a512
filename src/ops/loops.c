#include "ops/loop_bodies.h"

#define ENTRY(dtype, type, least, most, id) [dtype] = id##_##dtype,
#define ROW_FLOATS(id) .by_dtype = {PROA_FLOAT_DTYPES(ENTRY, id)}
#define ROW_INTEGERS(id) .by_dtype = {PROA_INTEGER_DTYPES(ENTRY, id)}
#define ROW_NUMBERS(id) .by_dtype = {PROA_FLOAT_DTYPES(ENTRY, id) PROA_INTEGER_DTYPES(ENTRY, id)}
#define ROW_DIVISION(id) ROW_NUMBERS(id)
#define ROW_COMPARISON(id) ROW_NUMBERS(id), .is_comparison = true
#define ROW_OTHER(id) .is_comparison = false

static const struct {
    proa_loop *by_dtype[PROA_DTYPE_COUNT];
    bool is_comparison;
} loops[] = {
#define PROA_PRIMITIVE(id, name, operands, numbers, kind, ...) {ROW_##kind(id)},
#include "graph/primitives.def"
};

/* ---- select ---- */

#define SELECT_CASE(type)                                                                          \
    case sizeof(type):                                                                             \
        PROA_INDEPENDENT                                                                           \
        for (int64_t i = 0; i < count; i++) {                                                      \
            typedef type __attribute__((may_alias)) word;                                          \
            type x = ((const word *)xs)[i], y = ((const word *)ys)[i];                             \
            ((word *)out)[i] = y ^ ((x ^ y) & -(type)(((const uint8_t *)zs)[i] != 0));             \
        }                                                                                          \
        break;

LOOP(select_loop) {
    switch (proa_dtype_size(code->to)) {
        SELECT_CASE(uint8_t)
        SELECT_CASE(uint16_t)
        SELECT_CASE(uint32_t)
        SELECT_CASE(uint64_t)
    }
    return true;
}

/* ---- cast ---- */

#define REAL_DTYPES(X) PROA_INTEGER_DTYPES(X, ) PROA_FLOAT_DTYPES(X, ) X(PROA_F16, ) X(PROA_BF16, )

PROA_INLINE void cast_to_any(proa_dtype from, proa_dtype to, int64_t count, const void *x,
                             void *out) {
    switch (to) {
#define TO_CASE(dtype, ...)                                                                        \
    case dtype: proa_cast_all(from, dtype, count, x, out); break;
        REAL_DTYPES(TO_CASE)
    default: break;
    }
}

LOOP(cast_loop) {
    (void)ys, (void)zs;
    switch (code->from) {
#define FROM_CASE(dtype, ...)                                                                      \
    case dtype: cast_to_any(dtype, code->to, count, xs, out); break;
        REAL_DTYPES(FROM_CASE)
    default: break;
    }
    return true;
}

proa_loop *proa_find_loop(const proa_instruction *code) {
    if (!proa_is_real(code->from) || !proa_is_real(code->to)) return NULL;
    if (code->primitive == PROA_SELECT) return select_loop;
    if (code->primitive == PROA_CAST || code->primitive == PROA_NARROW) return cast_loop;
    return loops[code->primitive].by_dtype[code->from];
}

bool proa_is_comparison(proa_primitive primitive) {
    return loops[primitive].is_comparison;
}

void proa_fail_loop(const proa_launch *launch) {
    proa_launch_fail(launch, "an integer is divided by zero");
}

/* ---- Copying ---- */

PROA_INLINE void copy_elements(int64_t size, int64_t count, const char *restrict from,
                               int64_t from_stride, char *restrict to, int64_t to_stride) {
    if (from_stride == 0 && to_stride == 1) /* apart, so that it is vectorised */
        for (int64_t i = 0; i < count; i++) memcpy(to + i * size, from, (size_t)size);
    else
        for (int64_t i = 0; i < count; i++)
            memcpy(to + i * to_stride * size, from + i * from_stride * size, (size_t)size);
}

void proa_copy_strided(size_t size, int64_t count, const void *from, int64_t from_stride, void *to,
                       int64_t to_stride) {
    if (from_stride == 1 && to_stride == 1) {
        memcpy(to, from, size * (size_t)count);
        return;
    }
    switch (size) {
    case 1: copy_elements(1, count, from, from_stride, to, to_stride); break;
    case 2: copy_elements(2, count, from, from_stride, to, to_stride); break;
    case 4: copy_elements(4, count, from, from_stride, to, to_stride); break;
    case 8: copy_elements(8, count, from, from_stride, to, to_stride); break;
    default: copy_elements(16, count, from, from_stride, to, to_stride); break;
    }
}
