#include "ocr_ranks.h"

#include "hub/hash.h"

#include <proa/job.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { BYTES_PER_FILE = 256 << 10 }; /* stands for the work on a page, however small its file */

static proa_job job;

status join_ranks(arguments *args) {
    proa_error error;
    if (proa_job_join(&job, &error)) return FAIL_WITH(error);
    if (job.size == 1) return DONE;
    if (!args->output_folder) return MISUSE("%d ranks can share the files only with -o", job.size);
    if (!args->options.threads) args->options.threads = job.threads;
    return DONE;
}

static status exchange(proa_collective collective, proa_dtype dtype, size_t count, void *data) {
    proa_error error;
    proa_exchange x = {collective, dtype, count, data, data, PROA_COMBINE_MAX};
    return proa_job_exchange(&x, &error) ? FAIL("%s", error.message) : DONE;
}

status meet_ranks(void) {
    return exchange(PROA_BROADCAST, PROA_U8, 0, NULL);
}

static status require_agreement(proa_hash mine, const char *what) {
    proa_hash first = mine;
    TRY(exchange(PROA_BROADCAST, PROA_U8, sizeof first, &first));
    if (strcmp(first.hex, mine.hex) == 0) return DONE;
    return FAIL("rank %d has other %s than rank 0", job.rank, what);
}

static proa_hash hash_names(const document_list *list) {
    proa_hash hash = {""};
    for (size_t i = 0; i < list->count; i++) {
        char *text = new_text("%s%s", hash.hex, list->files[i].name);
        hash = proa_hash_text(text);
        free(text);
    }
    return hash;
}

static int by_falling_cost(const void *left, const void *right) {
    const int64_t *a = *(const int64_t *const *)left, *b = *(const int64_t *const *)right;
    return *a != *b ? (*a < *b) - (*a > *b) : (a > b) - (a < b);
}

/* From the costliest down, each file goes to the rank that has the least so far. */
static void deal(document_list *list, const int64_t *costs) {
    const int64_t **order = new_array(list->count, sizeof *order);
    int64_t *loads = new_array((size_t)job.size, sizeof *loads);
    for (size_t i = 0; i < list->count; i++) order[i] = &costs[i];
    qsort(order, list->count, sizeof *order, by_falling_cost);
    for (size_t i = 0; i < list->count; i++) {
        int taker = 0;
        for (int rank = 1; rank < job.size; rank++)
            if (loads[rank] < loads[taker]) taker = rank;
        bool is_done = *order[i] == INT64_MAX;
        if (!is_done) loads[taker] += *order[i];
        list->files[order[i] - costs].is_skipped = is_done || taker != job.rank;
    }
    free(loads);
    free(order);
}

status share_files(const char *options, document_list *list) {
    if (job.size == 1) return DONE;
    for (size_t i = 0; i < list->count; i++)
        if (list->files[i].is_stream)
            return MISUSE("ranks cannot share the pipe '%s'", list->files[i].path);
    TRY(require_agreement(hash_names(list), "files"));
    TRY(require_agreement(proa_hash_text(options), "options or models"));

    /* Machines may have their own folders, and a file is done if any of them has its result. */
    int64_t *costs = new_array(list->count, sizeof *costs);
    for (size_t i = 0; i < list->count; i++) {
        struct stat file;
        costs[i] = list->files[i].is_skipped
                       ? INT64_MAX
                       : BYTES_PER_FILE + (stat(list->files[i].path, &file) ? 0 : file.st_size);
    }
    status result = exchange(PROA_ALL_REDUCE, PROA_I64, list->count, costs);
    if (!result) deal(list, costs);
    free(costs);
    return result;
}
