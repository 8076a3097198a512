/* The graphs of a training step, on fused buffers. */
#include "train/formulas.h"
#include "train/optimizer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char communication[] = "comm";

typedef struct draft {
    proa_optimizer *o;
    proa_builder *b;
    proa_heap heap;
    proa_value **values; /* one for each parameter */
    proa_value **pieces; /* room for a bucket's chunks and its padding */
    proa_value *(*buffers)[PROA_ROLES];
    proa_tensor *state;
    size_t state_count;
} draft;

/* ---- From a draft to a routine ---- */

static proa_code start_draft(draft *d, proa_optimizer *o, proa_error *error) {
    *d = (draft){o};
    d->values = PROA_NEW(&d->heap, proa_value *, o->chunk_count);
    d->pieces = PROA_NEW(&d->heap, proa_value *, o->chunk_count + 1);
    d->buffers = proa_heap_alloc(&d->heap, o->bucket_count, sizeof *d->buffers);
    d->state = PROA_NEW(&d->heap, proa_tensor, o->bucket_count * PROA_ROLES);
    if (!d->values || !d->pieces || !d->buffers || !d->state) return proa_fail_memory(error);
    return proa_builder_create(&d->b, error);
}

static void add_state(draft *d, proa_role role) {
    static const char *const names[PROA_ROLES] = {"weights", "moments", "squares", "gradients"};
    for (size_t i = 0; i < d->o->bucket_count; i++) {
        if (!proa_has_role(d->o, d->o->buckets[i], role)) continue;
        proa_tensor buffer = d->state[d->state_count++] =
            proa_buffer_of(d->o, d->o->buckets[i], role);
        char name[48];
        snprintf(name, sizeof name, "optimizer: %s %zu", names[role], i);
        d->buffers[i][role] =
            proa_builder_state(d->b, &(proa_port){name, buffer.dtype, 1, {buffer.shape[0]}});
    }
}

static proa_code compile(const draft *d, const proa_options *options, proa_routine *routine,
                         proa_error *error) {
    PROA_TRY(proa_builder_compile(d->b, options, &routine->model, error));
    PROA_TRY(proa_context_create(routine->model, &routine->context, error));
    routine->inputs = calloc(proa_model_input_count(routine->model), sizeof *routine->inputs);
    if (!routine->inputs) return proa_fail_memory(error);
    routine->state_count = d->state_count;
    memcpy(routine->inputs, d->state, d->state_count * sizeof *d->state);
    return PROA_OK;
}

/* Frees the draft, and first compiles it unless `code` is a failure. */
static proa_code finish_draft(draft *d, proa_code code, const proa_options *options,
                              proa_routine *out_routine, proa_error *error) {
    if (!code) code = compile(d, options, out_routine, error);
    if (code) proa_free_routine(out_routine);
    proa_builder_free(d->b);
    proa_heap_free(&d->heap);
    return code;
}

/* For a model that has nothing of the caller's in it. */
static proa_options own_options(const proa_optimizer *o) {
    proa_options options = o->model_options;
    options.engine = NULL;
    options.inputs_on_device = false;
    return options;
}

proa_code proa_run_routine(const proa_routine *routine, const proa_tensor *inputs, size_t count,
                           proa_error *error) {
    if (count) memcpy(routine->inputs + routine->state_count, inputs, count * sizeof *inputs);
    return proa_run(routine->context, routine->inputs, routine->state_count + count, error);
}

void proa_free_routine(proa_routine *routine) {
    proa_context_free(routine->context);
    proa_model_free(routine->model);
    free(routine->inputs);
    *routine = (proa_routine){0};
}

/* ---- Fused buffers and collectives ---- */

