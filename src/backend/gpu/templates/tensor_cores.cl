/* A warp's product of 16x8 by 8x8 in TF32. With g = lane / 4 and t = lane % 4, a lane holds:
 *
 *   a  (g, t), (g + 8, t), (g, t + 4) and (g + 8, t + 4)
 *   b  (t, g) and (t + 4, g)
 *   c  (g, 2t), (g, 2t + 1), (g + 8, 2t) and (g + 8, 2t + 1)
 *
 * LOAD_BLOCKS reads four blocks of eight quads from shared memory. QUAD_OF(8i + r) is where quad r
 * of block i lies, and a lane gets word t of quad g of each block. */
#define WARP_LANE ((u32)THREAD % 32)

#if HAS_PTX
FUNCTION u32 to_tf32(u32 x) {
    u32 bits;
#if __CUDA_ARCH__ >= 900 /* this is one instruction, and the other two */
    asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(bits) : "f"(FLOAT_OF(x)));
#else
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(FLOAT_OF(x)));
#endif
    return bits;
}

#define LOAD_BLOCKS(to, QUAD_OF)                                                                   \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"                \
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])                              \
                 : "r"((u32)__cvta_generic_to_shared(QUAD_OF(WARP_LANE)))                          \
                 : "memory")

#define DECLARE_FRAGMENTS
#define MULTIPLY_FRAGMENTS(c0, c1, c2, c3, a, b)                                                   \
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "                             \
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                 \
                 : "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3)                                          \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
#else
/* The same in plain code, slowly, by which tests run this tiling on any device. */
FUNCTION u32 to_tf32(u32 x) {
    return (isnan(FLOAT_OF(x)) ? 0x7FC00000 : x + 0x1000) & ~0x1FFFu;
}

#define LOAD_BLOCKS(to, QUAD_OF)                                                                   \
    EACH (block_, 4) to[block_] = BITS_OF(QUAD_OF(8 * block_ + WARP_LANE / 4)->lanes[WARP_LANE % 4])

#define DECLARE_FRAGMENTS SHARED f32 warp_a[THREADS / 32][16][8], warp_b[THREADS / 32][8][8]
#define MULTIPLY_FRAGMENTS(c0, c1, c2, c3, a, b)                                                   \
    do {                                                                                           \
        int w_ = THREAD / 32, g_ = WARP_LANE / 4, t_ = WARP_LANE % 4;                              \
        EACH (word_, 4) warp_a[w_][g_ + word_ % 2 * 8][t_ + word_ / 2 * 4] = FLOAT_OF(a[word_]);   \
        EACH (word_, 2) warp_b[w_][t_ + word_ * 4][g_] = FLOAT_OF(b[word_]);                       \
        BARRIER;                                                                                   \
        for (int k_ = 0; k_ < 8; k_++) {                                                           \
            c0 += warp_a[w_][g_][k_] * warp_b[w_][k_][2 * t_];                                     \
            c1 += warp_a[w_][g_][k_] * warp_b[w_][k_][2 * t_ + 1];                                 \
            c2 += warp_a[w_][g_ + 8][k_] * warp_b[w_][k_][2 * t_];                                 \
            c3 += warp_a[w_][g_ + 8][k_] * warp_b[w_][k_][2 * t_ + 1];                             \
        }                                                                                          \
        BARRIER;                                                                                   \
    } while (0)
#endif
