/* A file is the magic string, a version, the header's length, the header, and the data. The header
 * is a Python literal such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }. */
#include "npy.h"

#include "base/draft.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAGIC "\x93NUMPY"
#define ZIP_MAGIC "PK\3\4"

enum { MAGIC_SIZE = sizeof MAGIC - 1, MAX_HEADER = 65535, DATA_ALIGNMENT = 64 };
enum { FIRST_ROOM = 1 << 20 };

static const char native_order = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? '<' : '>';

/* NumPy has no bfloat16 of its own, and saves that of ml_dtypes as two plain bytes. */
static const char *const type_codes[PROA_DTYPE_COUNT] = {
    [PROA_BOOL] = "b1", [PROA_I8] = "i1",  [PROA_I16] = "i2",  [PROA_I32] = "i4",
    [PROA_I64] = "i8",  [PROA_U8] = "u1",  [PROA_U16] = "u2",  [PROA_U32] = "u4",
    [PROA_U64] = "u8",  [PROA_F16] = "f2", [PROA_BF16] = "V2", [PROA_F32] = "f4",
    [PROA_F64] = "f8",  [PROA_C64] = "c8", [PROA_C128] = "c16"};

/* ---- Reading --------------------------------------------------------------------------------- */

typedef struct reader {
    const char *path;
    FILE *file;
    bool swapped, fortran_order;
} reader;

static status check_part(reader *r, const char *part, size_t size, size_t found) {
    if (ferror(r->file)) return FAIL("%s: %s", r->path, strerror(errno));
    if (found < size)
        return FAIL("%s: the file is cut short: its %s needs %zu bytes, and %zu remain", r->path,
                    part, size, found);
    return DONE;
}

static status read_part(reader *r, const char *part, void *into, size_t size) {
    return check_part(r, part, size, fread(into, 1, size, r->file));
}

/* Memory grows with what has come, since a header may claim any size, and a pipe has none. */
static status read_data(reader *r, size_t bytes, void **data) {
    size_t found = 0, room = 0;
    do {
        room = bytes - room > room + FIRST_ROOM ? 2 * room + FIRST_ROOM : bytes;
        char *larger = realloc(*data, room + !room);
        if (!larger) return FAIL("%s: no memory for its %zu bytes of data", r->path, bytes);
        *data = larger;
        found += fread(larger + found, 1, room - found, r->file);
    } while (found == room && room < bytes);
    return check_part(r, "data", bytes, found);
}

static status read_header(reader *r, char header[MAX_HEADER + 1]) {
    char magic[MAGIC_SIZE] = "";
    if (fread(magic, 1, MAGIC_SIZE, r->file) < MAGIC_SIZE && ferror(r->file))
        return FAIL("%s: %s", r->path, strerror(errno));
    if (memcmp(magic, ZIP_MAGIC, strlen(ZIP_MAGIC)) == 0)
        return FAIL("%s: this is a zip or .npz file; unzip it, and name a .npy inside", r->path);
    if (memcmp(magic, MAGIC, MAGIC_SIZE) != 0)
        return FAIL("%s: this is not a .npy file; write one with numpy.save", r->path);

    uint8_t version[2], digits[4] = {0};
    TRY(read_part(r, "version", version, sizeof version));
    if (version[0] < 1 || version[0] > 3)
        return FAIL("%s: .npy version %d is not supported", r->path, version[0]);
    TRY(read_part(r, "header length", digits, version[0] == 1 ? 2 : 4));
    if (digits[2] || digits[3]) return FAIL("%s: the header is too long", r->path);
    size_t length = digits[0] + 256u * digits[1];
    header[length] = '\0';
    return read_part(r, "header", header, length);
}

/* The text from a key's value on, or an empty one if the key is missing. */
static char *value_of(char *header, const char *key) {
    char *found = strstr(header, key);
    if (!found) return "";
    found += strlen(key) + strspn(found + strlen(key), "'\"");
    return found + strspn(found, " :");
}

static status parse_dtype(reader *r, const char *text, proa_tensor *out) {
    char order, code[16];
    if (sscanf(text, "%*['\"]%c%15[^'\"]", &order, code) != 2)
        return FAIL("%s: the header names no plain dtype", r->path);
    r->swapped = (order == '<' || order == '>') && order != native_order;
    for (out->dtype = 0; out->dtype < PROA_DTYPE_COUNT; out->dtype++)
        if (strcmp(code, type_codes[out->dtype]) == 0) return DONE;
    return FAIL("%s: the dtype '%c%s' is not supported", r->path, order, code);
}

