/* Fetches one file into <path>.part, which takes its name once its size and hash are right. */
#include "hub/hash.h"
#include "hub/http.h"
#include "hub/progress.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

typedef struct part {
    proa_body body;
    proa_pull *pull;
    const proa_hub_file *file;
    const char *path;
    int descriptor;
    proa_progress bar;
} part;

static proa_code take_bytes(proa_body *body, const char *bytes, size_t count) {
    part *to = (part *)body;
    proa_error *error = to->pull->error;
    if ((int64_t)count > to->file->size - body->size)
        return proa_fail(error, PROA_BAD_MODEL,
                         "more came than the %" PRId64 " bytes that the hub lists", to->file->size);
    if (!body->size && ftruncate(to->descriptor, 0)) return proa_fail_errno(to->path, error);
    for (size_t done = 0; done < count;) {
        ssize_t written = write(to->descriptor, bytes + done, count - done);
        if (written < 0) return proa_fail_errno(to->path, error);
        done += (size_t)written;
    }
    proa_progress_move(&to->bar, body->size + (int64_t)count);
    return PROA_OK;
}

static proa_code fetch_rest(part *to) {
    proa_pull *pull = to->pull;
    const char *name, *url;
    PROA_TRY(proa_http_escape(pull, to->file->path, &name));
    PROA_TRY_TEXT(pull, url, "/%s/resolve/%s/%s", pull->repository, pull->commit, name);
    to->bar = proa_progress_start(to->file->path, to->body.size, to->file->size);
    proa_code code = proa_http_get(pull, url, &to->body);
    proa_progress_end(&to->bar);
    return code;
}

/* A part that is merely cut short stays for the next pull, and a wrong one goes. */
static proa_code complete(proa_pull *pull, const proa_hub_file *file, const char *path) {
    int descriptor = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (descriptor < 0) return proa_fail_errno(path, pull->error);
    proa_body body = {lseek(descriptor, 0, SEEK_END), .can_resume = true, .take = take_bytes};
    part to = {body, pull, file, path, .descriptor = descriptor};
    proa_code code = body.size < file->size ? fetch_rest(&to) : PROA_OK;
    if (!code && fsync(descriptor)) code = proa_fail_errno(path, pull->error);
    close(descriptor);
    if (!code) code = proa_check_copy(pull, file, path);
    if (code == PROA_BAD_MODEL) unlink(path);
    return code;
}

proa_code proa_download(proa_pull *pull, const proa_hub_file *file, const char *path) {
    proa_code code = proa_check_copy(pull, file, path);
    if (!code || code == PROA_CANCELLED) return code;

    const char *part_path;
    PROA_TRY_TEXT(pull, part_path, "%s.part", path);
    code = complete(pull, file, part_path);
    /* The fault may lie in the old part, or in how the server resumed. */
    if (code == PROA_BAD_MODEL) code = complete(pull, file, part_path);
    if (!code && rename(part_path, path)) code = proa_fail_errno(path, pull->error);
    return code;
}
