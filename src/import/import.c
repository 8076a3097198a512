#include "import/format.h"
#include "import/onnx/onnx.h"
#include "import/paddle/paddle.h"
#include "import/stages.h"
#include "import/translate.h"

#include <string.h>

enum { MOST_INVENTED_BYTES = 1 << 30 };

static proa_code read_any_format(const proa_file *file, proa_program *program, proa_error *error) {
    proa_format format = proa_format_of(file);
    PROA_TRY(proa_program_add_blocks(program, 1, &(size_t){0}, error));
    if (format == PROA_FORMAT_ONNX) return proa_read_onnx(file, program, error);
    if (format != PROA_FORMAT_JSON && format != PROA_FORMAT_PDMODEL)
        return proa_fail_format(file, "a Paddle or ONNX program", error);
    if (file->size > PROA_MAX_PROGRAM_BYTES)
        return proa_fail(error, PROA_UNSUPPORTED, "the program is larger than the limit of %d MiB",
                         PROA_MAX_PROGRAM_BYTES >> 20);
    return (format == PROA_FORMAT_JSON ? proa_read_pir : proa_read_legacy)(file, program, error);
}

static proa_code blame(const proa_file *file, proa_code code, proa_error *error) {
    return code ? proa_wrap(error, "%s", file->name) : PROA_OK;
}

proa_code proa_read_program(const proa_source *source, proa_program *program, proa_error *error) {
    proa_code code = read_any_format(&source->program, program, error);
    return blame(&source->program, code ? code : proa_program_finish(program, error), error);
}

/* Paddle's ops on ragged batches. No tensor here carries the offsets that they read. */
static bool needs_lod(const char *type) {
    return strstr(type, "sequence_") == type || strstr(type, "lod_");
}

static proa_code refuse_unsupported_ops(const proa_program *program, proa_error *error) {
    proa_code code = PROA_OK;
    for (size_t i = 0; i < program->tally_count; i++) {
        const proa_op_tally *tally = &program->tallies[i];
        if (tally->is_supported) continue;
        if (!code) proa_fail(error, PROA_UNSUPPORTED, "unsupported ops:");
        code = proa_append(error, "%s %s (%zu%s)", code ? "," : "", tally->type, tally->count,
                           needs_lod(tally->type) ? "; it needs LoD" : "");
    }
    return code;
}

/* Floats are small, positive and all different, so that no pass takes them for a special case. */
static proa_code invent_weights(proa_program *program, proa_error *error) {
    size_t room = MOST_INVENTED_BYTES;
    uint32_t state = 1;
    for (size_t i = 0; i < program->weights.count; i++) {
        proa_tensor *tensor = &program->weights.items[i].tensor;
        size_t size;
        if (proa_tensor_bytes(tensor, &size, NULL) || size > room)
            return proa_fail(error, PROA_IO_ERROR, "missing, and too large to do without");
        room -= size;
        uint8_t *bytes = tensor->data = proa_heap_alloc(&program->heap, size, 1);
        if (!bytes) return proa_fail_memory(error);
        for (size_t at = 0; at < size && proa_is_float(tensor->dtype); at++)
            bytes[at] = 0x3c | (state = state * 1664525 + 1013904223) >> 30;
    }
    return PROA_OK;
}

static proa_code translate(proa_program *program, proa_graph *graph, proa_error *error) {
    for (size_t i = 0; i < program->metadata_count && !program->hides_metadata; i++)
        proa_add_metadata(graph, &program->metadata[i]);
    if (!proa_translate(program, graph)) return PROA_OK;
    *error = graph->error;
    return error->code;
}

proa_code proa_build_graph(const proa_source *source, proa_program *program, proa_graph *graph,
                           proa_error *error) {
    const proa_file *weights = &source->weights;
    PROA_TRY(blame(&source->program, refuse_unsupported_ops(program, error), error));
    if (program->holds_weights)
        PROA_TRY(blame(&source->program, proa_open_external_data(source, program, error), error));
    else if (weights->data)
        PROA_TRY(blame(weights, proa_read_weights(weights, program, error), error));
    else if (source->invents_weights)
        PROA_TRY(blame(weights, invent_weights(program, error), error));
    if (source->is_on_disk && (program->holds_weights || weights->data))
        program->mapped = program->holds_weights ? &source->program : weights;
    return blame(&source->program, translate(program, graph, error), error);
}

proa_code proa_build_with_weights(const proa_source *source, proa_program *program,
                                  proa_graph *graph, proa_error *error) {
    /* What is unsupported is said first, so that nobody fetches weights in vain. */
    PROA_TRY(proa_build_graph(source, program, graph, error));
    if (!program->weights.count || program->holds_weights || source->weights.data ||
        source->invents_weights)
        return PROA_OK;
    return proa_fail(error, PROA_IO_ERROR, "%s: missing, and %s needs %zu weights from it",
                     source->weights.name, source->program.name, program->weights.count);
}

proa_code proa_import(const proa_source *source, proa_graph *graph, proa_error *error) {
    proa_program program = {.heap.budget = &graph->budget};
    proa_code code = proa_read_program(source, &program, error);
    if (!code) code = proa_build_with_weights(source, &program, graph, error);
    proa_program_free(&program);
    return code;
}

static proa_code connect(proa_program *program, proa_graph *graph, proa_values inputs,
                         proa_values *outputs, proa_error *error) {
    if (program->inputs.count != inputs.count)
        return proa_fail(error, PROA_BAD_ARGUMENT,
                         "the model takes another number of inputs: %zu, not %zu",
                         program->inputs.count, inputs.count);
    program->given_inputs = inputs.items;
    program->given_outputs = proa_graph_alloc(graph, program->outputs.count, sizeof(proa_value *));
    *outputs = (proa_values){program->given_outputs, program->outputs.count};
    return program->given_outputs ? PROA_OK : proa_fail_memory(error);
}

proa_code proa_import_call(const proa_source *source, proa_graph *graph, proa_values inputs,
                           bool with_metadata, proa_values *outputs, proa_error *error) {
    proa_program program = {.heap.budget = &graph->budget, .hides_metadata = !with_metadata};
    proa_code code = proa_read_program(source, &program, error);
    if (!code)
        code = blame(&source->program, connect(&program, graph, inputs, outputs, error), error);
    if (!code) code = proa_build_with_weights(source, &program, graph, error);
    proa_program_free(&program);
    return code;
}

proa_code proa_build_again(proa_program *program, proa_graph *graph, proa_values inputs,
                           proa_values *outputs, proa_error *error) {
    PROA_TRY(connect(program, graph, inputs, outputs, error));
    return translate(program, graph, error);
}
