/* Small graphs that try each op. Their sizes straddle the edges of vectors, tiles and blocks. */
#ifndef PROA_CHECK_CASES_H
#define PROA_CHECK_CASES_H

#include "graph/graph.h"

enum { PROA_MOST_CASE_INPUTS = 64 };

/* A case's graph, with the inputs for one run. */
typedef struct proa_specimen {
    proa_graph *graph;
    proa_heap heap; /* holds the inputs' data */
    proa_dtype dtype;
    bool has_static_shapes, has_raw_bits;
    uint64_t seed;
    proa_tensor inputs[PROA_MOST_CASE_INPUTS];
} proa_specimen;

typedef struct proa_case {
    const char *name;
    void (*build)(proa_specimen *specimen);
    proa_dtypes dtypes;
    bool only_moves; /* any bits at all must come through */
} proa_case;

extern const proa_case proa_cases[]; /* a NULL name ends the list */

#endif
