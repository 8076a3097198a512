#ifndef PROA_API_MODEL_H
#define PROA_API_MODEL_H

#include "api/devices.h"
#include "exec/plan.h"
#include "import/import.h"

struct proa_model {
    proa_plan plan;
    proa_platform platform;
    proa_port *inputs, *outputs;
    const char *path; /* of its program; NULL if it has no files */
    uint64_t stamp;   /* of those files */
};

/* Compiles either a source or a graph, which is taken even if this fails. */
proa_code proa_model_create(proa_graph *graph, const proa_source *source,
                            const proa_options *options, proa_model **out_model, proa_error *error);

/* Makes the graph if it is NULL, and puts it under the platform's limits. The caller frees it, even
 * after a failure. */
proa_code proa_start_graph(const proa_platform *platform, proa_graph **graph, proa_error *error);

/* Takes the plan's graph through the passes, up to `last_pass` if that is not NULL, and plans it.
 * Errors are the graph's. */
proa_code proa_lower(proa_plan *plan, const proa_platform *platform, const char *last_pass);

static inline uint64_t proa_source_stamp(const proa_source *source) {
    return source->program.stamp * 31 + source->weights.stamp;
}

#endif
