/* A repository's folder in the cache:
 *
 *     blobs/<hash>        each file's contents, once for all commits
 *     <commit>/<path>     hard links to those; an ONNX model's data must not be a link out of there
 *     names/<hash>        for the hash of "<revision>/<path>", a symbolic link to its program
 *     lock                held by the one pull that may change the folder
 *
 * Everything appears by a rename, so reading takes no lock and works on a read-only disk. */
#include "base/cache.h"
#include "hub/hash.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

static const char up[] = "../";

proa_code proa_cache_locate(proa_pull *pull) {
    const char *hub = proa_cache_path(&pull->heap, "hub");
    if (!hub)
        return proa_fail(pull->error, PROA_IO_ERROR,
                         "set HOME or PROA_CACHE, to say where models go");
    PROA_TRY_TEXT(pull, pull->cache, "%s/%s", hub, pull->repository);
    return PROA_OK;
}

static proa_code name_path(proa_pull *pull, const char *revision, const char *path,
                           const char **out) {
    const char *name;
    PROA_TRY_TEXT(pull, name, "%s/%s", revision, path);
    PROA_TRY_TEXT(pull, *out, "%s/names/%s", pull->cache, proa_hash_text(name).hex);
    return PROA_OK;
}

proa_code proa_cache_recall(proa_pull *pull, const char **out_path) {
    const char *name;
    char target[PATH_MAX] = "";
    *out_path = NULL;
    PROA_TRY(name_path(pull, pull->revision, pull->path, &name));
    if (readlink(name, target, sizeof target - 1) > 0 && !access(name, F_OK))
        PROA_TRY_TEXT(pull, *out_path, "%s/%s", pull->cache, target + strlen(up));
    return PROA_OK;
}

static proa_code take_lock(proa_pull *pull, int lock, const char *path) {
    for (int tries = 0; flock(lock, LOCK_EX | LOCK_NB); tries++) {
        if (errno != EWOULDBLOCK) return proa_fail_errno(path, pull->error);
        if (!tries && isatty(STDERR_FILENO))
            fprintf(stderr, "Waiting for another pull of %s\n", pull->repository);
        PROA_TRY(proa_pull_pause(pull, 50));
    }
    return PROA_OK;
}

proa_code proa_cache_change(proa_pull *pull, proa_file_step *change, const proa_hub_file *file) {
    const char *blobs, *path;
    PROA_TRY_TEXT(pull, blobs, "%s/blobs", pull->cache);
    PROA_TRY_TEXT(pull, path, "%s/lock", pull->cache);
    PROA_TRY(proa_folder_make(blobs, pull->error));
    int lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (lock < 0) return proa_fail_errno(path, pull->error);
    proa_code code = take_lock(pull, lock, path);
    if (!code) code = change(pull, file);
    flock(lock, LOCK_UN); /* closing would leave it with any child that was forked meanwhile */
    close(lock);
    return code;
}

static proa_code blob_path(proa_pull *pull, const proa_hub_file *file, const char **out) {
    PROA_TRY_TEXT(pull, *out, "%s/blobs/%s", pull->cache, file->hash);
    return PROA_OK;
}

proa_code proa_cache_fetch(proa_pull *pull, const proa_hub_file *file, const char **out_path) {
    if (!file->hash)
        return proa_fail(pull->error, PROA_IO_ERROR,
                         "%s: the hub withholds its hash; a gated model needs a token that has "
                         "access to it: set HF_TOKEN, or run 'hf auth login'",
                         file->path);
    PROA_TRY(blob_path(pull, file, out_path));
    return proa_download(pull, file, *out_path) ? proa_wrap(pull->error, "%s", file->path)
                                                : PROA_OK;
}

/* Makes a link with link or symlink, in place of whatever is at `path`. */
static proa_code put_link(proa_pull *pull, int (*make)(const char *, const char *),
                          const char *target, const char *path) {
    const char *folder, *fresh;
    PROA_TRY_TEXT(pull, folder, "%.*s", (int)(strrchr(path, '/') - path), path);
    PROA_TRY_TEXT(pull, fresh, "%s/fresh", pull->cache);
    PROA_TRY(proa_folder_make(folder, pull->error));
    unlink(fresh); /* a pull may have been killed */
    if (make(target, fresh) || rename(fresh, path)) return proa_fail_errno(path, pull->error);
    unlink(fresh); /* rename keeps both of two links to one file */
    return PROA_OK;
}

proa_code proa_cache_place(proa_pull *pull, const proa_hub_file *file) {
    const char *blob, *path;
    PROA_TRY(blob_path(pull, file, &blob));
    PROA_TRY_TEXT(pull, path, "%s/%s/%s", pull->cache, pull->commit, file->path);
    return put_link(pull, link, blob, path);
}

proa_code proa_cache_remember(proa_pull *pull, const char *path, const proa_hub_file *program) {
    const char *target, *name, *revisions[] = {pull->commit, pull->revision};
    PROA_TRY_TEXT(pull, target, "%s%s/%s", up, pull->commit, program->path);
    for (int i = 0; i < PROA_COUNT(revisions); i++) {
        PROA_TRY(name_path(pull, revisions[i], path, &name));
        PROA_TRY(put_link(pull, symlink, target, name));
    }
    return PROA_OK;
}
