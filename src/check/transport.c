#include "check/transport.h"

#include "base/system.h"
#include "device/device.h"

#include <stdlib.h>
#include <string.h>

/* A copy of this size is slow enough to be caught in the middle. */
enum { SIZE = 8 << 20, ROUNDS = 4 };

typedef struct bench {
    const proa_device *device;
    uint8_t *sent, *received, *expected; /* on the host */
    uint8_t *a, *b;                      /* on the device */
    void *streams[2], *event;
    uint64_t seed;
    proa_error error;
} bench;

/* New bytes to send. They are written from the end, to meet a copy that is still reading. */
static void make_message(bench *t) {
    for (size_t end = SIZE; end; end -= sizeof(uint64_t)) {
        t->seed = t->seed * 6364136223846793005U + 1;
        uint64_t word = t->seed ^ t->seed >> 32; /* the seed's low bytes soon repeat */
        memcpy(t->sent + end - sizeof word, &word, sizeof word);
    }
}

static proa_code move(bench *t, void *stream, proa_direction direction, void *to, const void *from,
                      size_t bytes) {
    return PROA_ASK(t->device, &t->error, copy, stream, direction, to, from, bytes);
}

static bool has_arrived(const bench *t, size_t bytes) {
    return t->received[bytes - 1] == t->expected[bytes - 1] &&
           memcmp(t->received, t->expected, bytes) == 0;
}

/* Bytes that are wrong now, and right a little later, were still on their way. */
static proa_code expect_arrival(bench *t, size_t bytes, const char *fault) {
    if (has_arrived(t, bytes)) return PROA_OK;
    proa_sleep_ms(200);
    return proa_fail(&t->error, PROA_DEVICE_ERROR, "%s",
                     has_arrived(t, bytes) ? "a call returned before its copy was done" : fault);
}

static proa_code send(bench *t, void *stream, void *to) {
    make_message(t);
    memcpy(t->expected, t->sent, SIZE);
    return move(t, stream, PROA_TO_DEVICE, to, t->sent, SIZE);
}

/* ---- Memory ---- */

static proa_code try_allocation(bench *t) {
    static const size_t sizes[] = {1, 7, 64, 1000, 4097, 1 << 20};
    void *blocks[PROA_COUNT(sizes)] = {0};
    proa_code code = PROA_OK;
    make_message(t);
    for (int i = 0; i < PROA_COUNT(sizes) && !code; i++) {
        code = proa_device_allocate(t->device, sizes[i], &blocks[i], &t->error);
        if (!code && (uintptr_t)blocks[i] % PROA_CACHE_LINE)
            code = proa_fail(&t->error, PROA_DEVICE_ERROR, "an address is not a multiple of 64");
        if (!code) code = move(t, NULL, PROA_TO_DEVICE, blocks[i], t->sent + i, sizes[i]);
    }
    for (int i = 0; i < PROA_COUNT(sizes) && !code; i++) {
        memcpy(t->expected, t->sent + i, sizes[i]);
        code = move(t, NULL, PROA_TO_HOST, t->received, blocks[i], sizes[i]);
        if (!code) code = expect_arrival(t, sizes[i], "a block does not keep what it was given");
    }
    for (int i = 0; i < PROA_COUNT(sizes); i++) proa_device_release(t->device, blocks[i], sizes[i]);
    return code;
}

static proa_code try_exhaustion(bench *t) {
    const size_t too_much = (size_t)1 << 49;
    void *block;
    if (proa_device_allocate(t->device, too_much, &block, NULL)) return try_allocation(t);
    proa_device_release(t->device, block, too_much);
    return proa_fail(&t->error, PROA_DEVICE_ERROR, "it claims to have 512 TB");
}

/* ---- Copies ---- */

static proa_code try_completion(bench *t) {
    for (int round = 0; round < ROUNDS; round++) {
        PROA_TRY(send(t, NULL, t->a));
        make_message(t);
        PROA_TRY(move(t, NULL, PROA_WITHIN_DEVICE, t->b, t->a, SIZE));
        PROA_TRY(move(t, NULL, PROA_TO_HOST, t->received, t->b, SIZE));
        PROA_TRY(
            expect_arrival(t, SIZE, "bytes changed, as if a copy returned before it was done"));
    }
    return PROA_OK;
}

static proa_code try_odd_pieces(bench *t) {
    enum { AREA = 1 << 14 };
    static const size_t pieces[][2] = {{1, 1}, {3, 2}, {70, 63}, {257, 1021}, {4095, 4098}};
    PROA_TRY(move(t, NULL, PROA_TO_DEVICE, t->b, t->sent, AREA));
    for (int i = 0; i < PROA_COUNT(pieces); i++) {
        size_t at = pieces[i][0], bytes = pieces[i][1];
        const char *fault = "a copy at an odd address wrote too much, or the wrong bytes";
        for (int within = 0; within < 2; within++) {
            memset(t->expected, 0, AREA);
            PROA_TRY(move(t, NULL, PROA_TO_DEVICE, t->a, t->expected, AREA));
            PROA_TRY(move(t, NULL, within ? PROA_WITHIN_DEVICE : PROA_TO_DEVICE, t->a + at,
                          (within ? t->b : t->sent) + 5, bytes));
            PROA_TRY(move(t, NULL, PROA_TO_HOST, t->received, t->a, AREA));
            memcpy(t->expected + at, t->sent + 5, bytes);
            PROA_TRY(expect_arrival(t, AREA, fault));
        }
        memset(t->received, 0, AREA);
        PROA_TRY(move(t, NULL, PROA_TO_HOST, t->received + at, t->b + 5, bytes));
        PROA_TRY(expect_arrival(t, AREA, fault));
    }
    return PROA_OK;
}

