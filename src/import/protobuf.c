#include "import/protobuf.h"

typedef struct parser {
    proa_heap *heap;
    size_t budget;
    bool is_out_of_memory;
} parser;

/* protobuf-c merges a repeated message by copying, which is quadratic. Nothing is freed here, so a
 * budget in step with the file's size bounds time as well as memory. */
static void *allocate(void *user, size_t size) {
    parser *p = user;
    if (size > p->budget) return NULL;
    p->budget -= size;
    void *memory = proa_heap_alloc(p->heap, 1, size);
    p->is_out_of_memory |= !memory;
    return memory;
}

static void keep(void *user, void *memory) {
    (void)user, (void)memory;
}

proa_code proa_unpack(const ProtobufCMessageDescriptor *descriptor, const uint8_t *bytes,
                      size_t size, proa_heap *heap, void **out_message, proa_error *error) {
    parser p = {.heap = heap, .budget = 64 * size + (1 << 20)};
    ProtobufCAllocator allocator = {allocate, keep, &p};
    *out_message = protobuf_c_message_unpack(descriptor, &allocator, size, bytes);
    return p.is_out_of_memory ? proa_fail_memory(error) : PROA_OK;
}

bool proa_read_varint(const uint8_t *data, size_t *at, size_t end, uint64_t *number) {
    *number = 0;
    for (int shift = 0; shift < 64 && *at < end; shift += 7) {
        uint8_t byte = data[(*at)++];
        *number |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80) return true;
    }
    return false;
}

bool proa_read_field(const uint8_t *data, size_t at, size_t end, proa_field *f) {
    uint64_t size;
    f->start = at;
    if (!proa_read_varint(data, &at, end, &f->key) || f->key < 8 || f->key > UINT32_MAX)
        return false;
    switch (f->key & 7) {
    case PROA_VARINT: f->payload = f->end = at; return proa_read_varint(data, &f->end, end, &size);
    case PROA_FIXED64: size = 8; break;
    case PROA_FIXED32: size = 4; break;
    case PROA_DELIMITED:
        if (!proa_read_varint(data, &at, end, &size)) return false;
        break;
    default: return false;
    }
    f->payload = at;
    f->end = at + size;
    return size <= end - at;
}

uint8_t *proa_put_varint(uint8_t *at, uint64_t number) {
    for (; number >= 0x80; number >>= 7) *at++ = (uint8_t)number | 0x80;
    *at++ = (uint8_t)number;
    return at;
}
