/* CSR times dense. A task is a run of rows. The indices have been through check_sparse, or were
 * computed from some that have. */
#include "ops/sparse.h"

#include "backend/cpu/kernels.h"
#include "backend/cpu/work.h"

typedef struct job {
    const proa_isa *isa;
    proa_sparse_rows all;
    proa_cut rows;
} job;

static bool accepts(const proa_node *node) {
    proa_dtype dtype = node->results[0]->type.dtype;
    for (int i = 1; i < node->operand_count; i++)
        if (!proa_dim_is(node->operands[i]->storage.strides[0], 1)) return false;
    return (dtype == PROA_F32 || dtype == PROA_F64) &&
           node->operands[1]->type.dtype == node->operands[2]->type.dtype;
}

static void multiply_rows(void *user, int64_t index, int seat) {
    (void)seat;
    const job *j = user;
    proa_range rows = proa_piece(&j->rows, index);
    proa_sparse_rows some = j->all;
    some.first_row = rows.first;
    some.end_row = rows.first + rows.count;
    j->isa->sparse_rows(&some);
}

static void run(const proa_launch *launch) {
    enum { PIECES_PER_THREAD = 16 }; /* rows may differ greatly in length */
    const proa_array *in = launch->operands, *y = launch->results;
    int64_t rows = y->shape[0], width = y->shape[1];
    int threads =
        proa_threads_for(launch, (double)(in[3].shape[0] + rows) * (2 + (double)width / 4));
    bool is_large = proa_array_count(in) * (int64_t)proa_dtype_size(in->dtype) >
                    2 * proa_isa_of(launch->node)->cache_bytes;
    job j = {proa_isa_of(launch->node),
             {.width = width,
              .entries = in[3].shape[0],
              .starts = in[1].data,
              .columns = in[2].data,
              .values = in[3].data,
              .x = in->data,
              .y = y->data,
              .is_double = y->dtype == PROA_F64,
              .has_wide_indices = in[2].dtype == PROA_I64,
              .prefetches_below = is_large ? in[3].shape[0] - PROA_SPARSE_LEAD : 0},
             proa_cut_at_most(rows, 1,
                              proa_ceil_div(rows, threads > 1 ? threads * PIECES_PER_THREAD : 1))};
    proa_parallel_in_time(launch, threads, j.rows.pieces, multiply_rows, &j);
}

const proa_kernel proa_cpu_sparse_matmul = {"sparse_matmul", PROA_LAYOUT_ROWS,   PROA_ANY_DTYPE,
                                            .name = "csr",   .accepts = accepts, .run = run};
