/* Reads the JSON program of Paddle 3. Its versions differ only in the width of some attributes and
 * in whether others are present, so they are all read alike. */
#include "base/json_tree.h"
#include "import/format.h"
#include "import/paddle/paddle.h"

#include <errno.h>
#include <string.h>

enum { NEWEST_VERSION = 4 };

typedef struct reader {
    proa_program *program;
    proa_heap *heap;
    proa_error *error;
} reader;

static proa_code damaged(reader *r, const char *what) {
    return proa_fail(r->error, PROA_BAD_MODEL, "%s is missing or malformed", what);
}

/* jansson's accessors take NULL and values of the wrong kind, so lookups can be chained. */
static const char *tag_of(const json_t *json) {
    const char *tag = json_string_value(json_object_get(json, "#"));
    return tag ? tag : "";
}

static proa_code copy_text(reader *r, const json_t *json, const char *what, const char **out_text) {
    if (!json_is_string(json)) return damaged(r, what);
    char *text = PROA_NEW(r->heap, char, json_string_length(json) + 1);
    if (!text) return proa_fail_memory(r->error);
    *out_text = memcpy(text, json_string_value(json), json_string_length(json));
    return PROA_OK;
}

/* ---- Attributes ---- */

static bool is_complex(const json_t *json) {
    return !strcmp(tag_of(json), "0.a_c64") || !strcmp(tag_of(json), "0.a_c128");
}

/* A number is bare in an intarray, and elsewhere in an object that gives its kind. */
static bool read_number(const json_t *json, proa_number *number) {
    const json_t *data = json_is_object(json) ? json_object_get(json, "D") : json;
    if (is_complex(json)) {
        double real, imaginary;
        if (json_unpack((json_t *)data, "[FF!]", &real, &imaginary)) return false;
        *number = proa_number_from_real(real);
        number->imaginary = imaginary;
        return true;
    }
    if (json_is_array(data) && !strcmp(tag_of(json), "1.a_scalar")) data = json_array_get(data, 1);
    if (json_is_integer(data) || json_is_boolean(data)) {
        *number = proa_number_from_integer(json_is_true(data) ? 1 : json_integer_value(data));
        return true;
    }
    double real = json_real_value(data);
    const char *spelled = data ? NULL : json_string_value(json_object_get(json, "VD"));
    if (!json_is_real(data) && !(spelled && proa_paddle_nonfinite(spelled, &real))) return false;
    *number = proa_number_from_real(real);
    return true;
}

static proa_code read_attribute(reader *r, const json_t *json, proa_attribute *attribute) {
    PROA_TRY(copy_text(r, json_object_get(json, "N"), "an attribute's name", &attribute->name));
    const json_t *value = json_object_get(json, "AT"), *data = json_object_get(value, "D");
    if (json_is_string(data)) return copy_text(r, data, attribute->name, &attribute->text);
    bool is_list =
        json_is_array(data) && strcmp(tag_of(value), "1.a_scalar") != 0 && !is_complex(value);
    size_t count = is_list ? json_array_size(data) : 1;
    proa_number *numbers = PROA_NEW(r->heap, proa_number, count);
    if (!numbers) return proa_fail_memory(r->error);
    for (size_t i = 0; i < count; i++)
        if (!read_number(is_list ? json_array_get(data, i) : value, &numbers[i])) return PROA_OK;
    attribute->numbers = numbers;
    attribute->count = count;
    return PROA_OK;
}

static proa_code read_attributes(reader *r, const json_t *list, proa_program_op *op) {
    if (!json_is_array(list)) return damaged(r, "the list of attributes");
    op->attribute_count = json_array_size(list);
    op->attributes = PROA_NEW(r->heap, proa_attribute, op->attribute_count);
    if (!op->attributes) return proa_fail_memory(r->error);
    for (size_t i = 0; i < op->attribute_count; i++)
        PROA_TRY(read_attribute(r, json_array_get(list, i), &op->attributes[i]));
    return PROA_OK;
}

/* ---- Values ---- */

/* A value is named after its id, as in "%12". Id 0 means that it is absent, and gives NULL. */
static proa_code read_id(reader *r, const json_t *id, const char **out_name) {
    if (!json_is_integer(id)) return damaged(r, "a value's id");
    if (!json_integer_value(id)) return PROA_OK;
    *out_name = proa_heap_printf(r->heap, "%%%" JSON_INTEGER_FORMAT, json_integer_value(id));
    return *out_name ? PROA_OK : proa_fail_memory(r->error);
}

static proa_code read_variable(reader *r, const json_t *json, const char **out_name) {
    return read_id(r, json_object_get(json, "%"), out_name);
}

