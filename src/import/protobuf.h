/* Protobuf: whole messages through protobuf-c, and the wire format beneath them. */
#ifndef PROA_IMPORT_PROTOBUF_H
#define PROA_IMPORT_PROTOBUF_H

#include "base/error.h"
#include "base/heap.h"

#include <protobuf-c/protobuf-c.h>

/* Fails only if memory runs out. The message is NULL if the bytes do not make one. */
proa_code proa_unpack(const ProtobufCMessageDescriptor *descriptor, const uint8_t *bytes,
                      size_t size, proa_heap *heap, void **out_message, proa_error *error);

enum { PROA_VARINT = 0, PROA_FIXED64 = 1, PROA_DELIMITED = 2, PROA_FIXED32 = 5 };

enum { PROA_MAX_VARINT = 10 }; /* bytes */

/* Moves `at` past it. Returns false if it passes `end`. */
bool proa_read_varint(const uint8_t *data, size_t *at, size_t end, uint64_t *number);
uint8_t *proa_put_varint(uint8_t *at, uint64_t number); /* returns its end */

/* A field where it lies in a message. Its key is its number times 8, plus its wire type. */
typedef struct proa_field {
    uint64_t key;
    size_t start, payload, end;
} proa_field;

/* Reads the one that starts at `at`. Returns false if it is malformed or passes `end`. */
bool proa_read_field(const uint8_t *data, size_t at, size_t end, proa_field *f);

#endif
