/* <proa/step.h>: the options, the schedule, the host's part of a step, and the state as bytes. */
#include "train/optimizer.h"

#include "base/fnv.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_PARAMETERS = 4000, MOST_BUCKETS = 800 }; /* so that each model has room for its ports */

/* ---- Creating ---- */

static proa_code check_options(const proa_step_options *options, proa_error *error) {
    const struct {
        const char *name, *range;
        double number, least, limit;
    } numbers[] = {
        {"learning_rate", "at least 0", options->learning_rate, 0, INFINITY},
        {"momentum", "at least 0 and below 1", options->momentum, 0, 1},
        {"beta2", "at least 0 and below 1", options->beta2, 0, 1},
        {"epsilon", "at least 1e-30", options->epsilon, 1e-30, INFINITY},
        {"weight_decay", "at least 0", options->weight_decay, 0, INFINITY},
        {"clip_norm", "at least 0", options->clip_norm, 0, INFINITY},
        {"warmup_steps", "at least 0", (double)options->warmup_steps, 0, INFINITY},
        {"cosine_steps", "at least 0", (double)options->cosine_steps, 0, INFINITY},
        {"final_rate", "at least 0", options->final_rate, 0, INFINITY},
    };
    for (int i = 0; i < PROA_COUNT(numbers); i++)
        if (!(numbers[i].number >= numbers[i].least && numbers[i].number < numbers[i].limit))
            return proa_fail(error, PROA_BAD_ARGUMENT, "%s must be finite and %s, not %g",
                             numbers[i].name, numbers[i].range, numbers[i].number);
    if (options->method != PROA_ADAMW && options->method != PROA_MOMENTUM)
        return proa_fail(error, PROA_BAD_ARGUMENT, "%d is not a method", (int)options->method);
    if (!proa_is_float(options->gradient_dtype) || options->gradient_dtype == PROA_F64)
        return proa_fail(error, PROA_BAD_ARGUMENT,
                         "gradient_dtype must be float32, float16 or bfloat16");
    return PROA_OK;
}

/* A model is compiled as late as a rank's first step with no part, so the texts are copied. */
static proa_code keep_model_options(proa_optimizer *o, const proa_options *given,
                                    proa_error *error) {
    proa_options *kept = &o->model_options;
    if (given) memcpy(kept, given, given->size < sizeof *kept ? given->size : sizeof *kept);
    kept->size = sizeof *kept;
    if (kept->outputs_on_device)
        return proa_fail(error, PROA_UNSUPPORTED, "an optimizer's outputs cannot stay on a device");
    if (!kept->threads) kept->threads = o->job.threads;
    const char **texts[] = {&kept->device, &kept->precision, &kept->skip_passes,
                            &kept->engine, &kept->placement, &kept->cpu_ops};
    for (int i = 0; i < PROA_COUNT(texts); i++)
        if (*texts[i] && !(*texts[i] = proa_heap_printf(&o->heap, "%s", *texts[i])))
            return proa_fail_memory(error);
    return PROA_OK;
}

static void sign(proa_optimizer *o, const void *data, size_t size) {
    o->signature = proa_fnv(o->signature, data, size);
}

static proa_code take_parameter(proa_optimizer *o, const proa_parameter *parameter,
                                proa_chunk *chunk, proa_error *error) {
    const proa_tensor *value = &parameter->value;
    size_t bytes;
    PROA_TRY(proa_tensor_bytes(value, &bytes, error));
    if (value->dtype != PROA_F32)
        return proa_fail(error, PROA_UNSUPPORTED, "it is %s, and only float32 can be trained",
                         proa_dtype_name(value->dtype));
    if (!bytes || !value->data) return proa_fail(error, PROA_BAD_ARGUMENT, "it has no elements");
    *chunk = (proa_chunk){*value, (int64_t)(bytes / sizeof(float))};
    chunk->type.data = NULL;
    sign(o, parameter->name, strlen(parameter->name) + 1);
    sign(o, value->shape, (size_t)value->rank * sizeof *value->shape);
    return PROA_OK;
}

