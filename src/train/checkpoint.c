#include "train/checkpoint.h"

#include "base/draft.h"
#include "base/file.h"
#include "train/audit.h"

#include <stdlib.h>
#include <string.h>

#define MAGIC "proa checkpoint "
#define VERSION "1"
static const char first_line[] = MAGIC VERSION "\n";

/* ---- Writing ---- */

static proa_code write_file(const proa_checkpoint *c, const void *state, proa_error *error) {
    const struct {
        const void *bytes;
        size_t size;
    } parts[] = {{first_line, strlen(first_line)},
                 {c->identity, strlen(c->identity)},
                 {"\n", 1},
                 {c->history, c->history_size},
                 {state, proa_optimizer_state_size(c->optimizer)}};
    proa_draft draft;
    PROA_TRY(proa_draft_open(&draft, c->path, error));
    uint32_t crc = 0;
    for (int i = 0; i < PROA_COUNT(parts); i++) {
        fwrite(parts[i].bytes, 1, parts[i].size, draft.stream);
        crc = proa_crc(crc, parts[i].bytes, parts[i].size);
    }
    fwrite(&crc, 1, sizeof crc, draft.stream);
    proa_code code = proa_draft_sync(&draft, error);
    if (!code) code = proa_draft_publish(&draft, error);
    proa_draft_discard(&draft);
    return code;
}

proa_code proa_checkpoint_write(const proa_checkpoint *checkpoint, const proa_job *job,
                                proa_error *error) {
    if (job->rank) return proa_optimizer_export(checkpoint->optimizer, NULL, error);
    void *state = malloc(proa_optimizer_state_size(checkpoint->optimizer));
    if (!state) return proa_fail_memory(error);
    proa_code code = proa_optimizer_export(checkpoint->optimizer, state, error);
    if (!code) code = write_file(checkpoint, state, error);
    free(state);
    return code;
}

/* ---- Reading ---- */

static int line_length(const char *text, size_t size) {
    size_t length = 0;
    while (length < size && text[length] && text[length] != '\n') length++;
    return (int)length;
}

proa_code proa_compare_identities(const char *theirs, size_t size, const char *ours,
                                  proa_error *error) {
    for (const char *end = theirs + size; *ours;) {
        int length = line_length(ours, SIZE_MAX), name = (int)strcspn(ours, " ");
        int their_length = line_length(theirs, (size_t)(end - theirs));
        if (their_length == length && end - theirs > length && !memcmp(theirs, ours, length)) {
            theirs += length + 1;
            ours += length + 1;
        } else if (!strncmp(ours + name, " #", 2)) { /* a hash would tell nobody anything */
            return proa_fail(error, PROA_BAD_INPUT, "other %.*s", name, ours);
        } else {
            return proa_fail(error, PROA_BAD_INPUT, "'%.*s', not '%.*s'", their_length, theirs,
                             length, ours);
        }
    }
    return PROA_OK;
}

/* Finds the history and the state, which are `size` bytes together. */
static proa_code check_file(const proa_checkpoint *c, const proa_file *file, size_t size,
                            const uint8_t **out_payload, proa_error *error) {
    const char *text = (const char *)file->data;
    size_t magic = strlen(MAGIC), start = strlen(first_line);
    uint32_t crc;
    if (file->size < start + sizeof crc || memcmp(text, MAGIC, magic) != 0)
        return proa_fail(error, PROA_BAD_INPUT, "this is not a checkpoint");
    if (memcmp(text, first_line, start) != 0)
        return proa_fail(error, PROA_UNSUPPORTED,
                         "its format is version %.*s, and this proa reads version " VERSION,
                         line_length(text + magic, sizeof crc), text + magic);
    size_t end = file->size - sizeof crc;
    memcpy(&crc, text + end, sizeof crc);
    if (crc != proa_crc(0, text, end))
        return proa_fail(error, PROA_BAD_INPUT, "the checkpoint is damaged or truncated");
    proa_error difference;
    if (proa_compare_identities(text + start, end - start, c->identity, &difference))
        return proa_fail(error, PROA_BAD_INPUT, "it is of a run with %s", difference.message);
    start += strlen(c->identity) + 1;
    *out_payload = file->data + start;
    if (start + size == end) return PROA_OK;
    return proa_fail(error, PROA_BAD_INPUT, "it is of a run with other weights");
}

static proa_code load_payload(const proa_checkpoint *c, void *payload, size_t size,
                              proa_error *error) {
    proa_file file;
    PROA_TRY(proa_file_open(&file, c->path, error));
    const uint8_t *found = NULL;
    proa_code code = check_file(c, &file, size, &found, error);
    if (!code && found) memcpy(payload, found, size);
    proa_file_close(&file);
    return code ? proa_wrap(error, "%s", c->path) : PROA_OK;
}

static proa_code broadcast(void *bytes, size_t size, proa_error *error) {
    return proa_job_exchange(&(proa_exchange){PROA_BROADCAST, PROA_U8, size, bytes, bytes}, error);
}

proa_code proa_checkpoint_read(const proa_checkpoint *checkpoint, const proa_job *job,
                               bool *out_exists, proa_error *error) {
    const proa_checkpoint *c = checkpoint;
    *out_exists = !job->rank && proa_path_kind_of(c->path);
    PROA_TRY(broadcast(out_exists, sizeof *out_exists, error));
    if (!*out_exists) return PROA_OK;
    size_t state_size = proa_optimizer_state_size(c->optimizer);
    size_t size = c->history_size + state_size;
    uint8_t *payload = malloc(size);
    if (!payload) return proa_fail_memory(error);
    proa_code code = job->rank ? PROA_OK : load_payload(c, payload, size, error);
    if (!code) code = broadcast(payload, size, error);
    if (!code) {
        memcpy(c->history, payload, c->history_size);
        code = proa_optimizer_import(c->optimizer, payload + c->history_size, state_size, error);
    }
    free(payload);
    return code;
}
