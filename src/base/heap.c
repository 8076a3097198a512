#include "base/heap.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Under AddressSanitizer each object gets its own block, so that an overrun is caught. */
#ifdef PROA_SANITIZED
enum { BLOCK_SIZE = 1 };
#else
enum { BLOCK_SIZE = 32 << 10 };
#endif

struct proa_heap_block {
    struct proa_heap_block *next;
    _Alignas(max_align_t) char bytes[];
};

void *proa_heap_alloc(proa_heap *heap, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 4) return NULL;
    bytes = (size_t)proa_round_up(proa_max((int64_t)bytes, 1), _Alignof(max_align_t));
    if (bytes > heap->room) {
        bool own_block = bytes > BLOCK_SIZE / 4;
        size_t block_size = sizeof(struct proa_heap_block) + (own_block ? bytes : BLOCK_SIZE);
        if (!proa_budget_take(heap->budget, block_size)) return NULL;
        heap->bytes += block_size;
        struct proa_heap_block *block = calloc(1, block_size);
        if (!block) return NULL;
        block->next = heap->blocks;
        heap->blocks = block;
        if (own_block) return block->bytes;
        heap->next = block->bytes;
        heap->room = BLOCK_SIZE;
    }
    heap->next += bytes;
    heap->room -= bytes;
    return heap->next - bytes;
}

char *proa_heap_vprintf(proa_heap *heap, const char *format, va_list arguments) {
    va_list copy;
    va_copy(copy, arguments);
    int length = vsnprintf(NULL, 0, format, copy);
    va_end(copy);
    char *text = length < 0 ? NULL : PROA_NEW(heap, char, (size_t)length + 1);
    if (text) vsnprintf(text, (size_t)length + 1, format, arguments);
    return text;
}

char *proa_heap_printf(proa_heap *heap, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = proa_heap_vprintf(heap, format, arguments);
    va_end(arguments);
    return text;
}

void *proa_heap_grow(proa_heap *heap, void *items, size_t count, size_t size) {
    if (count & (count - 1)) return items; /* capacities are the powers of two */
    void *larger = proa_heap_alloc(heap, count ? 2 * count : 1, size);
    if (larger && count) memcpy(larger, items, count * size);
    return larger;
}

void proa_heap_free(proa_heap *heap) {
    while (heap->blocks) {
        struct proa_heap_block *block = heap->blocks;
        heap->blocks = block->next;
        free(block);
    }
    proa_budget_give_back(heap->budget, heap->bytes);
    *heap = (proa_heap){.budget = heap->budget};
}
