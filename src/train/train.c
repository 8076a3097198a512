/* The loop behind <proa/train.h>. */
#include "base/clock.h"
#include "train/audit.h"
#include "train/checkpoint.h"
#include "train/output.h"
#include "train/parameters.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_EPOCHS = 10000, MOST_BATCH = 65536, NARROWEST = 16, WIDEST = 16384 };

/* Unless they are given, the epochs are enough for about this many steps, within these bounds. */
enum { USUAL_STEPS = 600, FEWEST_USUAL_EPOCHS = 3, MOST_USUAL_EPOCHS = 50 };

enum { VALIDATED_AT_ONCE = 32, IDENTITY_SIZE = 512 };

typedef struct run {
    proa_train_options options; /* with the choices made */
    proa_options model_options;
    proa_job job;
    proa_trainee trainee;
    proa_parameters parameters;
    proa_data data;
    proa_output_folder folder; /* on rank 0 */
    proa_checkpoint state;
    char identity[IDENTITY_SIZE];
    proa_train_status status;
    int64_t saved_step; /* that the checkpoint has */
    double saved_at;
    bool wants_stop; /* this rank's caller does */
    bool stops;      /* all ranks know that one does */
} run;

static proa_code combine(double *numbers, size_t bytes, proa_combining how, proa_error *error) {
    proa_exchange exchange = {PROA_ALL_REDUCE, PROA_F64, bytes / sizeof *numbers,
                              numbers,         numbers,  how};
    return proa_job_exchange(&exchange, error);
}

static proa_code add_up(proa_tally *tally, proa_error *error) {
    return combine((double *)tally, sizeof *tally, PROA_COMBINE_SUM, error);
}

/* It alone writes files, and the others learn here whether it could. */
static proa_code await_rank_0(proa_error *error) {
    return combine(NULL, 0, PROA_COMBINE_SUM, error);
}

/* For the calls that fail with PROA_BAD_INPUT when numbers have blown up. */
static proa_code with_advice(proa_code code, proa_error *error) {
    return code == PROA_BAD_INPUT ? proa_append(error, "; try a lower learning rate") : code;
}

static proa_code fetch_weights(const run *r, proa_error *error) {
    return with_advice(proa_parameters_fetch(&r->parameters, r->state.optimizer, error), error);
}

static void report(run *r, proa_train_stage stage) {
    const proa_history *history = r->state.history;
    r->status.stage = stage;
    r->status.done = proa_optimizer_steps(r->state.optimizer);
    r->status.running = proa_tally_score(&history->running);
    r->status.history_count = (size_t)history->epoch_count;
    if (r->options.report) r->wants_stop |= r->options.report(r->options.user, &r->status);
}

/* ---- Setting up ---- */

static proa_code check_range(const char *name, double number, double least, double most,
                             proa_error *error) {
    if (number >= least && number <= most) return PROA_OK;
    return proa_fail(error, PROA_BAD_ARGUMENT, "%s must be from %g to %g, not %g", name, least,
                     most, number);
}

static proa_code take_options(run *r, const char *model, const char *output,
                              const proa_train_options *given, const proa_options *options,
                              proa_error *error) {
    if (!given || given->size < sizeof *given || (options && options->size < sizeof *options))
        return proa_fail(error, PROA_BAD_ARGUMENT, "start each of the options from its _INIT");
    if (!model || !output || !*output || !given->data)
        return proa_fail(error, PROA_BAD_ARGUMENT, "training needs a model, data and an output");
    r->options = *given;
    r->model_options = options ? *options : (proa_options)PROA_OPTIONS_INIT;
    if (r->model_options.inputs_on_device || r->model_options.outputs_on_device)
        return proa_fail(error, PROA_BAD_ARGUMENT, "training's inputs and outputs are the host's");
    if (r->model_options.threads > 0) r->job.threads = r->model_options.threads;
    if (!r->model_options.threads) r->model_options.threads = r->job.threads;
    PROA_TRY(check_range("the validation share", given->validation_share, 0, 0.9, error));
    PROA_TRY(check_range("the epochs", given->epochs, 0, MOST_EPOCHS, error));
    PROA_TRY(check_range("the batch", given->batch, 1, MOST_BATCH, error));
    PROA_TRY(check_range("max-width", given->max_width, NARROWEST, WIDEST, error));
    PROA_TRY(check_range("the warm-up", (double)given->warmup_steps, -1, 1e12, error));
    PROA_TRY(check_range("the learning rate", given->learning_rate, 0, 1e30, error));
    return check_range("the time between checkpoints", given->checkpoint_seconds, 0, 1e9, error);
}

