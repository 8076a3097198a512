#include "train/data.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The lines of this many batches are sorted by length, so that little of a batch is padding. */
enum { SORTED_BATCHES = 8 };

static proa_code open_list(proa_data *data, proa_trainee *trainee, const char *path,
                           const char *images, proa_error *error) {
    proa_label_list *list = &data->lists[data->list_count++];
    const char *slash = strrchr(path, '/');
    list->folder =
        images
            ? proa_heap_printf(&trainee->heap, "%s%s", images,
                               !*images || images[strlen(images) - 1] == '/' ? "" : "/")
            : proa_heap_printf(&trainee->heap, "%.*s", slash ? (int)(slash + 1 - path) : 0, path);
    list->has_text = trainee->classes.is_text;
    return list->folder ? proa_text_lines_open(&list->lines, path, error) : proa_fail_memory(error);
}

proa_code proa_data_open(proa_data *data, proa_trainee *trainee, const proa_train_options *options,
                         proa_error *error) {
    PROA_TRY(open_list(data, trainee, options->data, options->images, error));
    int64_t count = data->training_count = data->lists[0].lines.count;
    if (options->validation) {
        PROA_TRY(open_list(data, trainee, options->validation, options->images, error));
        data->validation_count = data->lists[1].lines.count;
    } else if (options->validation_share > 0) {
        data->validation_count =
            proa_min(proa_max(llround((double)count * options->validation_share), 1), count - 1);
        data->training_count -= data->validation_count;
    }
    data->batch = options->batch;
    data->steps_per_epoch = proa_ceil_div(data->training_count, data->batch);
    data->seed = proa_scramble((uint64_t)options->seed);
    return PROA_OK;
}

void proa_data_close(proa_data *data) {
    for (int i = 0; i < data->list_count; i++) proa_text_lines_close(&data->lists[i].lines);
}

/* ---- Order ---- */

/* SplitMix64. */
uint64_t proa_scramble(uint64_t number) {
    number += 0x9E3779B97F4A7C15;
    number = (number ^ number >> 30) * 0xBF58476D1CE4E5B9;
    number = (number ^ number >> 27) * 0x94D049BB133111EB;
    return number ^ number >> 31;
}

/* A permutation of the numbers below `count`: a Feistel network, taken again until it lands there.
 */
static int64_t shuffled(int64_t index, int64_t count, uint64_t key) {
    enum { ROUNDS = 6 };
    int half = 2;
    while ((int64_t)1 << 2 * half < count) half++;
    uint64_t mask = ((uint64_t)1 << half) - 1, x = (uint64_t)index;
    do {
        for (uint64_t round = 0; round < ROUNDS; round++) {
            uint64_t low = x & mask, noise = proa_scramble(key + low * ROUNDS + round);
            x = low << half | ((x >> half ^ noise) & mask);
        }
    } while (x >= (uint64_t)count);
    return (int64_t)x;
}

/* The training rows come first, and then those for validation. */
static proa_code read_row(proa_data *data, int64_t index, proa_heap *heap, proa_row *row,
                          proa_error *error) {
    proa_label_list *list = data->lists;
    if (data->list_count == 1)
        index = shuffled(index, list->lines.count, data->seed);
    else if (index >= data->training_count)
        list++, index -= data->training_count;
    return proa_row_read(list, index, heap, row, error) ? proa_blame_row(row, error) : PROA_OK;
}

static void keep_own_part(proa_batch *batch, int64_t first, int64_t count, const proa_job *job) {
    int64_t begin = proa_ceil_div(count * job->rank, job->size);
    batch->rows += first + begin;
    batch->count = proa_ceil_div(count * (job->rank + 1), job->size) - begin;
}

typedef struct ranked_row {
    size_t length;
    int64_t place;
    proa_row row;
} ranked_row;

static int by_length(const void *a, const void *b) {
    const ranked_row *x = a, *y = b;
    if (x->length != y->length) return x->length < y->length ? -1 : 1;
    return (x->place > y->place) - (x->place < y->place);
}

proa_code proa_training_rows(proa_data *data, int64_t step, const proa_job *job, proa_batch *batch,
                             proa_error *error) {
    bool sorts = data->lists->has_text;
    int64_t group = sorts ? SORTED_BATCHES : 1, turn = step % data->steps_per_epoch;
    uint64_t key = proa_scramble(data->seed + (uint64_t)(step / data->steps_per_epoch));
    int64_t first = (turn - turn % group) * data->batch;
    int64_t count = proa_min(group * data->batch, data->training_count - first);
    ranked_row *ranked = PROA_NEW(&batch->heap, ranked_row, (size_t)count);
    batch->rows = PROA_NEW(&batch->heap, proa_row, (size_t)count);
    if (!ranked || !batch->rows) return proa_fail_memory(error);
    for (int64_t i = 0; i < count; i++) {
        int64_t index = shuffled(first + i, data->training_count, key);
        PROA_TRY(read_row(data, index, &batch->heap, &ranked[i].row, error));
        ranked[i].length = sorts ? strlen(ranked[i].row.label) : 0;
        ranked[i].place = i;
    }
    qsort(ranked, (size_t)count, sizeof *ranked, by_length);
    for (int64_t i = 0; i < count; i++) batch->rows[i] = ranked[i].row;
    int64_t start = data->batch * shuffled(turn % group, proa_ceil_div(count, data->batch),
                                           proa_scramble(key + (uint64_t)first));
    keep_own_part(batch, start, proa_min(data->batch, count - start), job);
    return PROA_OK;
}

proa_code proa_validation_rows(proa_data *data, int64_t first, int64_t count, const proa_job *job,
                               proa_batch *batch, proa_error *error) {
    if (!(batch->rows = PROA_NEW(&batch->heap, proa_row, (size_t)count)))
        return proa_fail_memory(error);
    const proa_row *all = batch->rows;
    keep_own_part(batch, 0, count, job);
    first += data->training_count + (batch->rows - all);
    for (int64_t i = 0; i < batch->count; i++)
        PROA_TRY(read_row(data, first + i, &batch->heap, &batch->rows[i], error));
    return PROA_OK;
}
