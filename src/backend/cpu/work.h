/* Sharing a launch among threads. How work is split never changes the order of a sum. */
#ifndef PROA_BACKEND_CPU_WORK_H
#define PROA_BACKEND_CPU_WORK_H

#include "backend/cpu/isa.h"
#include "device/store.h"

static inline const proa_isa *proa_isa_of(const proa_node *node) {
    return node->results[0]->type.place->context;
}

/* The launch's threads, or fewer if it would take one only about this many cycles. */
int proa_threads_for(const proa_launch *launch, double cycles);

/* proa_parallel_for, but tasks are left out once the run is late. */
void proa_parallel_in_time(const proa_launch *launch, int threads, int64_t count, proa_task *task,
                           void *user);

/* The same, with subnormal numbers taken as zero. They are common in trained weights, too
 * small to matter in a sum, and a hundred times slower on some CPUs. */
void proa_parallel_sums(const proa_launch *launch, int threads, int64_t count, proa_task *task,
                        void *user);

typedef struct proa_range {
    int64_t first, count;
} proa_range;

/* A length cut into nearly equal pieces, each but the last a whole number of granules. */
typedef struct proa_cut {
    int64_t length, granule, pieces;
} proa_cut;

/* As few pieces as leaves none longer than `longest`, rounded up to a granule. */
proa_cut proa_cut_at_most(int64_t length, int64_t granule, int64_t longest);
/* Cuts finer, if it can, so that `others` times its pieces is a fair load for the threads. */
void proa_cut_for_threads(proa_cut *cut, int64_t others, int threads);
int64_t proa_longest_piece(const proa_cut *cut);
proa_range proa_piece(const proa_cut *cut, int64_t index);

/* Lays out scratch memory, in whole cache lines: returns where `count` items start. */
static inline size_t proa_reserve(size_t *total, int64_t count, size_t size) {
    size_t start = *total;
    *total += (size_t)proa_round_up(count * (int64_t)size, PROA_CACHE_LINE);
    return start;
}

/* A launch's scratch is a part that all threads share, and then a part for each seat. */
typedef struct proa_scratch {
    size_t shared, per_seat;
    int threads;
} proa_scratch;

static inline size_t proa_scratch_size(const proa_scratch *scratch) {
    return scratch->shared + scratch->per_seat * (size_t)scratch->threads;
}

static inline void *proa_seat_scratch(const proa_launch *launch, const proa_scratch *scratch,
                                      int seat, size_t offset) {
    return (char *)launch->scratch + scratch->shared + scratch->per_seat * (size_t)seat + offset;
}

#endif
