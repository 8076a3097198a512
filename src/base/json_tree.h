/* Parsing with Jansson, whose lexer cannot itself survive a failed allocation: it drops a
 * character, and then gives a wrong value, reads past its buffer or aborts. */
#ifndef PROA_BASE_JSON_TREE_H
#define PROA_BASE_JSON_TREE_H

#include "base/error.h"
#include "base/heap.h"

#include <jansson.h>

/* Numbers in the tree may be changed, but no value may be added, removed or kept. */
typedef struct proa_json_tree {
    json_t *root;
    json_error_t report;
    proa_heap heap;
} proa_json_tree;

/* `tree` starts zeroed, but for any budget of its heap. Bad syntax is no failure: it leaves the
 * root NULL, and a report. After a failure there is nothing to free. */
proa_code proa_json_parse(proa_json_tree *tree, const void *text, size_t size, size_t flags,
                          proa_error *error);
void proa_json_tree_free(proa_json_tree *tree);

#endif
