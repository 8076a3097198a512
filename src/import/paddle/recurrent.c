/* Paddle's recurrent layers, and the backtrace of a beam search. */
#include "import/paddle/rules.h"
#include "ops/control.h"
#include "ops/layers.h"

/* Joins a tensor from each layer and direction along a new first axis. */
static proa_value *stacked(proa_call *call, proa_value **parts, int count) {
    for (int i = 0; i < count; i++) parts[i] = proa_insert_axis(call->graph, parts[i], 0);
    return proa_concat(call->graph, parts, count, 0);
}

/* The list has the two matrices of each layer and direction, and then their two biases. */
proa_value *proa_pd_rnn(proa_call *call) {
    static const char *const modes[] = {"RNN_TANH", "RNN_RELU", "GRU", "LSTM", NULL};
    enum { TANH, RELU, GRU, LSTM };
    proa_graph *graph = call->graph;
    int mode = proa_arg_choice(call, "mode", modes);
    int directions = proa_arg_int(call, "is_bidirec", 0) ? 2 : 1;
    int64_t layers = proa_arg_int(call, "num_layers", 1);
    proa_list weights = proa_arg_tensors(call, "weights"),
              starts = proa_arg_tensors(call, "states");
    int count = weights.count / 4;
    if (!proa_arg_int(call, "is_test", 0) && proa_arg_real(call, "dropout_prob", 0) != 0 &&
        layers > 1)
        return proa_pd_refuse_training(call);
    if (!count || weights.count % (4 * directions) || count / directions != layers ||
        starts.count != 1 + (mode == LSTM))
        return PROA_INVALID(call, "it has the wrong number of weights or states");
    proa_value **states = proa_call_values(call, 2 * (size_t)count);
    proa_value **ends = proa_call_results(call, starts.count), *x = call->x, *steps[2];
    if (!states || !ends) return NULL;

    proa_value **memories = states + count, **matrices = weights.items;
    proa_value **biases = matrices + weights.count / 2;
    for (int i = 0; i < count; i++, matrices += 2, biases += 2) {
        proa_recurrence how = {
            .cell = mode == LSTM  ? PROA_CELL_LSTM
                    : mode == GRU ? PROA_CELL_GRU
                                  : PROA_CELL_PLAIN,
            .reverse = i % directions,
            .uses_relu = mode == RELU,
            .input_weights = matrices[0],
            .state_weights = matrices[1],
            .input_bias = biases[0],
            .state_bias = biases[1],
            .state = item_of(call, starts.items[0], 0, i),
            .memory = mode == LSTM ? item_of(call, starts.items[1], 0, i) : NULL,
            .lengths = proa_arg_optional_tensor(call, "lengths"),
        };
        proa_recurred result = proa_recur(graph, x, &how);
        steps[i % directions] = result.steps, states[i] = result.state, memories[i] = result.memory;
        if ((i + 1) % directions == 0) x = proa_concat(graph, steps, directions, 2);
    }
    ends[0] = stacked(call, states, count);
    if (mode == LSTM) ends[1] = stacked(call, memories, count);
    call->results_index = 2;
    return x;
}

enum { STEP, BEAMS, PATHS, CARRIED };

/* Follows each beam back by one step. */
static void trace_back(proa_graph *graph, proa_value *const *carried, proa_value **results,
                       void *user) {
    proa_call *call = user;
    proa_value **next = results + 1,
               *step = next[STEP] = with(call, PROA_SUBTRACT, carried[STEP], 1);
    proa_value *ids = proa_gather(graph, call->x, step, 0);
    proa_value *parents = proa_gather(graph, proa_arg_tensor(call, "parents"), step, 0);
    ids = proa_gather_elements(graph, ids, carried[BEAMS], 1);
    next[PATHS] = proa_scatter(graph, carried[PATHS], step, ids, 0, PROA_UPDATE_SET);
    next[BEAMS] = cast(call, proa_gather_elements(graph, parents, carried[BEAMS], 1), PROA_I64);
    results[0] = with(call, PROA_NOT_EQUAL, step, 0);
}

/* The ids and their parents are [time, batch, beam]. */
proa_value *proa_pd_gather_tree(proa_call *call) {
    const proa_type *type = &call->x->type;
    if (type->rank != 3) return PROA_INVALID(call, "the ids have rank %d, not 3", type->rank);
    proa_value *carried[CARRIED] = {
        [STEP] = dim_as(call, PROA_I64, type->dims[0]),
        [BEAMS] =
            proa_broadcast(call->graph, proa_iota(call->graph, type->dims[2]), type->dims + 1, 2),
        [PATHS] = call->x};
    proa_value *has_steps = with(call, PROA_NOT_EQUAL, carried[STEP], 0);
    return proa_build_while(call->graph, has_steps, trace_back, call, carried, CARRIED)
               ? carried[PATHS]
               : NULL;
}
