/* proa train: fine-tunes a recognizer or a classifier. */
#include "commands.h"
#include "print.h"
#include "train/console.h"

#include <proa/job.h>

#include <math.h>
#include <signal.h>

typedef struct watcher {
    const arguments *args;
    proa_console console;
    status printed;
} watcher;

static volatile sig_atomic_t caught;

/* The run ends, with a checkpoint, when it next reports. */
static void on_signal(int number) {
    caught = number;
}

static json_t *score_json(proa_score score) {
    if (isnan(score.loss)) return json_null();
    return json_pack("{sf sf sf}", "loss", score.loss, "accuracy", score.accuracy, "error_rate",
                     score.error_rate);
}

static status print_json(const char *folder, const proa_train_status *s) {
    json_t *history = json_array();
    for (size_t i = 0; i < s->history_count; i++)
        history = with_item(history, json_pack("{sI so so}", "epoch", (json_int_t)i, "training",
                                               score_json(s->history[i].training), "validation",
                                               score_json(s->history[i].validation)));
    json_t *all = json_pack("{so sI sI sI sI sI sI sI so}", "output", text_json(folder), "steps",
                            (json_int_t)s->total, "training_rows", (json_int_t)s->training_rows,
                            "validation_rows", (json_int_t)s->validation_rows, "classes",
                            (json_int_t)s->classes, "new_classes", (json_int_t)s->new_classes,
                            "trained_weights", (json_int_t)s->trained_weights, "frozen_weights",
                            (json_int_t)s->frozen_weights, "history", history);
    return write_json(all, NULL);
}

static status print_result(const arguments *args, const proa_train_status *s) {
    proa_job job;
    if (proa_job_join(&job, NULL) || job.rank) return DONE;
    if (args->json) return print_json(args->output_folder, s);
    const proa_score *before = &s->history[0].validation,
                     *after = &s->history[s->epochs].validation;
    printf("Saved %s", args->output_folder);
    if (s->validation_rows)
        printf(": accuracy went from %.1f%% to %.1f%%, and errors from %.2f%% to %.2f%%",
               100 * before->accuracy, 100 * after->accuracy, 100 * before->error_rate,
               100 * after->error_rate);
    putchar('\n');
    return DONE;
}

static bool watch(void *user, const proa_train_status *s) {
    watcher *w = user;
    proa_console_show(&w->console, s);
    if (s->stage != PROA_TRAIN_FINISHED) return caught != 0;
    proa_progress_hide(&w->console.bar);
    w->printed = print_result(w->args, s);
    return false;
}

status train_command(const arguments *args) {
    if (!args->training.data) return MISUSE("train needs --data LIST");
    if (!args->output_folder) return MISUSE("train needs -o FOLDER");
    watcher w = {args};
    proa_train_options training = args->training;
    training.report = watch;
    training.user = &w;
    catch_stop_signals(on_signal);
    proa_error error;
    proa_code code =
        proa_train(args->model, args->output_folder, &training, &args->options, &error);
    proa_progress_hide(&w.console.bar);
    if (!code) return w.printed;
    status result = FAIL_WITH(error);
    if (code == PROA_CANCELLED && caught) die_of(caught); /* so that a shell's loop stops too */
    return result;
}
