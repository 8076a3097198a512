/* The layers of one run: as a table, as JSON, and as a trace. */
#ifndef PROA_CLI_PROFILE_H
#define PROA_CLI_PROFILE_H

#include "print.h"

typedef struct profile {
    proa_layer *layers; /* the owner frees this */
    size_t count;
} profile;

/* Replaces what `p` holds with the layers of the context's last run. */
void profile_capture(profile *p, const proa_context *context);

/* Prints each layer, and then the sums for each kernel. */
void profile_print(const profile *p);

json_t *profile_json(const profile *p);

/* In Chrome's trace event format, which Perfetto reads. */
json_t *profile_trace(const profile *p);

#endif