/* ---- Streams and events ---- */

/* Queues work that takes a while, and leaves the message in `b`. */
static proa_code queue_long_way(bench *t, void *stream) {
    PROA_TRY(send(t, stream, t->a));
    for (int hop = 0; hop < 5; hop++)
        PROA_TRY(move(t, stream, PROA_WITHIN_DEVICE, hop % 2 ? t->a : t->b, hop % 2 ? t->b : t->a,
                      SIZE));
    return PROA_OK;
}

static proa_code try_stream_order(bench *t) {
    for (int round = 0; round < ROUNDS; round++) {
        PROA_TRY(queue_long_way(t, t->streams[0]));
        PROA_TRY(move(t, t->streams[0], PROA_TO_HOST, t->received, t->b, SIZE));
        PROA_TRY(PROA_ASK(t->device, &t->error, synchronize, t->streams[0]));
        PROA_TRY(expect_arrival(t, SIZE, "a stream did its work out of order"));
    }
    return PROA_OK;
}

static proa_code try_events(bench *t) {
    for (int round = 0; round < ROUNDS; round++) {
        void *first = t->streams[round % 2], *second = t->streams[1 - round % 2];
        PROA_TRY(queue_long_way(t, first));
        PROA_TRY(PROA_ASK(t->device, &t->error, record, first, t->event));
        PROA_TRY(PROA_ASK(t->device, &t->error, wait, second, t->event));
        PROA_TRY(move(t, second, PROA_TO_HOST, t->received, t->b, SIZE));
        PROA_TRY(PROA_ASK(t->device, &t->error, record, second, t->event));
        PROA_TRY(PROA_ASK(t->device, &t->error, wait, NULL, t->event));
        PROA_TRY(expect_arrival(t, SIZE, "a stream did not wait for an event"));
    }
    return PROA_OK;
}

/* ---- The suite ---- */

static proa_code set_up(bench *t) {
    const proa_device *device = t->device;
    if (!(t->sent = calloc(3, SIZE))) return proa_fail_memory(&t->error);
    t->received = t->sent + SIZE;
    t->expected = t->received + SIZE;
    PROA_TRY(proa_device_allocate(device, SIZE, (void **)&t->a, &t->error));
    PROA_TRY(proa_device_allocate(device, SIZE, (void **)&t->b, &t->error));
    if (!device->traits.is_asynchronous) return PROA_OK;
    for (int i = 0; i < 2; i++)
        PROA_TRY(PROA_ASK(device, &t->error, create_stream, &t->streams[i]));
    return PROA_ASK(device, &t->error, create_event, &t->event);
}

static void settle(bench *t) {
    for (int i = 0; i < 2 && t->streams[i]; i++)
        PROA_ASK(t->device, &t->error, synchronize, t->streams[i]);
}

static void tear_down(bench *t) {
    const proa_device *device = t->device;
    if (t->event) device->driver.destroy_event(device->context, t->event);
    for (int i = 0; i < 2 && t->streams[i]; i++)
        device->driver.destroy_stream(device->context, t->streams[i]);
    proa_device_release(device, t->a, SIZE);
    proa_device_release(device, t->b, SIZE);
    free(t->sent);
}

void proa_check_transport(const proa_device *device, proa_findings *findings) {
    static const struct {
        const char *name, *promise;
        proa_code (*try)(bench *t);
        bool needs_streams;
    } trials[] = {
        {"copy: completion", "a copy is done when it returns", try_completion},
        {"copy: pieces", "any size, at any address", try_odd_pieces},
        {"memory: blocks", "aligned, and apart", try_allocation},
        {"memory: exhaustion", "a refusal does no harm", try_exhaustion},
        {"streams", "work is done in order", try_stream_order, true},
        {"events", "streams and the host wait for them", try_events, true},
    };
    bench t = {device};
    bool is_sound = !set_up(&t);
    if (!is_sound) proa_note(findings, PROA_FAILED, "memory", "%s", t.error.message);
    /* A device that copies badly could harm the process, so the first fault ends the trials. */
    for (int i = 0; is_sound && i < PROA_COUNT(trials); i++) {
        if (trials[i].needs_streams && !device->traits.is_asynchronous) continue;
        is_sound = !trials[i].try(&t);
        proa_note(findings, is_sound ? PROA_PASSED : PROA_FAILED, trials[i].name, "%s",
                  is_sound ? trials[i].promise : t.error.message);
        settle(&t);
    }
    tear_down(&t);
}
