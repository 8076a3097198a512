/* The conformance suite, and the check of one model. */
#include "api/text.h"
#include "check/cases.h"
#include "check/compare.h"
#include "check/transport.h"
#include "import/import.h"

#include <string.h>

typedef struct checker {
    proa_options options;
    proa_platform platform;
    const proa_device *device;
    double looseness; /* by which precision="fast" multiplies tolerances */
    proa_findings findings;
} checker;

static proa_code start(checker *c, const proa_options *options, proa_error *error) {
    *c = (checker){.options = PROA_OPTIONS_INIT};
    PROA_TRY(proa_platform_open(&c->platform, options, error));
    if (options) c->options = *options;
    c->device = c->platform.target.device ? c->platform.target.device : &c->platform.host;
    c->looseness = c->options.precision && strcmp(c->options.precision, "fast") == 0 ? 100 : 1;
    return PROA_OK;
}

static proa_code finish(checker *c, proa_code code, bool as_json, char **out_text, bool *out_passed,
                        proa_error *error) {
    proa_text text = {0};
    if (!code) code = proa_text_start(&text, error);
    if (!code) {
        const char *subject = c->options.engine ? c->options.engine : c->device->name;
        code = proa_print_findings(text.out, &c->findings, subject, as_json, error);
    }
    *out_passed = !code && !c->findings.counts[PROA_FAILED];
    proa_heap_free(&c->findings.heap);
    proa_platform_close(&c->platform);
    return proa_text_finish(&text, code, out_text, error);
}

/* ---- Kernels ---- */

typedef struct attempt {
    const proa_case *row;
    proa_specimen specimen;
    proa_comparison comparison;
    const proa_kernel *const *kernels;
    bool *were_tried; /* for each of those */
    int step_count;
} attempt;

static proa_code build_case(void *user, proa_graph *graph, proa_error *error) {
    attempt *a = user;
    a->specimen.graph = graph;
    a->specimen.seed = 1;
    a->row->build(&a->specimen);
    a->comparison.input_count = (size_t)graph->body.input_count;
    *error = graph->error;
    return error->code;
}

static void count_step(void *user, const proa_kernel *kernel) {
    attempt *a = user;
    for (int i = 0; a->kernels[i]; i++) a->were_tried[i] |= a->kernels[i] == kernel;
    a->step_count++;
}

static proa_code try_case(checker *c, const proa_case *row, proa_dtype dtype, bool *were_tried,
                          proa_error *error) {
    attempt a = {row,
                 {.dtype = dtype,
                  .has_static_shapes = c->device->traits.needs_static_shapes,
                  .has_raw_bits = row->only_moves},
                 {build_case, &a, &c->options, a.specimen.inputs, .is_strict = true,
                  .tolerance = row->only_moves ? 0 : 1e-4 * c->looseness, .see_step = count_step},
                 c->device->traits.kernels};
    a.were_tried = were_tried;
    char name[64];
    snprintf(name, sizeof name, "%s %s", row->name, proa_dtype_name(dtype));
    proa_code code = proa_compare(&a.comparison, error);
    proa_heap_free(&a.specimen.heap);
    if (code) return proa_wrap(error, "the case '%s'", name);
    if (a.comparison.fault.code)
        proa_note(&c->findings, PROA_FAILED, name, "%s", a.comparison.fault.message);
    else if (a.step_count)
        proa_note(&c->findings, PROA_PASSED, name, "%d launch%s", a.step_count,
                  a.step_count == 1 ? "" : "es");
    return PROA_OK;
}

/* Only work that the device does itself is counted, so falling back can never pass for it. */
static proa_code check_kernels(checker *c, proa_error *error) {
    const proa_kernel *const *kernels = c->device->traits.kernels;
    size_t count = 0;
    while (kernels[count]) count++;
    bool *were_tried = PROA_NEW(&c->findings.heap, bool, count);
    if (!were_tried) return proa_fail_memory(error);
    c->options.placement = "device";
    for (const proa_case *row = proa_cases; row->name; row++)
        for (proa_dtype dtype = 0; dtype < PROA_DTYPE_COUNT; dtype++)
            if (row->dtypes & PROA_DTYPE(dtype))
                PROA_TRY(try_case(c, row, dtype, were_tried, error));
    for (size_t i = 0; i < count && !c->options.engine; i++)
        if (!were_tried[i])
            proa_note(&c->findings, PROA_SKIPPED, kernels[i]->op, "no case reached the kernel '%s'",
                      kernels[i]->name);
    return PROA_OK;
}

proa_code proa_check_device(const proa_options *options, bool as_json, char **out_text,
                            bool *out_passed, proa_error *error) {
    error = PROA_ERROR_OR_SPARE(error);
    checker c;
    proa_code code = start(&c, options, error);
    if (!code) proa_check_transport(c.device, &c.findings);
    if (!code && c.findings.counts[PROA_FAILED])
        proa_note(&c.findings, PROA_SKIPPED, "kernels", "they need sound memory and copies");
    else if (!code)
        code = check_kernels(&c, error);
    return finish(&c, code, as_json, out_text, out_passed, error);
}

/* ---- A model ---- */

static proa_code import_model(void *source, proa_graph *graph, proa_error *error) {
    return proa_import(source, graph, error);
}

proa_code proa_check_model(const char *path, const proa_options *options, const proa_tensor *inputs,
                           size_t input_count, bool as_json, char **out_text, bool *out_passed,
                           proa_error *error) {
    error = PROA_ERROR_OR_SPARE(error);
    checker c;
    proa_source source = {0};
    proa_code code = start(&c, options, error);
    proa_comparison comparison = {import_model, &source,     &c.options,
                                  inputs,       input_count, .tolerance = 1e-3 * c.looseness};
    if (!code) code = proa_source_open(&source, path, error);
    if (!code) code = proa_compare(&comparison, error);
    proa_source_close(&source);
    if (!code && comparison.fault.code)
        proa_note(&c.findings, PROA_FAILED, "layers", "%s", comparison.fault.message);
    else if (!code)
        proa_note(&c.findings, PROA_PASSED, "layers", "%d results agree with the CPU's",
                  comparison.compared_count);
    return finish(&c, code, as_json, out_text, out_passed, error);
}
