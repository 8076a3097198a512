/* The time loop of a recurrent layer. A step is a product of the states and the packed weights, and
 * then the cell's arithmetic on each sequence. The states stay in the result's last rows. */
#include "backend/cpu/kernels.h"
#include "backend/cpu/product.h"
#include "ops/layers.h"

#include <math.h>
#include <string.h>

/* A GRU's last gate has a matrix of its own, as it may have to wait for the others. */
typedef struct weights {
    proa_packed early, late;
} weights;

typedef struct job {
    const proa_launch *launch;
    const proa_isa *isa;
    int64_t time, batch, hidden, width, step;
    weights weights;
    const proa_packed *matrix; /* of the product that is under way */
    proa_cut rows, panels;
    int64_t *offsets, *lengths;
    float *gates, *peepholes;
} job;

/* ---- Packing ---- */

static int64_t late_columns(const proa_node *node, int64_t hidden) {
    return node->attrs.recur.cell == PROA_CELL_GRU ? hidden : 0;
}

static size_t weights_size(const proa_node *node, const proa_array *given) {
    int64_t hidden = given->shape[1], late = late_columns(node, hidden);
    const proa_isa *isa = proa_isa_of(node);
    return sizeof(float) * (size_t)(proa_packed_size(isa, hidden, given->shape[0] - late) +
                                    proa_packed_size(isa, hidden, late));
}

/* The bias is left out, as it is added with the inputs. */
static weights pack(const proa_node *node, const proa_array *given, float *memory) {
    const proa_isa *isa = proa_isa_of(node);
    int64_t hidden = given->shape[1], late = late_columns(node, hidden);
    int64_t early = given->shape[0] - late, strides[] = {given->strides[1], given->strides[0]};
    weights w = {proa_packed_at(isa, hidden, early, memory),
                 proa_packed_at(isa, hidden, late, memory + proa_packed_size(isa, hidden, early))};
    proa_pack_all(&w.early, given->data, strides);
    if (late) proa_pack_all(&w.late, (const float *)given->data + early * strides[1], strides);
    return w;
}

static bool prepare(proa_preparation *p) {
    if (!p->node->operands[PROA_RECUR_WEIGHTS]->data) return true;
    proa_array given = proa_weights_of(p->node, NULL, PROA_RECUR_WEIGHTS);
    weights *w = proa_store_allocate(p->store, sizeof *w);
    float *memory = proa_store_allocate(p->store, weights_size(p->node, &given));
    if (!(p->state = w) || !memory) return false;
    if (proa_array_count(&given)) *w = pack(p->node, &given, memory);
    p->absorbed = 1U << PROA_RECUR_WEIGHTS;
    return true;
}

/* ---- A step ---- */

static float *result_row(const job *j, int64_t time, int64_t sequence) {
    const proa_array *y = j->launch->results;
    return (float *)y->data + time * y->strides[0] + sequence * y->strides[1];
}

static void multiply_part(void *user, int64_t index, int seat) {
    (void)seat;
    const job *j = user;
    bool is_late = j->matrix == &j->weights.late;
    bool reads_memory = is_late && j->launch->node->attrs.recur.resets_first;
    proa_range rows = proa_piece(&j->rows, index / j->panels.pieces);
    proa_product product;
    proa_start_product(&product, j->offsets, NULL);
    product.column = is_late ? j->weights.early.columns : 0;
    for (; product.rows < rows.count; product.rows++, rows.first++) {
        product.a[product.rows] = result_row(j, j->time + reads_memory, rows.first);
        product.c[product.rows] = j->gates + rows.first * j->width;
    }
    proa_multiply(&product, j->matrix, proa_piece(&j->panels, index % j->panels.pieces));
}

static void multiply(job *j, const proa_packed *matrix) {
    double cycles = (double)(j->batch + 3) * (double)(matrix->depth * matrix->columns) / 16;
    int threads = proa_threads_for(j->launch, cycles);
    j->matrix = matrix;
    j->rows = proa_cut_at_most(j->batch, PROA_ROW_GRANULE, PROA_MOST_ROWS);
    j->panels = proa_cut_at_most(proa_panel_count(matrix), j->isa->row_panels, matrix->columns);
    proa_cut_for_threads(&j->panels, j->rows.pieces, threads);
    proa_parallel_sums(j->launch, threads, j->rows.pieces * j->panels.pieces, multiply_part, j);
}

