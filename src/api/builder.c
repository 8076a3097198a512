/* The public builder: it checks its arguments, and the importer's tables do the rest. */
#include "api/model.h"
#include "import/weights.h"
#include "ops/sparse.h"
#include "passes/gradients.h"

#include <stdlib.h>
#include <string.h>

struct proa_builder {
    proa_graph *graph; /* NULL once it has been compiled */
    const char *label;
    bool blames_file; /* for its error */
};

static const proa_values nothing = {(proa_value *const[]){NULL}, 0};

proa_code proa_builder_create(proa_builder **out_builder, proa_error *error) {
    proa_builder *builder = *out_builder = calloc(1, sizeof *builder);
    if (builder && (builder->graph = proa_graph_create())) return PROA_OK;
    free(builder);
    *out_builder = NULL;
    return proa_fail_memory(PROA_ERROR_OR_SPARE(error));
}

void proa_builder_free(proa_builder *builder) {
    if (builder) proa_graph_free(builder->graph);
    free(builder);
}

proa_code proa_builder_status(const proa_builder *builder, proa_error *error) {
    error = PROA_ERROR_OR_SPARE(error);
    if (!builder->graph)
        return proa_fail(error, PROA_BAD_ARGUMENT, "the builder has been compiled");
    if (!builder->graph->error.code) return PROA_OK;
    *error = builder->graph->error;
    if (error->code == PROA_BAD_MODEL && !builder->blames_file) error->code = PROA_BAD_ARGUMENT;
    return proa_blame_budget(&builder->graph->budget, error);
}

void proa_builder_set_limits(proa_builder *builder, size_t max_memory, double timeout) {
    if (builder->graph) proa_budget_start(&builder->graph->budget, max_memory, timeout);
}

static const char *copy_of(proa_graph *graph, const char *text) {
    return graph && text ? proa_graph_printf(graph, "%s", text) : NULL;
}

void proa_builder_set_label(proa_builder *builder, const char *label) {
    builder->label = copy_of(builder->graph, label);
}

void proa_builder_set_stream(proa_builder *builder, const char *name) {
    if (builder->graph) builder->graph->stream = copy_of(builder->graph, name);
}

/* The graph, with `what` as the origin of all that follows; or NULL if nothing can be added. */
static proa_graph *begin(proa_builder *builder, const char *what) {
    proa_graph *graph = builder->graph;
    if (!graph || graph->error.code) return NULL;
    const char *label = builder->label;
    graph->origin =
        proa_graph_printf(graph, "%s%s%s", what, label ? " at " : "", label ? label : "");
    return graph->origin ? graph : NULL;
}

static bool expect(proa_graph *graph, bool holds, const char *fault) {
    if (!holds) proa_graph_fail(graph, PROA_BAD_ARGUMENT, "%s", fault);
    return holds;
}

static bool are_own(proa_graph *graph, proa_value *const *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!expect(graph, values && values[i] && values[i]->region == &graph->body,
                    "a value is NULL, or belongs to another builder"))
            return false;
    return true;
}

proa_value *proa_builder_input(proa_builder *builder, const proa_port *port) {
    proa_graph *graph = begin(builder, "input");
    if (!graph ||
        !expect(graph, port->name && proa_dtype_size(port->dtype), "it needs a name and a dtype"))
        return NULL;
    return proa_add_any_input(graph, port);
}

proa_value *proa_builder_constant(proa_builder *builder, const proa_tensor *tensor) {
    proa_graph *graph = begin(builder, "constant");
    size_t bytes;
    if (!graph || proa_tensor_bytes(tensor, &bytes, &graph->error) ||
        !expect(graph, tensor->data || !bytes, "its data is NULL"))
        return NULL;
    proa_tensor with_data = *tensor;
    if (!bytes) with_data.data = &with_data;
    return proa_add_constant(graph, NULL, &with_data);
}

void proa_builder_output(proa_builder *builder, const char *name, proa_value *value) {
    proa_graph *graph = begin(builder, "output");
    if (graph && expect(graph, name, "it needs a name") && are_own(graph, &value, 1))
        proa_add_any_output(graph, name, value);
}

proa_value *proa_builder_state(proa_builder *builder, const proa_port *port) {
    proa_value *state = proa_builder_input(builder, port);
    if (!state || !expect(builder->graph, !port->form && proa_static_count(&state->type) >= 0,
                          "state must be dense, and have a fixed shape"))
        return NULL;
    state->is_state = true;
    return state;
}