/* Each value is a slot, unless they are together the members of one list. */
static proa_code read_slots(reader *r, const json_t *list, bool is_one_list, proa_slot **out_slots,
                            size_t *out_count) {
    if (!json_is_array(list)) return damaged(r, "a list of operands or results");
    size_t count = json_array_size(list);
    const char **names = PROA_NEW(r->heap, const char *, count);
    proa_slot *slots = PROA_NEW(r->heap, proa_slot, count + 1);
    if (!names || !slots) return proa_fail_memory(r->error);
    for (size_t i = 0; i < count; i++) {
        PROA_TRY(read_variable(r, json_array_get(list, i), &names[i]));
        /* Nothing reads an absent result, but a list has a place for it. */
        if (is_one_list && !names[i] && json_object_get(json_array_get(list, i), "TT"))
            names[i] = "%0";
        slots[i] = (proa_slot){.variables = &names[i], .count = names[i] != NULL};
    }
    if (is_one_list) slots[0].count = count;
    *out_slots = slots;
    *out_count = is_one_list ? 1 : count;
    return PROA_OK;
}

/* A block may take and give vectors. */
static proa_code read_widths(reader *r, const json_t *list, proa_slot *slot) {
    int *widths = PROA_NEW(r->heap, int, slot->count);
    if (!widths) return proa_fail_memory(r->error);
    for (size_t i = 0; i < slot->count; i++) {
        const json_t *type = json_object_get(json_array_get(list, i), "TT");
        bool is_vector = !strcmp(tag_of(type), "0.t_vec");
        widths[i] = is_vector ? (int)json_array_size(json_object_get(type, "D")) : 1;
        if (!widths[i]) return proa_fail(r->error, PROA_UNSUPPORTED, "a vector has no members");
        if (!slot->variables[i]) return damaged(r, "a value's id");
    }
    slot->widths = widths;
    return PROA_OK;
}

/* Returns whether the type is a tensor's. All of those start with an element type and dims. */
static bool read_form(const json_t *type, proa_form *out_form) {
    static const char *const tags[] = {[PROA_DENSE] = "0.t_dtensor",
                                       [PROA_SELECTED_ROWS] = "1.t_selected_rows",
                                       [PROA_COO] = "1.t_sparse_coo_tensor",
                                       [PROA_CSR] = "1.t_sparse_csr_tensor"};
    for (int form = 0; form < PROA_COUNT(tags); form++) {
        if (strcmp(tag_of(type), tags[form]) != 0) continue;
        *out_form = (proa_form)form;
        return true;
    }
    return false;
}

static proa_code read_type(reader *r, const json_t *type, proa_declaration *declaration) {
    const json_t *parts = json_object_get(type, "D"), *shape = json_array_get(parts, 1);
    const json_t *element = json_array_get(parts, 0);
    bool is_tensor = read_form(type, &declaration->form);
    if (is_tensor && !json_is_array(shape)) return damaged(r, "a shape");
    int64_t dims[PROA_MAX_RANK];
    size_t rank = is_tensor ? json_array_size(shape) : 0;
    for (size_t axis = 0; axis < rank && axis < PROA_MAX_RANK; axis++) {
        if (!json_is_integer(json_array_get(shape, axis))) return damaged(r, "a shape");
        dims[axis] = json_integer_value(json_array_get(shape, axis));
    }
    if (declaration->form == PROA_SELECTED_ROWS)
        dims[0] = -1; /* the type does not fix the height */
    const proa_paddle_dtype *dtype = proa_paddle_dtype_named(is_tensor ? tag_of(element) : "");
    PROA_TRY(proa_paddle_set_type(declaration, dtype, dims, rank, r->error));
    if (dtype->dtype != PROA_NO_DTYPE) return PROA_OK;
    const json_t *culprit = json_object_get(is_tensor ? element : type, "#");
    return copy_text(r, culprit, "a type", &declaration->type);
}

static proa_code declare(reader *r, proa_declarations *list, proa_declaration *declaration,
                         const json_t *value, const json_t *result) {
    PROA_TRY(read_variable(r, value, &declaration->variable));
    if (!declaration->variable) return damaged(r, "a value's id");
    PROA_TRY(read_type(r, json_object_get(result, "TT"), declaration));
    if (declaration->form != PROA_DENSE && list == &r->program->weights)
        return proa_fail(r->error, PROA_UNSUPPORTED, "the parameter '%s' is sparse",
                         declaration->name);
    return proa_program_declare(r->program, list, declaration, r->error);
}

/* ---- Ops ---- */

/* Parameters are written in a short form of their own. One that is not persistable has no record in
 * the weights file; where the flags were left out, only its name tells. */
