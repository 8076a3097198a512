/* Joins the stages: files, import, passes and plan. */
#include "api/model.h"

#include "backend/gpu/host/offline.h"
#include "base/text.h"
#include "exec/context.h"
#include "ops/sparse.h"
#include "passes/passes.h"

#include <stdlib.h>
#include <string.h>

const char *proa_version(void) {
    return PROA_VERSION;
}

/* `source` is NULL for a graph that was built by hand. */
static proa_code pass_on_error(const proa_graph *graph, const proa_source *source,
                               proa_error *error) {
    if (!graph->error.code) return PROA_OK;
    *error = graph->error;
    if (!source || error->code == PROA_BAD_ARGUMENT) return error->code;
    return proa_wrap(error, "%s", source->program.name);
}

proa_code proa_start_graph(const proa_platform *platform, proa_graph **graph, proa_error *error) {
    if (!*graph && !(*graph = proa_graph_create())) return proa_fail_memory(error);
    proa_budget *budget = &(*graph)->budget;
    if (!budget->max_bytes && !budget->deadline_ns) /* a builder may have had its own */
        proa_budget_start(budget, platform->max_memory, platform->timeout);
    return PROA_OK;
}

proa_code proa_lower(proa_plan *plan, const proa_platform *platform, const char *last_pass) {
    proa_graph *graph = plan->graph;
    graph->target = &platform->target;
    graph->origin = graph->stream = NULL;
    PROA_TRY(proa_run_passes(graph, platform->skip_passes, last_pass));
    proa_isolate_outputs(graph);
    PROA_TRY(proa_plan_create(plan, graph, &platform->host));
    plan->max_memory = platform->max_memory;
    plan->timeout = platform->timeout;
    return PROA_OK;
}

static void compile(proa_model *model, const proa_source *source) {
    proa_graph *graph = model->plan.graph;
    const proa_region *body = &graph->body;
    if (proa_lower(&model->plan, &model->platform, NULL)) return;
    if (source && source->is_on_disk) {
        model->stamp = proa_source_stamp(source);
        if (!(model->path = proa_path_absolute(&graph->heap, source->program.name)))
            proa_graph_fail_memory(graph);
    }
    model->inputs = proa_graph_alloc(graph, (size_t)body->input_count, sizeof(proa_port));
    model->outputs = proa_graph_alloc(graph, (size_t)body->output_count, sizeof(proa_port));
    if (!model->outputs) return;
    for (int i = 0; i < body->input_count; i++)
        model->inputs[i] = proa_port_of(body->inputs[i]->name, &body->inputs[i]->type);
    for (int i = 0; i < body->output_count; i++)
        model->outputs[i] = proa_port_of(body->outputs[i].name, &body->outputs[i].value->type);
    for (const proa_port_group *group = graph->groups; group; group = group->next)
        for (int i = group->first; i < group->end; i++)
            (group->is_output ? model->outputs : model->inputs)[i].whole = &group->whole;
}

/* A `target` is compiled for in place of the options' device, and the model then cannot run. */
static proa_code create(proa_graph *graph, const proa_source *source, const proa_options *options,
                        const char *target, proa_model **out_model, proa_error *error) {
    proa_model *model = calloc(1, sizeof *model);
    if (!model) {
        proa_graph_free(graph);
        return proa_fail_memory(error);
    }
    model->plan.graph = graph;
    proa_code code = target ? proa_platform_aim(&model->platform, options, target, error)
                            : proa_platform_open(&model->platform, options, error);
    if (!code) code = proa_start_graph(&model->platform, &model->plan.graph, error);
    graph = model->plan.graph;
    if (!code && source) code = proa_import(source, graph, error);
    if (!code) {
        compile(model, source);
        code = pass_on_error(graph, source, error);
    }
    if (code && graph) proa_blame_budget(&graph->budget, error);
    if (graph) proa_budget_start(&graph->budget, 0, 0);
    if (code)
        proa_model_free(model);
    else
        *out_model = model;
    return code;
}

proa_code proa_model_create(proa_graph *graph, const proa_source *source,
                            const proa_options *options, proa_model **out_model,
                            proa_error *error) {
    return create(graph, source, options, NULL, out_model, error);
}

static proa_code open_source(proa_source *source, const char *path, proa_error *error) {
    *source = (proa_source){0};
    if (!path) return proa_fail(error, PROA_BAD_ARGUMENT, "the path is NULL");
    return proa_source_open(source, path, error);
}

proa_code proa_model_load(const char *path, const proa_options *options, proa_model **out_model,
                          proa_error *error) {
    error = PROA_ERROR_OR_SPARE(error);
    *out_model = NULL;
    proa_source source;
    PROA_TRY(open_source(&source, path, error));
    proa_code code = proa_model_create(NULL, &source, options, out_model, error);
    proa_source_close(&source);
    return code;
}

proa_code proa_model_load_memory(const void *program, size_t program_size, const void *weights,
                                 size_t weights_size, const proa_options *options,
                                 proa_model **out_model, proa_error *error) {
    error = PROA_ERROR_OR_SPARE(error);
    *out_model = NULL;
    if (!program || (!weights && weights_size))
        return proa_fail(error, PROA_BAD_ARGUMENT, "the program or the weights are NULL");
    proa_source source = {.program = {.name = "program", .data = program, .size = program_size},
                          .weights = {.name = "weights", .data = weights, .size = weights_size}};
    return proa_model_create(NULL, &source, options, out_model, error);
}

