/* ONNX asks for nodes in an order in which they can run. Tools that edit a model often append their
 * own at the end all the same, and ONNX Runtime takes that, so proa does too. */
#include "import/onnx/messages.h"

#include <stdlib.h>
#include <string.h>

typedef struct result {
    const char *name;
    const proa_program_op *op;
} result;

enum state { UNSEEN, WAITING, PLACED };

typedef struct sorter {
    const proa_program *program;
    proa_heap heap;
    result *results; /* by name */
    enum state *states;
    size_t *stack;
    proa_program_op *placed;
    size_t result_count, depth, placed_count;
} sorter;

static int by_name(const void *a, const void *b) {
    return strcmp(((const result *)a)->name, ((const result *)b)->name);
}

static int by_name_and_place(const void *a, const void *b) {
    const proa_program_op *first = ((const result *)a)->op, *second = ((const result *)b)->op;
    int order = by_name(a, b);
    return order ? order : (first > second) - (first < second);
}

/* A name that is set twice stands for the first op to set it. */
static bool list_results(sorter *s) {
    size_t count = 0;
    for (size_t i = 0; i < s->program->op_count; i++) {
        const proa_program_op *op = &s->program->ops[i];
        for (size_t j = 0; j < op->result_count; j++)
            for (size_t k = 0; k < op->results[j].count; k++) {
                s->results = proa_heap_grow(&s->heap, s->results, count, sizeof(result));
                if (!s->results) return false;
                s->results[count++] = (result){op->results[j].variables[k], op};
            }
    }
    if (count) qsort(s->results, count, sizeof(result), by_name_and_place);
    for (size_t i = 0; i < count; i++)
        if (!i || by_name(&s->results[s->result_count - 1], &s->results[i]))
            s->results[s->result_count++] = s->results[i];
    return true;
}

static void push(sorter *s, const proa_program_op *op) {
    size_t index = (size_t)(op - s->program->ops);
    if (s->states[index] == UNSEEN) s->stack[s->depth++] = index;
}

static void push_setters(sorter *s, const proa_slot *slot) {
    for (size_t i = 0; s->result_count && i < slot->count; i++) {
        const result *found = bsearch(&(result){slot->variables[i], NULL}, s->results,
                                      s->result_count, sizeof *found, by_name);
        if (found) push(s, found->op);
    }
}

static void push_needs(sorter *s, const proa_program_op *op) {
    for (size_t i = 0; i < op->operand_count; i++) push_setters(s, &op->operands[i]);
    for (size_t i = 0; i < op->block_count; i++) {
        const proa_program_block *block = &s->program->blocks[op->first_block + i];
        push_setters(s, &block->results);
        for (const proa_program_op *inner = block->first; inner; inner = inner->next)
            push(s, inner);
    }
}

/* Each op is pushed once for itself, once by its owner, and once for each read. */
static size_t count_pushes(const proa_program *program) {
    size_t count = 2 * program->op_count;
    for (size_t i = 0; i < program->op_count; i++)
        for (size_t j = 0; j < program->ops[i].operand_count; j++)
            count += program->ops[i].operands[j].count;
    for (size_t i = 0; i < program->block_count; i++) count += program->blocks[i].results.count;
    return count;
}

/* After all that it needs. A cycle stays one, and fails when it is translated. */
static void place(sorter *s, const proa_program_op *root) {
    for (push(s, root); s->depth;) {
        size_t top = s->stack[s->depth - 1];
        if (s->states[top] == UNSEEN) {
            s->states[top] = WAITING;
            push_needs(s, &s->program->ops[top]);
            continue;
        }
        if (s->states[top] == WAITING) s->placed[s->placed_count++] = s->program->ops[top];
        s->states[top] = PLACED;
        s->depth--;
    }
}

proa_code proa_onnx_order_ops(proa_program *program, proa_error *error) {
    sorter s = {program, {.budget = program->heap.budget}};
    s.states = PROA_NEW(&s.heap, enum state, program->op_count);
    s.stack = PROA_NEW(&s.heap, size_t, count_pushes(program));
    s.placed = PROA_NEW(&s.heap, proa_program_op, program->op_count);
    bool has_memory = s.states && s.stack && s.placed && list_results(&s);
    proa_program_link_ops(program);
    for (size_t i = 0; has_memory && i < program->op_count; i++) place(&s, &program->ops[i]);
    for (size_t i = 0; i < s.placed_count; i++) program->ops[i] = s.placed[i];
    proa_heap_free(&s.heap);
    return has_memory ? PROA_OK : proa_fail_memory(error);
}