static proa_value *coalesce(draft *d, const proa_bucket *bucket, proa_value *const *values) {
    size_t count = 0;
    for (; count < bucket->member_count; count++) d->pieces[count] = values[bucket->members[count]];
    int64_t padding = bucket->length - bucket->used;
    if (padding) d->pieces[count++] = zeros(d->b, PROA_F32, 1, &padding);
    proa_values results = RESULTS_OF(
        d->b, "coalesce_tensor", {.count = count, .values = d->pieces}, INTEGER("copy_data", true),
        INTEGER("align_size", PROA_CHUNK_GRANULE * (int64_t)sizeof(float)));
    return results.count ? results.items[results.count - 1] : NULL;
}

static proa_value *own_slice(const draft *d, const proa_bucket *bucket, proa_value *whole) {
    int64_t count = bucket->length / d->o->job.size;
    return view_slice(d->b, whole, count * d->o->job.rank, count);
}

/* One rank needs none. The nop marks where Paddle's stream waits for the operand's kernel; it runs
 * nothing, and the stream plan puts the event there. */
static proa_value *collective(const draft *d, const char *name, proa_value *x) {
    if (d->o->job.size == 1) return x;
    proa_builder_set_stream(d->b, communication);
    x = unary(d->b, name, unary(d->b, "nop", x));
    proa_builder_set_stream(d->b, NULL);
    return x;
}

proa_code proa_fill_buffers(proa_optimizer *o, proa_role role, const proa_tensor *tensors,
                            bool broadcasts, proa_error *error) {
    draft d;
    proa_code code = start_draft(&d, o, error);
    size_t count = tensors ? o->chunk_count : 0;
    if (!code) add_state(&d, role);
    for (size_t i = 0; !code && i < count; i++)
        d.values[i] = proa_add_chunk_input(d.b, &o->chunks[i], i);
    for (size_t i = 0; !code && i < o->bucket_count; i++) {
        const proa_bucket *bucket = o->buckets[i];
        proa_value *whole =
            tensors ? coalesce(&d, bucket, d.values) : zeros(d.b, PROA_F32, 1, &bucket->length);
        if (broadcasts) whole = collective(&d, "broadcast", whole);
        proa_builder_update(d.b, d.buffers[i][role],
                            proa_is_sharded(o, role) ? own_slice(&d, bucket, whole) : whole);
    }
    proa_options options = own_options(o);
    proa_routine routine = {0};
    PROA_TRY(finish_draft(&d, code, &options, &routine, error));
    code = proa_run_routine(&routine, tensors, count, error);
    proa_free_routine(&routine);
    return code;
}

/* ---- Rows of a table ---- */

typedef struct entries {
    proa_value *rows;   /* int64 [count] */
    proa_value *values; /* [count, width] */
} entries;

static entries entries_where(proa_builder *b, entries e, proa_value *mask) {
    proa_value *places = places_of(b, mask);
    return (entries){rows_at(b, e.rows, places), rows_at(b, e.values, places)};
}

static proa_value *padded(proa_builder *b, proa_value *x, proa_value *count, int64_t filler) {
    proa_port type = proa_value_type(x);
    proa_value *shape[] = {count, integer(b, type.shape[1])};
    proa_value *parts[] = {x, OP(b, "full_with_tensor", OPERAND(integer(b, filler)),
                                 {.count = (size_t)type.rank, .values = shape},
                                 {"dtype", .text = proa_dtype_name(type.dtype)})};
    return OP(b, "concat", {.count = 2, .values = parts});
}

/* Those of every rank. For all_gather, each makes up the largest count with rows of -1. */
static entries gather_entries(const draft *d, entries e) {
    proa_builder *b = d->b;
    if (d->o->job.size == 1) return e;
    proa_value *count = unary(b, "numel", e.rows);
    proa_value *counts = collective(d, "all_gather", flat(b, count));
    proa_value *lack = minus(b, unary(b, "reduce_max", counts), count);
    e.rows = padded(b, e.rows, lack, -1);
    e.values = padded(b, e.values, lack, 0);
    e.rows = collective(d, "all_gather", e.rows);
    e.values = collective(d, "all_gather", e.values);
    return entries_where(b, e, binary(b, "greater_equal", e.rows, integer(b, 0)));
}

