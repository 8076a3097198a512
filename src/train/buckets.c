/* Shares the parameters out among buckets, in the order in which their gradients become ready. */
#include "train/optimizer.h"

#include <stdio.h>
#include <stdlib.h>

enum { DEFAULT_BUCKET_BYTES = 2 << 20 };

/* ---- Buffers ---- */

bool proa_has_role(const proa_optimizer *o, const proa_bucket *bucket, proa_role role) {
    if (role == PROA_SQUARES) return o->options.method == PROA_ADAMW;
    return role != PROA_GRADIENTS || !bucket->width;
}

bool proa_is_sharded(const proa_optimizer *o, proa_role role) {
    return o->options.shard && o->job.size > 1 && role != PROA_WEIGHTS;
}

proa_tensor proa_buffer_of(const proa_optimizer *o, const proa_bucket *bucket, proa_role role) {
    return (proa_tensor){bucket->buffers[role],
                         role == PROA_GRADIENTS ? o->options.gradient_dtype : PROA_F32,
                         1,
                         {bucket->length / (proa_is_sharded(o, role) ? o->job.size : 1)}};
}

size_t proa_buffer_bytes(const proa_optimizer *o, const proa_bucket *bucket, proa_role role) {
    proa_tensor buffer = proa_buffer_of(o, bucket, role);
    if (!proa_has_role(o, bucket, role)) return 0;
    return (size_t)buffer.shape[0] * proa_dtype_size(buffer.dtype);
}

static proa_code allocate_buffers(const proa_optimizer *o, proa_bucket *bucket, proa_error *error) {
    /* A table is cut between its rows. */
    int64_t granule = PROA_CHUNK_GRANULE * proa_max(bucket->width, 1) * o->job.size;
    bucket->length = proa_round_up(bucket->used, granule);
    for (proa_role role = 0; role < PROA_ROLES; role++)
        if (proa_has_role(o, bucket, role))
            PROA_TRY(proa_device_allocate(o->device, proa_buffer_bytes(o, bucket, role),
                                          &bucket->buffers[role], error));
    return PROA_OK;
}

void proa_release_buckets(proa_optimizer *o) {
    for (size_t i = 0; i < o->bucket_count; i++)
        for (proa_role role = 0; role < PROA_ROLES; role++)
            proa_device_release(o->device, o->buckets[i]->buffers[role],
                                proa_buffer_bytes(o, o->buckets[i], role));
}

/* ---- A first look at the gradients ---- */

typedef struct finding {
    size_t parameter, order;
    bool is_table;
} finding;

proa_code proa_build_loss(const proa_problem *problem, proa_builder *builder,
                          proa_value *const *parameters, proa_value **out_loss, proa_error *error) {
    PROA_TRY(proa_builder_status(builder, error));
    *out_loss = problem->build_loss(problem->user, builder, parameters);
    PROA_TRY(proa_builder_status(builder, error));
    proa_builder_set_label(builder, NULL);
    proa_builder_set_stream(builder, NULL);
    proa_port type = proa_value_type(*out_loss);
    if (!*out_loss) return proa_fail(error, PROA_BAD_ARGUMENT, "no loss was built");
    if (type.dtype == PROA_F32 && type.form == PROA_DENSE) return PROA_OK;
    return proa_fail(error, PROA_BAD_ARGUMENT, "the loss must be dense float32, but it is %s %s",
                     proa_form_name(type.form), proa_dtype_name(type.dtype));
}

static bool is_spread_number(const proa_value *gradient) {
    const proa_value *spread = proa_value_operand(gradient, "broadcast", 0);
    return spread && !proa_value_type(spread).rank;
}

static proa_code survey(proa_optimizer *o, const proa_problem *problem, proa_builder *builder,
                        finding *findings, proa_error *error) {
    proa_value **parameters = PROA_NEW(&o->heap, proa_value *, o->chunk_count), *loss;
    if (!parameters) return proa_fail_memory(error);
    for (size_t i = 0; i < o->chunk_count; i++)
        parameters[i] = proa_add_chunk_input(builder, &o->chunks[i], i);
    PROA_TRY(proa_build_loss(problem, builder, parameters, &loss, error));
    proa_values gradients = proa_builder_grad(builder, loss, parameters, o->chunk_count);
    for (size_t i = 0; i < gradients.count; i++) {
        findings[i] = (finding){i, proa_value_order(gradients.items[i]),
                                proa_value_type(gradients.items[i]).form != PROA_DENSE};
        o->chunks[i].is_idle = is_spread_number(gradients.items[i]);
    }
    return proa_builder_status(builder, error);
}

