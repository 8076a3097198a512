#include "train/audit.h"

#include "base/file.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

enum { CHUNK = 64, LISTED_FAULTS = 10, LONGEST_FAULT = 320 };

uint32_t proa_crc(uint32_t crc, const void *bytes, size_t size) {
    return (uint32_t)crc32_z(crc, bytes, size);
}

typedef struct verdict {
    proa_row row;
    proa_label label;
    proa_code code;
    proa_error error;
    bool is_own; /* every rank looks for the images, but only one decodes them */
    bool is_system_fault;
    uint32_t crc;
} verdict;

typedef struct audit {
    proa_trainee *trainee;
    const proa_job *job;
    verdict verdicts[CHUNK];
    int64_t rows, faults, listed;
    proa_error listing;
    uint64_t hash;
} audit;

static proa_code check_image(const proa_trainee *trainee, const char *path, verdict *v) {
    if (!v->is_own) return access(path, R_OK) ? proa_fail_errno(path, &v->error) : PROA_OK;
    proa_file file;
    PROA_TRY(proa_file_open(&file, path, &v->error));
    v->crc = proa_crc(v->crc, file.data, file.size);
    proa_file_close(&file);
    proa_sample sample = {.label = v->label};
    proa_code code = proa_sample_load(trainee, path, &sample, &v->error);
    free(sample.elements);
    return code;
}

static void check_images(void *user, int64_t index, int seat) {
    (void)seat;
    audit *a = user;
    verdict *v = &a->verdicts[index];
    errno = 0;
    for (size_t i = 0; !v->code && i < v->row.image_count; i++)
        v->code = check_image(a->trainee, v->row.images[i], v);
    v->is_system_fault = proa_is_system_fault(v->code);
}

static proa_code note(audit *a, verdict *v, proa_error *error) {
    uint64_t place = proa_scramble((uint64_t)a->rows++);
    if (!v->code && v->is_own)
        a->hash += proa_scramble(place + proa_crc(v->crc, v->row.label, strlen(v->row.label)));
    if (!v->code) return PROA_OK;
    proa_blame_row(&v->row, &v->error);
    if (v->is_system_fault || !v->row.line) return (*error = v->error).code;
    size_t size = strlen(a->listing.message) + strlen(v->error.message);
    bool fits = a->listed < LISTED_FAULTS && size + LONGEST_FAULT < sizeof a->listing.message;
    if (a->listed == a->faults && (fits || !a->listed)) {
        proa_append(&a->listing, "\n  %s", v->error.message);
        a->listed++;
    }
    a->faults++;
    return PROA_OK;
}

static proa_code check_chunk(audit *a, proa_label_list *list, int64_t first, proa_error *error) {
    proa_heap heap = {0};
    int64_t count = proa_min(CHUNK, list->lines.count - first);
    for (int64_t i = 0; i < count; i++) {
        verdict *v = &a->verdicts[i];
        v->crc = 0;
        v->is_own = (a->rows + i) % a->job->size == a->job->rank;
        v->code = proa_row_read(list, first + i, &heap, &v->row, &v->error);
        if (!v->code)
            v->code = proa_label_encode(&a->trainee->classes, &v->row, &heap, &v->label, &v->error);
    }
    proa_parallel_for(a->job->threads, count, check_images, a);
    proa_code code = PROA_OK;
    for (int64_t i = 0; i < count && !code; i++) code = note(a, &a->verdicts[i], error);
    proa_heap_free(&heap);
    return code;
}

static proa_code check_all(audit *a, proa_data *data, const proa_train_options *options,
                           proa_error *error) {
    proa_train_status status = {PROA_TRAIN_CHECKING,
                                .total = data->training_count + data->validation_count};
    for (proa_label_list *list = data->lists; list < data->lists + data->list_count; list++)
        for (int64_t first = 0; first < list->lines.count; first += CHUNK) {
            PROA_TRY(check_chunk(a, list, first, error));
            status.done = a->rows;
            if (options->report && options->report(options->user, &status))
                return proa_fail(error, PROA_CANCELLED, "stopped before training began");
        }
    if (!a->faults) return PROA_OK;
    proa_fail(error, PROA_BAD_INPUT, "%" PRId64 " of the %" PRId64 " rows cannot be used:%s",
              a->faults, a->rows, a->listing.message);
    if (a->faults > a->listed)
        proa_append(error, "\n  and %" PRId64 " more", a->faults - a->listed);
    return PROA_BAD_INPUT;
}

proa_code proa_audit(proa_data *data, proa_trainee *trainee, const proa_train_options *options,
                     const proa_job *job, uint64_t *out_hash, proa_error *error) {
    audit *a = calloc(1, sizeof *a);
    if (!a) return proa_fail_memory(error);
    a->trainee = trainee;
    a->job = job;
    proa_code code = check_all(a, data, options, error);
    /* The ranks add up their hashes in halves, whose sums cannot overflow. */
    int64_t halves[] = {(uint32_t)a->hash, (int64_t)(a->hash >> 32)};
    free(a);
    if (code) return code;
    PROA_TRY(
        proa_job_exchange(&(proa_exchange){PROA_ALL_REDUCE, PROA_I64, 2, halves, halves}, error));
    *out_hash = (uint64_t)halves[0] + ((uint64_t)halves[1] << 32);
    return PROA_OK;
}
