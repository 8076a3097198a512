/* What micro/ needs of an instruction set, for four lanes, in the compiler's own extension. A set
 * that has a better way to do one of these defines its name as a macro first. */
#include <math.h>

#ifndef fused
static inline vector fused(vector a, vector b, vector c) {
    return a * b + c;
}
#endif

#ifndef larger
/* If either is NaN, these two give b. */
static inline vector larger(vector a, vector b) {
    integers takes_a = a > b;
    return (vector)((takes_a & (integers)a) | (~takes_a & (integers)b));
}

static inline vector smaller(vector a, vector b) {
    integers takes_a = a < b;
    return (vector)((takes_a & (integers)a) | (~takes_a & (integers)b));
}
#endif

#ifndef square_root
static inline vector square_root(vector a) {
    return (vector){sqrtf(a[0]), sqrtf(a[1]), sqrtf(a[2]), sqrtf(a[3])};
}
#endif

#ifndef order
/* Puts the lesser of each two int32s, or int64s, in `low`, and the greater in `high`. */
static inline void order(integers *low, integers *high, bool is_wide) {
    integers is_above =
        is_wide ? (integers)((wide_integers)*low > (wide_integers)*high) : *low > *high;
    integers change = (*low ^ *high) & is_above;
    *low ^= change, *high ^= change;
}
#endif

#ifndef true_lanes
/* A bit for each. */
static inline int true_lanes(integers mask) {
    return (mask[0] & 1) | (mask[1] & 2) | (mask[2] & 4) | (mask[3] & 8);
}
#endif

typedef float any_lane __attribute__((may_alias));

/* These two take 0 < count <= LANES. The lanes that are not loaded are 0. A call to memcpy would
 * put a whole tile out of its registers. */
static inline vector load_some(const any_lane *from, int64_t count) {
    if (count > 2) return (vector){from[0], from[1], from[2], count > 3 ? from[3] : 0};
    return (vector){from[0], count > 1 ? from[1] : 0};
}

static inline void store_some(any_lane *to, vector a, int64_t count) {
    to[0] = a[0];
    if (count > 1) to[1] = a[1];
    if (count > 2) to[2] = a[2];
    if (count > 3) to[3] = a[3];
}
