/* Means, softmax and layer norm. */
#include "backend/cpu/grid.h"
#include "backend/cpu/kernels.h"

/* ---- Means ---- */

/* Sums are taken in blocks of about this many elements, and then of the blocks. That gives threads
 * something to share, and an error that grows slowly. */
enum { BLOCK = 8 << 10, FEWEST_TERMS = 32, MOST_SERIAL_TERMS = 256 };

/* Two grids over the operand: the axes that are kept, with the result, and those that are summed.
 */
typedef struct mean_job {
    const proa_launch *launch;
    proa_grid kept, summed;
    bool sums_columns;  /* whether the operand's adjacent elements go into the same sum */
    int64_t width;      /* results that are computed side by side */
    proa_cut blocks;    /* of the summed grid's first axis */
    int64_t per_result; /* blocks, over all its axes */
} mean_job;

static void plan_mean(mean_job *j, const proa_launch *launch) {
    const proa_array *x = launch->operands;
    proa_layout layout = launch->node->results[0]->type.layout;
    proa_array kept = *x, summed = *x;
    for (int axis = 0; axis < x->rank; axis++)
        (launch->node->attrs.reduce.axes >> axis & 1 ? &kept : &summed)->shape[axis] = 1;
    j->launch = launch;
    proa_grid_start(&j->kept, launch->results, layout);
    proa_grid_add(&j->kept, &kept, NULL);
    proa_grid_finish(&j->kept, true);
    proa_grid_start(&j->summed, &summed, layout);
    proa_grid_finish(&j->summed, true);

    j->sums_columns = j->summed.arrays[0].strides[0] == 1;
    bool has_adjacent_results =
        j->kept.arrays[0].strides[0] == 1 && j->kept.arrays[1].strides[0] == 1;
    j->width = has_adjacent_results && !j->sums_columns ? j->kept.sizes[0] : 1;
    int64_t terms =
        j->sums_columns ? BLOCK : proa_limit(BLOCK / j->width, FEWEST_TERMS, MOST_SERIAL_TERMS);
    j->blocks = proa_cut_at_most(j->summed.sizes[0], 1, terms);
    j->per_result = j->blocks.pieces * j->summed.rows;
}

static float *kept_at(const mean_job *j, int array, int64_t group) {
    int64_t element = group * j->width, columns = j->kept.sizes[0];
    float *row;
    proa_grid_row_pointers(&j->kept, array, (proa_range){element / columns, 1}, &row);
    return row + element % columns * j->kept.arrays[array].strides[0];
}

static float mean_scale(const mean_job *j) {
    return 1 / (float)(j->summed.rows * j->summed.sizes[0]);
}

static void sum_block(void *user, int64_t index, int seat) {
    (void)seat;
    const mean_job *j = user;
    const proa_isa *isa = proa_isa_of(j->launch->node);
    int64_t group = index / j->per_result, block = index % j->per_result;
    proa_range terms = proa_piece(&j->blocks, block % j->blocks.pieces);
    const struct proa_grid_array *summed = &j->summed.arrays[0];
    float *row;
    proa_grid_row_pointers(&j->summed, 0, (proa_range){block / j->blocks.pieces, 1}, &row);
    bool is_whole = j->per_result == 1;
    proa_pooling p = {
        .x = kept_at(j, 1, group) + (row - summed->data) + terms.first * summed->strides[0],
        .counts = {1, terms.count},
        .strides = {0, summed->strides[0]},
        .channels = j->width,
        .scale = is_whole ? mean_scale(j) : 1,
        .y = is_whole ? kept_at(j, 0, group) : (float *)j->launch->scratch + index * j->width};
    if (j->sums_columns)
        *p.y = isa->sum(terms.count, p.x) * p.scale;
    else
        isa->pool(&p);
}

static size_t mean_scratch_size(const proa_launch *launch) {
    mean_job j;
    if (!proa_array_count(launch->operands)) return 0;
    plan_mean(&j, launch);
    return j.per_result == 1
               ? 0
               : (size_t)(proa_array_count(launch->results) * j.per_result) * sizeof(float);
}

static void run_mean(const proa_launch *launch) {
    if (!proa_array_count(launch->operands)) {
        proa_run_reference(launch);
        return;
    }
    mean_job j;
    plan_mean(&j, launch);
    int64_t groups = proa_array_count(launch->results) / j.width;
    proa_parallel_for(proa_threads_for(launch, (double)proa_array_count(launch->operands) / 6),
                      groups * j.per_result, sum_block, &j);
    for (int64_t group = 0; group < groups && j.per_result > 1; group++)
        proa_isa_of(launch->node)
            ->pool(&(proa_pooling){.x = (float *)launch->scratch + group * j.per_result * j.width,
                                   .counts = {1, j.per_result},
                                   .strides = {0, j.width},
                                   .channels = j.width,
                                   .scale = mean_scale(&j),
                                   .y = kept_at(&j, 0, group)});
}

static bool is_mean(const proa_node *node) {
    return node->attrs.reduce.reduction == PROA_REDUCE_MEAN;
}

const proa_kernel proa_cpu_reduce = {&proa_op_reduce,    PROA_LAYOUT_ANY,
                                     PROA_F32,           .name = "mean",
                                     .accepts = is_mean, .scratch_size = mean_scratch_size,
                                     .run = run_mean};

/* ---- Normalising packed rows ---- */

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
    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        const float *x = (const float *)launch->operands[0].data + row * j->length;
        float *y = (float *)launch->results->data + row * j->length;
        if (launch->node->op == &proa_op_softmax)
            isa->softmax(j->length, x, y);
        else
            isa->layer_norm(j->length, x, optional_operand(launch, 1), optional_operand(launch, 2),
                            (float)launch->node->attrs.layer_norm.epsilon,
                            launch->node->attrs.layer_norm.is_rms, y);
    }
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
    proa_parallel_sums(threads, j.rows.pieces, normalise, &j);
}

static bool is_along_rows(const proa_node *node) {
    return node->attrs.axis == node->results[0]->type.rank - 1;
}

static bool has_packed_weights(const proa_node *node) {
    for (int i = 1; i < node->operand_count; i++)
        if (!proa_dim_is(node->operands[i]->storage.strides[0], 1)) return false;
    return true;
}

const proa_kernel proa_cpu_softmax = {&proa_op_softmax,  PROA_LAYOUT_ROWS,         PROA_F32,
                                      .name = "softmax", .accepts = is_along_rows, .run = run_rows};

const proa_kernel proa_cpu_layer_norm = {
    &proa_op_layer_norm,           PROA_LAYOUT_ROWS, PROA_F32, .name = "layer_norm",
    .accepts = has_packed_weights, .run = run_rows};
