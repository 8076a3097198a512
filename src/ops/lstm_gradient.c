/* The gradient of an LSTM layer. Its states are known, so the gates of all steps are worked out at
 * once. That leaves two light loops: one recalls the memories, and the other goes back in time. */
#include "ops/control.h"
#include "ops/formulas.h"
#include "ops/gradients.h"
#include "ops/indexing.h"
#include "ops/layers.h"

/* What the loops carry. The record has a row for each step. */
enum { TURN, RECORD, MEMORY, STATE, CARRIED };

/* Each is [time, batch, ...]. Past a sequence's end, the gates keep its memory and add nothing. */
typedef struct lstm {
    const proa_node *node;
    proa_value *outer, *steps;
    proa_value *is_live; /* 1 or 0 */
    proa_value *kept, *added;
    proa_value *to_memory; /* the slope of the state by the memory */
    /* The slopes of the memory by the first three gates' sums, and of the state by the last. */
    proa_value *to_sums;
} lstm;

static proa_value *times_plus(proa_graph *graph, proa_value *x, proa_value *y, proa_value *z) {
    return plus(graph, times(graph, x, y), z);
}

/* x (1 - y) */
static proa_value *times_rest(proa_graph *graph, proa_value *x, proa_value *y) {
    return times(graph, x, proa_affine(graph, y, -1, 1));
}

/* ---- The loops ---- */

/* Counts the turn, and gives its time. */
static proa_value *take_turn(proa_graph *graph, const lstm *l, bool goes_back, proa_value *turn,
                             proa_value **results) {
    proa_value *next = results[1 + TURN] = proa_affine(graph, turn, 1, 1);
    results[0] = proa_binary(graph, PROA_LESS, next, l->steps);
    bool descends = goes_back != (l->node->attrs.recur.reverse != 0);
    return descends ? minus(graph, l->steps, next) : turn;
}

static void recall(proa_graph *graph, proa_value *const *given, proa_value **results, void *user) {
    const lstm *l = user;
    proa_value *t = take_turn(graph, l, false, given[TURN], results), **next = results + 1;
    next[RECORD] = proa_scatter(graph, given[RECORD], t, given[MEMORY], 0, PROA_UPDATE_SET);
    next[MEMORY] = times_plus(graph, given[MEMORY], proa_gather(graph, l->kept, t, 0),
                              proa_gather(graph, l->added, t, 0));
}

/* It carries the gradients by the memory and the state, and records those by the gates' sums. */
static void go_back(proa_graph *graph, proa_value *const *given, proa_value **results, void *user) {
    const lstm *l = user;
    proa_value *t = take_turn(graph, l, true, given[TURN], results), **next = results + 1;
    proa_value *is_live = proa_gather(graph, l->is_live, t, 0);
    proa_value *state =
        times_plus(graph, proa_gather(graph, l->outer, t, 0), is_live, given[STATE]);
    proa_value *memory =
        times_plus(graph, state, proa_gather(graph, l->to_memory, t, 0), given[MEMORY]);
    proa_value *sums =
        times(graph, proa_concat(graph, (proa_value *[]){memory, memory, memory, state}, 4, 1),
              proa_gather(graph, l->to_sums, t, 0));
    next[RECORD] = proa_scatter(graph, given[RECORD], t, sums, 0, PROA_UPDATE_SET);
    next[MEMORY] = times(graph, memory, proa_gather(graph, l->kept, t, 0));
    proa_value *earlier = proa_matmul(graph, sums, l->node->operands[PROA_RECUR_WEIGHTS]);
    next[STATE] = plus(graph, earlier, times_rest(graph, state, is_live));
    for (int i = MEMORY; i < CARRIED; i++) /* so that the loop sees that no size changes */
        next[i] = proa_reshape(graph, next[i], given[i]->type.dims, 2);
}

static void run_loop(proa_graph *graph, lstm *l, proa_block_builder *turn, proa_value **carried,
                     int count) {
    carried[TURN] = proa_zero(graph, PROA_I64);
    proa_build_while(graph, proa_binary(graph, PROA_LESS, carried[TURN], l->steps), turn, l,
                     carried, count);
}

/* ---- All steps at once ---- */

/* Whether each sequence goes on `later` steps after each time. */
static proa_value *lasts(proa_graph *graph, const proa_node *node, int later) {
    proa_value *lengths = proa_cast(graph, node->operands[PROA_RECUR_LENGTHS], PROA_I64);
    proa_value *time = proa_iota_along(graph, node->operands[0]->type.dims[0], 0, 3);
    return proa_binary(graph, PROA_LESS, proa_affine(graph, time, 1, later),
                       proa_insert_axis(graph, lengths, 1));
}

