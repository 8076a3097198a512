/* The primitives as plain loops, for every dtype. They define the results, and serve any device
 * that has nothing faster. */
#ifndef PROA_OPS_LOOPS_H
#define PROA_OPS_LOOPS_H

#include "base/numbers.h"
#include "graph/op.h"

/* Runs an instruction on adjacent elements. `out` may be an operand that has its dtype. Returns
 * false if an integer is divided by zero. */
typedef bool proa_loop(const proa_instruction *code, int64_t count, const void *x, const void *y,
                       const void *z, void *out);

/* NULL if the primitive does not take the instruction's dtypes. */
proa_loop *proa_find_loop(const proa_instruction *code);

bool proa_is_comparison(proa_primitive primitive);

/* Fails a run in which a loop returned false. */
void proa_fail_loop(const proa_launch *launch);

/* Copies elements of 1, 2, 4, 8 or 16 bytes. Strides count elements. */
void proa_copy_strided(size_t size, int64_t count, const void *from, int64_t from_stride, void *to,
                       int64_t to_stride);

/* Goes before a loop whose output is either apart from each input, or exactly on it. */
#ifdef __clang__
#define PROA_INDEPENDENT
#else
#define PROA_INDEPENDENT _Pragma("GCC ivdep")
#endif

/* Given constant dtypes, this is a loop that the compiler can vectorise. */
PROA_INLINE void proa_cast_all(proa_dtype from, proa_dtype to, int64_t count, const void *x,
                               void *out) {
    PROA_INDEPENDENT
    for (int64_t i = 0; i < count; i++) {
        if (!proa_is_float(from) && !proa_is_float(to))
            proa_set_integer(to, out, i, proa_integer_at(from, x, i));
        else if (from == PROA_F32 || proa_is_half(from) || to == PROA_F32)
            proa_set_float(to, out, i, proa_float_at(from, x, i));
        else
            proa_set_real(to, out, i, proa_real_at(from, x, i));
    }
}

#endif
