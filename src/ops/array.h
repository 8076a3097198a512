/* Finding and reading the elements of an array with any strides. */
#ifndef PROA_OPS_ARRAY_H
#define PROA_OPS_ARRAY_H

#include "base/numbers.h"
#include "graph/op.h"

typedef struct proa_index {
    int64_t at[PROA_MAX_RANK];
    bool done;
} proa_index;

static inline proa_index proa_first_index(int rank, const int64_t *shape) {
    proa_index index = {.done = false};
    for (int axis = 0; axis < rank; axis++) index.done |= shape[axis] <= 0;
    return index;
}

static inline void proa_next_index(proa_index *index, int rank, const int64_t *shape) {
    while (rank && ++index->at[rank - 1] == shape[rank - 1]) index->at[--rank] = 0;
    index->done = !rank;
}

#define PROA_EACH_INDEX(index, rank, shape)                                                        \
    for (proa_index index = proa_first_index(rank, shape); !(index).done;                          \
         proa_next_index(&(index), rank, shape))

static inline int64_t proa_offset(const proa_array *array, const int64_t *at) {
    int64_t offset = 0;
    for (int axis = 0; axis < array->rank; axis++) offset += at[axis] * array->strides[axis];
    return offset;
}

PROA_INLINE uint64_t proa_infinity_bits(proa_dtype dtype) {
    static const uint64_t infinities[] = {[PROA_F16] = 0x7C00,
                                          [PROA_BF16] = 0x7F80,
                                          [PROA_F32] = 0x7F800000,
                                          [PROA_F64] = 0x7FF0000000000000};
    return infinities[dtype];
}

/* A number that sorts as the element does, with NaN last. */
PROA_INLINE uint64_t proa_sort_key(proa_dtype dtype, const void *element) {
    size_t width = dtype == PROA_F32   ? sizeof(float)
                   : dtype == PROA_I64 ? sizeof(int64_t)
                                       : proa_dtype_size(dtype);
    uint64_t bits = 0, sign = (uint64_t)1 << (8 * width - 1);
    memcpy(&bits, element, width);
    if (dtype >= PROA_I8 && dtype <= PROA_I64) return bits ^ sign;
    if (!proa_is_float(dtype)) return bits;
    uint64_t magnitude = bits & ~sign;
    if (magnitude > proa_infinity_bits(dtype)) return UINT64_MAX;
    return bits & sign ? sign - magnitude : sign + magnitude;
}

/* An element of an int32 or int64 array. */
static inline int64_t proa_load_index(const proa_array *array, int64_t offset) {
    return array->dtype == PROA_I32 ? ((const int32_t *)array->data)[offset]
                                    : ((const int64_t *)array->data)[offset];
}

/* An array of this dtype and shape, in packed rows at `data`. */
proa_array proa_in_rows(const proa_array *like, void *data);

/* The array's elements, seen in the shape of another. */
proa_array proa_broadcast_view(const proa_array *array, const proa_array *like);

/* The offset, for an index of `rank` axes that the array is broadcast to. */
static inline int64_t proa_broadcast_offset(const proa_array *array, const int64_t *at, int rank) {
    int64_t offset = 0;
    for (int axis = 0; axis < array->rank; axis++)
        if (array->shape[axis] != 1) offset += at[rank - array->rank + axis] * array->strides[axis];
    return offset;
}

static inline void *proa_element(const proa_array *array, int64_t offset) {
    return (char *)array->data + offset * (int64_t)proa_dtype_size(array->dtype);
}

#endif
