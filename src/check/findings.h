/* The outcomes of a check, one for each thing that was tried. */
#ifndef PROA_CHECK_FINDINGS_H
#define PROA_CHECK_FINDINGS_H

#include "base/error.h"
#include "base/heap.h"

#include <stdio.h>

typedef enum proa_outcome { PROA_PASSED, PROA_FAILED, PROA_SKIPPED, PROA_OUTCOMES } proa_outcome;

/* A zeroed one is empty. */
typedef struct proa_findings {
    proa_heap heap;
    struct proa_finding *items;
    size_t count, counts[PROA_OUTCOMES];
    bool lacks_memory;
} proa_findings;

/* The texts are copied. */
void proa_note(proa_findings *findings, proa_outcome outcome, const char *name, const char *format,
               ...) PROA_PRINTF(4, 5);

proa_code proa_print_findings(FILE *out, const proa_findings *findings, const char *subject,
                              bool as_json, proa_error *error);

#endif
