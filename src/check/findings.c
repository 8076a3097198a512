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

static json_t *findings_json(const proa_findings *findings, const char *subject) {
    json_t *checks = json_array();
    for (size_t i = 0; i < findings->count; i++) {
        const finding *f = &findings->items[i];
        checks = proa_json_appended(
            checks, json_pack("{s:o, s:s, s:o}", "name", proa_json_text(f->name), "outcome",
                              outcome_names[f->outcome], "detail", proa_json_text(f->detail)));
    }
    return json_pack("{s:o, s:b, s:o}", "device", proa_json_text(subject), "passed",
                     !findings->counts[PROA_FAILED], "checks", checks);
}

proa_code proa_print_findings(FILE *out, const proa_findings *findings, const char *subject,
                              bool as_json, proa_error *error) {
    if (findings->lacks_memory) return proa_fail_memory(error);
    if (as_json) return proa_json_print(out, findings_json(findings, subject), error);
    print_text(out, findings, subject);
    return PROA_OK;
}
