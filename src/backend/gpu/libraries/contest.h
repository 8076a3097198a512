/* A product or a convolution that both a generated kernel and a library can do. */
#ifndef PROA_BACKEND_GPU_LIBRARIES_CONTEST_H
#define PROA_BACKEND_GPU_LIBRARIES_CONTEST_H

#include "backend/gpu/libraries/library.h"
#include "backend/gpu/program.h"

enum { PROA_MOST_PIECES = 24 };

/* For the counts from each piece's up to the next's, the library's time over the generated
 * kernel's. It is infinite where the library was not tried, and the last holds for all above. */
typedef struct proa_verdict {
    int count;
    float ratios[PROA_MOST_PIECES];
} proa_verdict;

/* The library must be under this ratio. */
#define PROA_CLEAR_WIN 0.9

typedef struct proa_contest {
    proa_gpu_library *library;
    const proa_library_use *use;
    proa_items items;
    const proa_kernel *generated;
    const void *generated_state;
    const proa_gpu_program *epilogue; /* NULL if the sums are the result */
    float *weights;                   /* the library's copy on the device, if they are constant */
    size_t weight_bytes;
    proa_verdict verdict;
    int piece_count, planned;
    proa_piece pieces[PROA_MOST_PIECES]; /* each is twice the one before */
    proa_cleanup cleanup;

    /* These are for loading. */
    const proa_store *store;
    size_t packed;   /* where the generated kernel's weights are among the store's */
    float *draft;    /* of the library's weights, from malloc */
    const char *key; /* of the verdict in the cache */
    struct proa_contest *next;
} proa_contest;

/* Each side of a launch. The library needs as many items as its first piece. The scratch is enough
 * for it only where the verdict favours it. */
void proa_run_generated(const proa_launch *launch);
proa_code proa_run_library(const proa_launch *launch, bool *out_refused, proa_error *error);
size_t proa_contest_scratch(const proa_launch *launch);

/* Gives up the pieces' plans and the library's weights, which leaves the generated kernel. */
void proa_withdraw_library(void *contest);

/* Names the contest in the cache. Returns false if the library is known never to win it, or if the
 * name cannot be made. */
bool proa_is_worth_entering(proa_contest *contest, proa_heap *heap);

#endif
