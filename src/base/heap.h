/* Many small objects that are all freed at once. A zeroed proa_heap is an empty one. */
#ifndef PROA_BASE_HEAP_H
#define PROA_BASE_HEAP_H

#include "base/budget.h"

typedef struct proa_heap {
    struct proa_heap_block *blocks;
    char *next;
    size_t room, bytes;
    proa_budget *budget; /* that it takes its bytes from, or NULL */
} proa_heap;

/* Zeroed memory for `count` items, which may be 0. These return NULL when memory runs out. */
void *proa_heap_alloc(proa_heap *heap, size_t count, size_t size);
char *proa_heap_printf(proa_heap *heap, const char *format, ...) PROA_PRINTF(2, 3);
char *proa_heap_vprintf(proa_heap *heap, const char *format, va_list arguments) PROA_PRINTF(2, 0);
#define PROA_NEW(heap, type, count) ((type *)proa_heap_alloc(heap, count, sizeof(type)))

/* Makes room for one more item in a list that has only ever grown by this call, and returns the
 * list, which may have moved. */
void *proa_heap_grow(proa_heap *heap, void *items, size_t count, size_t size);

void proa_heap_free(proa_heap *heap);

#endif