/* Of SelectedRows, each row once. */
static entries merged_entries(proa_builder *b, proa_value *sparse, int64_t width) {
    sparse = unary(b, "merge_selected_rows", sparse);
    proa_value *values = unary(b, "get_tensor_from_selected_rows", sparse);
    return (entries){cast(b, unary(b, "indices_sp", sparse), PROA_I64),
                     view_shape(b, values, 2, (int64_t[]){-1, width})};
}

static void name_entries(char names[2][48], size_t bucket) {
    snprintf(names[0], sizeof names[0], "optimizer: rows %zu", bucket);
    snprintf(names[1], sizeof names[1], "optimizer: values %zu", bucket);
}

/* ---- Gradients ---- */

static proa_value *sum_of_squares(proa_builder *b, proa_value *x) {
    x = cast(b, x, PROA_F32);
    return unary(b, "reduce_sum", times(b, x, x));
}

/* This and the next give the elements, if any, that this rank counts in the norm. `gradients` is
 * NULL for zeros. */
static proa_value *reduce_bucket(draft *d, size_t index, proa_value *const *gradients) {
    const proa_bucket *bucket = d->o->buckets[index];
    bool is_sharded = proa_is_sharded(d->o, PROA_GRADIENTS);
    proa_value *fused =
        gradients ? coalesce(d, bucket, gradients) : zeros(d->b, PROA_F32, 1, &bucket->length);
    fused = collective(d, is_sharded ? "reduce_scatter" : "all_reduce",
                       cast(d->b, fused, d->o->options.gradient_dtype));
    proa_builder_update(d->b, d->buffers[index][PROA_GRADIENTS], fused);
    return is_sharded ? fused : own_slice(d, bucket, fused);
}

static proa_value *reduce_table(const draft *d, size_t index, proa_value *const *gradients) {
    proa_builder *b = d->b;
    const proa_bucket *table = d->o->buckets[index];
    int64_t none[] = {0, table->width}, shape[] = {table->length / table->width, table->width};
    entries e = gradients ? merged_entries(b, gradients[table->members[0]], table->width)
                          : (entries){zeros(b, PROA_I64, 1, none), zeros(b, PROA_F32, 2, none)};
    if (d->o->job.size > 1) {
        e = gather_entries(d, e);
        e = merged_entries(b,
                           OP(b, "selected_rows", OPERAND(e.values), OPERAND(e.rows),
                              {"shape", 2, .integers = shape}),
                           table->width);
    }
    char names[2][48];
    name_entries(names, index);
    proa_builder_output(b, names[0], e.rows);
    proa_builder_output(b, names[1], e.values);
    return d->o->job.rank == 0 ? e.values : NULL;
}