static void choose_schedule(run *r) {
    proa_train_options *o = &r->options;
    if (!o->epochs)
        o->epochs = (int)proa_limit(proa_ceil_div(USUAL_STEPS, r->data.steps_per_epoch),
                                    FEWEST_USUAL_EPOCHS, MOST_USUAL_EPOCHS);
    r->status.total = o->epochs * r->data.steps_per_epoch;
    if (o->warmup_steps < 0) o->warmup_steps = r->status.total / 10;
    if (o->learning_rate == 0) o->learning_rate = o->method == PROA_ADAMW ? 1e-4 : 1e-3;
}

static uint32_t hash_text(uint32_t crc, const char *text) {
    return text ? proa_crc(crc, text, strlen(text) + 1) : crc;
}

static uint32_t hash_model(const proa_trainee *trainee) {
    uint32_t crc = proa_crc(0, trainee->settings_file.data, trainee->settings_file.size);
    const proa_weight *weight;
    for (size_t i = 0, bytes; (weight = proa_weights_at(trainee->weights, i)); i++)
        if (!proa_tensor_bytes(&weight->tensor, &bytes, NULL))
            crc = proa_crc(hash_text(crc, weight->name), weight->tensor.data, bytes);
    return crc;
}

/* All that decides the result, save for how the work is shared out. */
static void write_identity(run *r, uint32_t model, uint64_t data) {
    const proa_train_options *o = &r->options;
    uint32_t classes = 0;
    for (size_t i = 0; i < r->trainee.classes.count; i++)
        classes = hash_text(classes, r->trainee.classes.items[i].name);
    snprintf(r->identity, sizeof r->identity,
             "weights #%08" PRIx32 "\ndata #%016" PRIx64 "\nclasses #%08" PRIx32
             "\nfreezing #%08" PRIx32 "\nvalidation-rows %" PRId64 "\nbatch %d\nepochs %d"
             "\nmax-width %d\nseed %" PRId64 "\noptimizer %s\nlearning-rate %.15g\nwarmup %" PRId64
             "\nweight-decay %.15g\nclip %.15g\n",
             model, data, classes, hash_text(0, o->freeze && *o->freeze ? o->freeze : NULL),
             r->data.validation_count, o->batch, o->epochs, o->max_width, o->seed,
             o->method == PROA_ADAMW ? "adamw" : "sgd", o->learning_rate, o->warmup_steps,
             o->weight_decay, o->clip_norm);
}

static proa_code agree_with_rank_0(const run *r, proa_error *error) {
    char theirs[IDENTITY_SIZE];
    memcpy(theirs, r->identity, sizeof theirs);
    PROA_TRY(proa_job_exchange(
        &(proa_exchange){PROA_BROADCAST, PROA_U8, sizeof theirs, theirs, theirs}, error));
    proa_error difference;
    if (!proa_compare_identities(theirs, sizeof theirs, r->identity, &difference)) return PROA_OK;
    return proa_fail(error, PROA_BAD_INPUT, "rank 0 was started with %s", difference.message);
}

static proa_code create_state(run *r, proa_error *error) {
    const proa_train_options *o = &r->options;
    proa_step_options step = PROA_STEP_OPTIONS_INIT;
    step.method = o->method;
    step.learning_rate = o->learning_rate;
    step.weight_decay = o->weight_decay;
    step.clip_norm = o->clip_norm;
    step.warmup_steps = o->warmup_steps;
    step.cosine_steps = proa_max(r->status.total - o->warmup_steps, 1);
    step.shard = o->shard;
    step.gradient_dtype = o->gradient_dtype;
    size_t size = sizeof(proa_history) + ((size_t)o->epochs + 1) * sizeof(proa_epoch);
    r->state = (proa_checkpoint){r->folder.checkpoint, r->identity,
                                 proa_heap_alloc(&r->trainee.heap, 1, size), size};
    if (!r->state.history) return proa_fail_memory(error);
    return proa_parameters_optimize(&r->parameters, &step, &r->model_options, &r->state.optimizer,
                                    error);
}

static void describe(run *r) {
    proa_train_status *status = &r->status;
    status->history = r->state.history->epochs;
    status->epochs = r->options.epochs;
    status->training_rows = r->data.training_count;
    status->validation_rows = r->data.validation_count;
    status->classes = (int64_t)r->trainee.classes.count;
    status->new_classes = proa_count_new_classes(&r->trainee.classes);
    status->trained_weights = r->parameters.trained_elements;
    status->frozen_weights = r->parameters.frozen_elements;
}

/* What is quick to find wrong comes first. */
static proa_code set_up(run *r, const char *model, const char *output, proa_error *error) {
    const proa_train_options *o = &r->options;
    PROA_TRY(proa_trainee_open(&r->trainee, model, o, &r->model_options, error));
    PROA_TRY(proa_parameters_choose(&r->parameters, &r->trainee, o->freeze, error));
    PROA_TRY(proa_data_open(&r->data, &r->trainee, o, error));
    if (!r->job.rank)
        PROA_TRY(proa_output_claim(&r->folder, output, &r->trainee, o->resume, error));
    uint64_t data;
    PROA_TRY(proa_audit(&r->data, &r->trainee, o, &r->job, &data, error));
    choose_schedule(r);
    write_identity(r, hash_model(&r->trainee), data);
    PROA_TRY(agree_with_rank_0(r, error));
    PROA_TRY(proa_trainee_fit_classes(&r->trainee, error));
    PROA_TRY(create_state(r, error));
    describe(r);
    return PROA_OK;
}

