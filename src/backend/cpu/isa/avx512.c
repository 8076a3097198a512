/* AVX-512, with its F, BW, DQ and VL parts. */
#include <immintrin.h>

#define ISA proa_isa_avx512
#define TYPED_LOOPS proa_avx2_typed_loops
#define VECTOR_REGISTER "v"

#include "backend/cpu/isa/avx512.h"

/* This is VNNI, without which int16s are no faster than floats. The compiler is not told of it, so
 * that it is in gemm_pairs alone, which cpu.c takes away from a CPU that lacks it. */
#define ADD_PAIRS add_int16_pairs
static inline integers add_int16_pairs(integers total, integers a, integers b) {
    __asm__ volatile("vpdpwssd %2, %1, %0" : "+v"(total) : "v"(a), "v"(b));
    return total;
}

#include "backend/cpu/micro/table.h"
