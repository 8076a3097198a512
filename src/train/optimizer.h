/* What the files behind <proa/step.h> share.
 *
 * A step is two models. The first computes the gradients, reduces them among the ranks, and gives
 * the loss and their norm. The host looks at those, and only then does the second change anything.
 */
#ifndef PROA_TRAIN_OPTIMIZER_H
#define PROA_TRAIN_OPTIMIZER_H

#include "base/error.h"
#include "base/heap.h"

#include <proa/job.h>
#include <proa/step.h>

/* The buffers of a bucket, which are laid out alike. PROA_MOMENTUM has no squares. */
typedef enum proa_role {
    PROA_WEIGHTS,
    PROA_MOMENTS,
    PROA_SQUARES,
    PROA_GRADIENTS,
    PROA_ROLES
} proa_role;

/* Each parameter starts at a multiple of so many elements, and so does each rank's slice. */
enum { PROA_CHUNK_GRANULE = 16 };

/* A parameter's place in its bucket. */
typedef struct proa_chunk {
    proa_tensor type; /* with no data */
    int64_t count, offset;
    int64_t position; /* the elements of the parameters that are listed before it */
    struct proa_bucket *bucket;
    bool is_idle; /* its gradient is zeros, whatever the inputs */
} proa_chunk;

/* Parameters whose gradients travel together. A table, whose gradient is SelectedRows, has a bucket
 * to itself, with no buffer of gradients. */
typedef struct proa_bucket {
    size_t *members, member_count;
    int64_t used, length; /* in elements: the chunks, and then padding that the ranks divide */
    int64_t width;        /* of a table's rows; else 0 */
    bool decays;
    void *buffers[PROA_ROLES]; /* on the device; NULL for a role that it lacks */
} proa_bucket;

/* A model, with the inputs of its next run. Its state comes first. */
typedef struct proa_routine {
    proa_model *model;
    proa_context *context;
    proa_tensor *inputs;
    size_t state_count;
} proa_routine;

struct proa_optimizer {
    proa_heap heap;
    proa_step_options options;
    proa_options model_options;
    proa_job job;
    proa_device *device;
    proa_chunk *chunks;
    proa_bucket **buckets; /* in the order in which their gradients are ready */
    proa_tensor *tensors;  /* room for the inputs of any routine but the caller's */
    size_t chunk_count, bucket_count, table_count;
    size_t output_count; /* of the loss builder's own */
    uint64_t signature;  /* of the method, and of the parameters' names and shapes */
    int64_t steps;
    bool has_outputs;
    proa_routine gradients, update;
    proa_routine idling; /* takes the place of `gradients` on a rank that has no part */
};

/* The outputs of the gradients' model end with the rows and values of each table, and then these
 * sums over all ranks. The count matters only for whether it is 0. */
enum proa_total { PROA_TOTAL_COUNT, PROA_TOTAL_LOSS, PROA_TOTAL_SQUARES, PROA_TOTALS };

/* The update takes these numbers, which the host works out, and then the tables' rows and values.
 */
enum proa_factor {
    PROA_MOMENT_FACTOR, /* of the gradient, as it joins the moments */
    PROA_SQUARE_FACTOR, /* of its square */
    PROA_STEP_FACTOR,
    PROA_DECAY_FACTOR, /* AdamW's, of the weights */
    PROA_EPSILON_TERM,
    PROA_FACTORS
};

/* ---- buckets.c ---- */

/* Builds the loss once, to learn the order and the form of the gradients, and then gives each
 * parameter a chunk and each bucket its buffers. */
proa_code proa_make_buckets(proa_optimizer *optimizer, const proa_problem *problem,
                            proa_error *error);
void proa_release_buckets(proa_optimizer *optimizer);

/* Calls the problem's builder, and checks what it gives. */
proa_code proa_build_loss(const proa_problem *problem, proa_builder *builder,
                          proa_value *const *parameters, proa_value **out_loss, proa_error *error);

/* An input of the shape of parameter `index`. */
proa_value *proa_add_chunk_input(proa_builder *builder, const proa_chunk *chunk, size_t index);

bool proa_has_role(const proa_optimizer *optimizer, const proa_bucket *bucket, proa_role role);
bool proa_is_sharded(const proa_optimizer *optimizer, proa_role role);

/* What this rank holds of a buffer. */
proa_tensor proa_buffer_of(const proa_optimizer *optimizer, const proa_bucket *bucket,
                           proa_role role);
size_t proa_buffer_bytes(const proa_optimizer *optimizer, const proa_bucket *bucket,
                         proa_role role);

/* ---- routines.c ---- */

/* The loss and its gradients; or with no problem, the same collectives on zeros. */
proa_code proa_build_gradients(proa_optimizer *optimizer, const proa_problem *problem,
                               proa_routine *out_routine, proa_error *error);
proa_code proa_build_update(proa_optimizer *optimizer, proa_routine *out_routine,
                            proa_error *error);

/* Fills a role's buffers from a tensor for each parameter, which is rank 0's if `broadcasts`; or
 * with zeros if there are none. */
proa_code proa_fill_buffers(proa_optimizer *optimizer, proa_role role, const proa_tensor *tensors,
                            bool broadcasts, proa_error *error);

/* `inputs` are those after its state. */
proa_code proa_run_routine(const proa_routine *routine, const proa_tensor *inputs, size_t count,
                           proa_error *error);
void proa_free_routine(proa_routine *routine);

#endif
