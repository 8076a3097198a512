/* Shows a run on standard error, for the command and for Python. It is in neither library. */
#ifndef PROA_TRAIN_CONSOLE_H
#define PROA_TRAIN_CONSOLE_H

#include "hub/progress.h"

#include <proa/train.h>

/* Start from a zeroed one, and hide its bar at the end. */
typedef struct proa_console {
    proa_progress bar;
    char title[64];
    bool has_begun;      /* to learn */
    size_t epochs_shown; /* counting the model as it came */
} proa_console;

/* A line for each epoch, and on a terminal a bar. Only rank 0 shows anything. */
void proa_console_show(proa_console *console, const proa_train_status *status);

#endif
