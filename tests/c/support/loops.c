#include "support/loops.h"

#include "ops/control.h"
#include "ops/indexing.h"
#include "ops/math.h"

#include <string.h>

enum { WIDTH = 5, MOST_TURNS = 3, DEEPEST = 2 };

/* What blocks hand on: a counter, three matrices of one shape, one that grows, and an array. */
enum { TURN, MATRIX, MATRICES = 3, GROWING = MATRIX + MATRICES, ARRAY, STATE };

typedef struct block {
    net *net;
    rolling how;
    rng rng; /* copied for each build, so that every build makes the same choices */
    int depth;
    int64_t turn, turns; /* `turn` is known only when unrolled */
    proa_value *outside, *weights, *hidden_zero;
    proa_value *const *state; /* of a branch, which has no arguments */
} block;

static void step(proa_graph *graph, const block *b, proa_value **state);

/* A number that the compiler cannot know. */
static proa_value *hidden(const block *b, int64_t number) {
    return proa_with_number(b->net->graph, PROA_ADD, b->hidden_zero, (double)number);
}

static void build_turn(proa_graph *graph, proa_value *const *arguments, proa_value **results,
                       void *user) {
    const block *b = user;
    memcpy(results + 1, arguments, STATE * sizeof(proa_value *));
    step(graph, b, results + 1);
    results[1 + TURN] = proa_with_number(graph, PROA_ADD, arguments[TURN], 1);
    results[0] = proa_binary(graph, PROA_LESS, results[1 + TURN], hidden(b, b->turns));
}

static void add_loop(proa_graph *graph, block b, proa_value **state) {
    proa_value *outer_turn = state[TURN], *results[1 + STATE];
    b.turns = random_int(&b.rng, 0, MOST_TURNS);
    state[TURN] = proa_scalar(graph, PROA_I64, 0);
    if (b.how == ROLLED)
        proa_build_while(graph, proa_binary(graph, PROA_LESS, state[TURN], hidden(&b, b.turns)),
                         build_turn, &b, state, STATE);
    for (b.turn = 0; b.how == UNROLLED && b.turn < b.turns; b.turn++) {
        build_turn(graph, state, results, &b);
        memcpy(state, results + 1, STATE * sizeof(proa_value *));
    }
    state[TURN] = outer_turn;
}

static void build_branch(proa_graph *graph, proa_value *const *arguments, proa_value **results,
                         void *user) {
    (void)arguments;
    const block *b = user;
    memcpy(results, b->state, STATE * sizeof(proa_value *));
    step(graph, b, results);
}

static void add_branch(proa_graph *graph, block first, proa_value **state) {
    proa_value *before[STATE];
    first.state = memcpy(before, state, sizeof before);
    block second = first;
    second.rng.state++;
    proa_value *is_first = first.how == ROLLED
                               ? proa_binary(graph, PROA_EQUAL, state[TURN], hidden(&first, 1))
                               : proa_scalar(graph, PROA_BOOL, first.turn == 1);
    proa_build_if(graph, is_first, build_branch, &first, &second, state, STATE);
}

static proa_value *put_column(proa_graph *graph, proa_value *x, proa_value *turn,
                              proa_value *from) {
    proa_dims *dims = &graph->dims;
    if (graph->error.code) return NULL;
    proa_span spans[] = {{dims->zero, x->type.dims[0], dims->one},
                         {proa_dim_of(graph, turn), dims->one, dims->one}};
    return proa_put_spans(graph, x, spans, proa_slice(graph, from, 1, dims->one, dims->one, 1));
}

static proa_value *append(proa_graph *graph, proa_value *list, proa_value *x) {
    return proa_array_write(graph, list, proa_array_length(graph, list), x);
}

static void step(proa_graph *graph, const block *b, proa_value **state) {
    rng r = b->rng;
    for (int64_t left = random_int(&r, 0, 5); left-- && !graph->error.code;) {
        proa_value **x = &state[MATRIX + random_int(&r, 0, MATRICES - 1)];
        proa_value **y = &state[MATRIX + random_int(&r, 0, MATRICES - 1)], *old = *x;
        block inner = *b;
        inner.depth++;
        inner.rng.state = (uint64_t)random_int(&r, 0, INT32_MAX);
        switch (random_int(&r, 0, b->depth < DEEPEST ? 12 : 9)) {
        case 0: *x = *y, *y = old; break;
        case 1: *x = one_in(&r, 2) ? *y : b->outside; break;
        case 2: *x = proa_binary(graph, PROA_ADD, proa_affine(graph, *x, 0.5, 0), *y); break;
        case 3: *x = proa_unary(graph, PROA_SIGMOID, proa_matmul(graph, *y, b->weights)); break;
        case 4:
            *x = proa_binary(graph, PROA_ADD, *x, proa_matmul(graph, b->outside, b->weights));
            break;
        case 5: *x = proa_flip(graph, *y, 1); break;
        case 6: *x = put_column(graph, *x, state[TURN], *y); break;
        case 7:
            state[GROWING] = proa_concat(graph, (proa_value *[]){*x, state[GROWING]}, 2, 1);
            break;
        case 8:
            state[ARRAY] = append(graph, state[ARRAY], one_in(&r, 2) ? *x : state[GROWING]);
            break;
        case 9:
            state[GROWING] = proa_array_read(graph, state[ARRAY], proa_scalar(graph, PROA_I64, -1));
            break;
        case 10: add_branch(graph, inner, state); break;
        default: add_loop(graph, inner, state); break;
        }
    }
}

static void build(net *n, const void *row, int variant) {
    proa_graph *graph = n->graph;
    proa_type type = net_type(n, SHAPE(1 + variant % 4, WIDTH), 2);
    proa_value *state[STATE];
    block b = {n, *(const rolling *)row, .outside = net_operand(n, type, PLANAR),
               .weights = net_weights(n, SHAPE(WIDTH, WIDTH))};
    b.hidden_zero =
        proa_reshape(graph, proa_cast(graph, net_input(n, SHAPE(1)), PROA_I64), NULL, 0);
    b.hidden_zero = proa_binary(graph, PROA_SUBTRACT, b.hidden_zero, b.hidden_zero);
    state[TURN] = proa_scalar(graph, PROA_I64, 0);
    for (int i = MATRIX; i <= GROWING; i++)
        state[i] = net_operand(n, type, i % 2 ? PLANAR : TRANSPOSED);
    state[ARRAY] = append(graph, proa_array_create(graph), b.outside);
    for (int part = 0; part < 2; part++) {
        b.rng.state = (uint64_t)random_int(&n->rng, 0, INT32_MAX);
        add_loop(graph, b, state);
        net_output(n, state[MATRIX + part]);
        state[MATRIX] = proa_affine(graph, state[MATRIX], 2, 1);
    }
    for (int i = MATRIX; i <= GROWING; i++) net_output(n, state[i]);
    net_output(n, proa_array_join(graph, state[ARRAY], 1, false));
}

recipe random_loops(int seed, rolling how) {
    static const rolling rows[] = {UNROLLED, ROLLED};
    return (recipe){build, &rows[how], seed, .is_dynamic = seed % 2, .has_reals = true};
}
