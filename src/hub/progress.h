/* A line on stderr, if that is a terminal, that shows how far a download or a job has come. */
#ifndef PROA_HUB_PROGRESS_H
#define PROA_HUB_PROGRESS_H

#include "base/common.h"

typedef struct proa_progress {
    const char *name;
    int64_t first, done, total; /* bytes, unless there is a unit */
    double started, drawn;      /* seconds; `drawn` is 0 until it has been */
    bool is_shown;
    const char *unit; /* such as "files" */
} proa_progress;

proa_progress proa_progress_start(const char *name, int64_t done, int64_t total);
void proa_progress_move(proa_progress *bar, int64_t done);
void proa_progress_end(proa_progress *bar);

/* Wipes the line, to make way for other output. The next move draws it again. */
void proa_progress_hide(proa_progress *bar);

#endif
