/* Writes Paddle's files. A program is edited as it stands, so that all that proa does not read of
 * it stays as it was. */
#include "base/json_tree.h"
#include "import/format.h"
#include "import/paddle/paddle.h"
#include "import/protobuf.h"

#include "schema.pb-c.h"

#include <stdlib.h>
#include <string.h>

/* ---- Protobuf ---- */

enum { MOST_TENSOR_BYTES = (PROA_MAX_RANK + 1) * (1 + PROA_MAX_VARINT) };

/* Not by protobuf-c, which would leave out a dtype of 0, and Paddle requires one. */
static uint8_t *put_tensor(uint8_t *at, int64_t dtype, const int64_t *dims, size_t rank) {
    *at++ = 1 << 3 | PROA_VARINT;
    at = proa_put_varint(at, (uint64_t)dtype);
    for (size_t axis = 0; axis < rank; axis++) {
        *at++ = 2 << 3 | PROA_VARINT;
        at = proa_put_varint(at, (uint64_t)dims[axis]);
    }
    return at;
}

void proa_write_weights(const proa_program *program, FILE *out) {
    enum { LENGTH_AT = 16, TENSOR_AT = 20 }; /* after two versions and a count of levels, all 0 */
    for (size_t i = 0; i < program->weights.count; i++) {
        const proa_declaration *weight = &program->weights.items[i];
        const proa_tensor *tensor = &weight->tensor;
        uint8_t header[TENSOR_AT + MOST_TENSOR_BYTES] = {0};
        uint8_t *end = put_tensor(header + TENSOR_AT, proa_paddle_dtype_named(weight->type)->code,
                                  tensor->shape, (size_t)tensor->rank);
        header[LENGTH_AT] = (uint8_t)(end - header - TENSOR_AT);
        fwrite(header, 1, (size_t)(end - header), out);
        size_t bytes;
        if (!proa_tensor_bytes(tensor, &bytes, NULL)) fwrite(tensor->data, 1, bytes, out);
    }
}

/* ---- Programs ---- */

typedef struct editor {
    const proa_file *file;
    const proa_program *program;
    const proa_resized *resized;
    proa_heap heap;
    const char *variable; /* whose type is in hand */
} editor;

static const char *find_resized(const editor *e, const char *name, size_t length) {
    for (size_t i = 0; i < e->resized->count; i++) {
        const char *variable = e->resized->variables[i];
        if (strlen(variable) == length && !memcmp(variable, name, length)) return variable;
    }
    return NULL;
}

static void resize(const editor *e, int64_t *dims, size_t rank) {
    const proa_declarations *weights = &e->program->weights;
    for (size_t i = 0; i < weights->count; i++) {
        if (strcmp(weights->items[i].variable, e->variable) != 0) continue;
        memcpy(dims, weights->items[i].tensor.shape, rank * sizeof *dims);
        return;
    }
    if (rank < 2) return; /* it holds sizes, or a result for each image */
    while (rank && dims[rank - 1] != e->resized->from) rank--;
    if (rank) dims[rank - 1] = e->resized->to;
}

/* A value is an object with an id and a type, at any depth. A fetch op's is that of its operand. */
static void edit_json(editor *e, json_t *json, const json_t *id) {
    const char *tag = json_string_value(json_object_get(json, "#"));
    if (tag && !strcmp(tag, "1.fetch"))
        id = json_object_get(json_array_get(json_object_get(json, "I"), 0), "%");
    json_t *item, *type = json_object_get(json, "TT");
    json_t *shape = json_array_get(json_object_get(type, "D"), 1);
    size_t index, rank = json_array_size(shape);
    char name[32];
    int length = snprintf(name, sizeof name, "%%%" JSON_INTEGER_FORMAT,
                          json_integer_value(id ? id : json_object_get(json, "%")));
    if (rank && rank <= PROA_MAX_RANK && (e->variable = find_resized(e, name, (size_t)length))) {
        int64_t dims[PROA_MAX_RANK] = {0};
        json_array_foreach(shape, index, item) dims[index] = json_integer_value(item);
        resize(e, dims, rank);
        json_array_foreach(shape, index, item) json_integer_set(item, dims[index]);
    }
    const char *key;
    json_object_foreach(json, key, item) edit_json(e, item, id);
    json_array_foreach(json, index, item) edit_json(e, item, id);
}