static proa_code take_parameters(proa_optimizer *o, const proa_problem *problem,
                                 proa_error *error) {
    o->chunk_count = problem->parameter_count;
    if (!o->chunk_count || !problem->build_loss)
        return proa_fail(error, PROA_BAD_ARGUMENT, "an optimizer needs parameters and a loss");
    if (o->chunk_count > MOST_PARAMETERS)
        return proa_fail(error, PROA_UNSUPPORTED, "%zu parameters are above the limit of %d",
                         o->chunk_count, MOST_PARAMETERS);
    o->chunks = PROA_NEW(&o->heap, proa_chunk, o->chunk_count);
    o->tensors = PROA_NEW(&o->heap, proa_tensor, 2 * o->chunk_count + 1);
    if (!o->chunks || !o->tensors) return proa_fail_memory(error);
    sign(o, &(uint8_t){(uint8_t)o->options.method}, 1);
    for (size_t i = 0; i < o->chunk_count; i++) {
        const proa_parameter *parameter = &problem->parameters[i];
        if (!parameter->name)
            return proa_fail(error, PROA_BAD_ARGUMENT, "parameter %zu has no name", i);
        if (take_parameter(o, parameter, &o->chunks[i], error))
            return proa_wrap(error, "parameter '%s'", parameter->name);
        if (i) o->chunks[i].position = o->chunks[i - 1].position + o->chunks[i - 1].count;
    }
    return PROA_OK;
}

/* Those up to this one are the state that lasts from step to step. */
static proa_role last_role(const proa_optimizer *o) {
    return o->options.method == PROA_ADAMW ? PROA_SQUARES : PROA_MOMENTS;
}

static proa_code set_up(proa_optimizer *o, const proa_problem *problem,
                        const proa_options *model_options, proa_error *error) {
    PROA_TRY(check_options(&o->options, error));
    PROA_TRY(take_parameters(o, problem, error));
    PROA_TRY(proa_job_join(&o->job, error));
    PROA_TRY(keep_model_options(o, model_options, error));
    PROA_TRY(proa_device_open(o->model_options.device, &o->device, error));
    PROA_TRY(proa_make_buckets(o, problem, error));
    if (o->bucket_count > MOST_BUCKETS)
        return proa_fail(error, PROA_UNSUPPORTED,
                         "%zu buckets are above the limit of %d; raise bucket_bytes",
                         o->bucket_count, MOST_BUCKETS);
    PROA_TRY(proa_build_gradients(o, problem, &o->gradients, error));
    PROA_TRY(proa_build_update(o, &o->update, error));
    const char *device = proa_model_device(o->gradients.model);
    if (strcmp(device, proa_model_device(o->update.model)) != 0)
        return proa_fail(error, PROA_BAD_ARGUMENT,
                         "the engine works on %s, so that must be given as the device", device);
    o->output_count =
        proa_model_output_count(o->gradients.model) - o->bucket_count - o->table_count - 1;
    for (size_t i = 0; i < o->chunk_count; i++) o->tensors[i] = problem->parameters[i].value;
    PROA_TRY(proa_fill_buffers(o, PROA_WEIGHTS, o->tensors, true, error));
    for (proa_role role = PROA_MOMENTS; role <= last_role(o); role++)
        PROA_TRY(proa_fill_buffers(o, role, NULL, false, error));
    return PROA_OK;
}

proa_code proa_optimizer_create(const proa_problem *problem, const proa_step_options *options,
                                const proa_options *model_options, proa_optimizer **out_optimizer,
                                proa_error *error) {
    error = PROA_ERROR_OR_SPARE(error);
    *out_optimizer = NULL;
    if ((options && options->size != sizeof *options) || (model_options && !model_options->size))
        return proa_fail(error, PROA_BAD_ARGUMENT,
                         "options must start from PROA_STEP_OPTIONS_INIT or PROA_OPTIONS_INIT");
    proa_optimizer *o = calloc(1, sizeof *o);
    if (!o) return proa_fail_memory(error);
    o->options = options ? *options : (proa_step_options)PROA_STEP_OPTIONS_INIT;
    proa_code code = set_up(o, problem, model_options, error);
    if (code)
        proa_optimizer_free(o);
    else
        *out_optimizer = o;
    return code;
}

void proa_optimizer_free(proa_optimizer *o) {
    if (!o) return;
    proa_free_routine(&o->gradients);
    proa_free_routine(&o->idling);
    proa_free_routine(&o->update);
    proa_release_buckets(o);
    proa_device_close(o->device);
    proa_heap_free(&o->heap);
    free(o);
}

/* ---- A step ---- */

static double scheduled_rate(const proa_step_options *options, int64_t step) {
    if (step < options->warmup_steps)
        return options->learning_rate * (double)step / (double)options->warmup_steps;
    if (!options->cosine_steps) return options->learning_rate;
    double done = fmin((double)(step - options->warmup_steps) / (double)options->cosine_steps, 1);
    return options->final_rate +
           (options->learning_rate - options->final_rate) * (1 + cos(M_PI * done)) / 2;
}

