/* Matrix products, and the convolutions that are no more than that: 1x1, with no padding. */
#include "backend/cpu/kernels.h"
#include "backend/cpu/weights.h"

typedef struct prepared {
    proa_epilogue epilogue;
    proa_packed b; /* has no panels if b is not known at load */
} prepared;

typedef struct job {
    const proa_launch *launch;
    const prepared *state;
    proa_packed b;
    proa_grid grid;
    int a_array, b_array;
    int64_t a_step, b_strides[2];
    int64_t batches; /* runs of rows that share a b */
    proa_cut rows, panels;
    proa_scratch scratch;
} job;

static int64_t last_stride(const proa_array *array, int back) {
    return array->strides[array->rank - back];
}

/* Array `a` has an element for each row of the result: the first one that the row reads. */
static void add_left_side(job *j, const proa_launch *launch) {
    proa_array a = launch->operands[0];
    bool is_conv = launch->node->op == &proa_op_conv;
    int depth_axis = is_conv ? 1 : a.rank - 1;
    if (!j->b.panels) j->b.depth = a.shape[depth_axis], j->b.columns = j->grid.sizes[0];
    j->a_step = a.strides[depth_axis];
    a.shape[depth_axis] = 1;
    for (int axis = 2; is_conv && axis < a.rank; axis++)
        a.strides[axis] *= launch->node->attrs.conv.window.stride[axis - 2];
    j->a_array = proa_grid_add(&j->grid, &a, NULL);
}

static void add_right_side(job *j, const proa_launch *launch) {
    proa_array b = launch->operands[1];
    j->b_strides[0] = last_stride(&b, 2);
    j->b_strides[1] = last_stride(&b, 1);
    b.shape[b.rank - 2] = b.shape[b.rank - 1] = 1;
    j->b_array = proa_grid_add(&j->grid, &b, NULL);
}

static void plan(job *j, const proa_launch *launch) {
    j->launch = launch;
    j->state = launch->state;
    j->b = j->state->b;
    bool packs = !j->b.panels;
    proa_start_anchor_grid(&j->grid, launch);
    add_left_side(j, launch);
    if (packs) add_right_side(j, launch);
    proa_grid_finish(&j->grid, false);

    const proa_isa *isa = j->b.isa;
    int64_t rows = j->grid.rows, column_bytes = proa_max(j->b.depth, 1) * (int64_t)sizeof(float);
    if (packs) rows = j->grid.arrays[j->b_array].strides[1] ? 1 : j->grid.sizes[1];
    j->batches = j->grid.rows / rows;
    double cycles =
        (double)(j->grid.rows + 4) * (double)j->b.columns * (double)(j->b.depth + 8) / 16;
    int threads = proa_threads_for(launch, cycles);
    /* A task's part of a stays in the second-level cache, as does any of b that it packs. */
    int64_t cached = isa->cache_bytes / column_bytes;
    int64_t longest = packs ? PROA_MOST_ROWS : proa_limit(cached * 3 / 16, 72, PROA_MOST_ROWS);
    j->rows =
        proa_cut_rows(&j->b, rows, PROA_ROW_GRANULE, proa_round_up(longest, PROA_ROW_GRANULE));
    j->panels = packs ? proa_cut_at_most(proa_panel_count(&j->b), 1, cached / 4 / isa->panel)
                      : proa_cut_panels(&j->b);
    /* Each thread reads all of whichever side is not cut, so that should be the smaller. */
    if (j->grid.rows > j->b.columns)
        proa_cut_for_threads(&j->rows, j->batches * j->panels.pieces, threads);
    proa_cut_for_threads(&j->panels, j->batches * j->rows.pieces, threads);
    proa_cut_for_threads(&j->rows, j->batches * j->panels.pieces, threads);

    j->scratch = (proa_scratch){.threads = threads};
    proa_reserve(&j->scratch.shared, j->b.depth, sizeof(int64_t));
    int64_t widest = proa_longest_piece(&j->panels) * isa->panel + isa->widest_panel;
    if (packs)
        proa_reserve(&j->scratch.per_seat, proa_packed_size(isa, j->b.depth, widest),
                     sizeof(float));
}

