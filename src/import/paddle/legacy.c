/* Reads the protobuf program of Paddle 1 and 2. */
#include "base/utf8.h"
#include "import/paddle/paddle.h"
#include "import/protobuf.h"

#include "schema.pb-c.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { DENSE_TENSOR = 7 };

enum attribute_kind {
    INT = 0,
    FLOAT = 1,
    STRING = 2,
    INTS = 3,
    FLOATS = 4,
    BOOLEAN = 6,
    BOOLEANS = 7,
    BLOCK = 8,
    LONG = 9,
    LONGS = 11,
    FLOAT64S = 12,
    VAR = 13,
    VARS = 14,
    FLOAT64 = 15,
    SCALAR = 16,
    SCALARS = 17
};

enum scalar_kind { SCALAR_BOOLEAN = 1, SCALAR_LONG = 2, SCALAR_FLOAT64 = 3, SCALAR_COMPLEX = 4 };

typedef struct reader {
    proa_program *program;
    proa_heap *heap;
    proa_error *error;
    Proa__Block *main_block; /* its variables sorted by name */
} reader;

/* ---- Attributes ---- */

static bool read_scalar(const Proa__Scalar *scalar, proa_number *number) {
    switch (scalar ? scalar->kind : 0) {
    case SCALAR_BOOLEAN: *number = proa_number_from_integer(scalar->flag); return true;
    case SCALAR_LONG: *number = proa_number_from_integer(scalar->i64); return true;
    case SCALAR_FLOAT64: *number = proa_number_from_real(scalar->f64); return true;
    case SCALAR_COMPLEX:
        *number = proa_number_from_real(scalar->pair ? scalar->pair->real : 0);
        number->imaginary = scalar->pair ? scalar->pair->imaginary : 0;
        return true;
    default: return false;
    }
}

static size_t count_items(const Proa__Attribute *a) {
    switch (a->kind) {
    case INTS: return a->n_i32s;
    case FLOATS: return a->n_f32s;
    case BOOLEANS: return a->n_flags;
    case LONGS: return a->n_i64s;
    case FLOAT64S: return a->n_f64s;
    case SCALARS: return a->n_scalars;
    default: return 1;
    }
}

static bool read_number(const Proa__Attribute *a, size_t i, proa_number *number) {
    switch (a->kind) {
    case INT: *number = proa_number_from_integer(a->i32); return true;
    case INTS: *number = proa_number_from_integer(a->i32s[i]); return true;
    case BLOCK: *number = proa_number_from_integer(a->block); return true;
    case LONG: *number = proa_number_from_integer(a->i64); return true;
    case LONGS: *number = proa_number_from_integer(a->i64s[i]); return true;
    case BOOLEAN: *number = proa_number_from_integer(a->flag); return true;
    case BOOLEANS: *number = proa_number_from_integer(a->flags[i]); return true;
    case FLOAT: *number = proa_number_from_real(a->f32); return true;
    case FLOATS: *number = proa_number_from_real(a->f32s[i]); return true;
    case FLOAT64: *number = proa_number_from_real(a->f64); return true;
    case FLOAT64S: *number = proa_number_from_real(a->f64s[i]); return true;
    case SCALAR: return read_scalar(a->scalar, number);
    case SCALARS: return read_scalar(a->scalars[i], number);
    default: return false;
    }
}

/* An attribute that names variables is an operand in all but name, and is made one. */
static proa_code read_attribute(reader *r, Proa__Attribute *a, proa_program_op *op) {
    if (a->kind == VAR || a->kind == VARS) {
        char **variables = a->kind == VAR ? &a->variable : a->variables;
        op->operands[op->operand_count++] =
            (proa_slot){a->name, (const char **)variables, a->kind == VAR ? 1 : a->n_variables};
        return PROA_OK;
    }
    proa_attribute *attribute = &op->attributes[op->attribute_count++];
    *attribute = (proa_attribute){.name = a->name, .text = a->kind == STRING ? a->text : NULL};
    size_t count = count_items(a);
    proa_number *numbers = PROA_NEW(r->heap, proa_number, count);
    if (!numbers) return proa_fail_memory(r->error);
    for (size_t i = 0; i < count; i++)
        if (!read_number(a, i, &numbers[i])) return PROA_OK;
    attribute->numbers = numbers;
    attribute->count = count;
    return PROA_OK;
}

/* Paddle's optimisers and quantisers record their work in attributes of ordinary ops. Unless it is
 * empty or has the value here, each makes the op compute something else. */
