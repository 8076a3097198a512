#include "device/store.h"

#include <stdlib.h>
#include <string.h>

/* Blocks double in size, so that a small model stays small and a large one gets huge pages. */
enum { SMALLEST_BLOCK = 64 << 10, LARGEST_BLOCK = 4 << 20 };

struct proa_store_block {
    struct proa_store_block *next;
    char *memory;
    size_t size;
};

void *proa_store_allocate(proa_store *store, size_t bytes) {
    if (bytes > SIZE_MAX / 4) return NULL;
    bytes = (size_t)proa_round_up((int64_t)bytes, PROA_CACHE_LINE);
    struct proa_store_block *first = store->blocks;
    if (first && bytes <= first->size - store->used) {
        store->used += bytes;
        return memset(first->memory + store->used - bytes, 0, bytes);
    }

    struct proa_store_block *block = malloc(sizeof *block);
    if (!block) return NULL;
    size_t usual =
        first ? (size_t)proa_min(2 * (int64_t)first->size, LARGEST_BLOCK) : SMALLEST_BLOCK;
    bool is_own = first && bytes > LARGEST_BLOCK / 4; /* the first block keeps its room */
    block->size = is_own || bytes > usual ? bytes : usual;
    if (!proa_budget_take(store->budget, block->size) ||
        !(block->memory = store->host->driver.allocate(store->host->context, block->size))) {
        free(block);
        return NULL;
    }
    struct proa_store_block **link = is_own ? &first->next : &store->blocks;
    block->next = *link;
    *link = block;
    if (!is_own) store->used = bytes;
    return memset(block->memory, 0, bytes);
}

void *proa_store_stage(proa_store *store, size_t bytes) {
    if (bytes > SIZE_MAX / 4 - store->weights_size) return NULL;
    bytes = (size_t)proa_round_up((int64_t)bytes + !bytes, PROA_CACHE_LINE);
    if (!proa_budget_take(store->budget, bytes)) return NULL;
    size_t end = store->weights_size + bytes;
    if (end > store->staged_room) {
        char *larger = realloc(store->staged, end + end / 2);
        if (!larger) return NULL;
        store->staged = larger;
        store->staged_room = end + end / 2;
    }
    store->last_staged = store->weights_size;
    store->weights_size = end;
    return memset(store->staged + store->last_staged, 0, bytes);
}

proa_code proa_store_upload(proa_store *store, proa_error *error) {
    if (!store->staged) return PROA_OK;
    void *weights;
    PROA_TRY(proa_device_allocate(store->device, store->weights_size, &weights, error));
    store->weights = weights;
    PROA_TRY(proa_device_copy(store->device, PROA_TO_DEVICE, weights, store->staged,
                              store->weights_size, error));
    free(store->staged);
    store->staged = NULL;
    return PROA_OK;
}

void proa_store_free(proa_store *store) {
    for (const proa_cleanup *c = store->cleanups; c; c = c->next) c->undo(c->state);
    free(store->staged);
    proa_device_release(store->device, store->weights, store->weights_size);
    while (store->blocks) {
        struct proa_store_block *block = store->blocks;
        store->blocks = block->next;
        proa_device_release(store->host, block->memory, block->size);
        free(block);
    }
}
