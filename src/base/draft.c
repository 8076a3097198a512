#include "base/draft.h"

#include "base/file.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The name is hidden, and short however long the file's own is. */
static FILE *open_temporary(proa_draft *draft) {
    static atomic_uint drafts;
    const char *slash = strrchr(draft->path, '/');
    int folder = slash ? (int)(slash + 1 - draft->path) : 0;
    for (;;) {
        char *name;
        if (asprintf(&name, "%.*s.proa-%d-%u.part", folder, draft->path, getpid(), drafts++) < 0)
            return NULL;
        FILE *stream = fopen(name, "wbxe");
        if (stream) {
            draft->temporary = name;
            return stream;
        }
        free(name);
        if (errno != EEXIST) return NULL;
    }
}

static bool is_link(const char *path) {
    struct stat status;
    return !lstat(path, &status) && S_ISLNK(status.st_mode);
}

proa_code proa_draft_open(proa_draft *draft, const char *path, proa_error *error) {
    struct stat old;
    bool exists = !stat(path, &old), is_special = exists && !S_ISREG(old.st_mode);
    bool replaces = exists && !is_special;
    *draft = (proa_draft){.path = replaces && is_link(path) ? realpath(path, NULL) : strdup(path),
                          .is_new = !exists};
    if (draft->path) draft->stream = is_special ? fopen(path, "wbe") : open_temporary(draft);
    if (!draft->stream) {
        proa_code code = proa_fail_errno(path, error);
        proa_draft_discard(draft);
        return code;
    }
    /* A private file stays so. This fails only where the file system keeps no such bits. */
    if (replaces) fchmod(fileno(draft->stream), old.st_mode & ACCESSPERMS);
    return PROA_OK;
}

proa_code proa_draft_sync(proa_draft *draft, proa_error *error) {
    bool failed = fflush(draft->stream) || ferror(draft->stream) ||
                  (draft->temporary && fsync(fileno(draft->stream)));
    return failed ? proa_fail_errno(draft->path, error) : PROA_OK;
}

proa_code proa_draft_lead(proa_draft *draft, proa_error *error) {
    bool failed = ferror(draft->stream);
    failed |= fclose(draft->stream) != 0;
    draft->stream = NULL;
    failed = failed || (draft->temporary && rename(draft->temporary, draft->path));
    draft->is_published = !failed;
    return failed ? proa_fail_errno(draft->path, error) : PROA_OK;
}

void proa_draft_settle(proa_draft *draft, proa_code outcome) {
    if (outcome && draft->is_published && draft->is_new) unlink(draft->path);
    proa_draft_discard(draft);
}

proa_code proa_draft_publish(proa_draft *draft, proa_error *error) {
    proa_code code = proa_draft_lead(draft, error);
    proa_draft_discard(draft);
    return code;
}

void proa_draft_discard(proa_draft *draft) {
    if (draft->stream) fclose(draft->stream);
    if (draft->temporary) unlink(draft->temporary);
    free(draft->temporary);
    free(draft->path);
    *draft = (proa_draft){0};
}