static proa_packed pack_for_task(const job *j, int64_t row, proa_range columns, int seat) {
    float *from;
    proa_grid_row_pointers(&j->grid, j->b_array, (proa_range){row, 1}, &from);
    proa_packed b = proa_packed_at(j->b.isa, j->b.depth, columns.count,
                                   proa_seat_scratch(j->launch, &j->scratch, seat, 0));
    proa_pack_all(&b, b.depth ? from + columns.first * j->b_strides[1] : from,
                  b.depth ? j->b_strides : (int64_t[]){0, 0});
    proa_copy_bias(j->launch->node, j->launch, columns, b.bias);
    return b;
}

static void task(void *user, int64_t index, int seat) {
    const job *j = user;
    proa_range panels = proa_piece(&j->panels, index % j->panels.pieces);
    index /= j->panels.pieces;
    proa_range rows = proa_piece(&j->rows, index % j->rows.pieces);
    rows.first += index / j->rows.pieces * j->rows.length;
    proa_range columns = proa_panel_columns(&j->b, panels);

    proa_product product;
    proa_start_product(&product, j->launch->scratch, &j->state->epilogue);
    proa_add_product_rows(&product, &j->grid, rows);
    proa_grid_row_pointers(&j->grid, j->a_array, rows, product.a);
    if (j->b.panels) {
        proa_multiply(&product, &j->b, panels);
    } else {
        proa_packed b = pack_for_task(j, rows.first, columns, seat);
        product.column = columns.first;
        proa_multiply_all(&product, &b);
    }
    proa_run_tail(j->b.isa, &j->state->epilogue, &j->grid, rows, columns);
}

static size_t scratch_size(const proa_launch *launch) {
    job j;
    plan(&j, launch);
    return proa_scratch_size(&j.scratch);
}

static void run(const proa_launch *launch) {
    job j;
    plan(&j, launch);
    proa_fill_offsets(launch->scratch, j.b.depth, j.a_step);
    proa_parallel_sums(launch, j.scratch.threads, j.batches * j.rows.pieces * j.panels.pieces, task,
                       &j);
}

static bool prepare(proa_preparation *p, bool keeps_weights) {
    const proa_node *node = p->node;
    prepared *state = proa_store_allocate(p->store, sizeof *state);
    if (!(p->state = state)) return false;
    state->b.isa = proa_isa_of(node);
    if (keeps_weights && !proa_keep_weight_matrix(p, &state->b)) return false;
    int axis = node->op == &proa_op_conv ? 1 : node->results[0]->type.rank - 1;
    state->epilogue = proa_split_product_epilogue(node, axis, proa_is_in_bytes(&state->b));
    return true;
}

static bool prepare_unpacked(proa_preparation *p) {
    return prepare(p, false);
}

static bool prepare_packed(proa_preparation *p) {
    return prepare(p, true);
}

static bool is_pointwise(const proa_node *node) {
    const proa_window *window = &node->attrs.conv.window;
    for (int i = 0; i < node->results[0]->type.rank - 2; i++)
        if (window->size[i] != 1 || !proa_dim_is(window->before[i], 0) ||
            !proa_dim_is(window->after[i], 0))
            return false;
    return node->attrs.conv.groups == 1 && proa_has_constant_weights(node);
}

const proa_kernel proa_cpu_matmul = {"matmul",
                                     PROA_LAYOUT_ROWS,
                                     PROA_DTYPE(PROA_F32),
                                     .name = "gemm",
                                     .prepare = prepare_unpacked,
                                     .scratch_size = scratch_size,
                                     .run = run};

const proa_kernel proa_cpu_packed_matmul = {"matmul",
                                            PROA_LAYOUT_ROWS,
                                            PROA_DTYPE(PROA_F32),
                                            .priority = 1,
                                            .name = "packed_gemm",
                                            .accepts = proa_has_weight_matrix,
                                            .prepare = prepare_packed,
                                            .scratch_size = scratch_size,
                                            .run = run};

const proa_kernel proa_cpu_pointwise = {"conv",
                                        PROA_LAYOUT_CHANNELS_LAST,
                                        PROA_DTYPE(PROA_F32),
                                        .priority = 1,
                                        .name = "packed_gemm",
                                        .accepts = is_pointwise,
                                        .prepare = prepare_packed,
                                        .scratch_size = scratch_size,
                                        .run = run};
