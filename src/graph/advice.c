/* A network that halves an image and doubles it again takes only certain sizes, and fails on the
 * others in some add deep inside it. Its checks are cheap to try, so this looks for sizes that
 * pass. */
#include "graph/advice.h"

#include <inttypes.h>
#include <stdlib.h>

enum { FARTHEST = 64, MOST_WORK = 1 << 21 /* dims and checks evaluated, in all */ };

typedef struct search {
    const proa_graph *graph;
    int64_t *symbols, *values, work;
} search;

static int count_failures(search *s) {
    const proa_graph *graph = s->graph;
    int failures = 0;
    proa_dims_evaluate(&graph->dims, s->symbols, s->values);
    for (int i = 0; i < graph->check_count; i++) {
        const proa_check *c = &graph->checks[i];
        proa_error unread;
        failures += !c->stage &&
                    proa_check_holds(c, s->values[c->a->index], s->values[c->b->index], &unread);
    }
    s->work += graph->dims.count + graph->check_count;
    return failures;
}

/* Moves one size to the nearest at which the fewest checks fail, and returns how many do. */
static int improve(search *s, int64_t *size, int failures) {
    int64_t given = *size, best = given;
    for (int step = 1; step <= 2 * FARTHEST && failures && s->work < MOST_WORK; step++) {
        *size = given + (step % 2 ? (step + 1) / 2 : -step / 2);
        /* A size of 1 is no answer: it passes by being broadcast. */
        int count = *size > 1 ? count_failures(s) : failures;
        if (count < failures) failures = count, best = *size;
    }
    *size = best;
    return failures;
}

static int64_t *size_at(const search *s, int input, int axis) {
    const proa_dim *dim = s->graph->body.inputs[input]->type.dims[axis];
    return dim->kind == PROA_DIM_SYMBOL ? &s->symbols[dim->number] : NULL;
}

static void suggest(search *s, const proa_tensor *inputs, proa_error *error) {
    const proa_region *body = &s->graph->body;
    for (int i = 0; i < body->input_count; i++)
        for (int axis = 0; axis < inputs[i].rank; axis++)
            if (size_at(s, i, axis)) *size_at(s, i, axis) = inputs[i].shape[axis];
    int failures = count_failures(s);
    for (int i = body->input_count; i--;)
        for (int axis = inputs[i].rank; axis--;)
            if (size_at(s, i, axis)) failures = improve(s, size_at(s, i, axis), failures);
    const char *lead = "; it would take";
    for (int i = 0; i < body->input_count && !failures; i++)
        for (int axis = 0; axis < inputs[i].rank; axis++) {
            const int64_t *size = size_at(s, i, axis);
            if (!size || *size == inputs[i].shape[axis]) continue;
            proa_append(error, "%s %" PRId64 " on axis %d of '%s'", lead, *size, axis,
                        body->inputs[i]->name);
            lead = " and";
        }
}

proa_code proa_suggest_sizes(const proa_graph *graph, const proa_tensor *inputs,
                             proa_error *error) {
    size_t symbol_count = (size_t)graph->dims.symbol_count;
    int64_t *numbers = calloc(symbol_count + (size_t)graph->dims.count, sizeof *numbers);
    if (numbers) suggest(&(search){graph, numbers, numbers + symbol_count}, inputs, error);
    free(numbers);
    return error->code;
}
