/* Reads a .pdiparams file: one record for each weight, in the order of their names. The file holds
 * no names and no count, so each record's type is all that shows it to belong to the program. */
#include "import/format.h"
#include "import/paddle/paddle.h"
#include "import/protobuf.h"

#include "schema.pb-c.h"

#include <string.h>

/* A dtype and PROA_MAX_RANK dims take less. */
enum { MAX_DESCRIPTOR_BYTES = 256 };

typedef struct cursor {
    const uint8_t *next;
    size_t left;
    proa_heap *heap;
    proa_error *error;
} cursor;

static proa_code skip(cursor *c, uint64_t size) {
    if (size > c->left)
        return proa_fail(c->error, PROA_BAD_MODEL,
                         "the file is truncated: %llu more bytes are needed, and %zu remain",
                         (unsigned long long)size, c->left);
    c->next += size;
    c->left -= size;
    return PROA_OK;
}

static proa_code read_little_endian(cursor *c, size_t size, uint64_t *out_number) {
    const uint8_t *bytes = c->next;
    *out_number = 0;
    PROA_TRY(skip(c, size));
    while (size--) *out_number = *out_number << 8 | bytes[size];
    return PROA_OK;
}

static proa_code damaged(cursor *c) {
    return proa_fail(c->error, PROA_BAD_MODEL, "its record is damaged");
}

static proa_code skip_version(cursor *c) {
    uint64_t version;
    PROA_TRY(read_little_endian(c, 4, &version));
    return version ? damaged(c) : PROA_OK;
}

/* The offsets of a ragged batch, which mean nothing in a weight. */
static proa_code skip_lod(cursor *c) {
    uint64_t levels, size;
    PROA_TRY(read_little_endian(c, 8, &levels));
    while (levels--) {
        PROA_TRY(read_little_endian(c, 8, &size));
        PROA_TRY(skip(c, size));
    }
    return PROA_OK;
}

static proa_code read_header(cursor *c, proa_declaration *record) {
    uint64_t size;
    PROA_TRY(skip_version(c));
    PROA_TRY(skip_lod(c));
    PROA_TRY(skip_version(c));
    PROA_TRY(read_little_endian(c, 4, &size));
    if (size > MAX_DESCRIPTOR_BYTES) return damaged(c);
    PROA_TRY(skip(c, size));
    Proa__Tensor *tensor;
    PROA_TRY(proa_unpack(&proa__tensor__descriptor, c->next - size, size, c->heap, (void **)&tensor,
                         c->error));
    if (!tensor) return damaged(c);
    return proa_paddle_set_type(record, proa_paddle_dtype_coded(tensor->dtype), tensor->dims,
                                tensor->n_dims, c->error);
}

static proa_code read_weight(cursor *c, proa_declaration *weight) {
    proa_tensor *tensor = &weight->tensor;
    if (tensor->dtype == PROA_NO_DTYPE)
        return proa_fail(c->error, PROA_UNSUPPORTED, "its type, %s, is not supported",
                         weight->type);
    if (!c->left)
        return proa_fail(c->error, PROA_BAD_MODEL,
                         "the file ends before it, so is truncated or belongs to another program");
    proa_declaration record = {.name = weight->name};
    PROA_TRY(read_header(c, &record));
    if (record.tensor.dtype != tensor->dtype || record.tensor.rank != tensor->rank ||
        memcmp(record.tensor.shape, tensor->shape, sizeof tensor->shape) != 0)
        return proa_fail(c->error, PROA_BAD_MODEL,
                         "the program wants %s, but the file has %s; do they belong together?",
                         proa_declared_type(weight).text, proa_declared_type(&record).text);
    size_t bytes;
    if (proa_tensor_bytes(tensor, &bytes, c->error)) return c->error->code = PROA_BAD_MODEL;
    const uint8_t *data = tensor->data = (void *)c->next;
    PROA_TRY(skip(c, bytes));
    if (tensor->dtype != PROA_BOOL || proa_are_bools(data, bytes)) return PROA_OK;
    return proa_fail(c->error, PROA_BAD_MODEL, "a bool is neither 0 nor 1");
}

proa_code proa_read_weights(const proa_file *file, proa_program *program, proa_error *error) {
    if (program->weights.count && proa_format_of(file) != PROA_FORMAT_PDIPARAMS)
        return proa_fail_format(file, "a Paddle weights file", error);
    cursor c = {file->data, file->size, &program->heap, error};
    for (size_t i = 0; i < program->weights.count; i++) {
        proa_declaration *weight = &program->weights.items[i];
        if (read_weight(&c, weight)) return proa_wrap(error, "weight '%s'", weight->name);
    }
    if (!c.left) return PROA_OK;
    return proa_fail(error, PROA_BAD_MODEL,
                     "%zu bytes follow the program's %zu weights; do the files belong together?",
                     c.left, program->weights.count);
}
