/* Dtypes and the sizes of tensors. */
#include "base/error.h"

#include <inttypes.h>

static const struct {
    const char *name;
    size_t size;
} dtypes[PROA_DTYPE_COUNT] = {
    [PROA_BOOL] = {"bool", 1},   [PROA_I8] = {"int8", 1},       [PROA_I16] = {"int16", 2},
    [PROA_I32] = {"int32", 4},   [PROA_I64] = {"int64", 8},     [PROA_U8] = {"uint8", 1},
    [PROA_U16] = {"uint16", 2},  [PROA_U32] = {"uint32", 4},    [PROA_U64] = {"uint64", 8},
    [PROA_F16] = {"float16", 2}, [PROA_BF16] = {"bfloat16", 2}, [PROA_F32] = {"float32", 4},
    [PROA_F64] = {"float64", 8}, [PROA_C64] = {"complex64", 8}, [PROA_C128] = {"complex128", 16},
};

const char *proa_dtype_name(proa_dtype dtype) {
    return (unsigned)dtype < PROA_DTYPE_COUNT ? dtypes[dtype].name : NULL;
}

size_t proa_dtype_size(proa_dtype dtype) {
    return (unsigned)dtype < PROA_DTYPE_COUNT ? dtypes[dtype].size : 0;
}

proa_code proa_tensor_bytes(const proa_tensor *tensor, size_t *out_bytes, proa_error *error) {
    error = PROA_ERROR_OR_SPARE(error);
    int64_t bytes = (int64_t)proa_dtype_size(tensor->dtype);
    if (!bytes) return proa_fail(error, PROA_BAD_ARGUMENT, "%d is not a dtype", (int)tensor->dtype);
    if (tensor->rank < 0 || tensor->rank > PROA_MAX_RANK)
        return proa_fail(error, PROA_BAD_ARGUMENT, "rank %d is not between 0 and %d", tensor->rank,
                         PROA_MAX_RANK);
    bool empty = false;
    for (int axis = 0; axis < tensor->rank; axis++) {
        int64_t size = tensor->shape[axis];
        if (size < 0)
            return proa_fail(error, PROA_BAD_ARGUMENT, "dim %d is negative (%" PRId64 ")", axis,
                             size);
        empty |= size == 0; /* the other dims must still have a product, for the strides' sake */
        if (size && __builtin_mul_overflow(bytes, size, &bytes))
            return proa_fail(error, PROA_BAD_ARGUMENT, "the shape is too large to hold in memory");
    }
    *out_bytes = empty ? 0 : (size_t)bytes;
    return PROA_OK;
}

const char *proa_form_name(proa_form form) {
    static const char *const names[] = {"dense", "selected_rows", "coo", "csr"};
    return (unsigned)form < PROA_COUNT(names) ? names[form] : NULL;
}