/* One sequence at one step. */
typedef struct cell {
    const proa_isa *isa;
    int64_t hidden;
    const float *inputs, *bias, *peepholes;
    float *gates, *state, *memory, *output;
} cell;

static void apply(const cell *c, proa_primitive primitive, int gates, float *x, const float *y) {
    c->isa->primitives[primitive](gates * c->hidden, x, y ? y : x, 0, 0, x);
}

static void multiply_into(const cell *c, float *to, const float *x, const float *y) {
    c->isa->primitives[PROA_MULTIPLY](c->hidden, x, y, 0, 0, to);
}

/* Completes the sums of some gates, and returns the first. */
static float *add_inputs(const cell *c, int first, int count) {
    float *gates = c->gates + first * c->hidden;
    apply(c, PROA_ADD, count, gates, c->bias + first * c->hidden);
    apply(c, PROA_ADD, count, gates, c->inputs + first * c->hidden);
    return gates;
}

static void plain_cell(const cell *c, bool uses_relu) {
    float *sums = add_inputs(c, 0, 1);
    c->isa->primitives[uses_relu ? PROA_CLAMP : PROA_TANH](c->hidden, sums, sums, 0, INFINITY,
                                                           c->state);
}

static void start_gru(const cell *c, bool resets_first) {
    apply(c, PROA_SIGMOID, 2, add_inputs(c, 0, 2), NULL);
    if (resets_first) multiply_into(c, c->memory, c->gates, c->state);
}

static void finish_gru(const cell *c, bool resets_first) {
    float *update = c->gates + c->hidden, *fresh = update + c->hidden;
    apply(c, PROA_ADD, 1, fresh, c->bias + 2 * c->hidden);
    if (!resets_first) apply(c, PROA_MULTIPLY, 1, fresh, c->gates);
    apply(c, PROA_ADD, 1, fresh, c->inputs + 2 * c->hidden);
    apply(c, PROA_TANH, 1, fresh, NULL);
    apply(c, PROA_SUBTRACT, 1, c->state, fresh);
    apply(c, PROA_MULTIPLY, 1, c->state, update);
    apply(c, PROA_ADD, 1, c->state, fresh);
}

static void open_gate(const cell *c, float *gate, int peephole) {
    if (c->peepholes) {
        multiply_into(c, c->output, c->peepholes + peephole * c->hidden, c->memory);
        apply(c, PROA_ADD, 1, gate, c->output);
    }
    apply(c, PROA_SIGMOID, 1, gate, NULL);
}

static void lstm_cell(const cell *c) {
    float *input = add_inputs(c, 0, 4), *forget = input + c->hidden;
    float *fresh = forget + c->hidden, *output = fresh + c->hidden;
    open_gate(c, input, 0);
    open_gate(c, forget, 1);
    apply(c, PROA_TANH, 1, fresh, NULL);
    apply(c, PROA_MULTIPLY, 1, fresh, input);
    apply(c, PROA_MULTIPLY, 1, c->memory, forget);
    apply(c, PROA_ADD, 1, c->memory, fresh);
    open_gate(c, output, 2);
    c->isa->primitives[PROA_TANH](c->hidden, c->memory, c->memory, 0, 0, c->state);
    apply(c, PROA_MULTIPLY, 1, c->state, output);
}

static void run_cell(void *user, int64_t sequence, int seat) {
    (void)seat;
    const job *j = user;
    const proa_node *node = j->launch->node;
    const proa_array *inputs = &j->launch->operands[PROA_RECUR_INPUTS];
    if (j->step >= j->lengths[sequence]) return;
    int64_t time = node->attrs.recur.reverse ? j->lengths[sequence] - 1 - j->step : j->step;
    cell c = {j->isa,
              j->hidden,
              .inputs = (const float *)inputs->data + time * inputs->strides[0] +
                        sequence * inputs->strides[1],
              .bias = j->gates + j->batch * j->width,
              .peepholes = j->peepholes,
              .gates = j->gates + sequence * j->width,
              .state = result_row(j, j->time, sequence),
              .memory = result_row(j, j->time + 1, sequence),
              .output = result_row(j, time, sequence)};
    if (node->attrs.recur.cell == PROA_CELL_PLAIN) {
        plain_cell(&c, node->attrs.recur.uses_relu);
    } else if (node->attrs.recur.cell == PROA_CELL_LSTM) {
        lstm_cell(&c);
    } else if (j->matrix == &j->weights.late) {
        finish_gru(&c, node->attrs.recur.resets_first);
    } else {
        start_gru(&c, node->attrs.recur.resets_first);
        return;
    }
    memcpy(c.output, c.state, (size_t)j->hidden * sizeof(float));
}

