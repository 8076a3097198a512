/* Where proa keeps what it can fetch or make again. */
#ifndef PROA_BASE_CACHE_H
#define PROA_BASE_CACHE_H

#include "base/heap.h"

#include <stdlib.h>

/* The path of `name` in the cache. NULL if the environment names no folder, or memory runs out. */
static inline const char *proa_cache_path(proa_heap *heap, const char *name) {
    static const struct {
        const char *variable, *below;
    } places[] = {{"PROA_CACHE", ""}, {"XDG_CACHE_HOME", "/proa"}, {"HOME", "/.cache/proa"}};
    for (int i = 0; i < PROA_COUNT(places); i++) {
        const char *root = getenv(places[i].variable);
        if (root && *root) return proa_heap_printf(heap, "%s%s/%s", root, places[i].below, name);
    }
    return NULL;
}

#endif
