#include "ops/ctc.h"

#include "ops/formulas.h"
#include "ops/indexing.h"
#include "ops/support.h"

#include <inttypes.h>
#include <math.h>

/* The log of 0. It is finite, so that no difference of two is NaN. */
static const double impossible = -1e30;

enum { EMISSIONS, CLASSES, LATTICE, OUTER };

/* ---- The lattice of one sequence ---- */

static double *cell(const proa_array *a, int64_t sequence, int64_t frame, int64_t state) {
    return (double *)a->data + sequence * a->strides[0] + frame * a->strides[1] +
           state * a->strides[2];
}

static int64_t class_of(const proa_launch *launch, int64_t sequence, int64_t state) {
    const proa_array *classes = &launch->operands[CLASSES];
    return proa_load_index(classes, sequence * classes->strides[0] + state * classes->strides[1]);
}

static int64_t count_states(const proa_launch *launch, int64_t sequence) {
    int64_t count = 0;
    while (count < launch->results->shape[2] && class_of(launch, sequence, count) >= 0) count++;
    return count;
}

/* How many states, from this one back, lead to it. A blank between two classes that differ may be
 * skipped. */
static int ways_into(const proa_launch *launch, int64_t sequence, int64_t state) {
    if (state < 2) return (int)state + 1;
    return 2 + (class_of(launch, sequence, state) != class_of(launch, sequence, state - 2));
}

/* Of `count` numbers, going back from `last`. */
static double log_sum(const double *last, int64_t stride, int count) {
    int top = 0;
    for (int i = 1; i < count; i++)
        if (last[-i * stride] > last[-top * stride]) top = i;
    double largest = last[-top * stride], rest = 0;
    for (int i = 0; i < count; i++)
        if (i != top && last[-i * stride] != impossible) rest += exp(last[-i * stride] - largest);
    return rest == 0 ? largest : largest + log(1 + rest);
}

static void go_forwards(void *user, int64_t sequence, int seat) {
    (void)seat;
    const proa_launch *launch = user;
    const proa_array *lattice = launch->results;
    int64_t count = count_states(launch, sequence), blank = class_of(launch, sequence, 0);
    for (int64_t state = 1; state < count; state += 2)
        if (class_of(launch, sequence, state) == blank)
            proa_launch_fail(launch, "label %" PRId64 " has the blank, %" PRId64 ", as a class",
                             sequence, blank);
    for (int64_t frame = 0; frame < lattice->shape[1]; frame++)
        for (int64_t state = 0; state < lattice->shape[2]; state++) {
            double sum = frame || state ? impossible : 0;
            if (frame && state < count)
                sum = *cell(launch->operands, sequence, frame - 1, state) +
                      log_sum(cell(lattice, sequence, frame - 1, state), lattice->strides[2],
                              ways_into(launch, sequence, state));
            *cell(lattice, sequence, frame, state) = sum < impossible ? impossible : sum;
        }
}

/* The gradient by a cell is also that by its emission. Each cell hands its own back to those that
 * lead to it, by their shares of its probability. */
static void go_backwards(void *user, int64_t sequence, int seat) {
    (void)seat;
    const proa_launch *launch = user;
    const proa_array *lattice = &launch->operands[LATTICE], *result = launch->results;
    for (int64_t frame = 0; frame < result->shape[1]; frame++)
        for (int64_t state = 0; state < result->shape[2]; state++)
            *cell(result, sequence, frame, state) =
                *cell(lattice, sequence, frame + 1, state) == impossible
                    ? 0
                    : *cell(&launch->operands[OUTER], sequence, frame + 1, state);
    for (int64_t frame = result->shape[1] - 1; frame > 0; frame--)
        for (int64_t state = 0; state < result->shape[2]; state++) {
            double gradient = *cell(result, sequence, frame, state);
            if (gradient == 0) continue;
            double whole = *cell(lattice, sequence, frame + 1, state) -
                           *cell(launch->operands, sequence, frame, state);
            for (int back = ways_into(launch, sequence, state) - 1; back >= 0; back--) {
                double part = *cell(lattice, sequence, frame, state - back);
                if (part != impossible)
                    *cell(result, sequence, frame - 1, state - back) +=
                        gradient * exp(part - whole);
            }
        }
}

/* ---- The ops ---- */

static void infer_lattice(proa_graph *graph, proa_node *node, proa_type *result) {
    if (result->dtype != PROA_F64 || result->rank != 3 || node->operands[CLASSES]->type.rank != 2)
        proa_graph_fail(graph, PROA_INTERNAL, "%s has the wrong operands", node->op->name);
    else if (node->op == &proa_op_ctc)
        result->dims[1] = proa_dim_linear(&graph->dims, result->dims[1], 1, 1);
}

static void run_lattice(const proa_launch *launch) {
    proa_parallel_for(launch->threads, launch->results->shape[0],
                      launch->node->op == &proa_op_ctc ? go_forwards : go_backwards,
                      (void *)launch);
}

static proa_value *lattice_gradient(proa_graph *graph, const proa_node *node, int index,
                                    proa_value *outer) {
    proa_value *operands[] = {node->operands[index], node->operands[CLASSES], node->results[0],
                              outer};
    return proa_build(graph, &proa_op_ctc_grad, operands, PROA_COUNT(operands), NULL);
}

const proa_op proa_op_ctc = {
    .name = "ctc",
    .fewest_operands = 2,
    .most_operands = 2,
    .layout_rule = PROA_RULE_TO_ROWS,
    .infer = infer_lattice,
    .gradient = lattice_gradient,
    .reference = run_lattice,
};