static proa_code add_gradients(draft *d, const proa_problem *problem, proa_error *error) {
    proa_optimizer *o = d->o;
    proa_builder *b = d->b;
    if (problem) add_state(d, PROA_WEIGHTS);
    add_state(d, PROA_GRADIENTS);
    proa_value *loss = zeros(b, PROA_F32, 1, (int64_t[]){0});
    for (size_t i = 0; problem && i < o->bucket_count; i++)
        for (size_t m = 0; m < o->buckets[i]->member_count; m++) {
            size_t parameter = o->buckets[i]->members[m];
            const proa_chunk *chunk = &o->chunks[parameter];
            proa_value *elements =
                view_slice(b, d->buffers[i][PROA_WEIGHTS], chunk->offset, chunk->count);
            d->values[parameter] = view_shape(b, elements, chunk->type.rank, chunk->type.shape);
        }
    if (problem) PROA_TRY(proa_build_loss(problem, b, d->values, &loss, error));

    /* The gradients start as those of the mean, so that their sum fits 16 bits as well as each. The
     * count needs only shapes, so it travels during the forward pass. */
    proa_value *totals[PROA_TOTALS];
    totals[PROA_TOTAL_COUNT] =
        collective(d, "all_reduce", flat(b, cast(b, unary(b, "numel", loss), PROA_F32)));
    totals[PROA_TOTAL_LOSS] =
        binary(b, "divide", unary(b, "reduce_sum", loss), totals[PROA_TOTAL_COUNT]);
    totals[PROA_TOTAL_SQUARES] = zeros(b, PROA_F32, 1, (int64_t[]){1});
    proa_value *const *gradients =
        problem ? proa_builder_grad(b, totals[PROA_TOTAL_LOSS], d->values, o->chunk_count).items
                : NULL;
    PROA_TRY(proa_builder_status(b, error));
    for (size_t i = 0; gradients && i < o->chunk_count; i++)
        if ((proa_value_type(gradients[i]).form != PROA_DENSE) != (o->chunks[i].bucket->width > 0))
            return proa_fail(error, PROA_BAD_ARGUMENT, "the loss must be built the same each time");

    proa_value **shares = d->values; /* which are done with, and no fewer than the buckets */
    for (size_t i = 0; i < o->bucket_count; i++)
        shares[i] =
            (o->buckets[i]->width ? reduce_table(d, i, gradients) : reduce_bucket(d, i, gradients));
    for (size_t i = 0; i < o->bucket_count; i++)
        if (shares[i])
            totals[PROA_TOTAL_SQUARES] =
                plus(b, totals[PROA_TOTAL_SQUARES], sum_of_squares(b, shares[i]));
    proa_value *joined = OP(b, "concat", {.count = PROA_TOTALS, .values = totals});
    proa_builder_output(b, "optimizer: totals", collective(d, "all_reduce", joined));
    return PROA_OK;
}

proa_code proa_build_gradients(proa_optimizer *o, const proa_problem *problem,
                               proa_routine *out_routine, proa_error *error) {
    draft d;
    proa_code code = start_draft(&d, o, error);
    if (!code) code = add_gradients(&d, problem, error);
    proa_options options = problem ? o->model_options : own_options(o);
    return finish_draft(&d, code, &options, out_routine, error);
}

/* ---- The update ---- */

/* Turns the elements of each role into their next. Each is then one fused kernel. */
static void apply_method(const draft *d, const proa_bucket *bucket, proa_value *const *factors,
                         proa_value *x[PROA_ROLES]) {
    proa_builder *b = d->b;
    const proa_step_options *options = &d->o->options;
    proa_value *gradient = cast(b, x[PROA_GRADIENTS], PROA_F32);
    proa_value *push = times(b, gradient, factors[PROA_MOMENT_FACTOR]);
    if (bucket->decays && options->method == PROA_MOMENTUM)
        push = plus(b, push, scaled(b, x[PROA_WEIGHTS], options->weight_decay));
    proa_value *direction = x[PROA_MOMENTS] =
        plus(b, scaled(b, x[PROA_MOMENTS], options->momentum), push);
    if (options->method == PROA_ADAMW) {
        proa_value *square = times(b, times(b, gradient, factors[PROA_SQUARE_FACTOR]), gradient);
        x[PROA_SQUARES] = plus(b, scaled(b, x[PROA_SQUARES], options->beta2), square);
        proa_value *spread = plus(b, unary(b, "sqrt", x[PROA_SQUARES]), factors[PROA_EPSILON_TERM]);
        direction = binary(b, "divide", direction, spread);
        if (bucket->decays) x[PROA_WEIGHTS] = times(b, x[PROA_WEIGHTS], factors[PROA_DECAY_FACTOR]);
    }
    x[PROA_WEIGHTS] = minus(b, x[PROA_WEIGHTS], times(b, direction, factors[PROA_STEP_FACTOR]));
}

