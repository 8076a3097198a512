/* AVX-512, with its F, BW, DQ and VL parts. */
#include <immintrin.h>

#define ISA proa_isa_avx512
#define TYPED_LOOPS proa_avx2_typed_loops
#define VECTOR_REGISTER "v"

#include "backend/cpu/isa/avx512.h"

/* Given the intrinsic, gcc moves a crossed tile's sums from register to register. */
#define ADD_PRODUCT(sum, a, b)                                                                     \
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b))

/* These are VNNI, without which integers are no faster than floats. The compiler is not told of it,
 * so that it is only in the loops that cpu.c hands to a CPU that has it. The first multiplies
 * int16s, and adds each two neighbouring products to a total. */
#define ADD_PAIRS add_int16_pairs
static inline integers add_int16_pairs(integers total, integers a, integers b) {
    __asm__ volatile("vpdpwssd %2, %1, %0" : "+v"(total) : "v"(a), "v"(b));
    return total;
}

/* The same for four bytes. Those of b are signed, and those of a unsigned less the bias. */
#define ADD_QUADS add_byte_quads
#define QUAD_BIAS 0
static inline integers add_byte_quads(integers total, integers a, integers b) {
    __asm__ volatile("vpdpbusd %2, %1, %0" : "+v"(total) : "v"(a), "v"(b));
    return total;
}

#include "backend/cpu/micro/table.h"
