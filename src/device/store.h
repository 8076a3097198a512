/* What kernels work out at load, such as packed weights. */
#ifndef PROA_DEVICE_STORE_H
#define PROA_DEVICE_STORE_H

#include "device/device.h"

/* What must be undone when the store is freed. */
typedef struct proa_cleanup {
    void (*undo)(void *state);
    void *state;
    struct proa_cleanup *next;
} proa_cleanup;

typedef struct proa_store {
    const proa_device *host, *device; /* the second may be NULL */
    proa_dims *dims;                  /* the graph's; a run evaluates any that kernels add */
    proa_budget *budget;
    struct proa_store_block *blocks;
    size_t used; /* of the first block */
    proa_cleanup *cleanups;
    proa_heap drafts;              /* what one kernel needs while it is being prepared */
    const bool *leads_to_rounding; /* by the ids of values; NULL unless the host is fast */

    /* The device's weights gather in `staged`, and then go over to `weights` as one. */
    char *staged, *weights;
    size_t weights_size, staged_room;
    size_t last_staged; /* the offset of the latest */
} proa_store;

/* Whether a node must keep its precision, because a small error could move some floor, ceil or
 * round after it by a whole step. */
static inline bool proa_is_sensitive(const proa_store *store, const proa_node *node) {
    return store->leads_to_rounding && store->leads_to_rounding[node->results[0]->id];
}

/* Both give zeroed host memory, or NULL if memory runs out. The first is aligned to a cache line.
 * What is staged will be so on the device, and here may move in the next call. */
void *proa_store_allocate(proa_store *store, size_t bytes);
void *proa_store_stage(proa_store *store, size_t bytes);

proa_code proa_store_upload(proa_store *store, proa_error *error);
void proa_store_free(proa_store *store);

#endif
