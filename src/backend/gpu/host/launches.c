#include "backend/gpu/host/launches.h"

#include <stdlib.h>
#include <string.h>

/* The first batch is small, so the device starts at once; the next are built while it works. */
enum { FIRST_BATCH = 4, MOST_DOUBLINGS = 4 };

/* Making a graph costs about ten plain runs of its batch, and a tiny one saves nothing. */
enum { SIGHTINGS_FOR_A_GRAPH = 3, SMALLEST_GRAPH = 3 };

/* A launch in a batch's words. A word for each argument follows it, with the value at its start. */
typedef struct head {
    void *function;
    uint32_t groups[3], threads;
    uint64_t argument_count;
} head;

enum { HEAD_WORDS = sizeof(head) / sizeof(uint64_t) };

bool proa_launches_add(proa_launches *launches, void *function, int threads,
                       const proa_gpu_call *call, const void *error_word) {
    head h = {function,
              {call->groups[0], call->groups[1], call->groups[2]},
              (uint32_t)threads,
              (uint64_t)call->argument_count};
    uint64_t *words = memcpy(launches->words + launches->word_count, &h, sizeof h);
    for (int i = 0; i < call->argument_count; i++) {
        const proa_gpu_argument *a = &call->arguments[i];
        uint64_t *word = &words[HEAD_WORDS + i];
        *word = a->kind == PROA_GPU_ERROR_WORD ? (uintptr_t)error_word
                : a->kind == PROA_GPU_ADDRESS  ? (uintptr_t)a->address
                : a->kind == PROA_GPU_INT64    ? (uint64_t)a->int64
                                               : 0;
        if (a->kind == PROA_GPU_INT32) memcpy(word, &a->int32, sizeof a->int32);
    }
    launches->word_count += HEAD_WORDS + h.argument_count;
    return ++launches->count >= FIRST_BATCH << proa_min(launches->full_batches, MOST_DOUBLINGS) ||
           launches->word_count + HEAD_WORDS + PROA_GPU_MOST_ARGUMENTS > PROA_BATCH_WORDS;
}

/* Reads the launch at `*at`, and moves past it. */
static proa_cuda_node next_launch(proa_launches *launches, size_t *at, void **arguments) {
    head h;
    memcpy(&h, launches->words + *at, sizeof h);
    *at += HEAD_WORDS;
    for (uint64_t i = 0; i < h.argument_count; i++) arguments[i] = &launches->words[(*at)++];
    return (proa_cuda_node){h.function,
                            {h.groups[0], h.groups[1], h.groups[2]},
                            {h.threads, 1, 1},
                            .arguments = arguments};
}

static int launch_each(proa_launches *launches) {
    void *arguments[PROA_GPU_MOST_ARGUMENTS];
    int status = 0;
    for (size_t at = 0; at < launches->word_count && !status;) {
        proa_cuda_node n = next_launch(launches, &at, arguments);
        status = launches->api->launch(n.function, n.groups[0], n.groups[1], n.groups[2],
                                       n.threads[0], 1, 1, 0, launches->stream, arguments, NULL);
    }
    return status;
}

/* ---- Graphs ---- */

/* Node by node, and not by capturing the stream: a capture fails other threads' calls, such as
 * another library's wait for the device. NULL if it fails. */
static void *make_graph(proa_launches *launches) {
    const proa_cuda_api *api = launches->api;
    void *arguments[PROA_GPU_MOST_ARGUMENTS], *graph, *last = NULL, *instance = NULL;
    if (api->create_graph(&graph, 0)) return NULL;
    int status = 0;
    for (size_t at = 0; at < launches->word_count && !status;) {
        proa_cuda_node node = next_launch(launches, &at, arguments);
        void *before = last;
        status = api->add_node(&last, graph, before ? &before : NULL, before ? 1 : 0, &node);
    }
    if (!status) status = api->instantiate(&instance, graph, 0);
    api->destroy_graph(graph);
    return status ? NULL : instance;
}

static void forget(const proa_launches *launches, proa_known_batch *batch) {
    if (batch->graph) launches->api->destroy_instance(batch->graph); /* it may be in flight */
    free(batch->words);
    *batch = (proa_known_batch){0};
}

static proa_known_batch *recognise(proa_launches *launches) {
    uint64_t hash = 0;
    for (size_t i = 0; i < launches->word_count; i++) {
        hash = (hash ^ launches->words[i]) * 0x9e3779b97f4a7c15;
        hash ^= hash >> 32;
    }
    proa_known_batch *oldest = launches->known;
    for (proa_known_batch *b = oldest; b < launches->known + PROA_KNOWN_BATCHES; b++) {
        bool is_same = b->hash == hash &&
                       (!b->graph || (b->word_count == launches->word_count &&
                                      !memcmp(b->words, launches->words, 8 * b->word_count)));
        if (is_same) return b;
        if (b->last_use < oldest->last_use) oldest = b;
    }
    forget(launches, oldest);
    oldest->hash = hash;
    return oldest;
}

/* NULL if the batch has not earned one. */
static void *graph_for_batch(proa_launches *launches) {
    proa_known_batch *batch = recognise(launches);
    batch->last_use = ++launches->clock;
    if (batch->sightings == SIGHTINGS_FOR_A_GRAPH || ++batch->sightings < SIGHTINGS_FOR_A_GRAPH)
        return batch->graph;
    size_t bytes = launches->word_count * sizeof *batch->words;
    if (!(batch->words = malloc(bytes))) return NULL;
    memcpy(batch->words, launches->words, bytes);
    batch->word_count = launches->word_count;
    return batch->graph = make_graph(launches);
}

int proa_launches_send(proa_launches *launches) {
    bool may_be_graph = launches->makes_graphs && launches->count >= SMALLEST_GRAPH;
    void *graph = may_be_graph ? graph_for_batch(launches) : NULL;
    int status =
        graph ? launches->api->launch_instance(graph, launches->stream) : launch_each(launches);
    launches->word_count = launches->count = 0;
    launches->full_batches++;
    return status;
}

int proa_launches_flush(proa_launches *launches) {
    if (!launches->count && !launches->full_batches) return 0; /* threads share such a stream */
    int status = proa_launches_send(launches);
    launches->full_batches = 0;
    return status;
}

void proa_launches_free(proa_launches *launches) {
    for (int i = 0; i < PROA_KNOWN_BATCHES; i++) forget(launches, &launches->known[i]);
}