static const struct {
    const char *name;
    double neutral; /* NAN if no number is */
} rewrites[] = {
    {"activation_type", 0},
    {"enable_int8", 0},
    {"fuse_activation", 0},
    {"fuse_activation_type", 0},
    {"fuse_brelu", 0},
    {"fuse_relu", 0},
    {"fuse_relu_before_depthwise_conv", 0},
    {"fuse_residual_connection", 0},
    {"fuse_with_relu", 0},
    {"fused_output_scale", 1},
    {"fused_reshape2_shape", NAN},
    {"fused_reshape_Out", NAN},
    {"fused_reshape_X", NAN},
    {"fused_reshape_Y", NAN},
    {"fused_squeeze2_axes", NAN},
    {"fused_transpose_Out", NAN},
    {"fused_transpose_X", NAN},
    {"fused_transpose_Y", NAN},
    {"fused_unsqueeze2_axes", NAN},
    {"head_number", 1},
    {"Scale_in", 1},
    {"Scale_in_eltwise", 1},
    {"Scale_out", 1},
    {"Scale_weights", 1},
    {"Scale_x", 1},
    {"Scale_y", 1},
    {"scale_out", 1},
    {"scale_x", 1},
    {"scale_y", 1},
    {"use_addto", 0},
    {"use_quantizer", 0},
};

static const char *find_rewrite(const proa_program_op *op) {
    for (int i = 0; i < PROA_COUNT(rewrites); i++) {
        const proa_attribute *attribute = proa_find_attribute(op, rewrites[i].name);
        if (!attribute) continue;
        if (attribute->text && *attribute->text) return attribute->name;
        for (size_t j = 0; j < attribute->count; j++)
            if (attribute->numbers[j].real != rewrites[i].neutral) return attribute->name;
    }
    return NULL;
}

/* ---- Variables ---- */

static int by_name(const void *a, const void *b) {
    return strcmp((*(Proa__Variable *const *)a)->name, (*(Proa__Variable *const *)b)->name);
}

static bool is_dense(const Proa__Variable *variable) {
    return variable->type && variable->type->kind == DENSE_TENSOR;
}

static proa_code declare(reader *r, proa_declarations *list, const Proa__Variable *variable,
                         int64_t position) {
    proa_declaration declaration = {variable->name,
                                    variable->name,
                                    "other than a dense tensor",
                                    {.dtype = PROA_NO_DTYPE},
                                    .position = position};
    if (is_dense(variable)) {
        const Proa__Tensor *tensor = variable->type->dense ? variable->type->dense->tensor : NULL;
        if (!tensor) return proa_fail(r->error, PROA_BAD_MODEL, "'%s' has no type", variable->name);
        PROA_TRY(proa_paddle_set_type(&declaration, proa_paddle_dtype_coded(tensor->dtype),
                                      tensor->dims, tensor->n_dims, r->error));
    }
    return proa_program_declare(r->program, list, &declaration, r->error);
}

static proa_code read_port(reader *r, const proa_program_op *op, bool is_input) {
    const proa_slot *slot = is_input ? proa_find_slot(op->results, op->result_count, "Out")
                                     : proa_find_slot(op->operands, op->operand_count, "X");
    const proa_attribute *column = proa_find_attribute(op, "col");
    if (!slot || slot->count != 1 || !proa_is_utf8(slot->variables[0]) || !column || !column->count)
        return proa_fail(r->error, PROA_BAD_MODEL, "a %s op is malformed", op->type);
    Proa__Variable *key = &(Proa__Variable){.name = (char *)slot->variables[0]};
    Proa__Variable **found = bsearch(&key, r->main_block->variables, r->main_block->n_variables,
                                     sizeof(Proa__Variable *), by_name);
    if (!found) return proa_fail(r->error, PROA_BAD_MODEL, "'%s' is not declared", key->name);
    return declare(r, is_input ? &r->program->inputs : &r->program->outputs, *found,
                   column->numbers[0].integer);
}

/* ---- Ops ---- */

static proa_slot *read_slots(reader *r, Proa__Slot *const *given, size_t count, size_t spare) {
    proa_slot *slots = PROA_NEW(r->heap, proa_slot, count + spare);
    for (size_t i = 0; slots && i < count; i++)
        slots[i] =
            (proa_slot){given[i]->name, (const char **)given[i]->variables, given[i]->n_variables};
    return slots;
}

/* Of the operands of control flow, only the condition is one: the others list what the block reads.
 * A loop's block sets its condition anew. */