/* ---- Validating ---- */

/* Each image is read alone and at its own width, as proa ocr and proa predict will read it. */
static proa_code score_batch(run *r, proa_context *context, proa_batch *batch, proa_tally *tally,
                             proa_error *error) {
    PROA_TRY(proa_batch_load(batch, &r->trainee, 0, r->job.threads, error));
    for (const proa_sample *sample = batch->samples; sample < batch->samples + batch->count;
         sample++) {
        proa_tensor inputs[PROA_MOST_INPUTS];
        size_t count =
            proa_samples_pack(&r->trainee, sample, 1, sample->width, &batch->heap, inputs);
        if (!count) return proa_fail_memory(error);
        PROA_TRY(proa_run(context, inputs, count, error));
        PROA_TRY(proa_tally_samples(tally, &r->trainee.classes, sample, 1,
                                    proa_context_output(context, 0), error));
        tally->loss += *(const float *)proa_context_output(context, 1)->data;
    }
    return PROA_OK;
}

static proa_code score_own_rows(run *r, const proa_model *model, proa_tally *tally,
                                proa_error *error) {
    proa_context *context;
    PROA_TRY(proa_context_create(model, &context, error));
    proa_code code = PROA_OK;
    int64_t total = r->data.validation_count, stride = (int64_t)VALIDATED_AT_ONCE * r->job.size;
    for (int64_t first = 0; first < total && !code && !r->wants_stop; first += stride) {
        proa_batch batch = {0};
        code = proa_validation_rows(&r->data, first, proa_min(stride, total - first), &r->job,
                                    &batch, error);
        if (!code) code = score_batch(r, context, &batch, tally, error);
        proa_batch_free(&batch);
        report(r, PROA_TRAIN_VALIDATING);
    }
    proa_context_free(context);
    return code;
}

static proa_code score_model(run *r, proa_tally *tally, proa_error *error) {
    PROA_TRY(fetch_weights(r, error));
    proa_builder *builder;
    PROA_TRY(proa_builder_create(&builder, error));
    proa_builder_output(builder, "losses", proa_add_losses(&r->trainee, builder, NULL));
    proa_model *model;
    proa_code code = proa_builder_compile(builder, &r->model_options, &model, error);
    proa_builder_free(builder);
    if (!code) code = score_own_rows(r, model, tally, error);
    proa_model_free(model);
    return code ? code : add_up(tally, error);
}

/* If some rank stops short, the epoch stays open, and a resumed run validates it again. */
static proa_code end_epoch(run *r, proa_error *error) {
    proa_tally tally = {0};
    if (r->data.validation_count) PROA_TRY(score_model(r, &tally, error));
    if ((r->stops = tally.images < (double)r->data.validation_count)) return PROA_OK;
    if (!isfinite(tally.loss))
        return with_advice(proa_fail(error, PROA_BAD_INPUT, "the validation loss is not finite"),
                           error);
    proa_history *history = r->state.history;
    history->epochs[history->epoch_count++] =
        (proa_epoch){proa_tally_score(&history->running), proa_tally_score(&tally)};
    history->running = (proa_tally){0};
    return PROA_OK;
}

/* ---- Steps ---- */

/* Fetching the weights shows that they are finite, and so fit to replace the last checkpoint's. */
static proa_code save_progress(run *r, proa_error *error) {
    PROA_TRY(fetch_weights(r, error));
    PROA_TRY(proa_checkpoint_write(&r->state, &r->job, error));
    PROA_TRY(await_rank_0(error));
    r->saved_step = proa_optimizer_steps(r->state.optimizer);
    r->saved_at = proa_now_seconds();
    if (r->job.rank) return PROA_OK;
    return proa_draw_curve(r->state.history, r->options.epochs, r->folder.curve, error);
}

static proa_code learn(run *r, proa_batch *batch, int width, int64_t step, proa_error *error) {
    proa_tensor inputs[PROA_MOST_INPUTS];
    size_t count = 0;
    if (batch->count && !(count = proa_samples_pack(&r->trainee, batch->samples, batch->count,
                                                    width, &batch->heap, inputs)))
        return proa_fail_memory(error);
    proa_step_report done;
    PROA_TRY(
        with_advice(proa_optimizer_step(r->state.optimizer, inputs, count, &done, error), error));
    proa_tally tally = {0};
    if (batch->count)
        PROA_TRY(proa_tally_samples(&tally, &r->trainee.classes, batch->samples, batch->count,
                                    proa_optimizer_output(r->state.optimizer, 0), error));
    PROA_TRY(add_up(&tally, error));
    tally.loss = done.loss * tally.images;
    proa_history *history = r->state.history;
    proa_tally_add(&history->running, &tally);
    proa_tally_add(&history->points[(2 * step + 1) * PROA_CURVE_POINTS / (2 * r->status.total)],
                   &tally);
    return PROA_OK;
}

