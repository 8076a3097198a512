#include "import/cinn/layouts.h"

#include <string.h>

enum { TO_SMALL = 'a' - 'A' };

typedef struct layout {
    char letters[PROA_MAX_RANK + 1];
    proa_dim *sizes[PROA_MAX_RANK]; /* NULL unless it is stated */
    int rank;
} layout;

static bool is_capital(char letter) {
    return letter >= 'A' && letter <= 'Z';
}

/* -1 if the layout lacks it. */
static int axis_of(const layout *l, int letter) {
    const char *found = strchr(l->letters, letter);
    return found ? (int)(found - l->letters) : -1;
}

static bool parse(proa_call *call, const char *text, layout *l) {
    *l = (layout){.rank = 0};
    for (const char *at = text; *at; at++) {
        const char *start = at;
        int64_t size = 0;
        for (; *at >= '0' && *at <= '9' && size < PROA_MAX_DIM; at++) size = size * 10 + *at - '0';
        bool is_block = *at >= 'a' && *at <= 'z' && strchr(text, *at - TO_SMALL);
        bool is_sound = at == start ? is_block || is_capital(*at) : is_block && size;
        if (!is_sound || axis_of(l, *at) >= 0 || l->rank == PROA_MAX_RANK)
            return PROA_INVALID(call, "'%s' is not a layout", text);
        l->sizes[l->rank] = size ? proa_dim_constant(call->dims, size) : NULL;
        l->letters[l->rank++] = *at;
    }
    return true;
}

/* Whether each axis of one is an axis of the other. */
static bool is_within(const layout *a, const layout *b) {
    for (const char *letter = a->letters; *letter; letter++)
        if (is_capital(*letter) && axis_of(b, *letter) < 0) return false;
    return true;
}

/* Puts each block back in its axis. The axes keep their order. */
static proa_value *join_blocks(proa_graph *graph, proa_value *x, const layout *from) {
    int64_t order[PROA_MAX_RANK];
    proa_dim *const *dims = x->type.dims, *joined[PROA_MAX_RANK];
    int placed = 0, rank = 0;
    for (int axis = 0; axis < from->rank; axis++) {
        if (from->sizes[axis])
            proa_require(graph, dims[axis], PROA_EQUAL, from->sizes[axis],
                         "a block has the wrong size");
        if (!is_capital(from->letters[axis])) continue;
        int block = axis_of(from, from->letters[axis] + TO_SMALL);
        order[placed++] = axis;
        if (block >= 0) order[placed++] = block;
        joined[rank++] =
            block < 0 ? dims[axis] : proa_dim_mul(&graph->dims, dims[axis], dims[block]);
    }
    return proa_reshape(graph, proa_transpose(graph, x, order), joined, rank);
}

/* x has the axes of `from`, with no blocks. */
static proa_value *split_blocks(proa_graph *graph, proa_value *x, const layout *from,
                                const layout *to) {
    int64_t order[PROA_MAX_RANK];
    proa_dim *const *whole = x->type.dims, *split[PROA_MAX_RANK];
    int rank = 0;
    for (const char *letter = from->letters; *letter; letter++) {
        if (!is_capital(*letter)) continue;
        int block = axis_of(to, *letter + TO_SMALL);
        proa_dim *size = block < 0 ? graph->dims.one : to->sizes[block];
        proa_dim *count = proa_dim_div(&graph->dims, *whole, size);
        proa_require(graph, *whole++, PROA_EQUAL, proa_dim_mul(&graph->dims, count, size),
                     "an axis is not a whole number of blocks");
        order[axis_of(to, *letter)] = rank;
        split[rank++] = count;
        if (block < 0) continue;
        order[block] = rank;
        split[rank++] = size;
    }
    return proa_transpose(graph, proa_reshape(graph, x, split, rank), order);
}

proa_value *proa_relayout(proa_call *call, proa_value *x, const char *from, const char *to,
                          proa_dim *block) {
    layout before, after;
    if (proa_call_failed(call) || !parse(call, from, &before) || !parse(call, to, &after))
        return NULL;
    if (x->type.rank != before.rank)
        return PROA_INVALID(call, "a tensor in %s has rank %d, not %d", from, before.rank,
                            x->type.rank);
    if (!is_within(&before, &after) || !is_within(&after, &before))
        return PROA_INVALID(call, "%s and %s have different axes", from, to);
    for (int axis = 0; axis < after.rank; axis++) {
        if (!after.sizes[axis]) after.sizes[axis] = block;
        if (!after.sizes[axis] && !is_capital(after.letters[axis]))
            return PROA_INVALID(call, "a block of %s has no size", to);
    }
    x = join_blocks(call->graph, x, &before);
    return x ? split_blocks(call->graph, x, &before, &after) : NULL;
}