/* The state that each step starts from. */
static proa_value *states_before(proa_graph *graph, const proa_node *node) {
    proa_dim *time = node->operands[0]->type.dims[0];
    proa_value *first = proa_insert_axis(graph, node->operands[PROA_RECUR_STATE], 0);
    proa_value *all = node->results[0];
    if (node->attrs.recur.reverse)
        return proa_select(graph, lasts(graph, node, 1),
                           proa_slice(graph, all, 0, graph->dims.one, time, 1), first);
    return proa_slice(graph, proa_concat(graph, (proa_value *[]){first, all}, 2, 0), 0,
                      graph->dims.zero, time, 1);
}

static void find_gates(proa_graph *graph, const proa_node *node, proa_value *gates[4]) {
    proa_value *const *x = node->operands;
    proa_value *factors[] = {states_before(graph, node),
                             proa_swap_last_axes(graph, x[PROA_RECUR_WEIGHTS]), x[PROA_RECUR_BIAS]};
    proa_value *sums =
        plus(graph, x[PROA_RECUR_INPUTS], proa_build(graph, &proa_op_matmul, factors, 3, NULL));
    proa_dim *hidden = node->results[0]->type.dims[2];
    for (int i = 0; i < 4; i++)
        gates[i] = proa_unary(
            graph, i == 2 ? PROA_TANH : PROA_SIGMOID,
            proa_slice(graph, sums, 2, proa_dim_linear(&graph->dims, hidden, i, 0), hidden, 1));
}

static void find_slopes(proa_graph *graph, lstm *l) {
    const proa_type *type = &l->node->results[0]->type;
    proa_dim *steps[] = {l->node->operands[0]->type.dims[0], type->dims[1], type->dims[2]};
    proa_value *gates[4], *is_live = lasts(graph, l->node, 0);
    find_gates(graph, l->node, gates);
    l->is_live = proa_cast(graph, is_live, type->dtype);
    proa_value *input = times(graph, gates[0], l->is_live), *cell = gates[2];
    proa_value *output = times(graph, gates[3], l->is_live);
    l->kept = proa_select(graph, is_live, gates[1], proa_scalar(graph, type->dtype, 1));
    l->added = times(graph, input, cell);

    proa_value *carried[] = {[RECORD] = proa_zeros(graph, type->dtype, steps, 3),
                             [MEMORY] = l->node->operands[PROA_RECUR_MEMORY]};
    run_loop(graph, l, recall, carried, PROA_COUNT(carried));
    proa_value *retained = times(graph, carried[RECORD], l->kept);
    proa_value *shown = proa_unary(graph, PROA_TANH, plus(graph, retained, l->added));
    l->to_memory = times_rest(graph, output, times(graph, shown, shown));
    proa_value *slopes[] = {times_rest(graph, l->added, input),
                            times_rest(graph, retained, l->kept),
                            times_rest(graph, input, times(graph, cell, cell)),
                            times_rest(graph, times(graph, shown, output), output)};
    l->to_sums = proa_concat(graph, slopes, 4, 2);
}

/* Loops are never merged, so this finds the one that was built for another operand. */
static proa_value *const *earlier_results(const proa_graph *graph, const proa_value *outer) {
    for (const proa_node *node = graph->region->last; node && node != outer->producer;
         node = node->previous)
        for (int i = 0; node->op == &proa_op_while && i < node->operand_count; i++)
            if (node->operands[i] == outer) return node->results;
    return NULL;
}

static void go_through_time(proa_graph *graph, const proa_node *node, proa_value *outer,
                            proa_value *carried[CARRIED]) {
    proa_dim *time = node->operands[0]->type.dims[0];
    lstm l = {node, outer,
              proa_reshape(graph, proa_dims_vector(graph, PROA_I64, &time, 1), NULL, 0)};
    find_slopes(graph, &l);
    carried[RECORD] = proa_zeros_like(graph, node->operands[PROA_RECUR_INPUTS]);
    carried[STATE] = proa_gather(graph, outer, proa_scalar(graph, PROA_I64, -2), 0);
    carried[MEMORY] = proa_gather(graph, outer, proa_scalar(graph, PROA_I64, -1), 0);
    run_loop(graph, &l, go_back, carried, CARRIED);
}

proa_value *proa_grad_recur(proa_graph *graph, const proa_node *node, int index,
                            proa_value *outer) {
    if (node->attrs.recur.cell != PROA_CELL_LSTM || node->operand_count > PROA_RECUR_PEEPHOLES)
        return proa_refuse_gradient(graph, "a plain RNN, a GRU or an LSTM with peepholes");
    proa_value *carried[CARRIED], *const *found = earlier_results(graph, outer);
    if (!found) go_through_time(graph, node, outer, carried), found = carried;
    if (graph->error.code) return NULL;
    switch (index) {
    case PROA_RECUR_INPUTS: return found[RECORD];
    case PROA_RECUR_STATE: return found[STATE];
    case PROA_RECUR_MEMORY: return found[MEMORY];
    case PROA_RECUR_BIAS:
        return proa_reduce(graph, found[RECORD], 1 << 0 | 1 << 1, PROA_REDUCE_SUM);
    default:
        return proa_einsum(graph, "tbg,tbh->gh",
                           (proa_value *[]){found[RECORD], states_before(graph, node)}, 2);
    }
}
