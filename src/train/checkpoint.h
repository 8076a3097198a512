/* A run's whole state in one file. docs/training.md has the format. */
#ifndef PROA_TRAIN_CHECKPOINT_H
#define PROA_TRAIN_CHECKPOINT_H

#include "train/history.h"

#include <proa/job.h>

typedef struct proa_checkpoint {
    const char *path;     /* which matters on rank 0 alone */
    const char *identity; /* lines of a name and a value, which a run must share to be resumed */
    proa_history *history;
    size_t history_size;
    proa_optimizer *optimizer;
} proa_checkpoint;

/* All ranks. The file before stays until the new one is whole and on the disk. */
proa_code proa_checkpoint_write(const proa_checkpoint *checkpoint, const proa_job *job,
                                proa_error *error);

/* All ranks. Restores the history and the optimizer, if there is a file. */
proa_code proa_checkpoint_read(const proa_checkpoint *checkpoint, const proa_job *job,
                               bool *out_exists, proa_error *error);

/* Fails unless two identities are the same, and says how the first differs. It ends at a NUL or a
 * blank line. */
proa_code proa_compare_identities(const char *theirs, size_t size, const char *ours,
                                  proa_error *error);

#endif
