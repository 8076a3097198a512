/* Jansson has one allocator for the process. This one passes every call on to the one before it,
 * except while its own thread parses or frees a tree. Then it serves the tree's heap, and so can
 * jump out of the parser with nothing lost. Jansson keeps its address for good, so a library that
 * holds this file is linked with -z nodelete. */
#include "base/json_tree.h"

#include <setjmp.h>

typedef struct parse {
    proa_heap *heap;
    jmp_buf escape;
} parse;

static _Thread_local parse *current;
static json_malloc_t others_malloc;
static json_free_t others_free;

static void *allocate(size_t size) {
    if (!current) return others_malloc(size);
    void *memory = proa_heap_alloc(current->heap, 1, size);
    if (!memory || proa_is_late(current->heap->budget)) longjmp(current->escape, 1);
    return memory;
}

static void release(void *memory) {
    if (!current) others_free(memory);
}

/* This early, so that a program which sets its own allocator has the last word. */
__attribute__((constructor)) static void take_over_allocation(void) {
    json_get_alloc_funcs(&others_malloc, &others_free);
    json_set_alloc_funcs(allocate, release);
}

proa_code proa_json_parse(proa_json_tree *tree, const void *text, size_t size, size_t flags,
                          proa_error *error) {
    parse p = {&tree->heap};
    if (setjmp(p.escape)) {
        current = NULL;
        proa_json_tree_free(tree);
        const proa_budget *budget = tree->heap.budget;
        return proa_is_late(budget) ? proa_fail_late(budget, error) : proa_fail_memory(error);
    }
    current = &p;
    tree->root = json_loadb(text, size, flags, &tree->report);
    current = NULL;
    return PROA_OK;
}

/* A program may have put its own allocator in front of this one, or in its place. Either way that
 * must see each block freed. */
void proa_json_tree_free(proa_json_tree *tree) {
    parse p = {&tree->heap};
    current = &p;
    json_decref(tree->root);
    current = NULL;
    tree->root = NULL;
    proa_heap_free(&tree->heap);
}
