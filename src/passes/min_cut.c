/* By Dinic's maximum flow, with no recursion, since a path may be as long as the model. */
#include "passes/min_cut.h"

#include <string.h>

/* Edges come in pairs: the reverse of edge e is e ^ 1. */
typedef struct proa_edge {
    int to, next;
    int64_t room;
} edge;

static void add_half(proa_network *network, int to, int64_t room) {
    edge *edges =
        proa_heap_grow(&network->heap, network->edges, (size_t)network->edge_count, sizeof *edges);
    if (edges) (network->edges = edges)[network->edge_count++] = (edge){to, .room = room};
    network->has_failed |= !edges;
}

void proa_add_edge(proa_network *network, int from, int to, int64_t cost) {
    add_half(network, to, cost);
    add_half(network, from, 0);
}

typedef struct flow {
    edge *edges;
    size_t count;
    int *first, *untried; /* of each vertex's edges; -1 ends a list */
    int *distance;        /* to the sink along edges with room, or -1 */
    int *work;            /* a queue of vertices, or a path of edges */
} flow;

static bool measure_distances(flow *f) {
    memset(f->distance, -1, f->count * sizeof(int));
    f->distance[f->work[0] = PROA_SINK] = 0;
    for (int head = 0, tail = 1; head < tail; head++)
        for (int e = f->first[f->work[head]]; e >= 0; e = f->edges[e].next) {
            int from = f->edges[e].to;
            if (!f->edges[e ^ 1].room || f->distance[from] >= 0) continue;
            f->distance[from] = f->distance[f->work[head]] + 1;
            f->work[tail++] = from;
        }
    return f->distance[PROA_SOURCE] >= 0;
}

static void fill_path(flow *f, int length) {
    int64_t room = INT64_MAX;
    for (int i = 0; i < length; i++) room = proa_min(room, f->edges[f->work[i]].room);
    for (int i = 0; i < length; i++) {
        f->edges[f->work[i]].room -= room;
        f->edges[f->work[i] ^ 1].room += room;
    }
}

static void fill_shortest_paths(flow *f) {
    memcpy(f->untried, f->first, f->count * sizeof(int));
    for (int length = 0;;) {
        int at = length ? f->edges[f->work[length - 1]].to : PROA_SOURCE, e = f->untried[at];
        if (at == PROA_SINK) {
            fill_path(f, length);
            length = 0;
        } else if (e < 0) {
            if (!length--) return;
            f->distance[at] = -2; /* a dead end */
        } else if (f->edges[e].room && f->distance[f->edges[e].to] == f->distance[at] - 1) {
            f->work[length++] = e;
        } else {
            f->untried[at] = f->edges[e].next;
        }
    }
}

const bool *proa_min_cut(proa_network *network) {
    size_t count = (size_t)network->vertex_count;
    int *lists = PROA_NEW(&network->heap, int, 4 * count);
    bool *is_with_sink = PROA_NEW(&network->heap, bool, count);
    if (!lists || !is_with_sink || network->has_failed) return NULL;
    flow f = {network->edges, count, lists, lists + count, lists + 2 * count, lists + 3 * count};
    memset(f.first, -1, count * sizeof(int));
    for (int e = 0; e < network->edge_count; e++) {
        int from = f.edges[e ^ 1].to;
        f.edges[e].next = f.first[from];
        f.first[from] = e;
    }
    while (measure_distances(&f)) fill_shortest_paths(&f);
    for (size_t v = 0; v < count; v++) is_with_sink[v] = f.distance[v] >= 0;
    return is_with_sink;
}
