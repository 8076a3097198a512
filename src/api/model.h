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

static inline uint64_t proa_source_stamp(const proa_source *source) {
    return source->program.stamp * 31 + source->weights.stamp;
}

#endif