/* A line's padding changes what the model sees, so all ranks pad to the whole batch's widest. */
static proa_code take_step(run *r, int64_t step, proa_batch *batch, proa_error *error) {
    PROA_TRY(proa_training_rows(&r->data, step, &r->job, batch, error));
    PROA_TRY(proa_batch_load(batch, &r->trainee, (uint64_t)(step / r->data.steps_per_epoch),
                             r->job.threads, error));
    enum { WIDTH, STOPS, SAVES };
    double plan[] = {[WIDTH] = batch->width,
                     [STOPS] = r->wants_stop,
                     [SAVES] = proa_now_seconds() - r->saved_at >= r->options.checkpoint_seconds};
    PROA_TRY(combine(plan, sizeof plan, PROA_COMBINE_MAX, error));
    if ((r->stops = plan[STOPS] > 0)) return PROA_OK;
    PROA_TRY(learn(r, batch, (int)plan[WIDTH], step, error));
    return plan[SAVES] > 0 ? save_progress(r, error) : PROA_OK;
}

static proa_code go_on(run *r, proa_error *error) {
    for (report(r, PROA_TRAIN_LEARNING); !r->stops; report(r, PROA_TRAIN_LEARNING)) {
        int64_t step = r->status.done;
        if (step / r->data.steps_per_epoch >= r->state.history->epoch_count) {
            PROA_TRY(end_epoch(r, error));
            continue;
        }
        if (step >= r->status.total) break;
        proa_batch batch = {0};
        proa_code code = take_step(r, step, &batch, error);
        proa_batch_free(&batch);
        if (code) return code;
    }
    return PROA_OK;
}

/* The first checkpoint marks the folder as this run's, and finds a full disk early. */
static proa_code begin(run *r, proa_error *error) {
    bool is_resumed;
    PROA_TRY(proa_checkpoint_read(&r->state, &r->job, &is_resumed, error));
    if (!is_resumed) return save_progress(r, error);
    int64_t step = r->saved_step = proa_optimizer_steps(r->state.optimizer);
    int64_t unvalidated = step / r->data.steps_per_epoch + 1 - r->state.history->epoch_count;
    r->saved_at = proa_now_seconds();
    if (step >= 0 && step <= r->status.total && unvalidated >= 0 && unvalidated <= 1)
        return PROA_OK;
    return proa_fail(error, PROA_BAD_INPUT, "the checkpoint's steps and epochs do not agree");
}

static proa_code finish(run *r, proa_error *error) {
    PROA_TRY(save_progress(r, error));
    if (!r->stops && !r->job.rank) PROA_TRY(proa_output_save(&r->folder, &r->trainee, error));
    return await_rank_0(error);
}

static proa_code train(run *r, const char *model, const char *output, proa_error *error) {
    PROA_TRY(set_up(r, model, output, error));
    PROA_TRY(begin(r, error));
    if (!go_on(r, error) && !finish(r, error)) return PROA_OK;
    proa_wrap(error, "after %" PRId64 " of %" PRId64 " steps",
              proa_optimizer_steps(r->state.optimizer), r->status.total);
    return proa_append(error, "; the checkpoint of step %" PRId64 " is intact", r->saved_step);
}

proa_code proa_train(const char *model, const char *output, const proa_train_options *training,
                     const proa_options *options, proa_error *error) {
    error = PROA_ERROR_OR_SPARE(error);
    proa_job job;
    PROA_TRY(proa_job_join(&job, error));
    run *r = calloc(1, sizeof *r);
    if (!r) {
        proa_fail_memory(error);
        proa_job_fail(error);
        return PROA_NO_MEMORY;
    }
    r->job = job;
    proa_code code = take_options(r, model, output, training, options, error);
    if (!code) code = train(r, model, output, error);
    if (code)
        proa_job_fail(error);
    else if (r->stops)
        code = proa_fail(error, PROA_CANCELLED,
                         "stopped after %" PRId64 " of %" PRId64 " steps, from which it can resume",
                         r->saved_step, r->status.total);
    else
        report(r, PROA_TRAIN_FINISHED);
    proa_optimizer_free(r->state.optimizer);
    proa_output_release(&r->folder);
    proa_data_close(&r->data);
    proa_trainee_close(&r->trainee);
    free(r);
    return code;
}
