#include "train/batch.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct loading {
    const proa_batch *batch;
    const proa_trainee *trainee;
    uint64_t choice;
    proa_error *errors; /* for each row */
} loading;

static void load_row(void *user, int64_t index, int seat) {
    (void)seat;
    const loading *job = user;
    const proa_row *row = &job->batch->rows[index];
    proa_sample_load(job->trainee, row->images[job->choice % row->image_count],
                     &job->batch->samples[index], &job->errors[index]);
}

proa_code proa_batch_load(proa_batch *batch, proa_trainee *trainee, uint64_t choice, int threads,
                          proa_error *error) {
    loading job = {batch, trainee, choice,
                   PROA_NEW(&batch->heap, proa_error, (size_t)batch->count)};
    batch->samples = PROA_NEW(&batch->heap, proa_sample, (size_t)batch->count);
    if (!job.errors || !batch->samples) return proa_fail_memory(error);
    for (int64_t i = 0; i < batch->count; i++)
        if (proa_label_encode(&trainee->classes, &batch->rows[i], &batch->heap,
                              &batch->samples[i].label, error))
            return proa_blame_row(&batch->rows[i], error);
    proa_parallel_for(threads, batch->count, load_row, &job);
    for (int64_t i = 0; i < batch->count; i++) {
        batch->width = (int)proa_max(batch->width, batch->samples[i].width);
        if (batch->samples[i].elements && !job.errors[i].code) continue;
        *error = job.errors[i];
        return proa_blame_row(&batch->rows[i], error);
    }
    return PROA_OK;
}

void proa_batch_free(proa_batch *batch) {
    for (int64_t i = 0; batch->samples && i < batch->count; i++) free(batch->samples[i].elements);
    proa_heap_free(&batch->heap);
    *batch = (proa_batch){0};
}

/* ---- Scores ---- */

/* Levenshtein's distance from what CTC's steps spell to the label. As in proa ocr, spaces at the
 * ends do not count. `costs` has room for one more than the label. */
static int32_t count_edits(const proa_classes *classes, const int64_t *steps, int64_t count,
                           proa_label label, int32_t *costs) {
    int64_t space = (int64_t)classes->count - 1;
    while (count && (!steps[count - 1] || steps[count - 1] == space)) count--;
    while (count && (!*steps || *steps == space)) steps++, count--;
    for (int32_t i = 0; i <= label.length; i++) costs[i] = i;
    for (int64_t step = 0; step < count; step++) {
        if (!steps[step] || (step && steps[step] == steps[step - 1])) continue;
        const char *read = classes->items[steps[step]].name;
        for (int32_t i = 1, diagonal = costs[0]++; i <= label.length; i++) {
            int32_t swap = diagonal + !!strcmp(read, classes->items[label.classes[i - 1]].name);
            diagonal = costs[i];
            costs[i] = (int32_t)proa_min(swap, 1 + proa_min(costs[i], costs[i - 1]));
        }
    }
    return costs[label.length];
}

proa_code proa_tally_samples(proa_tally *tally, const proa_classes *classes,
                             const proa_sample *samples, int64_t count, const proa_tensor *best,
                             proa_error *error) {
    int64_t steps = classes->is_text ? best->shape[1] : 1;
    for (int64_t i = 0; i < count; i++) {
        proa_label label = samples[i].label;
        const int64_t *own = (const int64_t *)best->data + i * steps;
        int32_t *costs = calloc((size_t)label.length + 1, sizeof *costs);
        if (!costs) return proa_fail_memory(error);
        int32_t edits = classes->is_text ? count_edits(classes, own, steps, label, costs)
                                         : *own != *label.classes;
        free(costs);
        proa_tally_add(tally, &(proa_tally){1, 0, !edits, edits, label.length});
    }
    return PROA_OK;
}

void proa_tally_add(proa_tally *tally, const proa_tally *more) {
    tally->images += more->images;
    tally->loss += more->loss;
    tally->right += more->right;
    tally->edits += more->edits;
    tally->characters += more->characters;
}

proa_score proa_tally_score(const proa_tally *tally) {
    if (tally->images == 0) return (proa_score){NAN, NAN, NAN};
    return (proa_score){tally->loss / tally->images, tally->right / tally->images,
                        tally->edits / tally->characters};
}
