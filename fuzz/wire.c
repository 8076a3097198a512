#include "wire.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static int wire_type(const ProtobufCFieldDescriptor *field) {
    switch (field->type) {
    case PROTOBUF_C_TYPE_FLOAT: return PROA_FIXED32;
    case PROTOBUF_C_TYPE_DOUBLE: return PROA_FIXED64;
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_BYTES:
    case PROTOBUF_C_TYPE_MESSAGE: return PROA_DELIMITED;
    default: return PROA_VARINT;
    }
}

/* JSON has no NaN or infinity, so a real beyond this stands for one. */
#define NOT_FINITE 1e305

static json_t *read_real(const uint8_t *bytes, bool is_single) {
    float single;
    double real;
    memcpy(is_single ? (void *)&single : &real, bytes, is_single ? sizeof single : sizeof real);
    if (is_single) real = single;
    return json_real(isnan(real) ? 1e308 : isinf(real) ? copysign(2 * NOT_FINITE, real) : real);
}

static void read_numbers(int type, const uint8_t *at, const uint8_t *end, json_t *list) {
    int size = type == PROA_FIXED32 ? 4 : 8;
    for (; type != PROA_VARINT && end - at >= size; at += size)
        json_array_append_new(list, read_real(at, size == 4));
    uint64_t number;
    for (size_t i = 0;
         type == PROA_VARINT && proa_read_varint(at, &i, (size_t)(end - at), &number);)
        json_array_append_new(list, json_integer((json_int_t)number));
}

json_t *wire_read(const ProtobufCMessageDescriptor *message, const uint8_t *data, size_t size) {
    json_t *tree = json_object();
    proa_field f;
    for (size_t at = 0; at < size; at = f.end) {
        if (!proa_read_field(data, at, size, &f)) return json_decref(tree), NULL;
        const ProtobufCFieldDescriptor *field =
            protobuf_c_message_descriptor_get_field(message, (unsigned)(f.key >> 3));
        if (!field) continue;
        json_t *list = json_object_get(tree, field->name);
        if (!list) json_object_set_new(tree, field->name, list = json_array());
        const uint8_t *payload = data + f.payload;
        if (field->type == PROTOBUF_C_TYPE_MESSAGE)
            json_array_append_new(list, wire_read(field->descriptor, payload, f.end - f.payload));
        else if (wire_type(field) == PROA_DELIMITED)
            json_array_append_new(list, json_stringn_nocheck((char *)payload, f.end - f.payload));
        else
            read_numbers(wire_type(field), payload, data + f.end, list);
    }
    return tree;
}

static void write_varint(uint64_t number, FILE *out) {
    uint8_t bytes[PROA_MAX_VARINT];
    fwrite(bytes, 1, (size_t)(proa_put_varint(bytes, number) - bytes), out);
}

static void write_bytes(const char *bytes, size_t size, FILE *out) {
    write_varint(size, out);
    if (size) fwrite(bytes, 1, size, out);
}

static void write_value(const ProtobufCFieldDescriptor *field, const json_t *value, FILE *out) {
    double real = json_number_value(value);
    if (fabs(real) > NOT_FINITE) real = real >= 1e308 ? NAN : real * INFINITY;
    write_varint(field->id << 3 | (unsigned)wire_type(field), out);
    if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
        char *bytes;
        size_t size;
        FILE *inner = open_memstream(&bytes, &size);
        wire_write(field->descriptor, value, inner);
        fclose(inner);
        write_bytes(bytes, size, out);
        free(bytes);
    } else if (wire_type(field) == PROA_DELIMITED) {
        write_bytes(json_string_value(value), json_string_length(value), out);
    } else if (wire_type(field) == PROA_VARINT) {
        write_varint((uint64_t)json_integer_value(value), out);
    } else if (wire_type(field) == PROA_FIXED32) {
        fwrite(&(float){(float)real}, sizeof(float), 1, out);
    } else {
        fwrite(&real, sizeof real, 1, out);
    }
}

void wire_write(const ProtobufCMessageDescriptor *message, const json_t *tree, FILE *out) {
    for (unsigned i = 0; i < message->n_fields; i++) {
        const json_t *list = json_object_get(tree, message->fields[i].name);
        for (size_t k = 0; k < json_array_size(list); k++)
            write_value(&message->fields[i], json_array_get(list, k), out);
    }
}
