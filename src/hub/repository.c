/* Asks the hub what a repository holds. Nothing that it says is trusted to be a file name. */
#include "base/json_tree.h"
#include "hub/http.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_PAGE_BYTES = 64 << 20, MAX_PAGES = 1000 };

bool proa_is_plain_path(const char *path) {
    for (const char *c = path; *c; c++)
        if ((unsigned char)*c < ' ' || *c == '\x7F' || *c == '\\') return false;
    for (const char *part = path;; part++) {
        size_t length = strcspn(part, "/");
        if (length <= 2 && strspn(part, ".") == length) return false;
        if (!*(part += length)) return true;
    }
}

static bool is_hash(const char *text) {
    size_t digits = text ? strspn(text, "0123456789abcdef") : 0;
    return (digits == 40 || digits == 64) && !text[digits];
}

typedef struct page {
    proa_body body;
    proa_error *error;
    char *text;
} page;

static proa_code take_text(proa_body *body, const char *bytes, size_t count) {
    page *to = (page *)body;
    size_t size = (size_t)body->size + count;
    if (size > MAX_PAGE_BYTES) return proa_fail(to->error, PROA_IO_ERROR, "the answer is endless");
    char *text = realloc(to->text, size + 1);
    if (!text) return proa_fail_memory(to->error);
    memcpy(text + body->size, bytes, count);
    to->text = text;
    return PROA_OK;
}

static proa_code fail_answer(proa_pull *pull) {
    return proa_fail(pull->error, PROA_IO_ERROR,
                     "the answer is not a hub's; check HF_ENDPOINT and any proxy");
}

/* Gives the JSON at *url to `read`, and moves *url on to the next page or to NULL. */
static proa_code read_page(proa_pull *pull, const char **url,
                           proa_code (*read)(proa_pull *pull, json_t *answer)) {
    page answer = {.body.take = take_text, .error = pull->error};
    proa_code code = proa_http_get(pull, *url, &answer.body);
    proa_json_tree json = {0};
    if (!code) code = proa_json_parse(&json, answer.text, (size_t)answer.body.size, 0, pull->error);
    if (!code) code = json.root ? read(pull, json.root) : fail_answer(pull);
    proa_json_tree_free(&json);
    free(answer.text);
    *url = answer.body.next_page;
    return code;
}

static const char *text_at(json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

static proa_code read_commit(proa_pull *pull, json_t *model) {
    if (!is_hash(text_at(model, "sha"))) return fail_answer(pull);
    PROA_TRY_TEXT(pull, pull->commit, "%s", text_at(model, "sha"));
    return PROA_OK;
}

static proa_code read_entry(proa_pull *pull, json_t *entry) {
    const char *type = text_at(entry, "type"), *path = text_at(entry, "path");
    if (!type || !path) return fail_answer(pull);
    if (strcmp(type, "file") != 0 || !proa_is_plain_path(path)) return PROA_OK;

    json_t *lfs = json_object_get(entry, "lfs"), *stored = json_is_object(lfs) ? lfs : entry;
    json_t *size = json_object_get(stored, "size");
    if (!json_is_integer(size) || json_integer_value(size) < 0) return fail_answer(pull);
    proa_hub_file file = {.size = json_integer_value(size), .is_lfs = stored == lfs};
    PROA_TRY_TEXT(pull, file.path, "%s", path);
    if (is_hash(text_at(stored, "oid")))
        PROA_TRY_TEXT(pull, file.hash, "%s", text_at(stored, "oid"));

    pull->files = proa_heap_grow(&pull->heap, pull->files, pull->file_count, sizeof file);
    if (!pull->files) return proa_fail_memory(pull->error);
    pull->files[pull->file_count++] = file;
    return PROA_OK;
}

static proa_code read_entries(proa_pull *pull, json_t *entries) {
    if (!json_is_array(entries)) return fail_answer(pull);
    for (size_t i = 0; i < json_array_size(entries); i++)
        PROA_TRY(read_entry(pull, json_array_get(entries, i)));
    return PROA_OK;
}

/* All that follows names the commit, so a push meanwhile cannot mix two versions. */
proa_code proa_list_repository(proa_pull *pull) {
    const char *url;
    PROA_TRY_TEXT(pull, url, "/api/models/%s/revision/%s", pull->repository, pull->revision);
    PROA_TRY(read_page(pull, &url, read_commit));
    PROA_TRY_TEXT(pull, url, "/api/models/%s/tree/%s?recursive=true", pull->repository,
                  pull->commit);
    for (int pages = 0; url; pages++) {
        if (pages == MAX_PAGES)
            return proa_fail(pull->error, PROA_IO_ERROR, "the list of files is endless");
        PROA_TRY(read_page(pull, &url, read_entries));
    }
    return PROA_OK;
}
