/* The layers of one run: as a table, as JSON, and as a trace. */
#ifndef PROA_CLI_PROFILE_H
#define PROA_CLI_PROFILE_H

#include "machine.h"
#include "print.h"

typedef struct profiled_layer {
    proa_layer layer;
    double least_ns;   /* at the machine's limit */
    const char *bound; /* which limit that is, or NULL if there is none */
} profiled_layer;

typedef struct profile {
    profiled_layer *rows;
    size_t count;
} profile;

/* Replaces what `p` holds with the layers of the context's last run. */
void profile_capture(profile *p, const proa_context *context);
void profile_free(profile *p);

void profile_set_limits(profile *p, machine *m);

/* Prints each layer, and then the sums for each kernel. */
void profile_print(const profile *p);

/* On one line: the few that take the longest, with their shares. */
void profile_print_chief_kernels(const profile *p);

json_t *profile_json(const profile *p);

/* In Chrome's trace event format, which Perfetto reads. */
json_t *profile_trace(const profile *p);

#endif
