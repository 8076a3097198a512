#include "ocr_results.h"

#include "base/file.h"
#include "hub/hash.h"
#include "import/names.h"
#include "pictures.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <search.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

/* ---- Names ----------------------------------------------------------------------------------- */

static char *result_path(const ocr_results *results, const document_file *file) {
    return new_text("%s/%s.%s", results->args->output_folder, file->name, results->format->suffix);
}

/* ---- The record of options ------------------------------------------------------------------- */

/* It changes only when they do, so results that are no older than it were read with them. */
static char *record_path(const ocr_results *results) {
    return new_text("%s/.proa-%s-options", results->args->output_folder, results->format->suffix);
}

static bool is_part_of_model(const char *name) {
    static const char *const others[] = {".pdiparams", ".data", ".yml", ".yaml", ".txt"};
    for (int i = 0; i < PROA_COUNT(others); i++)
        if (!strcasecmp(proa_extension_of(name), others[i])) return true;
    return proa_has_program_extension(name);
}

static void add_contents(char **text, const char *path) {
    proa_file file;
    if (proa_file_open(&file, path, &(proa_error){PROA_OK})) return;
    char *longer = new_text("%s%s\n", *text, proa_hash_bytes(file.data, file.size).hex);
    proa_file_close(&file);
    free(*text);
    *text = longer;
}

/* A model may be trained again under its old name. One that is given by its program or its prefix
 * has the files whose names start alike. */
static void add_model(char **text, const char *model) {
    bool is_folder = proa_path_kind_of(model) == PROA_PATH_FOLDER;
    const char *slash = strrchr(model, '/'), *stem = is_folder ? "" : slash ? slash + 1 : model;
    char *folder =
        is_folder ? new_text("%s/", model) : new_text("%.*s", (int)(stem - model), model);
    proa_heap heap = {0};
    proa_listing listing = {0};
    proa_folder_list(*folder ? folder : ".", &heap, &listing, &(proa_error){PROA_OK});
    for (size_t i = 0; i < listing.count; i++) {
        const char *name = listing.names[i];
        if (strncmp(name, stem, strcspn(stem, ".")) != 0 || !is_part_of_model(name)) continue;
        char *path = new_text("%s%s", folder, name);
        add_contents(text, path);
        free(path);
    }
    proa_heap_free(&heap);
    free(folder);
}

static char *describe_options(const arguments *args) {
    const proa_ocr_settings *s = &args->settings;
    const proa_ocr_options *m = &args->models;
    char *text = new_text("%d %d %g %g %g %g %d %d %" PRId64 " %d\n", s->words, (int)s->order,
                          s->pixel_threshold, s->box_threshold, s->unclip_ratio, s->min_score,
                          s->min_side, s->max_side, s->pixel_budget, args->reading.dpi);
    const char *names[] = {args->family.size,  args->family.language, args->options.precision,
                           args->picture,      m->detector,           m->recognizer,
                           m->page_classifier, m->line_classifier,    m->unwarper,
                           m->dictionary};
    for (int i = 0; i < PROA_COUNT(names); i++) {
        char *longer = new_text("%s%s\n", text, names[i] ? names[i] : "");
        free(text);
        text = longer;
    }
    const char *models[] = {m->detector, m->recognizer, m->page_classifier, m->line_classifier,
                            m->unwarper};
    for (int i = 0; i < PROA_COUNT(models); i++)
        if (models[i]) add_model(&text, models[i]);
    if (m->dictionary) add_contents(&text, m->dictionary);
    return text;
}

/* Files in another folder may have the same names. */
static char *record_text(const ocr_results *results) {
    return new_text("%s%s\n", results->options, results->root);
}

static bool are_options_recorded(const ocr_results *results) {
    char *path = record_path(results), *text = record_text(results);
    proa_file record;
    proa_error error;
    bool is_same = !proa_file_open(&record, path, &error);
    if (is_same) {
        is_same = record.size == strlen(text) && !memcmp(record.data, text, record.size);
        proa_file_close(&record);
    }
    free(text);
    free(path);
    return is_same;
}

static status record_options(const ocr_results *results) {
    char *path = record_path(results), *text = record_text(results);
    proa_draft draft;
    proa_error error;
    proa_code code = proa_draft_open(&draft, path, &error);
    if (!code) {
        fputs(text, draft.stream);
        code = proa_draft_publish(&draft, &error);
    }
    free(text);
    free(path);
    return code ? FAIL_WITH(error) : DONE;
}

/* ---- Planning -------------------------------------------------------------------------------- */

static bool is_later(struct timespec a, struct timespec b) {
    return a.tv_sec != b.tv_sec ? a.tv_sec > b.tv_sec : a.tv_nsec > b.tv_nsec;
}

/* An input's ctime also shows that an older file has been moved into its place. */
static bool is_done(const ocr_results *results, const document_file *file) {
    if (!results->args->resume || !results->has_same_options || file->is_stream) return false;
    struct stat input, result, options;
    char *path = result_path(results, file), *record = record_path(results);
    bool exist = !stat(path, &result) && !stat(record, &options) && !stat(file->path, &input);
    free(record);
    free(path);
    return exist && S_ISREG(result.st_mode) && is_later(result.st_mtim, input.st_ctim) &&
           !is_later(options.st_mtim, result.st_mtim);
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const document_file *)a)->name, ((const document_file *)b)->name);
}

static void keep_node(void *node) {
    (void)node;
}