void proa_builder_update(proa_builder *builder, proa_value *state, proa_value *value) {
    proa_graph *graph = begin(builder, "update");
    if (!graph || !are_own(graph, (proa_value *[]){state, value}, 2) ||
        !expect(graph, state->is_state, "only state can be updated") ||
        !expect(graph,
                value->type.kind == PROA_KIND_DENSE && value->type.dtype == state->type.dtype &&
                    proa_same_shape(&value->type, &state->type),
                "the value must be dense, with the state's dtype and shape"))
        return;
    proa_add_output(graph, state->name, value);
    if (!graph->error.code) graph->body.outputs[graph->body.output_count - 1].state = state;
}

proa_values proa_builder_op(proa_builder *builder, const char *name, const proa_arg *args,
                            size_t arg_count) {
    proa_graph *graph = begin(builder, name ? name : "op");
    if (graph) expect(graph, name, "it needs a name");
    for (size_t i = 0; graph && i < arg_count; i++)
        if (args[i].values) are_own(graph, args[i].values, args[i].count);
    if (!graph || graph->error.code) return nothing;
    proa_values results = proa_import_op(graph, name, args, arg_count);
    return graph->error.code ? nothing : results;
}

/* `loaded` is the model that the files must still hold, if there is one. */
static proa_values call(proa_graph *graph, const char *path, const proa_model *loaded,
                        proa_values inputs) {
    if (!are_own(graph, inputs.items, inputs.count)) return nothing;
    proa_source source;
    proa_values outputs = nothing;
    proa_error error;
    proa_code code = proa_source_open(&source, path, &error);
    if (!code && loaded && proa_source_stamp(&source) != loaded->stamp)
        code = proa_fail(&error, PROA_IO_ERROR,
                         "%s: the model's files have changed since it was loaded", path);
    if (!code) code = proa_import_call(&source, graph, inputs, !loaded, &outputs, &error);
    proa_source_close(&source);
    if (code) graph->error = error;
    return graph->error.code ? nothing : outputs;
}

proa_values proa_builder_call(proa_builder *builder, const proa_model *model,
                              proa_value *const *inputs, size_t input_count) {
    proa_graph *graph = begin(builder, "call");
    if (!graph ||
        !expect(graph, model->path, "only a model that was loaded from files can be called"))
        return nothing;
    return call(graph, model->path, model, (proa_values){inputs, input_count});
}

proa_values proa_builder_import(proa_builder *builder, const char *path, proa_value *const *inputs,
                                size_t input_count) {
    proa_graph *graph = begin(builder, "import");
    if (!graph || !expect(graph, path, "the path is NULL")) return nothing;
    proa_values outputs = call(graph, path, NULL, (proa_values){inputs, input_count});
    builder->blames_file = graph->error.code;
    return outputs;
}

proa_values proa_builder_import_weights(proa_builder *builder, proa_weights *weights,
                                        proa_value *const *values, proa_value *const *inputs,
                                        size_t input_count) {
    proa_graph *graph = begin(builder, "import");
    if (!graph || !are_own(graph, inputs, input_count)) return nothing;
    for (size_t i = 0; values && i < proa_weights_count(weights); i++)
        if (values[i] && !are_own(graph, &values[i], 1)) return nothing;
    proa_values outputs =
        proa_import_weights(graph, weights, values, (proa_values){inputs, input_count});
    builder->blames_file = graph->error.code;
    return graph->error.code ? nothing : outputs;
}

proa_values proa_builder_grad(proa_builder *builder, proa_value *of, proa_value *const *by,
                              size_t count) {
    proa_graph *graph = begin(builder, "grad");
    if (!graph || !are_own(graph, &of, 1) || !are_own(graph, by, count)) return nothing;
    proa_value **gradients = proa_graph_alloc(graph, count + 1, sizeof(proa_value *));
    if (!gradients || !proa_add_gradients(graph, of, by, count, gradients)) return nothing;
    return (proa_values){gradients, count};
}

proa_port proa_value_type(const proa_value *value) {
    return value ? proa_port_of(NULL, &value->type) : (proa_port){0};
}

size_t proa_value_order(const proa_value *value) {
    return value ? (size_t)value->id : 0;
}

proa_value *proa_value_operand(const proa_value *value, const char *op, size_t index) {
    const proa_node *node = value ? value->producer : NULL;
    if (!node || strcmp(node->op->name, op) != 0) return NULL;
    return index < (size_t)node->operand_count ? node->operands[index] : NULL;
}

proa_code proa_builder_compile(proa_builder *builder, const proa_options *options,
                               proa_model **out_model, proa_error *error) {
    error = PROA_ERROR_OR_SPARE(error);
    *out_model = NULL;
    PROA_TRY(proa_builder_status(builder, error));
    proa_graph *graph = builder->graph;
    builder->graph = NULL;
    return proa_model_create(graph, NULL, options, out_model, error);
}