static bool write_pir(editor *e, FILE *out) {
    size_t skip = proa_bom_size(e->file);
    proa_json_tree tree = {0};
    if (proa_json_parse(&tree, e->file->data + skip, e->file->size - skip, 0, &(proa_error){0}))
        return false;
    edit_json(e, tree.root, NULL);
    bool is_written = !json_dumpf(tree.root, out, JSON_COMPACT) || ferror(out);
    proa_json_tree_free(&tree);
    return is_written;
}

static uint8_t *edit_tensor(editor *e, size_t at, size_t end, uint8_t *out) {
    Proa__Tensor *tensor;
    if (proa_unpack(&proa__tensor__descriptor, e->file->data + at, end - at, &e->heap,
                    (void **)&tensor, &(proa_error){0}) ||
        !tensor || tensor->n_dims > PROA_MAX_RANK)
        return NULL;
    if (tensor->n_dims) resize(e, tensor->dims, tensor->n_dims);
    return put_tensor(out, tensor->dtype, tensor->dims, tensor->n_dims);
}

/* Copies a message, and follows one field down to each resized variable's tensor. Returns the end
 * of the copy, or NULL if memory runs out. */
static uint8_t *edit_message(editor *e, int depth, size_t at, size_t end, uint8_t *out) {
    enum { VARIABLE_DEPTH = 2, NAME_KEY = 1 << 3 | PROA_DELIMITED };
    static const uint8_t way[] = {1, 3, 2, 3, 1}; /* blocks, variables, type, dense, tensor */
    if (depth == PROA_COUNT(way)) return edit_tensor(e, at, end, out);
    const uint8_t *data = e->file->data;
    uint8_t key = way[depth] << 3 | PROA_DELIMITED;
    if (depth == VARIABLE_DEPTH) e->variable = NULL;
    for (proa_field f; at < end && proa_read_field(data, at, end, &f); at = f.end) {
        if (depth == VARIABLE_DEPTH && f.key == NAME_KEY)
            e->variable = find_resized(e, (const char *)data + f.payload, f.end - f.payload);
        if (f.key != key || (depth == VARIABLE_DEPTH && !e->variable)) {
            out = mempcpy(out, data + at, f.end - at);
            continue;
        }
        *out++ = key;
        uint8_t *inner = out + PROA_MAX_VARINT;
        const uint8_t *inner_end = edit_message(e, depth + 1, f.payload, f.end, inner);
        if (!inner_end) return NULL;
        size_t size = (size_t)(inner_end - inner);
        out = (uint8_t *)memmove(proa_put_varint(out, size), inner, size) + size;
    }
    return out;
}

static bool write_legacy(editor *e, FILE *out) {
    /* A dim of one byte becomes at most a key and a varint; no other byte grows by more. */
    uint8_t *copy = malloc((e->file->size + MOST_TENSOR_BYTES) * (1 + PROA_MAX_VARINT));
    const uint8_t *end = copy ? edit_message(e, 0, 0, e->file->size, copy) : NULL;
    if (end) fwrite(copy, 1, (size_t)(end - copy), out);
    free(copy);
    return end != NULL;
}

proa_code proa_write_resized(const proa_file *file, const proa_program *program,
                             const proa_resized *resized, FILE *out, proa_error *error) {
    editor e = {file, program, resized};
    bool is_done = (proa_format_of(file) == PROA_FORMAT_JSON ? write_pir : write_legacy)(&e, out);
    proa_heap_free(&e.heap);
    return is_done ? PROA_OK : proa_fail_memory(error);
}
