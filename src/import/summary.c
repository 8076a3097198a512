/* Describes a model without compiling it, for people and as JSON. */
#include "base/json.h"
#include "import/stages.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct summary {
    const proa_source *source;
    proa_program program;
    int64_t parameter_count, weight_bytes;
    proa_error problem; /* why the model would not load, missing weights aside */
} summary;

static void measure_weights(summary *s) {
    const int64_t most = INT64_MAX / 2; /* a damaged program may declare anything */
    for (size_t i = 0; i < s->program.weights.count; i++) {
        const proa_tensor *tensor = &s->program.weights.items[i].tensor;
        size_t bytes;
        if (proa_tensor_bytes(tensor, &bytes, NULL)) continue;
        int64_t added = proa_min((int64_t)bytes, most - s->weight_bytes);
        s->weight_bytes += added;
        s->parameter_count += added / (int64_t)proa_dtype_size(tensor->dtype);
    }
}

static const proa_file *weights_file(const summary *s) {
    return s->program.holds_weights ? &s->source->program : &s->source->weights;
}

/* ---- Text ---- */

static void print_ports(FILE *out, const char *heading, const proa_declarations *ports) {
    for (size_t i = 0; i < ports->count; i++)
        fprintf(out, "%-12s%s: %s\n", i ? "" : heading, ports->items[i].name,
                proa_declared_type(&ports->items[i]).text);
}

static void print_weights(FILE *out, const summary *s) {
    const proa_file *file = weights_file(s);
    if (!s->program.weights.count) {
        fputs("weights     none\n", out);
        return;
    }
    fprintf(out, "weights     %s%s\n", file->name, file->data ? "" : " (missing)");
    fprintf(out, "%12s%zu tensors, %" PRId64 " parameters, %.2f MB\n", "", s->program.weights.count,
            s->parameter_count, (double)s->weight_bytes / 1e6);
}

/* A value may be a whole dictionary, so only a short line is shown. */
static void print_metadata(FILE *out, const proa_program *program) {
    for (size_t i = 0; i < program->metadata_count; i++) {
        const proa_metadata *entry = &program->metadata[i];
        size_t size = strlen(entry->value);
        fprintf(out, "%-12s%s: ", i ? "" : "metadata", entry->key);
        if (size > 60 || strchr(entry->value, '\n'))
            fprintf(out, "(%zu bytes)\n", size);
        else
            fprintf(out, "%s\n", entry->value);
    }
}

static void print_text(FILE *out, const summary *s) {
    const proa_program *program = &s->program;
    fprintf(out, "program     %s\n", s->source->program.name);
    fprintf(out, "format      %s, version %s\n", program->format, program->version);
    print_weights(out, s);
    print_ports(out, "inputs", &program->inputs);
    print_ports(out, "outputs", &program->outputs);
    print_metadata(out, program);
    fprintf(out, "ops         %zu\n", program->op_count);
    for (size_t i = 0; i < program->tally_count; i++) {
        const proa_op_tally *tally = &program->tallies[i];
        fprintf(out, "%10zu  %s%s\n", tally->count, tally->type,
                tally->is_supported ? "" : " (unsupported)");
    }
    if (s->problem.code) fprintf(out, "problem     %s\n", s->problem.message);
}

/* ---- JSON. jansson passes NULL up through "o", and frees what it was given. ---- */

static json_t *ports_json(const proa_declarations *ports) {
    json_t *array = json_array();
    for (size_t i = 0; i < ports->count; i++) {
        const proa_declaration *port = &ports->items[i];
        json_t *shape = json_array();
        for (int axis = 0; axis < port->tensor.rank; axis++)
            shape = proa_json_appended(shape, json_integer(port->tensor.shape[axis]));
        array = proa_json_appended(array,
                                   json_pack("{so so so}", "name", proa_json_text(port->name),
                                             "dtype", proa_json_text(port->type), "shape", shape));
    }
    return array;
}

static json_t *ops_json(const proa_program *program, bool unsupported_only) {
    json_t *array = json_array();
    for (size_t i = 0; i < program->tally_count; i++) {
        const proa_op_tally *tally = &program->tallies[i];
        if (unsupported_only && tally->is_supported) continue;
        array = proa_json_appended(array, json_pack("{so sI}", "name", proa_json_text(tally->type),
                                                    "count", (json_int_t)tally->count));
    }
    return array;
}

static json_t *metadata_json(const proa_program *program) {
    json_t *array = json_array();
    for (size_t i = 0; i < program->metadata_count; i++)
        array = proa_json_appended(
            array, json_pack("{so so}", "key", proa_json_text(program->metadata[i].key), "value",
                             proa_json_text(program->metadata[i].value)));
    return array;
}

static proa_code print_json(FILE *out, const summary *s, proa_error *error) {
    const proa_program *program = &s->program;
    const proa_file *file = weights_file(s);
    json_t *weights =
        json_pack("{so sI sI sI}", "file", file->data ? proa_json_text(file->name) : json_null(),
                  "tensors", (json_int_t)program->weights.count, "parameters",
                  (json_int_t)s->parameter_count, "bytes", (json_int_t)s->weight_bytes);
    json_t *json =
        json_pack("{so ss ss so so so so so so so}", "program",
                  proa_json_text(s->source->program.name), "format", program->format, "version",
                  program->version, "weights", weights, "inputs", ports_json(&program->inputs),
                  "outputs", ports_json(&program->outputs), "metadata", metadata_json(program),
                  "ops", ops_json(program, false), "unsupported", ops_json(program, true),
                  "problem", s->problem.code ? proa_json_text(s->problem.message) : json_null());
    bool failed = !json || json_dumpf(json, out, JSON_INDENT(2)) || fputc('\n', out) == EOF;
    json_decref(json);
    return failed ? proa_fail_memory(error) : PROA_OK;
}

static proa_code describe(summary *s, proa_graph *graph, proa_report report, FILE *out,
                          proa_error *error) {
    PROA_TRY(proa_read_program(s->source, &s->program, error));
    measure_weights(s);
    /* Only translation can tell whether the attributes and dtypes are supported. */
    proa_build_graph(s->source, &s->program, graph, &s->problem);
    if (s->problem.code == PROA_NO_MEMORY || s->problem.code == PROA_TIMED_OUT)
        return (*error = s->problem).code;
    if (report == PROA_REPORT_JSON) return print_json(out, s, error);
    print_text(out, s);
    return PROA_OK;
}

proa_code proa_summarise(const proa_source *source, proa_graph *graph, proa_report report,
                         FILE *out, proa_error *error) {
    summary s = {.source = source, .program.heap.budget = &graph->budget};
    proa_code code = describe(&s, graph, report, out, error);
    proa_program_free(&s.program);
    return code;
}
