/* protobuf-c copies all that it parses, and recurses as deeply as a file asks. So it is given an
 * outline of the file: the same messages, of bounded depth, with a note of where each tensor's data
 * lies in place of the data. */
#include "import/onnx/messages.h"
#include "import/protobuf.h"

#include <string.h>

enum {
    RAW_FIELD = 9,
    VARINT_SIZE = 5, /* as written here: padded, so that a length can be filled in later */
    MAX_DEPTH = 3 * PROA_MAX_NESTING + 8 /* a graph, a node and an attribute for each block */
};

typedef struct outline {
    const proa_file *file;
    uint8_t *data; /* NULL while it is being measured */
    size_t size;
    proa_error *error;
} outline;

static void put(outline *o, const void *bytes, size_t size) {
    if (o->data) memcpy(o->data + o->size, bytes, size);
    o->size += size;
}

static void set_varint(outline *o, size_t at, uint64_t number) {
    for (int i = 0; o->data && i < VARINT_SIZE; i++)
        o->data[at + i] = (number >> 7 * i & 0x7F) | (i < VARINT_SIZE - 1 ? 0x80 : 0);
}

/* Packed floats are the same bytes as raw data. */
static bool is_tensor_data(const ProtobufCMessageDescriptor *message,
                           const ProtobufCFieldDescriptor *known) {
    return message == &onnx__tensor__descriptor &&
           (known->id == RAW_FIELD || known->type == PROTOBUF_C_TYPE_FLOAT ||
            known->type == PROTOBUF_C_TYPE_DOUBLE);
}

static proa_code put_message(outline *o, const ProtobufCMessageDescriptor *message, size_t at,
                             size_t end, int depth) {
    if (depth > MAX_DEPTH)
        return proa_fail(o->error, PROA_UNSUPPORTED, PROA_TOO_DEEP, PROA_MAX_NESTING);
    for (proa_field f; at < end; at = f.end) {
        if (!proa_read_field(o->file->data, at, end, &f))
            return proa_fail(o->error, PROA_BAD_MODEL, "the file is %s, at byte %zu",
                             depth ? "damaged" : "truncated or damaged", at);
        const ProtobufCFieldDescriptor *known =
            protobuf_c_message_descriptor_get_field(message, (unsigned)(f.key >> 3));
        if (!known) continue;
        bool is_delimited = (f.key & 7) == PROA_DELIMITED;
        if (is_delimited && known->type == PROTOBUF_C_TYPE_MESSAGE) {
            size_t key = o->size, length = key + VARINT_SIZE;
            o->size = length + VARINT_SIZE;
            PROA_TRY(put_message(o, known->descriptor, f.payload, f.end, depth + 1));
            set_varint(o, key, f.key);
            set_varint(o, length, o->size - length - VARINT_SIZE);
        } else if (is_delimited && is_tensor_data(message, known)) {
            proa_onnx_extent extent = {f.payload, f.end - f.payload};
            put(o, (uint8_t[]){RAW_FIELD << 3 | PROA_DELIMITED, sizeof extent}, 2);
            put(o, &extent, sizeof extent);
        } else {
            put(o, o->file->data + f.start, f.end - f.start);
        }
    }
    return PROA_OK;
}

proa_code proa_onnx_parse(const proa_file *file, proa_heap *heap, Onnx__Model **out_model,
                          proa_error *error) {
    const ProtobufCMessageDescriptor *model = &onnx__model__descriptor;
    outline measured = {.file = file, .error = error}, written = measured;
    PROA_TRY(put_message(&measured, model, 0, file->size, 0));
    if (measured.size > PROA_MAX_PROGRAM_BYTES)
        return proa_fail(error, PROA_UNSUPPORTED,
                         "apart from its raw data, the model is larger than the limit of %d MiB",
                         PROA_MAX_PROGRAM_BYTES >> 20);
    proa_heap scratch = {.budget = heap->budget};
    if (!(written.data = PROA_NEW(&scratch, uint8_t, measured.size)))
        return proa_fail_memory(error);
    proa_code code = put_message(&written, model, 0, file->size, 0);
    if (!code)
        code = proa_unpack(model, written.data, written.size, heap, (void **)out_model, error);
    proa_heap_free(&scratch);
    if (code || (*out_model && (*out_model)->graph)) return code;
    return proa_fail(error, PROA_BAD_MODEL,
                     "the file is truncated or damaged, or is not an ONNX model");
}