static proa_code attach_block(reader *r, proa_program_op *op, int64_t index) {
    const proa_slot *condition = proa_find_slot(op->operands, op->operand_count, "Condition");
    if (index <= (int64_t)op->block || index >= (int64_t)r->program->block_count)
        return proa_fail(r->error, PROA_BAD_MODEL, "the block of a %s op is missing", op->type);
    if (condition) r->program->blocks[index].results = *condition;
    if (!condition) condition = proa_find_slot(op->operands, op->operand_count, "Cond");
    if (condition) op->operands[0] = *condition;
    op->operand_count = condition != NULL;
    op->first_block = (size_t)index;
    op->block_count = 1;
    return PROA_OK;
}

static proa_code read_op(reader *r, const Proa__Operator *given, size_t block) {
    if (!*given->type) return proa_fail(r->error, PROA_BAD_MODEL, "an op has no name");
    proa_program_op op = {
        .type = given->type,
        .rule = proa_paddle_rule(PROA_LEGACY, given->type),
        .block = block,
        .operands = read_slots(r, given->inputs, given->n_inputs, given->n_attrs),
        .results = read_slots(r, given->outputs, given->n_outputs, 0),
        .attributes = PROA_NEW(r->heap, proa_attribute, given->n_attrs),
        .operand_count = given->n_inputs,
        .result_count = given->n_outputs,
    };
    if (!op.operands || !op.results || !op.attributes) return proa_fail_memory(r->error);
    for (size_t i = 0; i < given->n_attrs; i++) PROA_TRY(read_attribute(r, given->attrs[i], &op));
    const proa_attribute *inner = proa_find_attribute(&op, "sub_block");
    if (inner && inner->count) PROA_TRY(attach_block(r, &op, inner->numbers[0].integer));
    bool is_input = !strcmp(op.type, "feed");
    if (!block && (is_input || !strcmp(op.type, "fetch"))) return read_port(r, &op, is_input);

    const char *rewrite = op.rule ? find_rewrite(&op) : NULL;
    if (rewrite) {
        op.rule = NULL;
        op.type = proa_heap_printf(r->heap, "%s with %s", op.type, rewrite);
        if (!op.type) return proa_fail_memory(r->error);
    }
    return proa_program_add_op(r->program, &op, r->error);
}

/* Paddle ignores an input's declared size. Before 2.1, exporters wrote the training size there, and
 * the models are run at others: PaddleOCR's line classifier says 32 x 100 and takes 48 x 192. */
static void free_image_sizes(proa_declarations *inputs) {
    for (size_t i = 0; i < inputs->count; i++) {
        proa_tensor *image = &inputs->items[i].tensor;
        if (image->rank == 4) image->shape[2] = image->shape[3] = -1;
    }
}

static proa_code read_program(reader *r, const Proa__Program *given) {
    long long version = given->version ? given->version->number : 0;
    r->program->format = "Paddle legacy";
    r->program->version = proa_heap_printf(r->heap, "%lld.%lld.%lld", version / 1000000,
                                           version / 1000 % 1000, version % 1000);
    if (!r->program->version) return proa_fail_memory(r->error);

    Proa__Block *block = r->main_block = given->blocks[0];
    if (!block->n_variables) return proa_fail(r->error, PROA_BAD_MODEL, "the program is empty");
    qsort(block->variables, block->n_variables, sizeof(Proa__Variable *), by_name);
    for (size_t i = 0; i < block->n_variables; i++)
        if (block->variables[i]->persistable && is_dense(block->variables[i]))
            PROA_TRY(declare(r, &r->program->weights, block->variables[i], 0));
    PROA_TRY(proa_program_add_blocks(r->program, given->n_blocks - 1, &(size_t){0}, r->error));
    for (size_t i = 0; i < given->n_blocks; i++)
        for (size_t j = 0; j < given->blocks[i]->n_ops; j++)
            PROA_TRY(read_op(r, given->blocks[i]->ops[j], i));
    if (version < 2001000) free_image_sizes(&r->program->inputs);
    return PROA_OK;
}

proa_code proa_read_legacy(const proa_file *file, proa_program *program, proa_error *error) {
    reader r = {.program = program, .heap = &program->heap, .error = error};
    Proa__Program *given;
    PROA_TRY(proa_unpack(&proa__program__descriptor, file->data, file->size, r.heap,
                         (void **)&given, error));
    if (!given || !given->n_blocks)
        return proa_fail(error, PROA_BAD_MODEL,
                         "the file is truncated or damaged, or is not a Paddle program");
    return read_program(&r, given);
}