static status parse_shape(reader *r, char *text, proa_tensor *out) {
    if (*text++ != '(') return FAIL("%s: the header has no shape", r->path);
    for (; isdigit((unsigned char)*text); text += strspn(text, "L, ")) { /* Python 2 wrote 3L */
        if (out->rank == PROA_MAX_RANK)
            return FAIL("%s: the array has more than %d dims", r->path, PROA_MAX_RANK);
        out->shape[out->rank++] = strtoll(text, &text, 10);
    }
    return *text == ')' ? DONE : FAIL("%s: the header's shape is damaged", r->path);
}

static status parse_header(reader *r, char *header, proa_tensor *out) {
    char truth = *value_of(header, "fortran_order");
    if (truth != 'T' && truth != 'F') return FAIL("%s: the header has no fortran_order", r->path);
    r->fortran_order = truth == 'T';
    TRY(parse_dtype(r, value_of(header, "descr"), out));
    return parse_shape(r, value_of(header, "shape"), out);
}

static void swap_bytes(proa_tensor *tensor, size_t bytes) {
    bool is_complex = type_codes[tensor->dtype][0] == 'c';
    size_t unit = proa_dtype_size(tensor->dtype) / (is_complex ? 2 : 1);
    char *data = tensor->data;
    for (size_t start = 0; start < bytes; start += unit)
        for (size_t low = start, high = start + unit - 1; low < high; low++, high--) {
            char byte = data[low];
            data[low] = data[high];
            data[high] = byte;
        }
}

static void make_row_major(proa_tensor *tensor, size_t bytes) {
    size_t size = proa_dtype_size(tensor->dtype);
    char *columns = tensor->data, *rows = new_array(bytes, 1);
    for (size_t from = 0; from < bytes / size; from++) {
        size_t to = 0, rest = from;
        for (int axis = 0; axis < tensor->rank; axis++) {
            size_t extent = (size_t)tensor->shape[axis];
            to = to * extent + rest % extent;
            rest /= extent;
        }
        memcpy(rows + to * size, columns + from * size, size);
    }
    free(columns);
    tensor->data = rows;
}

static status read_array(reader *r, proa_tensor *out) {
    char header[MAX_HEADER + 1];
    TRY(read_header(r, header));
    TRY(parse_header(r, header, out));

    proa_error error;
    size_t bytes;
    if (proa_tensor_bytes(out, &bytes, &error)) return FAIL("%s: %s", r->path, error.message);
    TRY(read_data(r, bytes, &out->data));
    if (r->swapped) swap_bytes(out, bytes);
    if (r->fortran_order) make_row_major(out, bytes);
    return DONE;
}

status npy_read(const char *path, proa_tensor *out) {
    *out = (proa_tensor){0};
    reader r = {.path = path, .file = fopen(path, "rb")};
    if (!r.file) return FAIL("%s: %s", path, strerror(errno));
    status result = read_array(&r, out);
    fclose(r.file);
    return result;
}

/* ---- Writing --------------------------------------------------------------------------------- */

/* The stream remembers any error. */
static void write_array(FILE *file, const proa_tensor *tensor, size_t bytes) {
    char header[512];
    int length = sprintf(header, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                         native_order, type_codes[tensor->dtype]);
    for (int i = 0; i < tensor->rank; i++)
        length += sprintf(header + length, "%" PRId64 ", ", tensor->shape[i]);
    length += sprintf(header + length, "), }");

    int preamble = MAGIC_SIZE + 4;
    int padded = ((preamble + length) / DATA_ALIGNMENT + 1) * DATA_ALIGNMENT - preamble;
    fprintf(file, MAGIC "%c%c%c%c%-*s\n", 1, 0, padded % 256, padded / 256, padded - 1, header);
    if (bytes) fwrite(tensor->data, 1, bytes, file);
}

status npy_write(const char *path, const proa_tensor *tensor) {
    proa_error error;
    size_t bytes;
    if (proa_tensor_bytes(tensor, &bytes, &error)) return FAIL("%s: %s", path, error.message);

    proa_draft draft;
    if (proa_draft_open(&draft, path, &error)) return FAIL_WITH(error);
    write_array(draft.stream, tensor, bytes);
    return proa_draft_publish(&draft, &error) ? FAIL_WITH(error) : DONE;
}