proa_code proa_compile(const char *path, const proa_options *options, const char *target,
                       const char *folder, proa_compiled *out_compiled, proa_error *error) {
    error = PROA_ERROR_OR_SPARE(error);
    if (!target || !folder)
        return proa_fail(error, PROA_BAD_ARGUMENT, "the target or the folder is NULL");
    proa_source source;
    proa_model *model = NULL;
    PROA_TRY(open_source(&source, path, error));
    proa_code code = create(NULL, &source, options, target, &model, error);
    if (!code) code = proa_offline_write(&model->platform.device, folder, out_compiled, error);
    proa_model_free(model);
    proa_source_close(&source);
    return code;
}

void proa_model_free(proa_model *model) {
    if (!model) return;
    proa_plan_free(&model->plan);
    proa_platform_close(&model->platform);
    free(model);
}

size_t proa_model_input_count(const proa_model *model) {
    return (size_t)model->plan.graph->body.input_count;
}

size_t proa_model_output_count(const proa_model *model) {
    return (size_t)model->plan.graph->body.output_count;
}

const proa_port *proa_model_input(const proa_model *model, size_t index) {
    return index < proa_model_input_count(model) ? &model->inputs[index] : NULL;
}

const proa_port *proa_model_output(const proa_model *model, size_t index) {
    return index < proa_model_output_count(model) ? &model->outputs[index] : NULL;
}

proa_code proa_model_find_input(const proa_model *model, const char *name, size_t *out_index,
                                proa_error *error) {
    error = PROA_ERROR_OR_SPARE(error);
    size_t count = proa_model_input_count(model);
    for (*out_index = 0; *out_index < count; ++*out_index)
        if (strcmp(model->inputs[*out_index].name, name) == 0) return PROA_OK;
    proa_fail(error, PROA_BAD_INPUT, "the model has no input '%s'; it has%s", name,
              count ? "" : " none");
    for (size_t i = 0; i < count; i++)
        proa_append(error, "%s '%s'", i ? "," : "", model->inputs[i].name);
    return PROA_BAD_INPUT;
}

const proa_metadata *proa_model_metadata(const proa_model *model, size_t index) {
    const proa_graph *graph = model->plan.graph;
    return index < (size_t)graph->metadata_count ? &graph->metadata[index] : NULL;
}

const char *proa_model_device(const proa_model *model) {
    const proa_device *device = model->plan.places[PROA_DEVICE];
    return (device ? device : model->plan.places[PROA_HOST])->name;
}

int proa_model_threads(const proa_model *model) {
    return model->platform.threads;
}

proa_code proa_context_create(const proa_model *model, proa_context **out_context,
                              proa_error *error) {
    return proa_context_from_plan(&model->plan, model->platform.threads, out_context,
                                  PROA_ERROR_OR_SPARE(error));
}

static proa_code write_report(const proa_source *source, const proa_platform *platform,
                              proa_graph *graph, proa_report report, const char *after, FILE *out,
                              proa_error *error) {
    if (report == PROA_REPORT_SUMMARY || report == PROA_REPORT_JSON)
        return proa_summarise(source, graph, report, out, error);
    if (report != PROA_REPORT_GRAPH && report != PROA_REPORT_DOT)
        return proa_fail(error, PROA_BAD_ARGUMENT, "%d is not a kind of report", (int)report);
    PROA_TRY(proa_import(source, graph, error));
    graph->target = &platform->target;
    if (proa_run_passes(graph, platform->skip_passes, after))
        return pass_on_error(graph, source, error);
    (report == PROA_REPORT_DOT ? proa_graph_print_dot : proa_graph_print)(out, graph);
    return PROA_OK;
}

static proa_code inspect_placement(proa_source *source, const proa_options *options, bool as_json,
                                   char **out_text, proa_error *error) {
    source->invents_weights = true;
    proa_model *model = NULL;
    PROA_TRY(proa_model_create(NULL, source, options, &model, error));
    proa_code code = proa_model_placement(model, as_json, out_text, error);
    proa_model_free(model);
    return code;
}

proa_code proa_inspect(const char *path, const proa_options *options, proa_report report,
                       const char *after, char **out_text, proa_error *error) {
    error = PROA_ERROR_OR_SPARE(error);
    *out_text = NULL;
    proa_source source;
    PROA_TRY(open_source(&source, path, error));
    proa_platform platform;
    proa_text text = {0};
    proa_code code = proa_platform_open(&platform, options, error);
    bool is_summary = report == PROA_REPORT_SUMMARY || report == PROA_REPORT_JSON;
    if (!code && is_summary && (platform.target.device || platform.target.engine)) {
        code = inspect_placement(&source, options, report == PROA_REPORT_JSON, out_text, error);
    } else if (!code) {
        proa_graph *graph = NULL;
        code = proa_text_start(&text, error);
        if (!code) code = proa_start_graph(&platform, &graph, error);
        if (!code) code = write_report(&source, &platform, graph, report, after, text.out, error);
        if (code && graph) proa_blame_budget(&graph->budget, error);
        code = proa_text_finish(&text, code, out_text, error);
        proa_graph_free(graph);
    }
    proa_platform_close(&platform);
    proa_source_close(&source);
    return code;
}