proa_value *proa_add_chunk_input(proa_builder *builder, const proa_chunk *chunk, size_t index) {
    char name[48];
    snprintf(name, sizeof name, "optimizer: parameter %zu", index);
    proa_port port = {name, PROA_F32, chunk->type.rank};
    for (int axis = 0; axis < port.rank; axis++) port.shape[axis] = chunk->type.shape[axis];
    return proa_builder_input(builder, &port);
}

/* Tables come last. How many rows they have depends on the data, so the streams meet there. */
static int by_readiness(const void *left, const void *right) {
    const finding *a = left, *b = right;
    if (a->is_table != b->is_table) return a->is_table - b->is_table;
    if (a->order != b->order) return a->order < b->order ? -1 : 1;
    return (a->parameter > b->parameter) - (a->parameter < b->parameter);
}

/* ---- Buckets ---- */

/* A bucket is ready when its latest member is, so it moves to the end of the list. */
static bool add_member(proa_optimizer *o, proa_bucket *bucket, size_t parameter) {
    size_t kept = 0;
    for (size_t i = 0; i < o->bucket_count; i++)
        if (o->buckets[i] != bucket) o->buckets[kept++] = o->buckets[i];
    o->buckets[kept] = bucket;
    o->bucket_count = kept + 1;

    proa_chunk *chunk = &o->chunks[parameter];
    chunk->bucket = bucket;
    chunk->offset = bucket->used;
    bucket->used += proa_round_up(chunk->count, PROA_CHUNK_GRANULE);
    bucket->members =
        proa_heap_grow(&o->heap, bucket->members, bucket->member_count, sizeof parameter);
    if (bucket->members) bucket->members[bucket->member_count++] = parameter;
    return bucket->members;
}

/* Nothing hides the journey of the last bucket, so it takes only an eighth of the usual bytes. In
 * most networks those are the gradients of the layers that take longest. */
static bool is_full(const proa_optimizer *o, const proa_bucket *bucket, int64_t left) {
    size_t bytes = o->options.bucket_bytes ? o->options.bucket_bytes : DEFAULT_BUCKET_BYTES;
    size_t limit = bytes / proa_dtype_size(o->options.gradient_dtype), used = (size_t)bucket->used;
    return used >= limit || (o->job.size > 1 && used > limit / 8 && (size_t)left <= limit / 8);
}

/* One kernel updates a whole buffer, so parameters that decay and those that do not stay apart. */
static bool fill_buckets(proa_optimizer *o, const proa_problem *problem, const finding *findings) {
    int64_t left = 0; /* elements that are still to join a bucket */
    for (const finding *f = findings; f < findings + o->chunk_count && !f->is_table; f++)
        left += o->chunks[f->parameter].count;
    proa_bucket *open[2] = {NULL, NULL};
    for (const finding *f = findings; f < findings + o->chunk_count; f++) {
        const proa_chunk *chunk = &o->chunks[f->parameter];
        bool decays = o->options.weight_decay > 0 && !problem->parameters[f->parameter].skips_decay;
        proa_bucket *bucket = open[decays];
        if (!bucket || f->is_table || is_full(o, bucket, left))
            bucket = open[decays] = PROA_NEW(&o->heap, proa_bucket, 1);
        if (!bucket || !add_member(o, bucket, f->parameter)) return false;
        left -= chunk->count;
        bucket->decays = decays;
        bucket->width = f->is_table ? chunk->count / chunk->type.shape[0] : 0;
        o->table_count += f->is_table;
    }
    return true;
}

proa_code proa_make_buckets(proa_optimizer *o, const proa_problem *problem, proa_error *error) {
    finding *findings = PROA_NEW(&o->heap, finding, o->chunk_count);
    o->buckets = PROA_NEW(&o->heap, proa_bucket *, o->chunk_count);
    if (!findings || !o->buckets) return proa_fail_memory(error);
    proa_builder *builder;
    PROA_TRY(proa_builder_create(&builder, error));
    proa_code code = survey(o, problem, builder, findings, error);
    proa_builder_free(builder);
    PROA_TRY(code);
    qsort(findings, o->chunk_count, sizeof *findings, by_readiness);
    if (!fill_buckets(o, problem, findings)) return proa_fail_memory(error);
    for (size_t i = 0; i < o->bucket_count; i++)
        PROA_TRY(allocate_buffers(o, o->buckets[i], error));
    return PROA_OK;
}
