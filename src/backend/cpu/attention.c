/* Attention, a block of queries at a time, so that their scores stay in cache. */
#include "backend/cpu/kernels.h"
#include "backend/cpu/product.h"

/* The grid's arrays. */
enum { RESULT, QUERIES, KEYS, VALUES, MASK, KEEP };

typedef struct job {
    const proa_launch *launch;
    const proa_isa *isa;
    proa_grid grid;
    int64_t depth, keys, width;
    proa_cut rows; /* of one head */
    proa_scratch scratch;
    size_t key_offsets, packed_keys, packed_values, scores, mask_row;
    int64_t packed_heads[PROA_MAX_THREADS]; /* whose keys and values each seat holds */
} job;

static const int64_t *matrix_strides(const job *j, int array) {
    const proa_array *operand = &j->launch->operands[array - QUERIES];
    return operand->strides + operand->rank - 2;
}

static void plan(job *j, const proa_launch *launch) {
    const proa_array *y = launch->results, *k = &launch->operands[1];
    j->launch = launch;
    j->isa = proa_isa_of(launch->node);
    j->depth = k->shape[k->rank - 2];
    j->keys = k->shape[k->rank - 1];
    j->width = y->shape[y->rank - 1];
    proa_grid_start(&j->grid, y, PROA_LAYOUT_ROWS);
    for (int array = QUERIES; array - QUERIES < launch->node->operand_count; array++) {
        proa_array corners = launch->operands[array - QUERIES];
        if (corners.rank) corners.shape[corners.rank - 1] = 1;
        if (array == KEYS || array == VALUES) corners.shape[corners.rank - 2] = 1;
        proa_grid_add(&j->grid, &corners, NULL);
    }
    proa_grid_finish(&j->grid, false);

    double scores = (double)j->grid.rows * (double)j->keys;
    int threads = proa_threads_for(launch, scores * (double)(j->depth + j->width + 32) / 16);
    int64_t row_bytes = proa_max(j->keys, 1) * (int64_t)sizeof(float);
    j->rows = proa_cut_at_most(y->shape[y->rank - 2], PROA_ROW_GRANULE,
                               proa_min(j->isa->cache_bytes / 4 / row_bytes, PROA_MOST_ROWS));
    proa_cut_for_threads(&j->rows, j->grid.rows / j->rows.length, threads);

    proa_scratch *s = &j->scratch;
    *s = (proa_scratch){.threads = threads};
    proa_reserve(&s->shared, j->depth, sizeof(int64_t));
    j->key_offsets = proa_reserve(&s->shared, j->keys, sizeof(int64_t));
    j->packed_keys =
        proa_reserve(&s->per_seat, proa_packed_size(j->isa, j->depth, j->keys), sizeof(float));
    j->packed_values =
        proa_reserve(&s->per_seat, proa_packed_size(j->isa, j->keys, j->width), sizeof(float));
    j->scores = proa_reserve(&s->per_seat, proa_longest_piece(&j->rows) * j->keys, sizeof(float));
    j->mask_row = proa_reserve(&s->per_seat, j->keys, sizeof(float));
}

static void pack(const job *j, int array, int64_t row, const proa_packed *packed) {
    float *from;
    proa_grid_row_pointers(&j->grid, array, (proa_range){row, 1}, &from);
    proa_pack_all(packed, from, matrix_strides(j, array));
}

static void apply_mask(const job *j, int array, proa_range rows, float *scores, int seat) {
    const proa_array *mask = &j->launch->operands[array - QUERIES];
    int last = mask->rank - 1;
    int64_t step = last >= 0 && mask->shape[last] > 1 ? mask->strides[last] : 0;
    float *from[PROA_MOST_ROWS],
        *row = proa_seat_scratch(j->launch, &j->scratch, seat, j->mask_row);
    proa_grid_row_pointers(&j->grid, array, rows, from);
    for (int64_t i = 0; i < rows.count; i++, scores += j->keys) {
        for (int64_t key = 0; step != 1 && key < j->keys; key++) row[key] = from[i][key * step];
        const float *mask_row = step == 1 ? from[i] : row;
        if (array == MASK)
            j->isa->primitives[PROA_ADD](j->keys, scores, mask_row, 0, 0, scores);
        else
            for (int64_t key = 0; key < j->keys; key++)
                scores[key] = mask_row[key] != 0 ? scores[key] : 0;
    }
}

static void task(void *user, int64_t index, int seat) {
    job *j = user;
    const proa_launch *launch = j->launch;
    int64_t head = index / j->rows.pieces;
    proa_range rows = proa_piece(&j->rows, index % j->rows.pieces);
    rows.first += head * j->rows.length;
    proa_packed keys = proa_packed_at(j->isa, j->depth, j->keys,
                                      proa_seat_scratch(launch, &j->scratch, seat, j->packed_keys));
    proa_packed values = proa_packed_at(
        j->isa, j->keys, j->width, proa_seat_scratch(launch, &j->scratch, seat, j->packed_values));
    if (j->packed_heads[seat] != head) {
        j->packed_heads[seat] = head;
        pack(j, KEYS, rows.first, &keys);
        pack(j, VALUES, rows.first, &values);
        j->isa->primitives[PROA_AFFINE](keys.bias - keys.panels, keys.panels, keys.panels,
                                        (float)launch->node->attrs.scale, 0, keys.panels);
    }

    float *scores = proa_seat_scratch(launch, &j->scratch, seat, j->scores);
    proa_product product;
    proa_start_product(&product, launch->scratch, NULL);
    product.rows = rows.count;
    proa_grid_row_pointers(&j->grid, QUERIES, rows, product.a);
    proa_point_along(scores, j->keys, rows.count, product.c);
    proa_multiply_all(&product, &keys);

    for (int array = j->grid.array_count - 1; array >= MASK; array--)
        apply_mask(j, array, rows, scores, seat);
    j->isa->softmax(rows.count, j->keys, scores, scores);
    for (int64_t i = 0; i < rows.count; i++) product.a[i] = product.c[i];
    product.offsets = (const void *)((const char *)launch->scratch + j->key_offsets);
    proa_grid_row_pointers(&j->grid, RESULT, rows, product.c);
    proa_multiply_all(&product, &values);
}

static size_t scratch_size(const proa_launch *launch) {
    job j;
    plan(&j, launch);
    return proa_scratch_size(&j.scratch);
}

static void run(const proa_launch *launch) {
    job j;
    plan(&j, launch);
    proa_fill_offsets(launch->scratch, j.depth, matrix_strides(&j, QUERIES)[1]);
    proa_fill_offsets((void *)((char *)launch->scratch + j.key_offsets), j.keys, 1);
    for (int seat = 0; seat < j.scratch.threads; seat++) j.packed_heads[seat] = -1;
    proa_parallel_sums(launch, j.scratch.threads, j.grid.rows / j.rows.length * j.rows.pieces, task,
                       &j);
}

const proa_kernel proa_cpu_attention = {"attention",
                                        PROA_LAYOUT_ANY,
                                        PROA_DTYPE(PROA_F32),
                                        .name = "attention",
                                        .scratch_size = scratch_size,
                                        .run = run};