/* ---- The loop ---- */

typedef struct scratch_plan {
    size_t size, lengths, gates, peepholes, weights;
} scratch_plan;

static scratch_plan plan_scratch(const proa_launch *launch) {
    int64_t batch = launch->results->shape[1], hidden = launch->results->shape[2];
    const proa_array *given = &launch->operands[PROA_RECUR_WEIGHTS];
    scratch_plan p = {0};
    proa_reserve(&p.size, hidden, sizeof(int64_t));
    p.lengths = proa_reserve(&p.size, batch, sizeof(int64_t));
    p.gates =
        proa_reserve(&p.size, (batch + 1) * given->shape[0], sizeof(float)); /* and the bias */
    p.peepholes = proa_reserve(&p.size, 3 * hidden, sizeof(float));
    p.weights = proa_reserve(&p.size, !launch->state, weights_size(launch->node, given));
    return p;
}

static size_t scratch_size(const proa_launch *launch) {
    return plan_scratch(launch).size;
}

/* Copies an operand that is a vector or a matrix. */
static float *copy_operand(const job *j, int operand, float *to, int64_t row_stride) {
    const proa_array *from = &j->launch->operands[operand];
    int last = from->rank - 1;
    proa_copy_matrix(j->isa, last ? from->shape[0] : 1, from->shape[last], from->data,
                     (int64_t[]){from->strides[0], from->strides[last]}, to,
                     (int64_t[]){row_stride, 1});
    return to;
}

static void run(const proa_launch *launch) {
    const proa_array *y = launch->results, *given = &launch->operands[PROA_RECUR_WEIGHTS];
    scratch_plan at = plan_scratch(launch);
    char *scratch = launch->scratch;
    job j = {launch,
             proa_isa_of(launch->node),
             y->shape[0] - 2,
             y->shape[1],
             y->shape[2],
             given->shape[0],
             .offsets = launch->scratch,
             .lengths = (void *)(scratch + at.lengths),
             .gates = (void *)(scratch + at.gates)};
    j.weights = launch->state ? *(const weights *)launch->state
                              : pack(launch->node, given, (void *)(scratch + at.weights));
    proa_fill_offsets(j.offsets, j.hidden, 1);
    copy_operand(&j, PROA_RECUR_BIAS, j.gates + j.batch * j.width, 0);
    copy_operand(&j, PROA_RECUR_STATE, result_row(&j, j.time, 0), y->strides[1]);
    copy_operand(&j, PROA_RECUR_MEMORY, result_row(&j, j.time + 1, 0), y->strides[1]);
    if (launch->node->operand_count > PROA_RECUR_PEEPHOLES)
        j.peepholes = copy_operand(&j, PROA_RECUR_PEEPHOLES, (void *)(scratch + at.peepholes), 0);

    int64_t longest = 0;
    for (int64_t sequence = 0; sequence < j.batch; sequence++) {
        j.lengths[sequence] = proa_sequence_length(launch, sequence);
        longest = proa_max(longest, j.lengths[sequence]);
        for (int64_t time = j.lengths[sequence]; time < j.time; time++)
            memset(result_row(&j, time, sequence), 0, (size_t)j.hidden * sizeof(float));
    }
    int threads = proa_threads_for(launch, (double)(j.batch * j.width) * 3);
    for (; j.step < longest; j.step++)
        for (int part = 0; part < (j.weights.late.columns ? 2 : 1); part++) {
            multiply(&j, part ? &j.weights.late : &j.weights.early);
            proa_parallel_sums(launch, threads, j.batch, run_cell, &j);
        }
}

static bool has_adjacent_gates(const proa_node *node) {
    return proa_dim_is(node->operands[PROA_RECUR_INPUTS]->storage.strides[2], 1);
}

const proa_kernel proa_cpu_recur = {"recur",
                                    PROA_LAYOUT_ROWS,
                                    PROA_DTYPE(PROA_F32),
                                    .name = "recur",
                                    .accepts = has_adjacent_gates,
                                    .prepare = prepare,
                                    .scratch_size = scratch_size,
                                    .run = run};