static void work_out_factors(const proa_optimizer *o, const proa_step_report *report,
                             float factors[PROA_FACTORS]) {
    const proa_step_options *options = &o->options;
    double limit = options->clip_norm, rate = report->learning_rate;
    double clipping =
        limit > 0 && report->gradient_norm > limit ? limit / report->gradient_norm : 1;
    factors[PROA_MOMENT_FACTOR] = (float)clipping;
    factors[PROA_STEP_FACTOR] = (float)rate;
    if (options->method == PROA_MOMENTUM) return;
    double turn = (double)o->steps + 1, correction = sqrt(1 - pow(options->beta2, turn));
    factors[PROA_MOMENT_FACTOR] = (float)((1 - options->momentum) * clipping);
    factors[PROA_SQUARE_FACTOR] = (float)((1 - options->beta2) * clipping * clipping);
    factors[PROA_STEP_FACTOR] = (float)(rate * correction / (1 - pow(options->momentum, turn)));
    factors[PROA_DECAY_FACTOR] = (float)(1 - rate * options->weight_decay);
    factors[PROA_EPSILON_TERM] = (float)(options->epsilon * correction);
}

static proa_code check_totals(const proa_optimizer *o, const float *totals, proa_error *error) {
    if (totals[PROA_TOTAL_COUNT] == 0)
        proa_fail(error, PROA_BAD_INPUT, "the batch is empty");
    else if (!isfinite(totals[PROA_TOTAL_LOSS]))
        proa_fail(error, PROA_BAD_INPUT, "the loss is %s",
                  isnan(totals[PROA_TOTAL_LOSS]) ? "NaN" : "infinite");
    else if (!isfinite(totals[PROA_TOTAL_SQUARES]))
        proa_fail(error, PROA_BAD_INPUT, "a gradient is NaN, or too large for %s",
                  proa_dtype_name(o->options.gradient_dtype));
    else
        return PROA_OK;
    return proa_wrap(error, "step %" PRId64 " was not taken", o->steps + 1);
}

proa_code proa_optimizer_step(proa_optimizer *o, const proa_tensor *inputs, size_t input_count,
                              proa_step_report *out_report, proa_error *error) {
    error = PROA_ERROR_OR_SPARE(error);
    o->has_outputs = false;
    size_t wanted = proa_model_input_count(o->gradients.model) - o->gradients.state_count;
    if (input_count && (input_count != wanted || !inputs))
        return proa_fail(error, PROA_BAD_INPUT, "the loss takes %zu input%s, and was given %zu",
                         wanted, wanted == 1 ? "" : "s", inputs ? input_count : 0);
    const proa_routine *first = input_count == wanted ? &o->gradients : &o->idling;
    if (!first->model) PROA_TRY(proa_build_gradients(o, NULL, &o->idling, error));
    PROA_TRY(proa_run_routine(first, inputs, input_count, error));
    o->has_outputs = first == &o->gradients;

    size_t last = proa_model_output_count(first->model) - 1, fields = 2 * o->table_count;
    const float *totals = proa_context_output(first->context, last)->data;
    proa_step_report report = {totals[PROA_TOTAL_LOSS], sqrt((double)totals[PROA_TOTAL_SQUARES]),
                               scheduled_rate(&o->options, o->steps)};
    if (out_report) *out_report = report;
    PROA_TRY(check_totals(o, totals, error));

    float factors[PROA_FACTORS] = {0};
    work_out_factors(o, &report, factors);
    o->tensors[0] = (proa_tensor){factors, PROA_F32, 1, {PROA_FACTORS}};
    for (size_t i = 0; i < fields; i++)
        o->tensors[1 + i] = *proa_context_output(first->context, last - fields + i);
    PROA_TRY(proa_run_routine(&o->update, o->tensors, 1 + fields, error));
    o->steps++;
    return PROA_OK;
}

const proa_port *proa_optimizer_input(const proa_optimizer *o, size_t index) {
    const proa_routine *routine = &o->gradients;
    if (index >= proa_model_input_count(routine->model)) return NULL;
    return proa_model_input(routine->model, routine->state_count + index);
}

const proa_tensor *proa_optimizer_output(const proa_optimizer *o, size_t index) {
    bool exists = o->has_outputs && index < o->output_count;
    return exists ? proa_context_output(o->gradients.context, index) : NULL;
}

int64_t proa_optimizer_steps(const proa_optimizer *o) {
    return o->steps;
}

const proa_model *proa_optimizer_model(const proa_optimizer *o, proa_phase phase) {
    return (phase == PROA_GRADIENT_PHASE ? &o->gradients : &o->update)->model;
}

proa_context *proa_optimizer_context(const proa_optimizer *o, proa_phase phase) {
    return (phase == PROA_GRADIENT_PHASE ? &o->gradients : &o->update)->context;
}

