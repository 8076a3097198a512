#include "train/console.h"

#include <proa/job.h>

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

static void start_bar(proa_console *console, const proa_train_status *status, const char *unit) {
    proa_progress_hide(&console->bar);
    console->bar = proa_progress_start(console->title, status->done, status->total);
    console->bar.unit = unit;
}

static void introduce(const proa_train_status *s) {
    fprintf(stderr,
            "Training %" PRId64 " weights (%" PRId64 " frozen) for %" PRId64 " classes (%" PRId64
            " new)\non %" PRId64 " images (%" PRId64 " more to validate), in %" PRId64 " steps\n",
            s->trained_weights, s->frozen_weights, s->classes, s->new_classes, s->training_rows,
            s->validation_rows, s->total);
    if (s->done) fprintf(stderr, "Resuming after step %" PRId64 "\n", s->done);
    fprintf(stderr, "%11s %10s %9s", "epoch", "loss", "accuracy");
    if (s->validation_rows)
        fprintf(stderr, " %17s %9s %8s", "validation: loss", "accuracy", "errors");
    fputc('\n', stderr);
}

static void show_epoch(const proa_train_status *s, size_t number) {
    const proa_score *training = &s->history[number].training;
    const proa_score *validation = &s->history[number].validation;
    if (!number && !s->validation_rows) return;
    char name[32];
    snprintf(name, sizeof name, "%zu/%d", number, s->epochs);
    if (number)
        fprintf(stderr, "%11s %10.4f %8.1f%%", name, training->loss, 100 * training->accuracy);
    else
        fprintf(stderr, "%11s %20s", "before", "");
    if (s->validation_rows)
        fprintf(stderr, " %17.4f %8.1f%% %7.2f%%", validation->loss, 100 * validation->accuracy,
                100 * validation->error_rate);
    fputc('\n', stderr);
}

static void write_title(proa_console *console, const proa_train_status *s) {
    proa_score score = s->running;
    if (isnan(score.loss) && s->history_count) score = s->history[s->history_count - 1].training;
    if (s->stage == PROA_TRAIN_VALIDATING || isnan(score.loss))
        snprintf(console->title, sizeof console->title, "%s",
                 s->stage == PROA_TRAIN_VALIDATING ? "Validating" : "Training");
    else
        snprintf(console->title, sizeof console->title, "loss %.3g, accuracy %.1f%%", score.loss,
                 100 * score.accuracy);
}

void proa_console_show(proa_console *console, const proa_train_status *status) {
    proa_job job;
    if (proa_job_join(&job, NULL) || job.rank) return;
    if (status->stage == PROA_TRAIN_CHECKING) {
        if (!console->bar.unit) start_bar(console, status, "rows");
        snprintf(console->title, sizeof console->title, "Checking");
    } else {
        if (!console->has_begun) {
            start_bar(console, status, "steps");
            introduce(status);
        }
        console->has_begun = true;
        for (; console->epochs_shown < status->history_count; console->epochs_shown++) {
            proa_progress_hide(&console->bar);
            show_epoch(status, console->epochs_shown);
        }
        write_title(console, status);
    }
    proa_progress_move(&console->bar, status->done);
}
