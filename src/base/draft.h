/* A file that appears whole or not at all: it is written under another name, and then renamed. */
#ifndef PROA_BASE_DRAFT_H
#define PROA_BASE_DRAFT_H

#include "base/error.h"

#include <stdio.h>

typedef struct proa_draft {
    FILE *stream;
    char *path;
    char *temporary; /* NULL if the path is a pipe or a device, which is written directly */
    bool is_new, is_published;
} proa_draft;

proa_code proa_draft_open(proa_draft *draft, const char *path, proa_error *error);

/* Waits until all that has been written is on the disk, so that a power cut cannot undo it. */
proa_code proa_draft_sync(proa_draft *draft, proa_error *error);

/* Each of these ends the draft and zeroes it. Publishing fails if any write did. Discarding a
 * zeroed draft is harmless. */
proa_code proa_draft_publish(proa_draft *draft, proa_error *error);
void proa_draft_discard(proa_draft *draft);

/* For files that belong together. The first is published by leading, and ended by settling, once
 * the outcome of the rest is known. If they failed it is removed, unless it replaced another. */
proa_code proa_draft_lead(proa_draft *draft, proa_error *error);
void proa_draft_settle(proa_draft *draft, proa_code outcome);

#endif
