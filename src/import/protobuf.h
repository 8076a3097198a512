/* Parses a protobuf message into a heap. */
#ifndef PROA_IMPORT_PROTOBUF_H
#define PROA_IMPORT_PROTOBUF_H

#include "base/error.h"
#include "base/heap.h"

#include <protobuf-c/protobuf-c.h>

/* Fails only if memory runs out. The message is NULL if the bytes do not make one. */
proa_code proa_unpack(const ProtobufCMessageDescriptor *descriptor, const uint8_t *bytes,
                      size_t size, proa_heap *heap, void **out_message, proa_error *error);

/* The parser does not check its strings. */
bool proa_is_utf8(const char *text);

#endif
