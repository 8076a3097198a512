#include "ocr_record.h"

#include "base/draft.h"
#include "hub/hash.h"
#include "import/names.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

/* ---- The options as text --------------------------------------------------------------------- */

static void add_line(char **text, const char *line) {
    char *longer = new_text("%s%s\n", *text, line);
    free(*text);
    *text = longer;
}

static void add_contents(char **text, const char *path) {
    proa_file file;
    if (proa_file_open(&file, path, &(proa_error){PROA_OK})) return;
    add_line(text, proa_hash_bytes(file.data, file.size).hex);
    proa_file_close(&file);
}

static bool is_part_of_model(const char *name) {
    static const char *const others[] = {".pdiparams", ".data", ".yml", ".yaml", ".txt"};
    for (int i = 0; i < PROA_COUNT(others); i++)
        if (!strcasecmp(proa_extension_of(name), others[i])) return true;
    return proa_has_program_extension(name);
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
    for (int i = 0; i < PROA_COUNT(names); i++) add_line(&text, names[i] ? names[i] : "");
    const char *models[] = {m->detector, m->recognizer, m->page_classifier, m->line_classifier,
                            m->unwarper};
    for (int i = 0; i < PROA_COUNT(models); i++)
        if (models[i]) add_model(&text, models[i]);
    if (m->dictionary) add_contents(&text, m->dictionary);
    return text;
}

/* ---- The file -------------------------------------------------------------------------------- */

ocr_record find_record(const arguments *args, const document_list *list, const char *suffix) {
    ocr_record record = {new_text("%s/.proa-%s-options", args->output_folder, suffix),
                         describe_options(args)};
    record.text = new_text("%s%s\n", record.options, list->root ? list->root : "");
    proa_file file;
    record.is_current = !proa_file_open(&file, record.path, &(proa_error){PROA_OK}) &&
                        file.size == strlen(record.text) &&
                        !memcmp(file.data, record.text, file.size);
    proa_file_close(&file);
    return record;
}

status save_record(const ocr_record *record) {
    if (record->is_current) return DONE;
    proa_draft draft;
    proa_error error;
    if (proa_draft_open(&draft, record->path, &error)) return FAIL_WITH(error);
    fputs(record->text, draft.stream);
    return proa_draft_publish(&draft, &error) ? FAIL_WITH(error) : DONE;
}

void free_record(ocr_record *record) {
    free(record->path);
    free(record->options);
    free(record->text);
}

/* ---- Times ----------------------------------------------------------------------------------- */

static bool is_later(struct timespec a, struct timespec b) {
    return a.tv_sec != b.tv_sec ? a.tv_sec > b.tv_sec : a.tv_nsec > b.tv_nsec;
}

/* An input's ctime also shows that an older file has been moved into its place. */
bool is_up_to_date(const ocr_record *record, const document_file *input, const char *result) {
    struct stat source, made, options;
    return record->is_current && !input->is_stream && !stat(input->path, &source) &&
           !stat(result, &made) && !stat(record->path, &options) && S_ISREG(made.st_mode) &&
           is_later(made.st_mtim, source.st_ctim) && !is_later(options.st_mtim, made.st_mtim);
}

bool has_changed(const document_file *input) {
    struct stat now;
    return !input->is_stream && !stat(input->path, &now) && is_later(now.st_ctim, input->changed);
}
