/* A protobuf message as a JSON tree, so that one mutator serves all the formats. A message is an
 * object that has, for each field's name, a list of its values. Unknown fields are dropped. */
#ifndef PROA_FUZZ_WIRE_H
#define PROA_FUZZ_WIRE_H

#include "import/protobuf.h"

#include <jansson.h>
#include <stdio.h>

/* NULL if the bytes are malformed. */
json_t *wire_read(const ProtobufCMessageDescriptor *message, const uint8_t *data, size_t size);
void wire_write(const ProtobufCMessageDescriptor *message, const json_t *tree, FILE *out);

#endif