static proa_code read_parameter(reader *r, const json_t *json) {
    proa_declaration weight = {0};
    const json_t *name = json_array_get(json_object_get(json, "A"), 3);
    PROA_TRY(copy_text(r, name, "the parameter's name", &weight.name));
    proa_number persistable;
    if (!read_number(json_array_get(json_object_get(json, "OA"), 0), &persistable))
        persistable.integer = !strstr(weight.name, "__non_persistable");
    if (!persistable.integer) return PROA_OK;
    const json_t *result = json_object_get(json, "O");
    return declare(r, &r->program->weights, &weight, result, result);
}

static proa_code read_port(reader *r, const json_t *json, const proa_program_op *op,
                           bool is_input) {
    proa_declarations *list = is_input ? &r->program->inputs : &r->program->outputs;
    const proa_attribute *name = proa_find_attribute(op, "name");
    const proa_attribute *column = proa_find_attribute(op, "col");
    if (!name || !name->text) return damaged(r, "the name");
    proa_declaration port = {.name = name->text, .position = (int64_t)list->count};
    if (column && column->count) port.position = column->numbers[0].integer;
    const json_t *result = json_array_get(json_object_get(json, "O"), 0);
    const json_t *value = is_input ? result : json_array_get(json_object_get(json, "I"), 0);
    return declare(r, list, &port, value, result);
}

/* The file numbers the dialects. Paddle's ordinary ops need no prefix. */
static const char *name_op(reader *r, const char *tag) {
    static const char *const dialects[] = {"builtin.", "", "cf.", "custom_op.", "pd_dist."};
    bool is_numbered = tag[0] >= '0' && tag[0] < '0' + PROA_COUNT(dialects) && tag[1] == '.';
    return proa_heap_printf(r->heap, "%s%s", is_numbered ? dialects[tag[0] - '0'] : "",
                            is_numbered ? tag + 2 : tag);
}

static proa_code read_op(reader *r, const json_t *json, size_t block, size_t first_block) {
    const char *tag = tag_of(json);
    if (!*tag) return damaged(r, "the op's name");
    if (!strcmp(tag, "p")) return read_parameter(r, json);
    proa_program_op op = {.type = name_op(r, tag),
                          .block = block,
                          .first_block = first_block,
                          .block_count = r->program->block_count - first_block};
    if (!op.type) return proa_fail_memory(r->error);
    PROA_TRY(read_attributes(r, json_object_get(json, "A"), &op));
    bool is_input = !strcmp(op.type, "data") || !strcmp(op.type, "feed");
    if (!block && (is_input || !strcmp(op.type, "fetch"))) return read_port(r, json, &op, is_input);

    op.rule = proa_paddle_rule(PROA_PIR, op.type);
    bool is_yield = block && !strcmp(op.type, "cf.yield");
    bool takes_list = is_yield || op.block_count || !strcmp(op.type, "builtin.combine") ||
                      !strcmp(op.type, "share_var");
    bool gives_list = op.block_count || !strcmp(op.type, "builtin.split");
    PROA_TRY(
        read_slots(r, json_object_get(json, "I"), takes_list, &op.operands, &op.operand_count));
    PROA_TRY(read_slots(r, json_object_get(json, "O"), gives_list, &op.results, &op.result_count));
    if (gives_list) PROA_TRY(read_widths(r, json_object_get(json, "O"), op.results));
    if (is_yield) {
        r->program->blocks[block].results = op.operands[0];
        return PROA_OK;
    }
    return proa_program_add_op(r->program, &op, r->error);
}

static proa_code read_arguments(reader *r, const json_t *list, proa_slot *arguments) {
    const char **names = PROA_NEW(r->heap, const char *, json_array_size(list));
    if (!names) return proa_fail_memory(r->error);
    *arguments = (proa_slot){.variables = names, .count = json_array_size(list)};
    for (size_t i = 0; i < arguments->count; i++)
        PROA_TRY(read_id(r, json_object_get(json_array_get(list, i), "#"), &names[i]));
    return read_widths(r, list, arguments);
}

/* Reads an op, and then those in its regions, each of which has one block at most. */
static proa_code read_op_tree(reader *r, const json_t *json, size_t index, size_t block,
                              int depth) {
    if (depth > PROA_MAX_NESTING)
        return proa_fail(r->error, PROA_UNSUPPORTED, PROA_TOO_DEEP, PROA_MAX_NESTING);
    const json_t *regions = json_object_get(json, "regions");
    size_t first;
    PROA_TRY(proa_program_add_blocks(r->program, json_array_size(regions), &first, r->error));
    if (read_op(r, json, block, first))
        return proa_wrap(r->error, "%sop %zu (%.40s)", depth ? "nested " : "", index, tag_of(json));
    for (size_t i = 0; i < json_array_size(regions); i++) {
        const json_t *blocks = json_object_get(json_array_get(regions, i), "blocks");
        const json_t *inner = json_array_get(blocks, 0), *ops = json_object_get(inner, "ops");
        if (json_array_size(blocks) > 1) return damaged(r, "a region");
        PROA_TRY(read_arguments(r, json_object_get(inner, "args"),
                                &r->program->blocks[first + i].arguments));
        for (size_t k = 0; k < json_array_size(ops); k++)
            PROA_TRY(read_op_tree(r, json_array_get(ops, k), k, first + i, depth + 1));
    }
    return PROA_OK;
}