size_t proa_optimizer_memory(const proa_optimizer *o) {
    size_t bytes = 0;
    for (size_t i = 0; i < o->bucket_count; i++)
        for (proa_role role = PROA_MOMENTS; role <= last_role(o); role++)
            bytes += proa_buffer_bytes(o, o->buckets[i], role);
    return bytes;
}

/* ---- The state as bytes: a heading, and then for each role the elements of each parameter ---- */

typedef struct heading {
    uint64_t signature;
    int64_t steps;
} heading;

static size_t bytes_of(int64_t count) {
    return (size_t)count * sizeof(float);
}

/* Of all the parameters, end to end. */
static size_t role_size(const proa_optimizer *o) {
    const proa_chunk *last = &o->chunks[o->chunk_count - 1];
    return bytes_of(last->position + last->count);
}

size_t proa_optimizer_state_size(const proa_optimizer *o) {
    return sizeof(heading) + ((size_t)last_role(o) + 1) * role_size(o);
}

proa_code proa_optimizer_read(const proa_optimizer *o, size_t index, void *out_elements,
                              proa_error *error) {
    error = PROA_ERROR_OR_SPARE(error);
    if (index >= o->chunk_count)
        return proa_fail(error, PROA_BAD_ARGUMENT, "there is no parameter %zu", index);
    const proa_chunk *chunk = &o->chunks[index];
    const char *buffer = chunk->bucket->buffers[PROA_WEIGHTS];
    return proa_device_copy(o->device, PROA_TO_HOST, out_elements, buffer + bytes_of(chunk->offset),
                            bytes_of(chunk->count), error);
}

/* `room` holds the whole buffer, and then this rank's slice. */
static proa_code export_buffer(const proa_optimizer *o, const proa_bucket *bucket, proa_role role,
                               float *room, char *out, proa_error *error) {
    proa_tensor held = proa_buffer_of(o, bucket, role);
    float *slice = proa_is_sharded(o, role) ? room + bucket->length : room;
    PROA_TRY(proa_device_copy(o->device, PROA_TO_HOST, slice, held.data, bytes_of(held.shape[0]),
                              error));
    if (slice != room)
        PROA_TRY(proa_job_exchange(
            &(proa_exchange){PROA_ALL_GATHER, PROA_F32, (size_t)held.shape[0], slice, room},
            error));
    for (size_t i = 0; out && i < bucket->member_count; i++) {
        const proa_chunk *chunk = &o->chunks[bucket->members[i]];
        memcpy(out + bytes_of(chunk->position), room + chunk->offset, bytes_of(chunk->count));
    }
    return PROA_OK;
}

proa_code proa_optimizer_export(const proa_optimizer *o, void *out_state, proa_error *error) {
    error = PROA_ERROR_OR_SPARE(error);
    int64_t longest = 1;
    for (size_t i = 0; i < o->bucket_count; i++) longest = proa_max(longest, o->buckets[i]->length);
    float *room = malloc(bytes_of(longest + longest / o->job.size));
    proa_code code = room ? PROA_OK : proa_fail_memory(error);
    if (out_state) memcpy(out_state, &(heading){o->signature, o->steps}, sizeof(heading));
    for (proa_role role = 0; room && role <= last_role(o); role++) {
        char *out = out_state ? (char *)out_state + sizeof(heading) + role * role_size(o) : NULL;
        for (size_t i = 0; !code && i < o->bucket_count && (out || proa_is_sharded(o, role)); i++)
            code = export_buffer(o, o->buckets[i], role, room, out, error);
    }
    free(room);
    return code;
}

proa_code proa_optimizer_import(proa_optimizer *o, const void *state, size_t size,
                                proa_error *error) {
    error = PROA_ERROR_OR_SPARE(error);
    heading head = {0};
    if (size >= sizeof head) memcpy(&head, state, sizeof head);
    if (size >= sizeof head && head.signature != o->signature)
        return proa_fail(error, PROA_BAD_INPUT,
                         "the state is for other parameters, or for another method");
    if (size != proa_optimizer_state_size(o) || head.steps < 0 || head.steps > INT64_MAX / 2)
        return proa_fail(error, PROA_BAD_INPUT, "the state is damaged");
    float *aligned = malloc(role_size(o));
    if (!aligned) return proa_fail_memory(error);
    for (size_t i = 0; i < o->chunk_count; i++) {
        o->tensors[i] = o->chunks[i].type;
        o->tensors[i].data = aligned + o->chunks[i].position;
    }
    proa_code code = PROA_OK;
    for (proa_role role = 0; !code && role <= last_role(o); role++) {
        memcpy(aligned, (const char *)state + sizeof head + role * role_size(o), role_size(o));
        code = proa_fill_buffers(o, role, o->tensors, false, error);
    }
    free(aligned);
    if (!code) o->steps = head.steps;
    return code;
}
