/* ONNX's dtypes, and the many ways in which it stores a tensor. */
#include "import/format.h"
#include "import/onnx/messages.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { EXTERNAL = 1 };

proa_onnx_dtype proa_onnx_dtype_coded(int64_t code) {
    static const proa_onnx_dtype dtypes[] = {
        {"unknown", PROA_NO_DTYPE},
        {"float32", PROA_F32},
        {"uint8", PROA_U8},
        {"int8", PROA_I8},
        {"uint16", PROA_U16},
        {"int16", PROA_I16},
        {"int32", PROA_I32},
        {"int64", PROA_I64},
        {"string", PROA_NO_DTYPE},
        {"bool", PROA_BOOL},
        {"float16", PROA_F16},
        {"float64", PROA_F64},
        {"uint32", PROA_U32},
        {"uint64", PROA_U64},
        {"complex64", PROA_C64},
        {"complex128", PROA_C128},
        {"bfloat16", PROA_BF16},
        {"float8_e4m3fn", PROA_NO_DTYPE},
        {"float8_e4m3fnuz", PROA_NO_DTYPE},
        {"float8_e5m2", PROA_NO_DTYPE},
        {"float8_e5m2fnuz", PROA_NO_DTYPE},
        {"uint4", PROA_NO_DTYPE},
        {"int4", PROA_NO_DTYPE},
        {"float4_e2m1", PROA_NO_DTYPE},
        {"float8_e8m0", PROA_NO_DTYPE},
        {"uint2", PROA_NO_DTYPE},
        {"int2", PROA_NO_DTYPE},
    };
    return dtypes[code > 0 && code < PROA_COUNT(dtypes) ? code : 0];
}

proa_code proa_onnx_set_type(proa_declaration *declaration, int64_t dtype, const int64_t *dims,
                             size_t rank, proa_error *error) {
    proa_onnx_dtype row = proa_onnx_dtype_coded(dtype);
    return proa_set_declared_type(declaration, row.name, row.dtype, dims, rank, error);
}

static proa_code malformed(const proa_declaration *weight, const char *why, proa_error *error) {
    return proa_fail(error, PROA_BAD_MODEL, "weight '%s': %s", weight->name, why);
}

static proa_code measure(const proa_declaration *weight, size_t *bytes, proa_error *error) {
    if (!proa_tensor_bytes(&weight->tensor, bytes, error)) return PROA_OK;
    error->code = PROA_BAD_MODEL;
    return proa_wrap(error, "weight '%s'", weight->name);
}

static proa_code point_at(proa_declaration *weight, const uint8_t *data, size_t size,
                          proa_error *error) {
    size_t bytes;
    PROA_TRY(measure(weight, &bytes, error));
    if (size != bytes) return malformed(weight, "its data does not fit its shape", error);
    if (weight->tensor.dtype == PROA_BOOL && !proa_are_bools(data, size))
        return malformed(weight, "a bool is neither 0 nor 1", error);
    weight->tensor.data = (void *)data;
    return PROA_OK;
}

/* ---- Data in the model's file ---- */

/* A list of numbers may be wider than the dtype, whose bytes are then the low ones. */
static proa_code read_list(proa_onnx_reader *r, const Onnx__Tensor *t, proa_declaration *weight) {
    const struct {
        const void *items;
        size_t count, width;
    } lists[] = {{t->f32s, t->n_f32s, 4},
                 {t->i32s, t->n_i32s, 4},
                 {t->i64s, t->n_i64s, 8},
                 {t->f64s, t->n_f64s, 8},
                 {t->u64s, t->n_u64s, 8}};
    int used = PROA_COUNT(lists) - 1;
    while (used && !lists[used].count) used--;
    size_t count = lists[used].count, width = proa_dtype_size(weight->tensor.dtype);
    if (width > lists[used].width) width = lists[used].width;
    uint8_t *data = proa_heap_alloc(r->heap, count, width);
    if (!data) return proa_fail_memory(r->error);
    for (size_t i = 0; i < count; i++)
        memcpy(data + i * width, (const char *)lists[used].items + i * lists[used].width, width);
    return point_at(weight, data, count * width, r->error);
}

static proa_code read_location(const Onnx__Tensor *t, proa_declaration *weight, proa_error *error) {
    size_t bytes;
    PROA_TRY(measure(weight, &bytes, error));
    for (size_t i = 0; i < t->n_external; i++) {
        const char *key = t->external[i]->key, *value = t->external[i]->value;
        bool is_offset = !strcmp(key, "offset");
        if (!strcmp(key, "location")) weight->file = value;
        if (!is_offset && strcmp(key, "length") != 0) continue;
        char *end;
        errno = 0;
        long long number = strtoll(value, &end, 10);
        if (errno || *end || number < 0 || (!is_offset && number && (size_t)number != bytes))
            return malformed(weight, "its external offset or length is wrong", error);
        if (is_offset) weight->offset = (size_t)number;
    }
    return weight->file ? PROA_OK : malformed(weight, "its external data has no location", error);
}

