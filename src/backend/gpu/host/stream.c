/* A device overlaps a copy with its kernels only if the host's side of it is pinned, so copies go
 * through pinned trays: the host fills one while the device empties another.
 *
 * A download is not done until the host has emptied its trays, and a kernel's fault is not known
 * until the host has read the error word. The host may wait for a stream by way of another that
 * waited for it, so such streams are joined in a circle, and each wait on the host settles all. */
#include "backend/gpu/host/stream.h"

#include <stdlib.h>
#include <string.h>

enum { TRAYS = 8, TRAY_SIZE = 1 << 20 };

typedef struct tray {
    proa_pinned pinned; /* from its first use */
    void *event;        /* after its last copy */
    char *destination;  /* of the download that it holds, or NULL */
    size_t bytes;
} tray;

struct proa_stream {
    proa_chip *chip;
    void *queue;
    proa_stream *next_in_circle;
    tray trays[TRAYS];
    int oldest_tray, trays_in_use;
    void *error_word;     /* from its first use */
    bool may_have_failed; /* a kernel has been given the word since it was last read */
};

proa_code proa_stream_create(proa_chip *chip, proa_stream **out_stream, proa_error *error) {
    proa_stream *stream = calloc(1, sizeof *stream);
    if (!stream) return proa_fail_memory(error);
    stream->chip = chip;
    stream->next_in_circle = stream;
    if (PROA_VENDOR(chip, error, "making a stream", create_queue, &stream->queue)) {
        free(stream);
        return error->code;
    }
    *out_stream = stream;
    return PROA_OK;
}

static void release_handles(proa_stream *stream) {
    proa_chip *chip = stream->chip;
    chip->vendor->finish(chip, stream->queue);
    for (tray *t = stream->trays; t < stream->trays + TRAYS; t++) {
        if (t->event) chip->vendor->destroy_event(chip, t->event);
        if (t->pinned.memory) chip->vendor->unpin(chip, &t->pinned);
    }
    if (stream->error_word) chip->vendor->release(chip, stream->error_word, sizeof(int32_t));
    chip->vendor->destroy_queue(chip, stream->queue);
}

void proa_stream_destroy(proa_stream *stream) {
    proa_stream *before = stream;
    while (before->next_in_circle != stream) before = before->next_in_circle;
    before->next_in_circle = stream->next_in_circle;
    if (!proa_is_forked()) release_handles(stream);
    free(stream);
}

void *proa_stream_queue(const proa_stream *stream) {
    return stream->queue;
}

static bool share_circle(const proa_stream *a, const proa_stream *b) {
    const proa_stream *s = a->next_in_circle;
    while (s != a && s != b) s = s->next_in_circle;
    return s == b;
}

static void join_circles(proa_stream *a, proa_stream *b) {
    if (share_circle(a, b)) return;
    proa_stream *after_a = a->next_in_circle;
    a->next_in_circle = b->next_in_circle;
    b->next_in_circle = after_a;
}

/* ---- Copies ---- */

/* The tray is free afterwards even if this fails, so that no later call writes to a run's memory
 * once the run is over. */
static proa_code empty_oldest_tray(proa_stream *stream, proa_error *error) {
    tray *t = &stream->trays[stream->oldest_tray];
    stream->oldest_tray = --stream->trays_in_use ? (stream->oldest_tray + 1) % TRAYS : 0;
    PROA_TRY(PROA_VENDOR(stream->chip, error, "copying", wait, NULL, t->event));
    if (t->destination) memcpy(t->destination, t->pinned.memory, t->bytes);
    return PROA_OK;
}

static bool holds_download(const proa_stream *stream) {
    for (int i = 0; i < stream->trays_in_use; i++)
        if (stream->trays[(stream->oldest_tray + i) % TRAYS].destination) return true;
    return false;
}

/* Throughout the circle. */
static proa_code empty_trays(proa_stream *stream, bool only_downloads, proa_error *error) {
    proa_code code = PROA_OK;
    proa_stream *s = stream;
    do
        while (only_downloads ? holds_download(s) : s->trays_in_use)
            if (empty_oldest_tray(s, error)) code = error->code;
    while ((s = s->next_in_circle) != stream);
    return code;
}

static proa_code copy_by_tray(proa_stream *stream, proa_direction direction, char *to,
                              const char *from, size_t bytes, proa_error *error) {
    proa_chip *chip = stream->chip;
    if (stream->trays_in_use == TRAYS) PROA_TRY(empty_oldest_tray(stream, error));
    tray *t = &stream->trays[(stream->oldest_tray + stream->trays_in_use) % TRAYS];
    if (!t->pinned.memory)
        PROA_TRY(PROA_VENDOR(chip, error, "pinning host memory", pin, TRAY_SIZE, &t->pinned));
    t->destination = direction == PROA_TO_HOST ? to : NULL;
    t->bytes = bytes;
    if (t->destination)
        to = t->pinned.memory;
    else
        from = memcpy(t->pinned.memory, from, bytes);
    PROA_TRY(PROA_VENDOR(chip, error, "copying", copy, stream->queue, direction, to, from, bytes));
    PROA_TRY(PROA_VENDOR(chip, error, "copying", record, stream->queue, &t->event));
    stream->trays_in_use++;
    return PROA_OK;
}

