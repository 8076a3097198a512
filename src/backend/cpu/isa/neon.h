/* NEON, where it improves on portable.h. It has no ADD_PAIRS, as its int16 products fill no more
 * lanes than its FMA does. */
#include <arm_neon.h>

#define REGISTERS 32
#define VECTOR_REGISTER "w"

#define fused(a, b, c) vfmaq_f32(c, a, b)
#define square_root vsqrtq_f32

/* Its own maximum passes on a NaN in either operand, so it serves here and not for `larger`. */
#define at_least vmaxq_f32
#define at_most vminq_f32

/* Compilers would first copy the number to every lane, which takes a multiplier's turn. */
#define fused_by_number multiply_by_lane
static inline vector multiply_by_lane(float a, vector b, vector c) {
    __asm__("fmla %0.4s, %1.4s, %2.s[0]" : "+w"(c) : "w"(b), "w"(a));
    return c;
}

/* As in avx512.c, but a is one word in memory. This is `sdot total.4s, b.16b, a.4b[0]`, by number,
 * as an assembler takes its name only if the whole file may use the dot-product extension. */
#define ADD_QUADS
#define ADD_QUADS_AT add_byte_quads
#define QUAD_BIAS 128
__asm__(".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,"
        "17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
        ".equ .Lproa_v\\n, \\n\n.endr");
static inline integers add_byte_quads(integers total, const float *a, integers b) {
    __asm__(".inst 0x4F80E000 | (.Lproa_%2 << 16) | (.Lproa_%1 << 5) | .Lproa_%0"
            : "+w"(total)
            : "w"(b), "w"(*a));
    return total;
}

#define HAS_ROUNDING
#define nearest_whole vrndnq_f32
#define whole_below vrndmq_f32

#define LOAD_HALVES(from) vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8((const uint8_t *)(from))))
#define STORE_HALVES(to, a) vst1_u8((uint8_t *)(to), vreinterpret_u8_f16(vcvt_f16_f32(a)))

#define true_lanes(mask) vaddvq_s32((mask) & (integers){1, 2, 4, 8})

#define order order_keys
static inline void order_keys(integers *low, integers *high, bool is_wide) {
    integers a = *low, b = *high;
    uint32x4_t is_above = (uint32x4_t)((wide_integers)a > (wide_integers)b);
    *low = is_wide ? vbslq_s32(is_above, b, a) : vminq_s32(a, b);
    *high = is_wide ? vbslq_s32(is_above, a, b) : vmaxq_s32(a, b);
}