static proa_code read_dense(proa_onnx_reader *r, const Onnx__Tensor *t, proa_declaration *weight) {
    PROA_TRY(proa_onnx_set_type(weight, t->dtype, t->dims, t->n_dims, r->error));
    if (weight->tensor.dtype == PROA_NO_DTYPE) return PROA_OK; /* refused only if it is used */
    if (t->location == EXTERNAL) return read_location(t, weight, r->error);
    size_t bytes;
    PROA_TRY(measure(weight, &bytes, r->error));
    proa_onnx_extent raw = {0};
    if (t->raw.len == sizeof raw) memcpy(&raw, t->raw.data, sizeof raw);
    PROA_TRY(raw.size ? point_at(weight, r->file->data + raw.start, raw.size, r->error)
                      : read_list(r, t, weight));
    return proa_onnx_spend(r, bytes);
}

/* An index is a place in the flattened tensor, or else has a number for each axis. Returns -1 if it
 * lies outside. */
static int64_t sparse_place(const proa_tensor *indices, int64_t row, const proa_tensor *dense,
                            int64_t count) {
    int64_t place = 0, index;
    int length = indices->rank == 1 ? 1 : dense->rank;
    for (int axis = 0; axis < length; axis++) {
        int64_t size = indices->rank == 1 ? count : dense->shape[axis];
        memcpy(&index, (char *)indices->data + (row * length + axis) * sizeof index, sizeof index);
        if (index < 0 || index >= size) return -1;
        place = place * size + index;
    }
    return place;
}

static proa_code read_sparse(proa_onnx_reader *r, const Onnx__SparseTensor *sparse,
                             proa_declaration *weight) {
    proa_declaration listed[2] = {*weight, *weight};
    const proa_tensor *values = &listed[0].tensor, *indices = &listed[1].tensor;
    if (!sparse->values || !sparse->indices) return malformed(weight, "it is incomplete", r->error);
    PROA_TRY(read_dense(r, sparse->values, &listed[0]));
    PROA_TRY(read_dense(r, sparse->indices, &listed[1]));
    PROA_TRY(
        proa_onnx_set_type(weight, sparse->values->dtype, sparse->dims, sparse->n_dims, r->error));
    if (!values->data || !indices->data || indices->dtype != PROA_I64)
        return proa_fail(r->error, PROA_UNSUPPORTED,
                         "weight '%s': this form of sparse tensor is not supported", weight->name);
    if (values->rank != 1 || indices->shape[0] != values->shape[0] ||
        (indices->rank != 1 && (indices->rank != 2 || indices->shape[1] != weight->tensor.rank)))
        return malformed(weight, "its indices do not fit its values", r->error);

    size_t bytes, width = proa_dtype_size(values->dtype);
    PROA_TRY(measure(weight, &bytes, r->error));
    PROA_TRY(proa_onnx_spend(r, bytes));
    char *data = weight->tensor.data = proa_heap_alloc(r->heap, bytes, 1);
    if (!data) return proa_fail_memory(r->error);
    for (int64_t i = 0; i < values->shape[0]; i++) {
        int64_t place = sparse_place(indices, i, &weight->tensor, (int64_t)(bytes / width));
        if (place < 0) return malformed(weight, "an index is out of range", r->error);
        memcpy(data + place * width, (char *)values->data + i * width, width);
    }
    return PROA_OK;
}

proa_code proa_onnx_add_weight(proa_onnx_reader *r, const char *name, const Onnx__Tensor *dense,
                               const Onnx__SparseTensor *sparse) {
    proa_declaration weight = {.name = name, .variable = name};
    PROA_TRY(dense ? read_dense(r, dense, &weight) : read_sparse(r, sparse, &weight));
    return proa_program_declare(r->program, &r->program->weights, &weight, r->error);
}

/* ---- External data ---- */

static int by_file(const void *a, const void *b) {
    return strcmp((*(proa_declaration *const *)a)->file, (*(proa_declaration *const *)b)->file);
}

static proa_code point_into(proa_declaration *weight, const proa_file *file, proa_error *error) {
    size_t bytes;
    PROA_TRY(measure(weight, &bytes, error));
    if (weight->offset <= file->size && bytes <= file->size - weight->offset)
        return point_at(weight, file->data + weight->offset, bytes, error);
    return proa_fail(error, PROA_BAD_MODEL, "weight '%s': %s ends early", weight->name, file->name);
}

proa_code proa_open_external_data(const proa_source *source, proa_program *program,
                                  proa_error *error) {
    size_t count = 0;
    proa_declaration **weights =
        PROA_NEW(&program->heap, proa_declaration *, program->weights.count);
    if (!weights) return proa_fail_memory(error);
    for (size_t i = 0; i < program->weights.count; i++)
        if (program->weights.items[i].file) weights[count++] = &program->weights.items[i];
    if (count && !source->is_on_disk)
        return proa_fail(error, PROA_UNSUPPORTED,
                         "the model has external data, so it must be loaded by its path");
    if (!(program->files = PROA_NEW(&program->heap, proa_file, count)))
        return proa_fail_memory(error);
    qsort(weights, count, sizeof(proa_declaration *), by_file);
    for (size_t i = 0; i < count; i++) {
        if ((!i || by_file(&weights[i - 1], &weights[i])) &&
            proa_file_open_beside(&program->files[program->file_count++], source->program.name,
                                  weights[i]->file, error))
            return proa_wrap(error, "external data");
        PROA_TRY(point_into(weights[i], &program->files[program->file_count - 1], error));
    }
    return PROA_OK;
}
