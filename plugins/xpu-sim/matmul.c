/* The matrix product: a [..., m, k] times b [..., k, n], plus an optional bias [n]. */
#include "xpu.h"

/* The operand's matrix for one of the result's. Their leading axes broadcast. */
static const float *matrix_for(const proa_array *x, const proa_array *y, int64_t index) {
    const float *matrix = x->data;
    for (int back = 3; back <= x->rank; back++) {
        int64_t count = y->shape[y->rank - back];
        if (x->shape[x->rank - back] > 1) matrix += index % count * x->strides[x->rank - back];
        index /= count;
    }
    return matrix;
}

static void compute_row(void *user, int64_t row, int seat) {
    (void)seat;
    const proa_launch *launch = user;
    const proa_array *a = &launch->operands[0], *b = &launch->operands[1], *y = launch->results;
    const float *bias = launch->operand_count > 2 ? launch->operands[2].data : NULL;
    int64_t m = y->shape[y->rank - 2], n = y->shape[y->rank - 1], k = a->shape[a->rank - 1];

    const float *left = matrix_for(a, y, row / m) + row % m * k, *right = matrix_for(b, y, row / m);
    float *sums = (float *)y->data + row * n;
    for (int64_t i = 0; i < n; i++) sums[i] = bias ? bias[i] : 0;
    for (int64_t i = 0; i < k; i++) xpu_multiply_add(sums, left[i], right + i * n, n);
}

static void run(const proa_launch *launch) {
    proa_launch inside;
    if (!xpu_enter(launch, &inside)) return;
    const proa_array *y = inside.results;
    proa->parallel_for(launch->threads, xpu_count(y) / y->shape[y->rank - 1], compute_row, &inside);
}

const proa_kernel xpu_matmul = {.op = "matmul",
                                .layout = PROA_LAYOUT_ROWS,
                                .dtypes = F32,
                                .name = "product",
                                .scratch_size = xpu_entry_size,
                                .run = run};
