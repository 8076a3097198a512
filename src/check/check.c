/* The conformance suite, and the check of one model. */
#include "base/text.h"
#include "check/cases.h"
#include "check/compare.h"
#include "check/transport.h"
#include "device/kernels.h"
#include "import/import.h"

#include <limits.h>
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
    c->looseness = c->platform.host.is_fast ? 100 : 1;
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

/* What is known of one of the device's kernels. */
typedef struct record {
    bool was_tried;            /* in any case */
    bool is_used, is_relevant; /* the case in hand has run it; or has run its op, in its dtypes */
} record;

typedef struct suite {
    checker *checker;
    const proa_kernel *const *kernels;
    size_t count;
    record *records;
    const proa_kernel **reordered; /* room for one kernel more, before them */
    bool has_run;                  /* any step of any case */
} suite;

typedef struct attempt {
    suite *suite;
    const proa_case *row;
    proa_specimen specimen;
    proa_comparison comparison;
    char ops[256]; /* that it runs, each after a space */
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

static void note_op(attempt *a, const char *op) {
    size_t length = strlen(op), used = strlen(a->ops);
    for (const char *at = a->ops; (at = strchr(at, ' '));)
        if (strcspn(++at, " ") == length && memcmp(at, op, length) == 0) return;
    snprintf(a->ops + used, sizeof a->ops - used, " %s", op);
}

static void note_step(void *user, const proa_node *node, const proa_kernel *kernel) {
    attempt *a = user;
    const suite *s = a->suite;
    note_op(a, node->op->name);
    proa_dtype dtype = proa_kernel_dtype(s->checker->device, node);
    for (size_t i = 0; i < s->count && !a->comparison.kernels; i++) {
        const proa_kernel *rival = s->kernels[i];
        s->records[i].is_used |= rival == kernel;
        s->records[i].is_relevant |=
            strcmp(rival->op, node->op->name) == 0 && rival->dtypes & PROA_DTYPE(dtype);
    }
}

/* With a favourite, that kernel gets all that it accepts. `out_ran` is whether any step was run. */
static proa_code try_case(suite *s, const proa_case *row, proa_dtype dtype,
                          const proa_kernel *favourite, bool *out_ran, proa_error *error) {
    checker *c = s->checker;
    attempt a = {s,
                 row,
                 {.dtype = dtype,
                  .has_static_shapes = c->device->traits.needs_static_shapes,
                  .has_raw_bits = row->only_moves},
                 {build_case, &a, &c->options, a.specimen.inputs, .is_strict = true,
                  .tolerance = row->only_moves ? 0 : 1e-4 * c->looseness, .see_step = note_step}};
    proa_kernel promoted;
    if (favourite) {
        promoted = *favourite;
        promoted.priority = INT_MAX;
        s->reordered[0] = &promoted;
        a.comparison.kernels = s->reordered;
    }
    char name[64];
    snprintf(name, sizeof name, "%s %s", row->name, proa_dtype_name(dtype));
    proa_code code = proa_compare(&a.comparison, error);
    s->reordered[0] = NULL;
    proa_heap_free(&a.specimen.heap);
    if (code) return proa_wrap(error, "the case '%s'", name);
    int steps = a.comparison.step_count;
    *out_ran = steps > 0;
    if (a.comparison.fault.code)
        proa_note(&c->findings, PROA_FAILED, name, "%s", a.comparison.fault.message);
    else if (steps && favourite)
        proa_note(&c->findings, PROA_PASSED, name, "again, with the %s kernel '%s'", favourite->op,
                  favourite->name);
    else if (steps)
        proa_note(&c->findings, PROA_PASSED, name, "%d launch%s:%s", steps, steps == 1 ? "" : "es",
                  a.ops);
    return PROA_OK;
}

/* A kernel that lost all of a case's nodes to its rivals gets the case again, as the favourite. */
static proa_code try_each_kernel(suite *s, const proa_case *row, proa_dtype dtype,
                                 proa_error *error) {
    bool ran = false;
    PROA_TRY(try_case(s, row, dtype, NULL, &ran, error));
    s->has_run |= ran;
    for (size_t i = 0; i < s->count; i++) {
        record *r = &s->records[i];
        if (r->is_relevant && !r->is_used)
            PROA_TRY(try_case(s, row, dtype, s->kernels[i], &r->is_used, error));
        *r = (record){.was_tried = r->was_tried || r->is_used};
    }
    return PROA_OK;
}

/* Only work that the device does itself is counted, so falling back can never pass for it. */
static proa_code check_kernels(checker *c, proa_error *error) {
    suite s = {c, c->device->traits.kernels};
    while (s.kernels[s.count] && !c->options.engine) s.count++;
    s.records = PROA_NEW(&c->findings.heap, record, s.count);
    s.reordered = PROA_NEW(&c->findings.heap, const proa_kernel *, s.count + 2);
    if (!s.records || !s.reordered) return proa_fail_memory(error);
    memcpy(s.reordered + 1, s.kernels, s.count * sizeof(proa_kernel *));
    c->options.placement = "device";
    for (const proa_case *row = proa_cases; row->name; row++)
        for (proa_dtype dtype = 0; dtype < PROA_DTYPE_COUNT; dtype++)
            if (row->dtypes & PROA_DTYPE(dtype)) PROA_TRY(try_each_kernel(&s, row, dtype, error));
    for (size_t i = 0; i < s.count; i++)
        if (!s.records[i].was_tried)
            proa_note(&c->findings, PROA_SKIPPED, s.kernels[i]->op,
                      "no case reached the kernel '%s'", s.kernels[i]->name);
    if (c->options.engine && !s.has_run)
        proa_note(&c->findings, PROA_SKIPPED, "engine", "it claimed nothing in any case");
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
        proa_note(&c.findings, PROA_PASSED, "layers",
                  "%d results agree with the CPU's; it ran %d steps itself",
                  comparison.compared_count, comparison.step_count);
    return finish(&c, code, as_json, out_text, out_passed, error);
}
