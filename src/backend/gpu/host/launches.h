/* The launches of one stream of CUDA or HIP, which go to the driver in batches.
 *
 * On CUDA a batch that keeps coming back becomes a graph, which is one call. A batch is known by
 * all its kernels, grids and arguments, so a graph is never stale, and new shapes or addresses cost
 * only the batches that they change. A zeroed proa_launches with an api and a stream is an empty
 * one. Calls need the stream's context to be current, and give the vendor's status. */
#ifndef PROA_BACKEND_GPU_HOST_LAUNCHES_H
#define PROA_BACKEND_GPU_HOST_LAUNCHES_H

#include "backend/gpu/host/cuda_api.h"
#include "backend/gpu/runtime.h"

enum { PROA_BATCH_WORDS = 4096, PROA_KNOWN_BATCHES = 256 };

typedef struct proa_known_batch {
    uint64_t hash, last_use;
    int sightings;
    void *graph;     /* executable; or NULL */
    uint64_t *words; /* of the batch, if it has a graph */
    size_t word_count;
} proa_known_batch;

typedef struct proa_launches {
    const proa_cuda_api *api;
    void *stream;
    bool makes_graphs;
    int count, full_batches; /* the launches held, and the batches since the last flush */
    size_t word_count;
    uint64_t clock;
    uint64_t words[PROA_BATCH_WORDS];
    proa_known_batch known[PROA_KNOWN_BATCHES];
} proa_launches;

/* Needs no context. Returns whether the batch must now be sent. */
bool proa_launches_add(proa_launches *launches, void *function, int threads,
                       const proa_gpu_call *call, const void *error_word);
int proa_launches_send(proa_launches *launches);

/* Sends what is held, ahead of other work on the stream. */
int proa_launches_flush(proa_launches *launches);

void proa_launches_free(proa_launches *launches);

#endif
