/* From a model's name to its files in the cache. */
#include "hub/pull.h"

#include "hub/http.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_."

static const char scheme[] = "hf:";

const char *proa_setting(const char *name, const char *otherwise) {
    const char *value = getenv(name);
    return value && *value ? value : otherwise;
}

bool proa_is_switched_on(const char *name) {
    static const char *const yes[] = {"1", "on", "yes", "true"};
    for (int i = 0; i < PROA_COUNT(yes); i++)
        if (!strcasecmp(proa_setting(name, ""), yes[i])) return true;
    return false;
}

proa_code proa_pull_pause(proa_pull *pull, int milliseconds) {
    enum { STEP = 50 };
    for (;; milliseconds -= STEP) {
        if (pull->interrupt.should_stop && pull->interrupt.should_stop(pull->interrupt.user))
            return proa_fail(pull->error, PROA_CANCELLED, "the pull was cancelled");
        if (milliseconds <= 0) return PROA_OK;
        nanosleep(&(struct timespec){.tv_nsec = STEP * 1000000L}, NULL);
    }
}

static bool is_offline(void) {
    return proa_is_switched_on("HF_HUB_OFFLINE");
}

static bool has_scheme(const char *name) {
    return !strncmp(name, scheme, strlen(scheme));
}

static bool is_word(const char *text, const char *characters) {
    return text && *text && *text != '.' && !text[strspn(text, characters)];
}

static proa_code parse_name(proa_pull *pull, const char *text) {
    char *rest;
    PROA_TRY_TEXT(pull, rest, "%s", has_scheme(text) ? text + strlen(scheme) : text);
    for (size_t end = strlen(rest); end && rest[end - 1] == '/';) rest[--end] = '\0';
    char *owner = strsep(&rest, "/"), *revision = strsep(&rest, "/");
    char *name = strsep(&revision, "@");
    pull->revision = revision ? revision : "main";
    pull->path = rest ? rest : "";
    if (!is_word(owner, NAME_CHARACTERS) || !is_word(name, NAME_CHARACTERS) ||
        !is_word(pull->revision, NAME_CHARACTERS "%+") || (rest && !proa_is_plain_path(rest)))
        return proa_fail(pull->error, PROA_BAD_ARGUMENT,
                         "a model on the hub is named OWNER/NAME[@REVISION][/FILE]");
    PROA_TRY_TEXT(pull, pull->repository, "%s/%s", owner, name);
    return PROA_OK;
}

static proa_code add_file(proa_pull *pull, const proa_hub_file *file) {
    const char *contents;
    PROA_TRY(proa_cache_fetch(pull, file, &contents));
    return proa_cache_place(pull, file);
}

/* A model that was pulled by one of its names is then found offline by the others. */
static proa_code remember_names(proa_pull *pull, const proa_hub_file *program) {
    for (size_t length = 0; length <= strlen(program->path); length++) {
        if (length && !strchr("/.", program->path[length])) continue;
        const char *path;
        const proa_hub_file *meant;
        PROA_TRY_TEXT(pull, path, "%.*s", (int)length, program->path);
        proa_code code = proa_choose_program(pull, path, &meant);
        if (code == PROA_NO_MEMORY) return code;
        if (!code && meant == program) PROA_TRY(proa_cache_remember(pull, path, program));
    }
    return PROA_OK;
}

/* The program is placed last, so a program in the cache has all that it needs. */
static proa_code add_model(proa_pull *pull, const proa_hub_file *program) {
    const char *path;
    proa_file contents;
    PROA_TRY(proa_cache_fetch(pull, program, &path));
    PROA_TRY(proa_file_open(&contents, path, pull->error));
    proa_code code = proa_visit_companions(pull, program, &contents, add_file);
    proa_file_close(&contents);
    PROA_TRY(code);
    PROA_TRY(proa_cache_place(pull, program));
    return remember_names(pull, program);
}

static proa_code update(proa_pull *pull) {
    if (is_offline())
        return proa_fail(pull->error, PROA_IO_ERROR,
                         "this model is not cached in %s, and HF_HUB_OFFLINE is set", pull->cache);
    const proa_hub_file *program;
    PROA_TRY(proa_http_open(pull));
    PROA_TRY(proa_list_repository(pull));
    PROA_TRY(proa_choose_program(pull, pull->path, &program));
    return proa_cache_change(pull, add_model, program);
}

static proa_code find(proa_pull *pull, const char *name, bool refresh, const char **out_path) {
    PROA_TRY(parse_name(pull, name));
    PROA_TRY(proa_cache_locate(pull));
    PROA_TRY(proa_cache_recall(pull, out_path));
    if (*out_path && (!refresh || is_offline())) return PROA_OK;
    PROA_TRY(update(pull));
    PROA_TRY(proa_cache_recall(pull, out_path));
    if (*out_path) return PROA_OK;
    return proa_fail(pull->error, PROA_IO_ERROR, "%s was removed meanwhile", pull->cache);
}

static proa_code copy_path(const char *path, char **out_path, proa_error *error) {
    return (*out_path = strdup(path)) ? PROA_OK : proa_fail_memory(error);
}

static proa_code perform(const char *name, bool refresh, proa_hub_interrupt interrupt,
                         char **out_path, proa_error *error) {
    proa_pull pull = {.error = error, .interrupt = interrupt};
    const char *path = "";
    proa_code code = find(&pull, name, refresh, &path);
    if (!code) code = copy_path(path, out_path, error);
    proa_http_close(&pull);
    proa_heap_free(&pull.heap);
    return code ? proa_wrap(error, "%s", name) : PROA_OK;
}

proa_code proa_hub_pull(const char *name, proa_hub_interrupt interrupt, char **out_path,
                        proa_error *error) {
    return perform(name, true, interrupt, out_path, error);
}

proa_code proa_hub_locate(const char *model, proa_hub_interrupt interrupt, char **out_path,
                          proa_error *error) {
    return has_scheme(model) ? perform(model, false, interrupt, out_path, error)
                             : copy_path(model, out_path, error);
}
