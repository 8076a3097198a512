/* One pull, and the steps that it takes. Each group of functions lies in the file that it names. */
#ifndef PROA_HUB_PULL_H
#define PROA_HUB_PULL_H

#include "base/file.h"
#include "hub/hub.h"

typedef struct proa_hub_file {
    const char *path; /* in the repository; see proa_is_plain_path */
    int64_t size;
    const char *hash; /* SHA-1 or SHA-256, in hex; NULL if the hub withholds it */
    bool is_lfs;      /* then the hash is of the bare contents, and not of git's object */
} proa_hub_file;

typedef struct proa_pull {
    proa_heap heap; /* holds all that the steps make */
    proa_error *error;
    proa_hub_interrupt interrupt;

    /* What was asked for. The path is empty for the whole repository. */
    const char *repository, *revision, *path;
    const char *cache; /* the repository's folder there */
    struct proa_http *http;

    /* What the hub has at that revision. */
    const char *commit;
    proa_hub_file *files;
    size_t file_count;
} proa_pull;

typedef proa_code proa_file_step(proa_pull *pull, const proa_hub_file *file);

/* Sets a string in the pull's heap, or returns a failure. */
#define PROA_TRY_TEXT(pull, text, ...)                                                             \
    PROA_TRY(((text) = proa_heap_printf(&(pull)->heap, __VA_ARGS__))                               \
                 ? PROA_OK                                                                         \
                 : (proa_fail_memory((pull)->error), PROA_NO_MEMORY))

/* ---- pull.c ---------------------------------------------------------------------------------- */

/* An environment variable; an empty one counts as unset. */
const char *proa_setting(const char *name, const char *otherwise);
bool proa_is_switched_on(const char *name);

/* Waits, unless the pull is cancelled first. With 0, it only checks for that. */
proa_code proa_pull_pause(proa_pull *pull, int milliseconds);

/* ---- token.c --------------------------------------------------------------------------------- */

#define PROA_OFFICIAL_HUB "https://huggingface.co"

typedef struct proa_token {
    const char *secret; /* NULL if none is to be sent */
    const char *source; /* for messages; NULL if none was found */
    bool is_saved;      /* in a file */
    bool is_withheld;   /* it is for the official hub, and this is another */
} proa_token;

/* Finds the token for a hub. `origin` is its scheme, host and port, and a slash. */
proa_code proa_find_token(proa_pull *pull, const char *origin, proa_token *out);

/* ---- repository.c ---------------------------------------------------------------------------- */

/* Whether a path stays below the folder that it starts in, and is safe to print. */
bool proa_is_plain_path(const char *path);

/* Asks the hub for the pull's commit and files. */
proa_code proa_list_repository(proa_pull *pull);

/* ---- choose.c -------------------------------------------------------------------------------- */

/* Finds the file that `path` stands for: itself, or the program of that folder or prefix. */
proa_code proa_choose_program(proa_pull *pull, const char *path, const proa_hub_file **out);

/* Calls `visit` once for each other file that a program needs. */
proa_code proa_visit_companions(proa_pull *pull, const proa_hub_file *program,
                                const proa_file *contents, proa_file_step *visit);

/* ---- download.c ------------------------------------------------------------------------------ */

/* Makes `path` a checked copy of the file, keeping whatever an earlier pull fetched of it. */
proa_code proa_download(proa_pull *pull, const proa_hub_file *file, const char *path);

/* ---- cache.c --------------------------------------------------------------------------------- */

/* Sets the pull's cache, and touches nothing. */
proa_code proa_cache_locate(proa_pull *pull);

/* Finds the program that an earlier pull of the same name chose. It is NULL if there is none. */
proa_code proa_cache_recall(proa_pull *pull, const char **out_path);

/* Calls `change` when no other pull is changing this repository's folder. The rest need that. */
proa_code proa_cache_change(proa_pull *pull, proa_file_step *change, const proa_hub_file *file);

/* Fetches a file's contents, and gives their path. They show under its name once it is placed. */
proa_code proa_cache_fetch(proa_pull *pull, const proa_hub_file *file, const char **out_path);
proa_code proa_cache_place(proa_pull *pull, const proa_hub_file *file);

/* Notes what `path` stands for, at the pull's revision and at its commit. */
proa_code proa_cache_remember(proa_pull *pull, const char *path, const proa_hub_file *program);

#endif
