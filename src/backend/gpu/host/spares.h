/* Blocks of device memory that were released, and are kept for the next allocation: freeing one
 * waits for the whole device. A zeroed proa_spares is an empty one. Threads may share it. */
#ifndef PROA_BACKEND_GPU_HOST_SPARES_H
#define PROA_BACKEND_GPU_HOST_SPARES_H

#include "base/common.h"

enum { PROA_MOST_SPARES = 64 };

typedef struct proa_spares {
    struct proa_spare {
        void *memory;
        size_t size;
    } blocks[PROA_MOST_SPARES]; /* the oldest first */
    int count;
    size_t total;
} proa_spares;

/* The size of the block to allocate for so many bytes, so that near sizes can share blocks. */
size_t proa_spare_size(size_t bytes);

/* NULL if there is no such block. */
void *proa_spares_take(proa_spares *spares, size_t size);
void *proa_spares_take_oldest(proa_spares *spares);

/* Returns false if there is no room. The caller may make some, if the size is not too large. */
bool proa_spares_keep(proa_spares *spares, void *memory, size_t size);
bool proa_is_too_large_to_keep(size_t size);

#endif
