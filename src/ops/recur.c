/* The time loop of a plain, GRU or LSTM layer. */
#include "ops/gradients.h"
#include "ops/layers.h"
#include "ops/support.h"

#include <inttypes.h>
#include <math.h>

static bool require_dtypes(proa_graph *graph, const proa_node *node) {
    proa_dtype lengths = node->operands[PROA_RECUR_LENGTHS]->type.dtype;
    if (!proa_is_index(lengths))
        return proa_graph_fail(graph, PROA_UNSUPPORTED, "lengths of %s are not supported",
                               proa_dtype_name(lengths));
    proa_node floats = *node;
    proa_value *others[PROA_RECUR_PEEPHOLES];
    floats.operands = others;
    floats.operand_count = 0;
    for (int i = 0; i < node->operand_count; i++)
        if (i != PROA_RECUR_LENGTHS) others[floats.operand_count++] = node->operands[i];
    return proa_require_floats(graph, &floats);
}

static void infer_recur(proa_graph *graph, proa_node *node, proa_type *result) {
    static const int gates[] = {[PROA_CELL_PLAIN] = 1, [PROA_CELL_GRU] = 3, [PROA_CELL_LSTM] = 4};
    proa_value *const *operands = node->operands;
    if (!require_dtypes(graph, node) || !proa_require_rank(graph, operands[0], 3, 3) ||
        !proa_require_rank(graph, operands[PROA_RECUR_WEIGHTS], 2, 2))
        return;
    proa_dims *dims = &graph->dims;
    proa_dim *hidden = operands[PROA_RECUR_WEIGHTS]->type.dims[1];
    proa_dim *width = proa_dim_linear(dims, hidden, gates[node->attrs.recur.cell], 0);
    proa_dim *state[] = {result->dims[1], hidden};
    proa_require(graph, result->dims[2], PROA_EQUAL, width,
                 "the input weights do not fit the cell");
    proa_require_shape(graph, operands[PROA_RECUR_WEIGHTS], (proa_dim *[]){width, hidden}, 2,
                       "the state weights do not fit the cell");
    proa_require_shape(graph, operands[PROA_RECUR_STATE], state, 2,
                       "the state has the wrong shape");
    proa_require_shape(graph, operands[PROA_RECUR_MEMORY], state, 2,
                       "the memory has the wrong shape");
    proa_require_shape(graph, operands[PROA_RECUR_LENGTHS], state, 1,
                       "the lengths do not fit the batch");
    proa_require_vector(graph, node, PROA_RECUR_BIAS, width);
    proa_require_vector(graph, node, PROA_RECUR_PEEPHOLES, proa_dim_linear(dims, hidden, 3, 0));
    result->dims[0] = proa_dim_linear(dims, result->dims[0], 1, 2);
    result->dims[2] = hidden;
}

int64_t proa_sequence_length(const proa_launch *launch, int64_t sequence) {
    const proa_array *lengths = &launch->operands[PROA_RECUR_LENGTHS];
    int64_t length = proa_load_index(lengths, sequence * lengths->strides[0]);
    int64_t time = launch->operands->shape[0];
    if (length >= 0 && length <= time) return length;
    proa_launch_fail(launch, "a sequence's length is %" PRId64 ", but there are %" PRId64 " steps",
                     length, time);
    return 0;
}

/* One step of one sequence. The state and the memory are kept in the result's last two rows. */
typedef struct step {
    const proa_launch *launch;
    int64_t time, sequence, hidden, state, memory;
} step;

static double get(const step *s, int64_t row, int64_t unit) {
    const proa_array *y = s->launch->results;
    return proa_load(y, proa_offset(y, (int64_t[PROA_MAX_RANK]){row, s->sequence, unit}));
}

static void set(const step *s, int64_t row, int64_t unit, double number) {
    const proa_array *y = s->launch->results;
    proa_store(y, proa_offset(y, (int64_t[PROA_MAX_RANK]){row, s->sequence, unit}), number);
}

static double operand_at(const step *s, int operand, const int64_t *at) {
    const proa_array *array = &s->launch->operands[operand];
    return proa_load(array, proa_offset(array, at));
}

static double from_input(const step *s, int gate, int64_t unit) {
    return operand_at(s, PROA_RECUR_INPUTS,
                      (int64_t[PROA_MAX_RANK]){s->time, s->sequence, gate * s->hidden + unit});
}

static double from_row(const step *s, int64_t row, int gate, int64_t unit) {
    int64_t at[PROA_MAX_RANK] = {gate * s->hidden + unit, 0};
    double sum = operand_at(s, PROA_RECUR_BIAS, at);
    for (; at[1] < s->hidden; at[1]++)
        sum += operand_at(s, PROA_RECUR_WEIGHTS, at) * get(s, row, at[1]);
    return sum;
}

