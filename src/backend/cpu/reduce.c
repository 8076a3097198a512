/* Softmax and layer norm, on packed rows. */
#include "backend/cpu/grid.h"
#include "backend/cpu/kernels.h"

enum { BLOCK = 8 << 10 }; /* elements in a task */

typedef struct rows_job {
    const proa_launch *launch;
    int64_t length;
    proa_cut rows;
} rows_job;

static const float *optional_operand(const proa_launch *launch, int index) {
    return index < launch->node->operand_count ? launch->operands[index].data : NULL;
}

static void normalise(void *user, int64_t index, int seat) {
    (void)seat;
    const rows_job *j = user;
    const proa_launch *launch = j->launch;
    const proa_isa *isa = proa_isa_of(launch->node);
    proa_range rows = proa_piece(&j->rows, index);
    const float *x = (const float *)launch->operands[0].data + rows.first * j->length;
    float *y = (float *)launch->results->data + rows.first * j->length;
    if (launch->node->op == &proa_op_softmax) {
        isa->softmax(rows.count, j->length, x, y);
        return;
    }
    for (int64_t row = 0; row < rows.count; row++, x += j->length, y += j->length)
        isa->layer_norm(j->length, x, optional_operand(launch, 1), optional_operand(launch, 2),
                        (float)launch->node->attrs.layer_norm.epsilon,
                        launch->node->attrs.layer_norm.is_rms, y);
}

static void run_rows(const proa_launch *launch) {
    const proa_array *y = launch->results;
    bool is_softmax = launch->node->op == &proa_op_softmax;
    int64_t count = proa_array_count(y);
    rows_job j = {launch, .length = 1};
    for (int64_t axis = is_softmax ? y->rank - 1 : launch->node->attrs.layer_norm.axis;
         axis < y->rank; axis++)
        j.length *= y->shape[axis];
    int threads = proa_threads_for(launch, (double)count);
    j.rows = proa_cut_at_most(count / j.length, 1, BLOCK / j.length);
    proa_cut_for_threads(&j.rows, 1, threads);
    proa_parallel_sums(launch, threads, j.rows.pieces, normalise, &j);
}

static bool is_along_rows(const proa_node *node) {
    return node->attrs.axis == node->results[0]->type.rank - 1;
}

static bool has_packed_weights(const proa_node *node) {
    for (int i = 1; i < node->operand_count; i++)
        if (!proa_dim_is(node->operands[i]->storage.strides[0], 1)) return false;
    return true;
}

const proa_kernel proa_cpu_softmax = {
    "softmax",         PROA_LAYOUT_ROWS,         PROA_DTYPE(PROA_F32),
    .name = "softmax", .accepts = is_along_rows, .run = run_rows};

const proa_kernel proa_cpu_layer_norm = {"layer_norm",
                                         PROA_LAYOUT_ROWS,
                                         PROA_DTYPE(PROA_F32),
                                         .name = "layer_norm",
                                         .accepts = has_packed_weights,
                                         .run = run_rows};