const proa_op proa_op_ctc_grad = {
    .name = "ctc_grad",
    .fewest_operands = 4,
    .most_operands = 4,
    .layout_rule = PROA_RULE_TO_ROWS,
    .infer = infer_lattice,
    .reference = run_lattice,
};

/* ---- The loss ---- */

/* [n, 1], from lengths that must be at most `most`, and which are all that if they are NULL. */
static proa_value *checked_lengths(proa_graph *graph, proa_value *lengths, proa_dim *count,
                                   proa_dim *most) {
    proa_dim *column[] = {count, graph->dims.one};
    if (!lengths)
        return proa_broadcast(graph, proa_dims_vector(graph, PROA_I64, &most, 1), column, 2);
    if (!proa_require_indices(graph, lengths) || !proa_require_rank(graph, lengths, 1, 1))
        return NULL;
    proa_require(graph, lengths->type.dims[0], PROA_EQUAL, count,
                 "there must be a length for each sequence");
    proa_dim *choices = proa_dim_linear(&graph->dims, most, 1, 1);
    lengths = proa_strict_indices(graph, proa_reshape(graph, lengths, column, 2), choices);
    return proa_gather(graph, proa_iota(graph, choices), lengths, 0);
}

/* Of each label, [n, 2 * the longest + 1]: its classes, with the blank around each. */
static proa_value *interleave(proa_graph *graph, proa_value *blank, proa_value *classes) {
    if (graph->error.code) return NULL;
    proa_dims *dims = &graph->dims;
    proa_dim *count = classes->type.dims[0], *longest = classes->type.dims[1];
    proa_dim *shape[] = {count, proa_dim_linear(dims, longest, 2, 1)};
    proa_span spans[] = {{dims->zero, count, dims->one},
                         {dims->one, longest, proa_dim_constant(dims, 2)}};
    return proa_put_spans(graph, proa_broadcast(graph, blank, shape, 2), spans, classes);
}

/* The log probability of ending in the last class or in the blank after it. */
static proa_value *read_ends(proa_graph *graph, proa_value *lattice, proa_value *frames,
                             proa_value *last_blank) {
    if (graph->error.code) return NULL;
    proa_value *ends = proa_binary(graph, PROA_SUBTRACT, last_blank,
                                   proa_iota(graph, proa_dim_constant(&graph->dims, 2)));
    proa_value *places[] = {proa_iota_along(graph, lattice->type.dims[0], 0, 2), frames, ends};
    proa_value *both = number_where(graph, proa_with_number(graph, PROA_LESS, ends, 0), impossible,
                                    proa_gather_each(graph, lattice, places, 3, 0));
    return proa_drop_axes(graph, proa_log_sum_exp(graph, both, 1 << 1), 1 << 1);
}

proa_value *proa_ctc_loss(proa_graph *graph, const proa_ctc *ctc) {
    if (graph->error.code || !proa_require_rank(graph, ctc->logits, 3, 3) ||
        !proa_require_rank(graph, ctc->labels, 2, 2) || !proa_require_indices(graph, ctc->labels))
        return NULL;
    const proa_type *type = &ctc->logits->type;
    if (!proa_is_float(type->dtype) || ctc->blank < 0 || ctc->blank > PROA_MAX_DIM)
        return proa_graph_fail(graph, PROA_BAD_MODEL,
                               "the logits must be floats, and the blank one of their classes");
    proa_dim *count = type->dims[0], *longest = ctc->labels->type.dims[1];
    proa_require(graph, type->dims[2], PROA_AT_LEAST,
                 proa_dim_constant(&graph->dims, ctc->blank + 1),
                 "there are too few classes for the blank");
    proa_require(graph, ctc->labels->type.dims[0], PROA_EQUAL, count,
                 "there must be a label for each sequence");
    proa_value *frames = checked_lengths(graph, ctc->lengths, count, type->dims[1]);
    proa_value *label_lengths = checked_lengths(graph, ctc->label_lengths, count, longest);
    proa_value *last_blank = proa_affine(graph, label_lengths, 2, 0);

    proa_value *labels = proa_reshape(graph, ctc->labels, (proa_dim *[]){count, longest}, 2);
    proa_value *classes = interleave(graph, proa_scalar(graph, PROA_I64, (double)ctc->blank),
                                     proa_strict_indices(graph, labels, type->dims[2]));
    if (!classes) return NULL;
    proa_value *is_padding =
        proa_binary(graph, PROA_LESS, last_blank, proa_iota(graph, classes->type.dims[1]));
    proa_value *logits = proa_widen(graph, ctc->logits);
    proa_value *places[] = {
        proa_iota_along(graph, count, 0, 3), proa_iota_along(graph, type->dims[1], 1, 3),
        proa_insert_axis(graph, number_where(graph, is_padding, 0, classes), 1)};
    proa_value *totals = proa_log_sum_exp(graph, logits, 1 << 2);
    proa_value *picked = proa_gather_each(graph, logits, places, 3, 0);
    proa_value *operands[] = {
        [EMISSIONS] = proa_cast(graph, proa_binary(graph, PROA_SUBTRACT, picked, totals), PROA_F64),
        [CLASSES] = number_where(graph, is_padding, -1, classes)};
    proa_value *lattice = proa_build(graph, &proa_op_ctc, operands, PROA_COUNT(operands), NULL);

    proa_value *score = read_ends(graph, lattice, frames, last_blank);
    proa_value *cannot_fit = proa_with_number(graph, PROA_LESS, score, impossible / 2);
    return proa_cast(graph,
                     number_where(graph, cannot_fit, 0, proa_unary(graph, PROA_NEGATE, score)),
                     type->dtype);
}