static status skip_needless(const ocr_results *results, document_list *list) {
    void *names = NULL;
    status result = DONE;
    for (document_file *file = list->files; file < list->files + list->count; file++) {
        const document_file **first = tsearch(file, &names, by_name);
        if (!first) exit(FAIL("out of memory"));
        if ((*first)->is_stream != file->is_stream)
            result = MISUSE("%s and %s would have the same result", (*first)->path, file->path);
        file->is_skipped = *first != file || is_done(results, file);
    }
    tdestroy(names, keep_node);
    return result;
}

status plan_results(const arguments *args, document_list *list, ocr_results *out) {
    *out =
        (ocr_results){args, .root = list->root ? list->root : "", .is_for_many = list->count > 1};
    TRY(find_ocr_format(args->format ? args->format : args->json ? "json" : "text", &out->format));
    const char *folder = args->output_folder;
    if (folder && !*folder) return MISUSE("a path cannot be empty");
    if (args->resume && !folder) return MISUSE("--resume needs -o FOLDER");
    TRY(check_picture(args, list));
    if (!folder) return DONE;
    out->options = describe_options(args);
    out->has_same_options = are_options_recorded(out);
    return skip_needless(out, list);
}

/* ---- Leaving no draft behind ----------------------------------------------------------------- */

static char draft_path[PATH_MAX];
static atomic_bool has_draft;

static void on_signal(int number) {
    if (has_draft) unlink(draft_path);
    signal(number, SIG_DFL);
    raise(number);
}

static void watch_signals(void) {
    static const int numbers[] = {SIGHUP, SIGINT, SIGTERM};
    for (int i = 0; i < PROA_COUNT(numbers); i++)
        if (signal(numbers[i], on_signal) == SIG_IGN) signal(numbers[i], SIG_IGN);
}

/* ---- Writing --------------------------------------------------------------------------------- */

status begin_results(ocr_results *results) {
    const char *folder = results->args->output_folder;
    if (!folder) {
        fputs(results->format->head, stdout);
        return DONE;
    }
    watch_signals();
    proa_error error;
    if (proa_folder_make(folder, &error)) return FAIL_WITH(error);
    if (proa_path_kind_of(folder) != PROA_PATH_FOLDER)
        return FAIL("%s: this is not a folder", folder);
    return results->has_same_options ? DONE : record_options(results);
}

static status start_draft(ocr_results *results, const document_file *file) {
    proa_error error;
    char *path = result_path(results, file);
    bool failed = make_folder_for(path, &error) || proa_draft_open(&results->draft, path, &error);
    free(path);
    if (failed) {
        lose_page(results);
        return FAIL_WITH(error);
    }
    if (results->draft.temporary) {
        snprintf(draft_path, sizeof draft_path, "%s", results->draft.temporary);
        has_draft = true;
    }
    results->pages_in_stream = 0;
    fputs(results->format->head, results->draft.stream);
    return DONE;
}

status add_page(ocr_results *results, const document_file *file, int number,
                const proa_ocr_page *page) {
    bool is_to_folder = results->args->output_folder;
    if (is_to_folder && results->has_file_failed) return DONE;
    if (is_to_folder && !results->has_file_started) TRY(start_draft(results, file));
    FILE *stream = is_to_folder ? results->draft.stream : stdout;
    written_page item = {page,
                         file->path,
                         number,
                         results->pages_in_stream++,
                         .starts_file = !results->has_file_started,
                         .is_among_many = results->is_for_many && !is_to_folder};
    results->format->write(stream, &item);
    results->has_file_started = true;
    if (is_to_folder || (!fflush(stdout) && !ferror(stdout))) return DONE;
    clearerr(stdout);
    if (atomic_exchange(&results->is_cut_off, true)) return FAILED;
    return FAIL("standard output: %s", strerror(errno));
}

void lose_page(ocr_results *results) {
    results->has_file_failed = true;
}

/* Its result would be the newer of the two, and so pass for that of what the file now holds. */
static bool has_changed(const document_file *file) {
    struct stat now;
    return !file->is_stream && !stat(file->path, &now) && is_later(now.st_ctim, file->changed);
}

status end_file(ocr_results *results, const document_file *file) {
    proa_draft *draft = &results->draft;
    proa_error error;
    status result = DONE;
    if (draft->stream && !results->has_file_failed) {
        fputs(results->format->tail, draft->stream);
        /* Or a power cut could leave an empty result, which --resume would trust. */
        proa_code code = proa_draft_sync(draft, &error);
        if (!code && has_changed(file))
            code = proa_fail(&error, PROA_IO_ERROR, "%s: it changed while it was being read",
                             file->path);
        if (code || proa_draft_publish(draft, &error)) result = FAIL_WITH(error);
    }
    proa_draft_discard(draft);
    has_draft = results->has_file_started = results->has_file_failed = false;
    return result;
}

void end_results(ocr_results *results) {
    if (!results->args->output_folder && !results->is_cut_off) fputs(results->format->tail, stdout);
}

/* ---- Pictures -------------------------------------------------------------------------------- */

static void draw_box(proa_image *image, const proa_point box[4], uint32_t colour) {
    float corners[8];
    memcpy(corners, box, sizeof corners);
    proa_image_draw_outline(image, corners, 4, colour);
}

proa_code draw_page(const ocr_results *results, const document_file *file, int number,
                    int page_count, const proa_ocr_page *page, proa_image *image,
                    proa_error *error) {
    enum { WORD_COLOUR = 0x1E78E6, LINE_COLOUR = 0xE6281E };
    for (size_t i = 0; i < page->line_count; i++) {
        const proa_ocr_line *line = &page->lines[i];
        for (size_t word = 0; results->args->settings.words && word < line->word_count; word++)
            draw_box(image, line->words[word].box, WORD_COLOUR);
        draw_box(image, line->box, LINE_COLOUR);
    }
    return save_picture(results->args, file, number, page_count, image, error);
}