static double from_both(const step *s, int gate, int64_t unit) {
    return from_input(s, gate, unit) + from_row(s, s->state, gate, unit);
}

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double plain_unit(const step *s, int64_t unit) {
    double sum = from_both(s, 0, unit);
    return !s->launch->node->attrs.recur.uses_relu ? tanh(sum) : sum < 0 ? 0 : sum;
}

/* A GRU has no memory, so that row holds the state once it is reset. */
static double gru_unit(const step *s, int64_t unit) {
    double recalled = s->launch->node->attrs.recur.resets_first
                          ? from_row(s, s->memory, 2, unit)
                          : sigmoid(from_both(s, 0, unit)) * from_row(s, s->state, 2, unit);
    double fresh = tanh(from_input(s, 2, unit) + recalled);
    return fresh + sigmoid(from_both(s, 1, unit)) * (get(s, s->state, unit) - fresh);
}

static double lstm_gate(const step *s, int gate, int peephole, int64_t unit) {
    double sum = from_both(s, gate, unit);
    if (s->launch->node->operand_count > PROA_RECUR_PEEPHOLES)
        sum += operand_at(s, PROA_RECUR_PEEPHOLES,
                          (int64_t[PROA_MAX_RANK]){peephole * s->hidden + unit}) *
               get(s, s->memory, unit);
    return sigmoid(sum);
}

static double lstm_unit(const step *s, int64_t unit) {
    double memory = lstm_gate(s, 1, 1, unit) * get(s, s->memory, unit) +
                    lstm_gate(s, 0, 0, unit) * tanh(from_both(s, 2, unit));
    set(s, s->memory, unit, memory);
    return lstm_gate(s, 3, 2, unit) * tanh(memory);
}

static void take_step(const step *s) {
    static double (*const units[])(const step *, int64_t) = {
        [PROA_CELL_PLAIN] = plain_unit, [PROA_CELL_GRU] = gru_unit, [PROA_CELL_LSTM] = lstm_unit};
    int64_t cell = s->launch->node->attrs.recur.cell;
    if (cell == PROA_CELL_GRU && s->launch->node->attrs.recur.resets_first)
        for (int64_t unit = 0; unit < s->hidden; unit++)
            set(s, s->memory, unit, sigmoid(from_both(s, 0, unit)) * get(s, s->state, unit));
    for (int64_t unit = 0; unit < s->hidden; unit++) set(s, s->time, unit, units[cell](s, unit));
    for (int64_t unit = 0; unit < s->hidden; unit++) set(s, s->state, unit, get(s, s->time, unit));
}

static void run_recur(const proa_launch *launch) {
    const int64_t *shape = launch->results->shape;
    step s = {launch, .hidden = shape[2], .state = shape[0] - 2, .memory = shape[0] - 1};
    for (; s.sequence < shape[1]; s.sequence++) {
        int64_t length = proa_sequence_length(launch, s.sequence);
        for (int64_t unit = 0; unit < s.hidden; unit++) {
            for (int64_t time = length; time < s.state; time++) set(&s, time, unit, 0);
            set(&s, s.state, unit,
                operand_at(&s, PROA_RECUR_STATE, (int64_t[PROA_MAX_RANK]){s.sequence, unit}));
            set(&s, s.memory, unit,
                operand_at(&s, PROA_RECUR_MEMORY, (int64_t[PROA_MAX_RANK]){s.sequence, unit}));
        }
        for (int64_t i = 0; i < length && !proa_launch_is_late(launch); i++) {
            s.time = launch->node->attrs.recur.reverse ? length - 1 - i : i;
            take_step(&s);
        }
    }
}

/* The result's last two rows are no steps. */
static double recur_flops(const proa_launch *launch) {
    const int64_t *gates = launch->operands->shape;
    return 2 * (double)gates[2] * (double)gates[0] / (double)launch->results->shape[0];
}

const proa_op proa_op_recur = {
    .name = "recur",
    .fewest_operands = PROA_RECUR_PEEPHOLES,
    .most_operands = PROA_RECUR_PEEPHOLES + 1,
    .attrs = (const proa_attr_field[]){PROA_ATTR("cell", INT, ONE, recur.cell),
                                       PROA_ATTR("reverse", INT, ONE, recur.reverse),
                                       PROA_ATTR("uses_relu", INT, ONE, recur.uses_relu),
                                       PROA_ATTR("resets_first", INT, ONE, recur.resets_first),
                                       {0}},
    .layout_rule = PROA_RULE_TO_ROWS,
    .infer = infer_recur,
    .gradient = proa_grad_recur,
    .reference = run_recur,
    .flops_per_element = recur_flops,
};
