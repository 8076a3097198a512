/* Merges nodes that apply the same op to the same operands. */
#include "passes/passes.h"

#include <stdlib.h>
#include <string.h>

/* Open addressing, never over half full. */
typedef struct node_set {
    const proa_node **slots;
    size_t mask;
} node_set;

typedef struct span {
    const void *data;
    size_t size;
} span;

enum { MOST_SPANS = 16 };

/* The bytes that say what a node computes. */
static int describe(const proa_node *node, span spans[MOST_SPANS]) {
    int count = 0;
    spans[count++] = (span){&node->op, sizeof(proa_op *)};
    spans[count++] = (span){node->operands, (size_t)node->operand_count * sizeof(proa_value *)};
    for (const proa_attr_field *field = node->op->attrs; field && field->name; field++) {
        int length;
        const void *items = proa_attr_items(node, field, &length);
        spans[count++] = (span){items, (size_t)length * sizeof(int64_t)};
    }
    const proa_instruction *sole = proa_sole_instruction(node);
    if (sole) {
        _Static_assert(sizeof *sole == 6 * sizeof(int) + 2 * sizeof(double), "it has no padding");
        spans[count++] = (span){sole, sizeof *sole};
    } else {
        spans[count++] = (span){&node->chain, sizeof(proa_chain *)};
    }
    return count;
}

static bool matches(const proa_node *node, const span *wanted, int count) {
    span spans[MOST_SPANS];
    if (describe(node, spans) != count) return false;
    for (int i = 0; i < count; i++)
        if (spans[i].size != wanted[i].size ||
            memcmp(spans[i].data, wanted[i].data, spans[i].size) != 0)
            return false;
    return true;
}

static proa_value *find_twin(proa_graph *graph, proa_node *node, void *state) {
    (void)graph;
    node_set *set = state;
    span spans[MOST_SPANS];
    int count = describe(node, spans);
    uint64_t hash = 0;
    for (const span *s = spans; s < spans + count; s++)
        for (size_t i = 0; i < s->size; i++)
            hash = (hash + ((const uint8_t *)s->data)[i]) * 0x9E3779B97F4A7C15U;
    size_t slot = hash >> 32;
    for (; set->slots[slot &= set->mask]; slot++)
        if (matches(set->slots[slot], spans, count)) return set->slots[slot]->results[0];
    set->slots[slot] = node;
    return NULL;
}

void proa_merge_common_subexpressions(proa_graph *graph) {
    size_t size = 2, count = 0;
    PROA_EACH_NODE (node, graph->region) count++;
    while (size < 2 * count) size *= 2;
    node_set set = {calloc(size, sizeof(proa_node *)), size - 1};
    if (set.slots)
        proa_rewrite(graph, find_twin, &set);
    else
        proa_graph_fail_memory(graph);
    free(set.slots);
}
