/* One caller's memory, and the run itself. */
#ifndef PROA_EXEC_CONTEXT_H
#define PROA_EXEC_CONTEXT_H

#include "exec/plan.h"

typedef struct proa_timing {
    int64_t start_ns, duration_ns;
} proa_timing;

struct proa_context {
    const proa_plan *plan;
    int threads;
    proa_heap heap; /* holds the lists below */
    int64_t *symbols, *dims;
    int64_t *offsets; /* of each buffer in the arena */
    char **addresses; /* of each buffer */
    proa_array *arrays;
    proa_tensor *outputs;
    proa_timing *timings;

    char *arena;
    size_t arena_size;
    proa_output_allocator *allocate_output;
    void *allocator_user;
    bool is_profiling, has_outputs, has_timings;
};

proa_code proa_context_from_plan(const proa_plan *plan, int threads, proa_context **out_context,
                                 proa_error *error);

/* Checks the inputs, and works out every dim from their shapes. */
proa_code proa_bind(proa_context *context, const proa_tensor *inputs, size_t input_count,
                    proa_error *error);

/* A step's launch, by the dims last bound. It is valid until the next call, and has no data. */
proa_launch proa_bind_step(const proa_context *context, const proa_step *step);

#endif
