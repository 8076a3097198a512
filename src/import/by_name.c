/* One op, called by its name. It becomes a program of that op alone, so that every rule in the
 * tables serves the builder too. A name means CINN's op if there is one, and else Paddle's;
 * "paddle." before it always means Paddle's. */
#include "import/cinn/cinn.h"
#include "import/import.h"
#include "import/onnx/onnx.h"
#include "import/paddle/paddle.h"
#include "import/translate.h"

#include <pthread.h>
#include <string.h>

static const proa_rule *find_rule(const char *name) {
    static const char prefix[] = "paddle.";
    if (!strncmp(name, prefix, strlen(prefix)))
        return proa_paddle_rule(PROA_PIR, name + strlen(prefix));
    const proa_rule *rule = proa_cinn_rule(name);
    return rule ? rule : proa_paddle_rule(PROA_PIR, name);
}

bool proa_can_import(const char *name) {
    return find_rule(name) || proa_paddle_rule(PROA_LEGACY, name) || proa_onnx_rule(name);
}

static const char *op_names[] = {
#define RULE(name, ...) name,
#include "import/cinn/rules.def"
#define RULE(name, ...) name,
#include "import/paddle/rules.def"
};
static size_t op_count;

/* Drops the names that are empty, as for an op of the legacy form alone, and those that repeat. */
static void sift_op_names(void) {
    for (int row = 0; row < PROA_COUNT(op_names); row++) {
        size_t earlier = 0;
        while (earlier < op_count && strcmp(op_names[earlier], op_names[row]) != 0) earlier++;
        if (*op_names[row] && earlier == op_count) op_names[op_count++] = op_names[row];
    }
}

const char *proa_builder_op_name(size_t index) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, sift_op_names);
    return index < op_count ? op_names[index] : NULL;
}

typedef struct draft {
    proa_program program;
    proa_program_op op;
    proa_value **inputs;
    const char *operands; /* the rule's, from the first that has not been given */
    size_t position;      /* of that one */
    proa_error *error;
} draft;

static proa_code name_next_operand(draft *d, const char **out_name) {
    if (!*d->operands)
        return proa_fail(d->error, PROA_BAD_ARGUMENT,
                         "only its first %zu arguments can be given without names", d->position);
    d->position++;
    *out_name =
        proa_heap_printf(&d->program.heap, "%.*s", (int)strcspn(d->operands, "= "), d->operands);
    d->operands += strcspn(d->operands, " ");
    d->operands += *d->operands == ' ';
    return *out_name ? PROA_OK : proa_fail_memory(d->error);
}

static proa_code add_values(draft *d, const char *name, const proa_arg *arg) {
    proa_program *program = &d->program;
    const char **variables = PROA_NEW(&program->heap, const char *, arg->count);
    if (!variables) return proa_fail_memory(d->error);
    for (size_t i = 0; i < arg->count; i++) {
        size_t index = program->inputs.count;
        d->inputs = proa_heap_grow(&program->heap, d->inputs, index, sizeof(proa_value *));
        variables[i] = proa_heap_printf(&program->heap, "%zu", index);
        if (!d->inputs || !variables[i]) return proa_fail_memory(d->error);
        d->inputs[index] = arg->values[i];
        PROA_TRY(proa_program_declare(program, &program->inputs,
                                      &(proa_declaration){.variable = variables[i]}, d->error));
    }
    d->op.operands[d->op.operand_count++] = (proa_slot){name, variables, arg->count};
    return PROA_OK;
}

static proa_code add_attribute(draft *d, const char *name, const proa_arg *arg) {
    proa_attribute *attribute = &d->op.attributes[d->op.attribute_count++];
    *attribute = (proa_attribute){.name = name, .text = arg->text};
    if (arg->text) return PROA_OK;
    if (arg->count && !arg->integers && !arg->reals)
        return proa_fail(d->error, PROA_BAD_ARGUMENT, "'%s' has no items", name);
    proa_number *numbers = PROA_NEW(&d->program.heap, proa_number, arg->count);
    if (!numbers) return proa_fail_memory(d->error);
    for (size_t i = 0; i < arg->count; i++)
        numbers[i] = arg->integers ? proa_number_from_integer(arg->integers[i])
                                   : proa_number_from_real(arg->reals[i]);
    attribute->numbers = numbers;
    attribute->count = arg->count;
    return PROA_OK;
}

static proa_code write_program(draft *d, const proa_arg *args, size_t count) {
    d->op.operands = PROA_NEW(&d->program.heap, proa_slot, count);
    d->op.attributes = PROA_NEW(&d->program.heap, proa_attribute, count);
    d->op.results = PROA_NEW(&d->program.heap, proa_slot, 0);
    if (!d->op.operands || !d->op.attributes || !d->op.results) return proa_fail_memory(d->error);
    for (size_t i = 0; i < count; i++) {
        const char *name = args[i].name;
        if (!name) PROA_TRY(name_next_operand(d, &name));
        if (proa_find_slot(d->op.operands, d->op.operand_count, name))
            return proa_fail(d->error, PROA_BAD_ARGUMENT, "'%s' is given twice", name);
        PROA_TRY((args[i].values ? add_values : add_attribute)(d, name, &args[i]));
    }
    d->program.given_inputs = d->inputs;
    PROA_TRY(proa_program_add_blocks(&d->program, 1, &(size_t){0}, d->error));
    return proa_program_add_op(&d->program, &d->op, d->error);
}

proa_values proa_import_op(proa_graph *graph, const char *name, const proa_arg *args,
                           size_t arg_count) {
    proa_error error;
    draft d = {.op = {.type = name, .rule = find_rule(name)}, .error = &error};
    proa_values results = {0};
    if (!d.op.rule) {
        proa_graph_fail(graph, PROA_UNSUPPORTED, "there is no op of that name");
        return (proa_values){0};
    }
    d.operands = d.op.rule->operands;
    if (write_program(&d, args, arg_count))
        proa_graph_fail(graph, error.code, "%s", error.message);
    else
        results = proa_translate_lone_op(&d.program, graph);
    for (size_t i = 0; i < d.op.attribute_count; i++)
        if (!d.op.attributes[i].was_sought)
            proa_graph_fail(graph, PROA_BAD_ARGUMENT, "it has no use for the argument '%s'",
                            d.op.attributes[i].name);
    for (size_t i = 0; i < results.count; i++)
        if (results.items[i]->type.kind == PROA_KIND_ARRAY)
            proa_graph_fail(graph, PROA_UNSUPPORTED, "arrays of tensors cannot be built by hand");
    proa_program_free(&d.program);
    return results;
}
