#include "ocr_results.h"

#include "base/file.h"
#include "pictures.h"

#include <errno.h>
#include <limits.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* ---- Planning -------------------------------------------------------------------------------- */

static char *result_path(const ocr_results *results, const document_file *file) {
    return new_text("%s/%s.%s", results->args->output_folder, file->name, results->format->suffix);
}

static bool is_done(const ocr_results *results, const document_file *file) {
    char *path = result_path(results, file);
    bool is_there = results->args->resume && is_up_to_date(&results->record, file, path);
    free(path);
    return is_there;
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
    *out = (ocr_results){args, .is_for_many = list->count > 1};
    TRY(find_ocr_format(args->format ? args->format : args->json ? "json" : "text", &out->format));
    const char *folder = args->output_folder;
    if (args->resume && !folder) return MISUSE("--resume needs -o FOLDER");
    TRY(check_picture(args, list));
    if (!folder) return DONE;
    out->record = find_record(args, list, out->format->suffix);
    return skip_needless(out, list);
}

/* ---- Leaving no draft behind ----------------------------------------------------------------- */

static char draft_path[PATH_MAX];
static atomic_bool has_draft;

static void on_signal(int number) {
    if (has_draft) unlink(draft_path);
    die_of(number);
}

/* ---- Writing --------------------------------------------------------------------------------- */

status begin_results(ocr_results *results) {
    const char *folder = results->args->output_folder;
    if (!folder) {
        fputs(results->format->head, stdout);
        return DONE;
    }
    catch_stop_signals(on_signal);
    proa_error error;
    if (proa_folder_make(folder, &error)) return FAIL_WITH(error);
    if (proa_path_kind_of(folder) != PROA_PATH_FOLDER)
        return FAIL("%s: this is not a folder", folder);
    return save_record(&results->record);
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
