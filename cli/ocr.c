/* proa ocr: reads the text in files.
 *
 * Each worker takes the next page and decodes it, waits for room to read it, and then waits for its
 * turn to write. There is one more worker than there is room, so a page is always decoded ahead. */
#include "commands.h"
#include "hub/progress.h"
#include "ocr_ranks.h"
#include "ocr_results.h"
#include "pictures.h"

#include <pthread.h>
#include <string.h>

/* One page keeps about this many threads busy. */
enum { THREADS_PER_PAGE = 4, MAX_WORKERS = PROA_MAX_THREADS / THREADS_PER_PAGE + 1 };

typedef struct job {
    const arguments *args;
    proa_ocr *ocr;
    proa_ocr_settings settings;
    document_list *list;
    int room; /* how many pages are read at once */

    pthread_mutex_t input_lock; /* for the next three, and the documents */
    size_t next_file;
    int next_page;
    int64_t pages_taken;

    pthread_mutex_t lock; /* for the next two */
    pthread_cond_t has_moved;
    int64_t pages_read, pages_written;

    /* These belong to the worker whose turn it is to write. */
    ocr_results *results;
    proa_progress bar;
    status result;
} job;

/* A page on its way. A file that cannot be opened counts as one page. */
typedef struct task {
    int64_t turn;
    const document_file *file;
    int number, page_count;
    proa_image image;
    proa_ocr_page *page;
    proa_code code;
    proa_error error;
} task;

static bool decode_next(job *all, task *out) {
    document_list *list = all->list;
    while (all->next_file < list->count && list->files[all->next_file].is_skipped) all->next_file++;
    if (all->next_file == list->count || all->results->is_cut_off) return false;
    document_file *file = &list->files[all->next_file];
    *out = (task){all->pages_taken++, file, ++all->next_page, .page_count = 1};
    if (out->number == 1) out->code = open_document(file, all->args, &out->error);
    if (!out->code) {
        out->page_count = proa_document_page_count(file->document);
        out->code =
            proa_document_read_page(file->document, out->number - 1, &out->image, &out->error);
    }
    if (out->number < out->page_count) return true;
    close_document(file);
    all->next_file++;
    all->next_page = 0;
    return true;
}

static bool take_page(job *all, task *out) {
    pthread_mutex_lock(&all->input_lock);
    bool is_taken = decode_next(all, out);
    pthread_mutex_unlock(&all->input_lock);
    return is_taken;
}

static void wait_for(job *all, const int64_t *counter, int64_t least) {
    pthread_mutex_lock(&all->lock);
    while (*counter < least) pthread_cond_wait(&all->has_moved, &all->lock);
    pthread_mutex_unlock(&all->lock);
}

static void advance(job *all, int64_t *counter) {
    pthread_mutex_lock(&all->lock);
    ++*counter;
    pthread_cond_broadcast(&all->has_moved);
    pthread_mutex_unlock(&all->lock);
}

static void read_page(job *all, task *it) {
    if (it->code) return;
    it->code = proa_ocr_read(all->ocr, &it->image, &all->settings, &it->page, &it->error);
    if (it->code) blame_page(it->file, it->number, it->page_count, &it->error);
}

static void draw_box(proa_image *image, const proa_point box[4], uint32_t colour) {
    float corners[8];
    memcpy(corners, box, sizeof corners);
    proa_image_draw_outline(image, corners, 4, colour);
}

static void draw_page(const arguments *args, task *it) {
    enum { WORD_COLOUR = 0x1E78E6, LINE_COLOUR = 0xE6281E };
    for (size_t i = 0; i < it->page->line_count; i++) {
        const proa_ocr_line *line = &it->page->lines[i];
        for (size_t word = 0; args->settings.words && word < line->word_count; word++)
            draw_box(&it->image, line->words[word].box, WORD_COLOUR);
        draw_box(&it->image, line->box, LINE_COLOUR);
    }
    it->code = save_picture(args, it->file, it->number, it->page_count, &it->image, &it->error);
}

