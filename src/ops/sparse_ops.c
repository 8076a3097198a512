/* The two core ops that sparse values need. */
#include "ops/sparse.h"
#include "ops/support.h"

#include <inttypes.h>

/* ---- check_sparse ---- */

static void infer_check(proa_graph *graph, proa_node *node, proa_type *result) {
    for (int i = 0; i < node->operand_count; i++) proa_require_indices(graph, node->operands[i]);
    result->dtype = PROA_I64;
    result->rank = 0;
}

/* Every sparse input passes here, so the first look has no branch, and is vectorised. */
#define ANY_OUTSIDE(name, type)                                                                    \
    static bool name(const type *indices, int64_t count, type size) {                              \
        enum { BLOCK = 64 };                                                                       \
        type signs = 0;                                                                            \
        for (; count >= BLOCK; count -= BLOCK, indices += BLOCK)                                   \
            for (int i = 0; i < BLOCK; i++) signs |= indices[i] | (size - 1 - indices[i]);         \
        while (count--) signs |= indices[count] | (size - 1 - indices[count]);                     \
        return signs >> (8 * sizeof signs - 1);                                                    \
    }
ANY_OUTSIDE(any_outside_32, uint32_t)
ANY_OUTSIDE(any_outside_64, uint64_t)

static void check_indices(const proa_launch *launch, int64_t axis) {
    const proa_array *indices = launch->operands, *sizes = indices + 1;
    int64_t size = proa_load_index(sizes, axis * sizes->strides[0]), count = indices->shape[1];
    const void *line = proa_element(indices, axis * count);
    if (!(indices->dtype == PROA_I32 ? any_outside_32(line, count, (uint32_t)size)
                                     : any_outside_64(line, count, (uint64_t)size)))
        return;
    for (int64_t entry = 0; entry < count; entry++) {
        int64_t index = proa_load_index(indices, axis * count + entry);
        if (index >= 0 && index < size) continue;
        bool is_csr = launch->node->operand_count == 3;
        proa_launch_fail(launch,
                         "entry %" PRId64 " has %s %" PRId64 ", on an axis of size %" PRId64, entry,
                         is_csr ? "column" : "index", index, size);
        return;
    }
}

static void check_crows(const proa_launch *launch) {
    const proa_array *crows = &launch->operands[2];
    int64_t count = launch->operands->shape[1], total = 0, width = crows->shape[1];
    for (int64_t matrix = 0; matrix < crows->shape[0]; matrix++) {
        int64_t least = 0;
        for (int64_t row = 0; row < width; row++) {
            int64_t start =
                proa_load_index(crows, matrix * crows->strides[0] + row * crows->strides[1]);
            int64_t most = row ? count - total : 0;
            if (start < least || start > most) {
                proa_launch_fail(launch,
                                 "crows[%" PRId64 "] is %" PRId64 ", but must be from %" PRId64
                                 " to %" PRId64,
                                 matrix * width + row, start, least, most);
                return;
            }
            least = start;
        }
        total += least;
    }
    if (total != count)
        proa_launch_fail(launch, "crows counts %" PRId64 " entries, but there are %" PRId64, total,
                         count);
}

static void run_check(const proa_launch *launch) {
    const proa_array *indices = launch->operands;
    for (int64_t axis = 0; indices->shape[1] && axis < indices->shape[0]; axis++)
        check_indices(launch, axis);
    if (launch->node->operand_count == 3) check_crows(launch);
    *(int64_t *)launch->results->data = 0;
}

const proa_op proa_op_check_sparse = {
    .name = "check_sparse",
    .fewest_operands = 2,
    .most_operands = 3,
    .layout_rule = PROA_RULE_ROWS,
    .infer = infer_check,
    .reference = run_check,
};

/* ---- sparse_matmul ---- */

static void infer_matmul(proa_graph *graph, proa_node *node, proa_type *result) {
    if (!proa_is_real(result->dtype))
        proa_graph_fail(graph, PROA_UNSUPPORTED, "a sparse product of %s is not supported",
                        proa_dtype_name(result->dtype));
    proa_require_same_dtype(graph, node->operands[3], node->operands[0]);
    result->dims[0] = proa_dim_linear(&graph->dims, node->operands[1]->type.dims[0], 1, -1);
}

/* Constants are folded even if their check has failed, so this cannot trust its indices. */
static void run_matmul(const proa_launch *launch) {
    const proa_array *dense = launch->operands, *starts = dense + 1, *columns = dense + 2,
                     *values = dense + 3, *result = launch->results;
    proa_dtype dtype = result->dtype;
    PROA_EACH_INDEX (index, 2, result->shape) {
        double real = 0;
        uint64_t whole = 0;
        int64_t end = proa_load_index(starts, (index.at[0] + 1) * starts->strides[0]);
        for (int64_t i = proa_load_index(starts, index.at[0] * starts->strides[0]); i < end; i++) {
            int64_t k = i >= 0 && i < columns->shape[0]
                            ? proa_load_index(columns, i * columns->strides[0])
                            : -1;
            if (k < 0 || k >= dense->shape[0]) {
                proa_fail_index(launch, k, 0);
                return;
            }
            int64_t a = i * values->strides[0],
                    b = proa_offset(dense, (int64_t[PROA_MAX_RANK]){k, index.at[1]});
            if (proa_is_float(dtype))
                real += proa_load(values, a) * proa_load(dense, b);
            else
                whole += (uint64_t)proa_integer_at(dtype, values->data, a) *
                         (uint64_t)proa_integer_at(dtype, dense->data, b);
        }
        if (proa_is_float(dtype))
            proa_store(result, proa_offset(result, index.at), real);
        else
            proa_set_integer(dtype, result->data, proa_offset(result, index.at), (int64_t)whole);
    }
}

static double matmul_flops(const proa_launch *launch) {
    return 2 * (double)launch->operands[3].shape[0] /
           (double)proa_max(launch->results->shape[0], 1);
}

const proa_op proa_op_sparse_matmul = {
    .name = "sparse_matmul",
    .fewest_operands = 4,
    .most_operands = 4,
    .layout_rule = PROA_RULE_ROWS,
    .infer = infer_matmul,
    .reference = run_matmul,
    .flops_per_element = matmul_flops,
};
