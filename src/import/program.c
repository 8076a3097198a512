#include "import/program.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

proa_number proa_number_from_real(double real) {
    if (isnan(real)) return (proa_number){real, 0};
    if (fabs(real) >= 0x1p63) return (proa_number){real, real < 0 ? INT64_MIN : INT64_MAX};
    return (proa_number){real, (int64_t)real};
}

proa_number proa_number_from_integer(int64_t integer) {
    return (proa_number){(double)integer, integer};
}

void proa_program_free(proa_program *program) {
    for (size_t i = 0; i < program->file_count; i++) proa_file_close(&program->files[i]);
    proa_heap_free(&program->heap);
}

proa_code proa_set_declared_type(proa_declaration *declaration, const char *type, proa_dtype dtype,
                                 const int64_t *dims, size_t rank, proa_error *error) {
    if (rank > PROA_MAX_RANK)
        return proa_fail(error, PROA_UNSUPPORTED, "'%s' has rank %zu, and the limit is %d",
                         declaration->name, rank, PROA_MAX_RANK);
    declaration->type = type;
    declaration->tensor = (proa_tensor){.dtype = dtype, .rank = (int)rank};
    for (size_t axis = 0; axis < rank; axis++) declaration->tensor.shape[axis] = dims[axis];
    return PROA_OK;
}

proa_code proa_program_add_op(proa_program *program, const proa_program_op *op, proa_error *error) {
    if (proa_is_late(program->heap.budget)) return proa_fail_late(program->heap.budget, error);
    program->ops = proa_heap_grow(&program->heap, program->ops, program->op_count, sizeof *op);
    if (!program->ops) return proa_fail_memory(error);
    program->ops[program->op_count++] = *op;
    return PROA_OK;
}

void proa_program_link_ops(proa_program *program) {
    for (size_t i = 0; i < program->block_count; i++) program->blocks[i].first = NULL;
    for (size_t i = program->op_count; i--;) {
        proa_program_op *op = &program->ops[i];
        op->next = program->blocks[op->block].first;
        program->blocks[op->block].first = op;
    }
}

proa_code proa_program_add_blocks(proa_program *program, size_t count, size_t *out_first,
                                  proa_error *error) {
    for (*out_first = program->block_count; count--; program->block_count++)
        if (!(program->blocks = proa_heap_grow(&program->heap, program->blocks,
                                               program->block_count, sizeof *program->blocks)))
            return proa_fail_memory(error);
    return PROA_OK;
}

proa_code proa_program_declare(proa_program *program, proa_declarations *list,
                               const proa_declaration *declaration, proa_error *error) {
    list->items = proa_heap_grow(&program->heap, list->items, list->count, sizeof *declaration);
    if (!list->items) return proa_fail_memory(error);
    list->items[list->count++] = *declaration;
    return PROA_OK;
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const proa_declaration *)a)->name, ((const proa_declaration *)b)->name);
}

static int by_position(const void *a, const void *b) {
    int64_t first = ((const proa_declaration *)a)->position;
    int64_t second = ((const proa_declaration *)b)->position;
    return first == second ? by_name(a, b) : first < second ? -1 : 1;
}

static void sort(proa_declarations *list, int (*compare)(const void *, const void *)) {
    if (list->count) qsort(list->items, list->count, sizeof *list->items, compare);
}

static int by_type(const void *a, const void *b) {
    return strcmp(((const proa_op_tally *)a)->type, ((const proa_op_tally *)b)->type);
}

static proa_code tally_ops(proa_program *program, proa_error *error) {
    proa_op_tally *tallies = PROA_NEW(&program->heap, proa_op_tally, program->op_count);
    if (!tallies) return proa_fail_memory(error);
    for (size_t i = 0; i < program->op_count; i++)
        tallies[i] = (proa_op_tally){program->ops[i].type, 1, program->ops[i].rule != NULL};
    qsort(tallies, program->op_count, sizeof *tallies, by_type);
    size_t count = 0;
    for (size_t i = 0; i < program->op_count; i++) {
        if (!count || by_type(&tallies[count - 1], &tallies[i]))
            tallies[count++] = tallies[i];
        else
            tallies[count - 1].count++;
    }
    program->tallies = tallies;
    program->tally_count = count;
    return PROA_OK;
}

proa_code proa_program_finish(proa_program *program, proa_error *error) {
    if (!program->outputs.count)
        return proa_fail(error, PROA_BAD_MODEL,
                         "the program has no outputs; was it exported for inference?");
    proa_program_link_ops(program);
    sort(&program->inputs, by_position);
    sort(&program->outputs, by_position);
    sort(&program->weights, by_name);
    for (size_t i = 0; i < program->weights.count; i++) {
        const proa_declaration *weight = &program->weights.items[i];
        if (i && !by_name(weight - 1, weight))
            return proa_fail(error, PROA_BAD_MODEL, "two weights are named '%s'", weight->name);
    }
    return tally_ops(program, error);
}

const proa_attribute *proa_find_attribute(const proa_program_op *op, const char *name) {
    for (size_t i = 0; i < op->attribute_count; i++)
        if (!strcmp(op->attributes[i].name, name)) {
            op->attributes[i].was_sought = true;
            return &op->attributes[i];
        }
    return NULL;
}

const proa_slot *proa_find_slot(const proa_slot *slots, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++)
        if (slots[i].name && !strcmp(slots[i].name, name)) return &slots[i];
    return NULL;
}

proa_type_text proa_declared_type(const proa_declaration *declaration) {
    proa_type_text type;
    char *end = type.text + sprintf(type.text, "%.60s[", declaration->type);
    for (int axis = 0; axis < declaration->tensor.rank; axis++) {
        int64_t size = declaration->tensor.shape[axis];
        if (axis) *end++ = ',';
        end += size == -1 ? sprintf(end, "?") : sprintf(end, "%" PRId64, size);
    }
    sprintf(end, "]");
    return type;
}

size_t proa_slot_width(const proa_slot *slot) {
    size_t total = 0;
    for (size_t i = 0; i < slot->count; i++) total += slot->widths ? (size_t)slot->widths[i] : 1;
    return total;
}