/* Counts the files, or the pages if there is only one. */
static void show_progress(job *all, const task *it) {
    int64_t files_before = it->file - all->list->files;
    if (all->list->count > 1) {
        proa_progress_move(&all->bar, files_before + (it->number == it->page_count));
    } else if (it->page_count > 1) {
        all->bar.total = it->page_count;
        proa_progress_move(&all->bar, it->number);
    }
}

static void write_page(job *all, const task *it) {
    bool is_last = it->number == it->page_count;
    proa_progress_hide(&all->bar);
    if (it->page && add_page(all->results, it->file, it->number, it->page)) all->result = FAILED;
    if (it->code) {
        all->result = FAIL("%s", it->error.message);
        lose_page(all->results);
    }
    if (is_last && end_file(all->results, it->file)) all->result = FAILED;
    show_progress(all, it);
}

static void *work(void *user) {
    job *all = user;
    for (task it; take_page(all, &it);) {
        wait_for(all, &all->pages_read, it.turn + 1 - all->room);
        read_page(all, &it);
        advance(all, &all->pages_read);
        if (!it.code && all->args->picture) draw_page(all->args, &it);
        proa_image_free(&it.image);
        wait_for(all, &all->pages_written, it.turn);
        write_page(all, &it);
        advance(all, &all->pages_written);
        proa_ocr_page_free(it.page);
    }
    return NULL;
}

static void run_workers(job *all) {
    int threads = all->args->options.threads ? all->args->options.threads : proa_default_threads();
    all->room = (int)proa_ceil_div(threads, THREADS_PER_PAGE);
    pthread_t others[MAX_WORKERS];
    int count = 0;
    while (threads > 1 && count < all->room && !pthread_create(&others[count], NULL, work, all))
        count++;
    work(all);
    while (count) pthread_join(others[--count], NULL);
}

static status load_models(const arguments *args, proa_ocr **out) {
    proa_ocr_options options = args->models;
    options.device = args->options.device;
    options.precision = args->options.precision;
    options.engine = args->options.engine;
    options.placement = args->options.placement;
    options.cpu_ops = args->options.cpu_ops;
    options.max_memory = args->options.max_memory;
    options.timeout = args->options.timeout;
    options.threads = args->options.threads;
    proa_error error;
    if (proa_hub_create_ocr(&options, args->family, (proa_hub_interrupt){0}, out, &error))
        return FAIL_WITH(error);
    return DONE;
}

static status read_planned(const arguments *args, document_list *list, ocr_results *results) {
    job all = {args,
               .settings = args->settings,
               .list = list,
               .input_lock = PTHREAD_MUTEX_INITIALIZER,
               .lock = PTHREAD_MUTEX_INITIALIZER,
               .has_moved = PTHREAD_COND_INITIALIZER,
               .results = results};
    all.settings.words |= results->format->needs_words;
    TRY(share_files(results->record.options, list));
    TRY(load_models(args, &all.ocr));
    /* No result may be older than another rank's record of the options. */
    if (!(all.result = begin_results(results)) && !(all.result = meet_ranks())) {
        share_complaints(false); /* a bad file is its own rank's affair */
        int64_t skipped = 0;
        while ((size_t)skipped < list->count && list->files[skipped].is_skipped) skipped++;
        all.bar = proa_progress_start("Reading", skipped, (int64_t)list->count);
        all.bar.unit = list->count > 1 ? "files" : "pages";
        if (list->count > 1) proa_progress_move(&all.bar, skipped);
        run_workers(&all);
        proa_progress_hide(&all.bar);
        end_results(results);
        if (meet_ranks()) all.result = FAILED;
    }
    proa_ocr_free(all.ocr);
    return all.result;
}

static status read_all(const arguments *args, document_list *list) {
    ocr_results results;
    status result = plan_results(args, list, &results);
    if (!result) result = read_planned(args, list, &results);
    free_record(&results.record);
    return result;
}

status ocr_command(const arguments *args) {
    arguments own = *args;
    TRY(join_ranks(&own));
    return with_documents(&own, read_all);
}