proa_code proa_stream_copy(proa_stream *stream, proa_direction direction, void *to,
                           const void *from, size_t bytes, proa_error *error) {
    if (proa_is_forked()) return proa_refuse_forked(error); /* it lacks the pinned memory too */
    if (direction == PROA_WITHIN_DEVICE)
        return PROA_VENDOR(stream->chip, error, "copying", copy, stream->queue, direction, to, from,
                           bytes);
    /* An upload reads its bytes now, and they may be those of an earlier download. */
    if (direction == PROA_TO_DEVICE) PROA_TRY(empty_trays(stream, true, error));
    for (size_t at = 0; at < bytes; at += TRAY_SIZE)
        PROA_TRY(copy_by_tray(stream, direction, (char *)to + at, (const char *)from + at,
                              (size_t)proa_min(TRAY_SIZE, (int64_t)(bytes - at)), error));
    return PROA_OK;
}

/* ---- Kernels ---- */

static proa_code move_error_word(proa_stream *stream, proa_direction direction, int32_t *word,
                                 proa_error *error) {
    void *to = direction == PROA_TO_HOST ? word : stream->error_word;
    void *from = direction == PROA_TO_HOST ? stream->error_word : word;
    PROA_TRY(PROA_VENDOR(stream->chip, error, "running", copy, stream->queue, direction, to, from,
                         sizeof *word));
    return PROA_VENDOR(stream->chip, error, "running", finish, stream->queue);
}

static proa_code lend_error_word(proa_stream *stream, proa_error *error) {
    proa_chip *chip = stream->chip;
    if (!stream->error_word) {
        if (proa_is_forked()) return proa_refuse_forked(error);
        if (!(stream->error_word = chip->vendor->allocate(chip, sizeof(int32_t))))
            return proa_fail_memory(error);
        if (move_error_word(stream, PROA_TO_DEVICE, &(int32_t){0}, error)) {
            chip->vendor->release(chip, stream->error_word, sizeof(int32_t));
            stream->error_word = NULL;
            return error->code;
        }
    }
    stream->may_have_failed = true;
    return PROA_OK;
}

static proa_code read_error_word(proa_stream *stream, proa_error *error) {
    int32_t word = 0;
    stream->may_have_failed = false;
    PROA_TRY(move_error_word(stream, PROA_TO_HOST, &word, error));
    if (!word) return PROA_OK;
    PROA_TRY(move_error_word(stream, PROA_TO_DEVICE, &(int32_t){0}, error));
    return proa_gpu_explain(word, error);
}

proa_code proa_stream_launch(proa_stream *stream, void *kernel, const proa_gpu_call *call,
                             proa_error *error) {
    for (int i = 0; i < call->argument_count; i++)
        if (call->arguments[i].kind == PROA_GPU_ERROR_WORD)
            PROA_TRY(lend_error_word(stream, error));
    return PROA_VENDOR(stream->chip, error, "launching a kernel", launch, stream->queue, kernel,
                       call, stream->error_word);
}

/* ---- Waiting ---- */

/* After a wait on the host that gave `code`. The first error is kept. */
static proa_code settle(proa_stream *stream, proa_code code, proa_error *error) {
    proa_error later;
    if (empty_trays(stream, false, code ? &later : error)) code = error->code;
    proa_stream *s = stream;
    do
        if (s->may_have_failed && read_error_word(s, code ? &later : error)) code = error->code;
    while ((s = s->next_in_circle) != stream);
    return code;
}

proa_code proa_stream_record(proa_stream *stream, proa_event *event, proa_error *error) {
    PROA_TRY(PROA_VENDOR(stream->chip, error, "running", record, stream->queue, &event->handle));
    event->stream = stream;
    return PROA_OK;
}

proa_code proa_stream_wait(proa_stream *stream, const proa_event *event, proa_error *error) {
    if (!event->stream) return PROA_OK;
    proa_code code = PROA_VENDOR(event->stream->chip, error, "running", wait,
                                 stream ? stream->queue : NULL, event->handle);
    if (!stream) return settle(event->stream, code, error);
    join_circles(stream, event->stream);
    return code;
}

proa_code proa_stream_synchronize(proa_stream *stream, proa_error *error) {
    proa_code code = PROA_VENDOR(stream->chip, error, "running", finish, stream->queue);
    return settle(stream, code, error);
}