static void update_bucket(const draft *d, size_t index, proa_value *const *factors) {
    const proa_bucket *bucket = d->o->buckets[index];
    bool is_sharded = proa_is_sharded(d->o, PROA_MOMENTS);
    proa_value *x[PROA_ROLES];
    memcpy(x, d->buffers[index], sizeof x);
    if (is_sharded) x[PROA_WEIGHTS] = own_slice(d, bucket, x[PROA_WEIGHTS]);
    apply_method(d, bucket, factors, x);
    if (is_sharded) x[PROA_WEIGHTS] = collective(d, "all_gather", x[PROA_WEIGHTS]);
    for (proa_role role = 0; role < PROA_GRADIENTS; role++)
        if (x[role]) proa_builder_update(d->b, d->buffers[index][role], x[role]);
}

/* Only the rows that have a gradient are read and written. With sharding each rank owns a range of
 * them, and sends the others the new weights of those. */
static void update_table(const draft *d, size_t index, entries e, proa_value *const *factors) {
    proa_builder *b = d->b;
    const proa_bucket *table = d->o->buckets[index];
    bool is_sharded = proa_is_sharded(d->o, PROA_MOMENTS);
    int64_t height = table->length / table->width / d->o->job.size;
    if (is_sharded) {
        proa_value *owners = binary(b, "floor_divide", e.rows, integer(b, height));
        e = entries_where(b, e, binary(b, "equal", owners, integer(b, d->o->job.rank)));
    }
    proa_value *own = is_sharded ? minus(b, e.rows, integer(b, height * d->o->job.rank)) : e.rows;
    proa_value *matrices[PROA_ROLES] = {NULL}, *x[PROA_ROLES] = {[PROA_GRADIENTS] = e.values};
    for (proa_role role = 0; role < PROA_GRADIENTS; role++) {
        if (!proa_has_role(d->o, table, role)) continue;
        matrices[role] = view_shape(b, d->buffers[index][role], 2, (int64_t[]){-1, table->width});
        x[role] = rows_at(b, matrices[role], role == PROA_WEIGHTS ? e.rows : own);
    }
    apply_method(d, table, factors, x);
    for (proa_role role = 0; role < PROA_GRADIENTS; role++) {
        if (!matrices[role]) continue;
        entries changed = {role == PROA_WEIGHTS ? e.rows : own, x[role]};
        if (role == PROA_WEIGHTS && is_sharded) changed = gather_entries(d, changed);
        proa_value *next = OP(b, "scatter_assign", OPERAND(matrices[role]), OPERAND(changed.values),
                              OPERAND(changed.rows), INTEGER("axis", 0));
        proa_builder_update(b, d->buffers[index][role], flat(b, next));
    }
}

static void add_update(draft *d) {
    const proa_optimizer *o = d->o;
    proa_builder *b = d->b;
    for (proa_role role = 0; role < PROA_ROLES; role++) add_state(d, role);
    proa_value *factors[PROA_FACTORS];
    proa_value *vector =
        proa_builder_input(b, &(proa_port){"optimizer: factors", PROA_F32, 1, {PROA_FACTORS}});
    for (int i = 0; i < PROA_FACTORS; i++) factors[i] = view_slice(b, vector, i, 1);
    for (size_t i = 0; i < o->bucket_count - o->table_count; i++) update_bucket(d, i, factors);
    for (size_t i = o->bucket_count - o->table_count; i < o->bucket_count; i++) {
        char names[2][48];
        name_entries(names, i);
        entries e = {proa_builder_input(b, &(proa_port){names[0], PROA_I64, 1, {-1}})};
        e.values =
            proa_builder_input(b, &(proa_port){names[1], PROA_F32, 2, {-1, o->buckets[i]->width}});
        update_table(d, i, e, factors);
    }
}

proa_code proa_build_update(proa_optimizer *o, proa_routine *out_routine, proa_error *error) {
    draft d;
    proa_code code = start_draft(&d, o, error);
    if (!code) add_update(&d);
    proa_options options = own_options(o);
    return finish_draft(&d, code, &options, out_routine, error);
}
