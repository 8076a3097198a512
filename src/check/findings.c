#include "check/findings.h"

#include "graph/graph.h"

#include "base/json.h"

typedef struct proa_finding {
    proa_outcome outcome;
    const char *name, *detail;
} finding;

static const char *const outcome_names[] = {"passed", "failed", "skipped"};

void proa_note(proa_findings *findings, proa_outcome outcome, const char *name, const char *format,
               ...) {
    proa_error detail;
    va_list arguments;
    va_start(arguments, format);
    proa_vfail(&detail, PROA_OK, format, arguments);
    va_end(arguments);
    proa_heap *heap = &findings->heap;
    finding f = {outcome, proa_heap_printf(heap, "%s", name),
                 proa_heap_printf(heap, "%s", detail.message)};
    finding *items = f.name && f.detail
                         ? proa_heap_grow(heap, findings->items, findings->count, sizeof f)
                         : NULL;
    if (items) (findings->items = items)[findings->count++] = f;
    findings->lacks_memory |= !items;
    findings->counts[outcome]++;
}

static void print_text(FILE *out, const proa_findings *findings, const char *subject) {
    static const char *const marks[] = {"ok", "FAILED", "skipped"};
    for (size_t i = 0; i < findings->count; i++) {
        const finding *f = &findings->items[i];
        fprintf(out, "%-8s%-28s ", marks[f->outcome], f->name);
        proa_print_escaped(out, f->detail);
        fputc('\n', out);
    }
    fprintf(out, "\n%s:", subject);
    for (int i = 0; i < PROA_OUTCOMES; i++)
        fprintf(out, "%s %zu %s", i ? "," : "", findings->counts[i], outcome_names[i]);
    fputc('\n', out);
}

static bool print_json(FILE *out, const proa_findings *findings, const char *subject) {
    json_t *checks = json_array();
    bool is_whole = true;
    for (size_t i = 0; i < findings->count && is_whole; i++) {
        const finding *f = &findings->items[i];
        is_whole = !json_array_append_new(checks, json_pack("{s:s, s:s, s:o}", "name", f->name,
                                                            "outcome", outcome_names[f->outcome],
                                                            "detail", proa_json_text(f->detail)));
    }
    json_t *root = json_pack("{s:s, s:b, s:o}", "device", subject, "passed",
                             !findings->counts[PROA_FAILED], "checks", checks);
    is_whole = is_whole && root && !json_dumpf(root, out, 0);
    json_decref(root);
    return is_whole;
}

proa_code proa_print_findings(FILE *out, const proa_findings *findings, const char *subject,
                              bool as_json, proa_error *error) {
    if (!as_json) print_text(out, findings, subject);
    bool is_whole = !findings->lacks_memory && (!as_json || print_json(out, findings, subject));
    return is_whole ? PROA_OK : proa_fail_memory(error);
}
