/* SSE2, where it improves on portable.h. */
#include <emmintrin.h>

#define REGISTERS 16
#define VECTOR_REGISTER "x"

#define larger _mm_max_ps
#define smaller _mm_min_ps
#define square_root _mm_sqrt_ps
#define true_lanes(mask) _mm_movemask_ps((__m128)(mask))

/* As in avx512.c. A tile needs all sixteen registers, and given intrinsics, compilers spill some.
 */
#define ADD_PAIRS add_int16_pairs
static inline integers add_int16_pairs(integers total, integers a, integers b) {
    integers products;
    __asm__ volatile("movdqa %2, %1\n\tpmaddwd %3, %1\n\tpaddd %1, %0"
                     : "+x"(total), "=&x"(products)
                     : "x"(a), "x"(b));
    return total;
}
