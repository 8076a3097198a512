/* One caller's memory, and the run itself. */
#ifndef PROA_EXEC_CONTEXT_H
#define PROA_EXEC_CONTEXT_H

#include "exec/plan.h"
#include "graph/run.h"

/* More than any machine has, and small enough that sums of such sizes cannot overflow. */
#define PROA_LARGEST_BLOCK ((int64_t)1 << 50)

/* Device memory that only ever grows. */
typedef struct proa_block {
    char *memory;
    size_t size;
    proa_side side;
} proa_block;

/* A buffer in this context. */
typedef struct proa_buffer_slot {
    char *address;
    int64_t offset;   /* of a temporary, in the arena */
    proa_block block; /* of a kept buffer, or of a value that a loop carries */
} proa_buffer_slot;

/* A stage's sizes, as they were last worked out. */
typedef struct proa_binding {
    int64_t version; /* 0 if they are not valid */
    int64_t basis;   /* the version that the stage before had then */
    int64_t scratch[PROA_MOST_LANES], arena_size[PROA_MOST_LANES];
} proa_binding;

/* Where a cascade's bands lie in the host's arena. It has no bytes if its steps run whole. */
typedef struct proa_band_memory {
    int64_t offset, bytes;
} proa_band_memory;

typedef struct proa_timing {
    int64_t start_ns, duration_ns, launches;
} proa_timing;

struct proa_context {
    const proa_plan *plan;
    int threads;
    proa_run_state run;
    proa_block arenas[PROA_MOST_LANES];
    void *streams[PROA_MOST_LANES]; /* NULL for a lane that is not asynchronous */
    int event_count;
    int64_t last_version;

    proa_heap heap; /* holds these lists */
    int64_t *dims;
    proa_buffer_slot *slots;
    proa_binding *bindings;
    proa_array *arrays;
    proa_tensor *outputs;
    proa_timing *timings;
    proa_band_memory *bands; /* by the step that starts each cascade */
    void **events;
    int64_t *tickets; /* the events of an exchange lane */

    proa_output_allocator *allocate_output;
    bool (*should_stop)(void *user);
    void *allocator_user, *interrupt_user;
    size_t max_memory, lent_bytes; /* the second are this run's outputs in the caller's memory */
    double timeout;
    int64_t start_ns;
    bool is_profiling, has_outputs, has_timings;
};

static inline proa_buffer_slot *proa_slot_of(const proa_context *context, const proa_value *value) {
    return &context->slots[context->plan->locations[value->id].buffer];
}

static inline int64_t proa_buffer_size(const proa_context *context, int buffer) {
    const proa_buffer *b = &context->plan->buffers[buffer];
    return b->cascade >= 0 && context->bands[b->cascade].bytes ? 0 : context->dims[b->bytes->index];
}

char *proa_address_of(const proa_context *context, const proa_value *value);

proa_code proa_context_from_plan(const proa_plan *plan, int threads, proa_context **out_context,
                                 proa_error *error);

/* Makes a block hold at least `size` bytes. What it held is lost if it grows. */
proa_code proa_reserve_block(proa_context *context, proa_block *block, int64_t size,
                             proa_error *error);

/* Checks the inputs, and binds stage 0 to their shapes. */
proa_code proa_bind_inputs(proa_context *context, const proa_tensor *inputs, size_t input_count,
                           proa_error *error);

/* Works out a stage's dims from its symbols, checks them, and lays out its arena. */
proa_code proa_bind_stage(proa_context *context, int index, proa_error *error);

/* A step's launch, by the dims last bound. It is valid until the next call, and has no data. */
proa_launch proa_bind_step(const proa_context *context, const proa_step *step);

#endif
