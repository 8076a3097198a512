/* Vectors of any LANES in the compiler's own extension, which every CPU can run. */
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef float vector __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t integers __attribute__((vector_size(sizeof(vector))));
typedef int64_t wide_integers __attribute__((vector_size(sizeof(vector))));

static inline vector fused(vector a, vector b, vector c) {
    return a * b + c;
}

/* If either is NaN, these two give b. */
static inline vector larger(vector a, vector b) {
    for (int i = 0; i < LANES; i++) a[i] = a[i] > b[i] ? a[i] : b[i];
    return a;
}

static inline vector smaller(vector a, vector b) {
    for (int i = 0; i < LANES; i++) a[i] = a[i] < b[i] ? a[i] : b[i];
    return a;
}

static inline vector square_root(vector a) {
    for (int i = 0; i < LANES; i++) a[i] = sqrtf(a[i]);
    return a;
}

/* Puts the lesser of each two int32s, or int64s, in `low`, and the greater in `high`. */
static inline void order(integers *low, integers *high, bool is_wide) {
    integers is_above =
        is_wide ? (integers)((wide_integers)*low > (wide_integers)*high) : *low > *high;
    integers change = (*low ^ *high) & is_above;
    *low ^= change, *high ^= change;
}

/* A bit for each. */
static inline int true_lanes(integers mask) {
    int set = 0;
    for (int i = 0; i < LANES; i++) set |= mask[i] & 1 << i;
    return set;
}

/* These two take 0 < count <= LANES. The lanes that are not loaded are 0. */
static inline vector load_some(const float *from, int64_t count) {
    vector a = {0};
    memcpy(&a, from, (size_t)count * sizeof(float));
    return a;
}

static inline void store_some(float *to, vector a, int64_t count) {
    memcpy(to, &a, (size_t)count * sizeof(float));
}
