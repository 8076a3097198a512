#include "device/device.h"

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
    if (!(block->memory = store->device->allocate(block->size))) {
        free(block);
        return NULL;
    }
    struct proa_store_block **link = is_own ? &first->next : &store->blocks;
    block->next = *link;
    *link = block;
    if (!is_own) store->used = bytes;
    return memset(block->memory, 0, bytes);
}

void proa_store_free(proa_store *store) {
    while (store->blocks) {
        struct proa_store_block *block = store->blocks;
        store->blocks = block->next;
        store->device->release(block->memory, block->size);
        free(block);
    }
}

const proa_kernel *proa_select_kernel(const proa_node *node) {
    static const proa_kernel reference = {
        .priority = -1, .name = "reference", .run = proa_run_reference};
    const proa_type *result = &node->results[0]->type;
    const proa_kernel *best = &reference;
    for (const proa_kernel *const *row = result->place->kernels; *row; row++) {
        const proa_kernel *kernel = *row;
        if (kernel->op == node->op && kernel->priority > best->priority &&
            (kernel->layout == PROA_LAYOUT_ANY || kernel->layout == result->layout) &&
            (kernel->dtype == PROA_DTYPE_COUNT || kernel->dtype == result->dtype) &&
            (!kernel->accepts || kernel->accepts(node)))
            best = kernel;
    }
    return best;
}
