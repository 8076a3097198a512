/* Gives the collectives on named streams work to overlap with. Each is lifted, with the light work
 * that only feeds it, to where its operand is ready, and what reads its result sinks below all that
 * does not. The collectives keep their order, and nothing leaves its stage. */
#include "passes/passes.h"
#include "passes/place.h"

#include <stdlib.h>

/* Nodes are sorted by these, in this order. */
typedef struct position {
    int stretch; /* of nodes between two that start stages */
    int depth;   /* the most collectives that it comes after on any one path */
    int slot;    /* its own index, or if it is lifted that of the last node that it needs */
    int index;
    proa_node *node;
    bool is_lifted;
} position;

static int by_position(const void *left, const void *right) {
    const position *a = left, *b = right;
    if (a->stretch != b->stretch) return a->stretch - b->stretch;
    if (a->depth != b->depth) return a->depth - b->depth;
    return a->slot != b->slot ? a->slot - b->slot : a->index - b->index;
}

/* `makers` gives the position of each value's producer. */
static void choose_lifted(position *positions, int count, position *const *makers) {
    for (position *p = positions + count; p-- > positions;) {
        p->is_lifted |= p->node->op->is_collective;
        for (int i = 0; p->is_lifted && i < p->node->operand_count; i++) {
            const proa_value *x = p->node->operands[i];
            if (makers[x->id] && x->uses == 1 && !x->producer->next_stage &&
                x->producer->result_count == 1 && proa_is_light(x->producer))
                makers[x->id]->is_lifted = true;
        }
    }
}

static void follow(position *p, const position *earlier, bool waits) {
    if (!earlier || earlier->stretch != p->stretch) return;
    p->depth = (int)proa_max(p->depth, earlier->depth + waits);
    p->slot = (int)proa_max(p->slot, earlier->slot);
}

static void find_positions(position *positions, int count, position *const *makers) {
    const position *last_collective = NULL;
    for (position *p = positions; p < positions + count; p++) {
        p->slot = p->is_lifted ? 0 : p->index;
        for (int i = 0; i < p->node->operand_count; i++) {
            const position *maker = makers[p->node->operands[i]->id];
            follow(p, maker, maker && maker->node->op->is_collective);
        }
        if (!p->node->op->is_collective) continue;
        follow(p, last_collective, false);
        last_collective = p;
    }
}

static void reorder(proa_graph *graph, position *positions, position **makers) {
    int count = 0, stretch = 0;
    PROA_EACH_NODE (node, graph->region) {
        stretch += node->next_stage != 0;
        positions[count] = (position){stretch, .index = count, .node = node};
        stretch += node->next_stage != 0;
        for (int i = 0; i < node->result_count; i++)
            makers[node->results[i]->id] = &positions[count];
        count++;
    }
    choose_lifted(positions, count, makers);
    find_positions(positions, count, makers);
    qsort(positions, (size_t)count, sizeof *positions, by_position);
    graph->region->first = graph->region->last = NULL;
    for (int i = 0; i < count; i++) proa_link_node(graph, positions[i].node);
}

void proa_overlap(proa_graph *graph) {
    bool is_wanted = false;
    PROA_EACH_NODE (node, graph->region)
        is_wanted |= node->op->is_collective && node->stream && node->attrs.exchange.ranks > 1;
    if (!is_wanted) return;
    position *positions = calloc((size_t)graph->value_count, sizeof *positions);
    position **makers = calloc((size_t)graph->value_count, sizeof(position *));
    if (positions && makers)
        reorder(graph, positions, makers);
    else
        proa_graph_fail_memory(graph);
    free(positions);
    free(makers);
}