/* ---- The file ----
 *
 * The main block's ops are nearly all of it. They are parsed one at a time, which takes half the
 * time of building the whole tree and almost none of its memory. The rest is the frame. */

static bool take(const proa_file *file, size_t *at, uint8_t mark) {
    *at = proa_skip_space(file, *at);
    if (*at == file->size || file->data[*at] != mark) return false;
    ++*at;
    return true;
}

/* The text between the brackets of the first list of ops, which is the outermost. */
static proa_code read_main_ops(reader *r, const proa_file *file, size_t *begin, size_t *end) {
    static const char key[] = "\"ops\"", what[] = "the main block's list of ops";
    const uint8_t *found = memmem(file->data, file->size, key, strlen(key));
    size_t at = found ? (size_t)(found - file->data) + strlen(key) : file->size;
    if (!take(file, &at, ':') || !take(file, &at, '[')) return damaged(r, what);
    *begin = at;
    for (size_t index = 0; !take(file, &at, ']'); index++) {
        if (index && !take(file, &at, ',')) return damaged(r, what);
        proa_json_tree op = {.heap.budget = r->heap->budget};
        PROA_TRY(proa_json_parse(&op, file->data + at, file->size - at, JSON_DISABLE_EOF_CHECK,
                                 r->error));
        proa_code code = op.root ? read_op_tree(r, op.root, index, 0, 0) : damaged(r, what);
        proa_json_tree_free(&op);
        if (code) return code;
        at += (size_t)op.report.position;
    }
    *end = at - 1;
    return PROA_OK;
}

static proa_code read_header(reader *r, json_t *root) {
    const char *magic;
    json_int_t version;
    if (json_unpack(root, "{s{ss sI}}", "base_code", "magic", &magic, "version", &version) ||
        strcmp(magic, "pir") != 0)
        return proa_fail(r->error, PROA_BAD_MODEL, "this JSON file is not a Paddle program");
    if (version < 1 || version > NEWEST_VERSION)
        return proa_fail(r->error, PROA_UNSUPPORTED,
                         "PIR version %" JSON_INTEGER_FORMAT " is not supported; 1 to %d are",
                         version, NEWEST_VERSION);
    if (json_unpack(root, "{s{s[{s[{s[]}!]}!]}}", "program", "regions", "blocks", "ops"))
        return damaged(r, "the main block");
    r->program->format = "Paddle PIR";
    r->program->version = proa_heap_printf(r->heap, "%d", (int)version);
    return r->program->version ? PROA_OK : proa_fail_memory(r->error);
}

static proa_code fail_syntax(reader *r, const json_error_t *fault, size_t size) {
    bool is_cut = (size_t)fault->position == size;
    return proa_fail(r->error, PROA_BAD_MODEL, "%s at line %d, column %d: %s",
                     is_cut ? "truncated or invalid JSON" : "invalid JSON", fault->line,
                     fault->column, fault->text);
}

/* Reads the file without its bytes from `begin` to `end`. */
static proa_code read_frame(reader *r, const proa_file *file, size_t begin, size_t end) {
    size_t size = file->size - (end - begin), skip = proa_bom_size(file);
    char *text = PROA_NEW(r->heap, char, size);
    if (!text) return proa_fail_memory(r->error);
    memcpy(text, file->data, begin);
    memcpy(text + begin, file->data + end, file->size - end);
    proa_json_tree frame = {.heap.budget = r->heap->budget};
    PROA_TRY(proa_json_parse(&frame, text + skip, size - skip, 0, r->error));
    errno = 0; /* unpacking allocates too */
    proa_code code = frame.root ? proa_blame_memory(read_header(r, frame.root), r->error)
                                : fail_syntax(r, &frame.report, size - skip);
    proa_json_tree_free(&frame);
    return code;
}

proa_code proa_read_pir(const proa_file *file, proa_program *program, proa_error *error) {
    reader r = {program, &program->heap, error};
    size_t begin = 0, end = 0;
    if (!read_main_ops(&r, file, &begin, &end) && !read_frame(&r, file, begin, end)) return PROA_OK;
    /* The whole file gives true line numbers, and may show a deeper cause such as its version. */
    if (error->code != PROA_NO_MEMORY && error->code != PROA_TIMED_OUT) read_frame(&r, file, 0, 0);
    return error->code;
}
