/* The likeliest class of each row. Logits are made a block at a time, and used up while in cache.
 * Classes are cut into groups of a fixed size, whose tallies are joined in order. */
#include "backend/cpu/kernels.h"
#include "backend/cpu/weights.h"

#include <math.h>

enum { BLOCK = 256, GROUP = 8 * BLOCK, MOST_ROWS = 96 }; /* the first two count classes */

/* Of some of a row's logits. */
typedef struct tally {
    float largest, sum; /* of exp(logit - largest) */
    int64_t best;
} tally;

typedef struct job {
    const proa_launch *launch;
    const proa_packed *weights;
    proa_grid grid;
    proa_cut rows;
    int64_t groups, pitch;
    proa_scratch scratch;
    size_t tallies;
} job;

static void plan(job *j, const proa_launch *launch) {
    j->launch = launch;
    j->weights = launch->state;
    proa_array x = launch->operands[0];
    x.shape[x.rank - 1] = 1;
    proa_grid_start(&j->grid, launch->results, PROA_LAYOUT_ROWS);
    proa_grid_add(&j->grid, &x, NULL);
    proa_grid_finish(&j->grid, false);

    const proa_packed *w = j->weights;
    int threads = proa_threads_for(launch, (double)(j->grid.rows + 4) * (double)w->columns *
                                               (double)(w->depth + 16) / 16);
    j->groups = proa_ceil_div(proa_panel_count(w), GROUP / w->isa->panel);
    j->pitch = BLOCK + w->isa->widest_panel;
    j->rows = proa_cut_rows(w, j->grid.rows, PROA_ROW_GRANULE, MOST_ROWS);
    proa_cut_for_threads(&j->rows, j->groups, threads);

    j->scratch = (proa_scratch){.threads = threads};
    proa_reserve(&j->scratch.shared, w->depth, sizeof(int64_t));
    j->tallies = proa_reserve(&j->scratch.shared, j->grid.rows * j->groups, sizeof(tally));
    proa_reserve(&j->scratch.per_seat, proa_longest_piece(&j->rows) * j->pitch, sizeof(float));
}

static tally *tallies_of(const job *j, int64_t row) {
    return (tally *)((char *)j->launch->scratch + j->tallies) + row * j->groups;
}

static void raise_largest(tally *t, float largest, int64_t best) {
    *t = (tally){largest, t->sum * expf(t->largest - largest), best};
}

static void add_block(const proa_isa *isa, const float *logits, proa_range classes, tally *t) {
    float largest = isa->extreme(classes.count, logits, true);
    if (largest == -INFINITY) return;
    if (largest > t->largest)
        raise_largest(t, largest, classes.first + isa->find(classes.count, logits, largest));
    t->sum += isfinite(largest) ? isa->sum_exponentials(classes.count, logits, t->largest) : NAN;
}

static void task(void *user, int64_t index, int seat) {
    const job *j = user;
    const proa_packed *w = j->weights;
    proa_range rows = proa_piece(&j->rows, index % j->rows.pieces);
    int64_t group = index / j->rows.pieces;
    float *logits = proa_seat_scratch(j->launch, &j->scratch, seat, 0);
    proa_product product;
    proa_start_product(&product, j->launch->scratch, NULL);
    product.rows = rows.count;
    proa_grid_row_pointers(&j->grid, 1, rows, product.a);
    tally tallies[MOST_ROWS];
    for (int64_t i = 0; i < rows.count; i++) {
        product.c[i] = logits + i * j->pitch;
        tallies[i] = (tally){-INFINITY};
    }
    int64_t per_block = BLOCK / w->isa->panel, per_group = GROUP / w->isa->panel;
    int64_t end = proa_min((group + 1) * per_group, proa_panel_count(w));
    for (int64_t first = group * per_group; first < end; first += per_block) {
        proa_range panels = {first, proa_min(per_block, end - first)};
        proa_range classes = proa_panel_columns(w, panels);
        product.column = -classes.first;
        proa_multiply(&product, w, panels);
        for (int64_t i = 0; i < rows.count; i++)
            add_block(w->isa, product.c[i], classes, &tallies[i]);
    }
    for (int64_t i = 0; i < rows.count; i++) tallies_of(j, rows.first + i)[group] = tallies[i];
}

static void finish_row(const job *j, int64_t row) {
    const tally *groups = tallies_of(j, row);
    tally all = {-INFINITY};
    for (const tally *t = groups; t < groups + j->groups; t++) {
        if (t->largest > all.largest) raise_largest(&all, t->largest, t->best);
        if (t->sum != 0) all.sum += t->sum * expf(t->largest - all.largest);
    }
    const proa_array *result = j->launch->results;
    float *y;
    proa_grid_row_pointers(&j->grid, 0, (proa_range){row, 1}, &y);
    y[0] = all.sum > 0 ? 1 / all.sum : NAN;
    y[result->strides[result->rank - 1]] = all.sum > 0 ? (float)all.best : 0;
}

static size_t scratch_size(const proa_launch *launch) {
    job j;
    plan(&j, launch);
    return proa_scratch_size(&j.scratch);
}

static void run(const proa_launch *launch) {
    job j;
    plan(&j, launch);
    const proa_array *x = &launch->operands[0];
    proa_fill_offsets(launch->scratch, j.weights->depth, x->strides[x->rank - 1]);
    proa_parallel_sums(launch, j.scratch.threads, j.groups * j.rows.pieces, task, &j);
    if (proa_launch_is_late(launch)) return;
    for (int64_t row = 0; row < j.grid.rows; row++) finish_row(&j, row);
}

static bool prepare(proa_preparation *p) {
    proa_packed *packed = proa_store_allocate(p->store, sizeof *packed);
    p->state = packed;
    return packed && proa_keep_weight_matrix(p, packed);
}

const proa_kernel proa_cpu_likeliest = {"likeliest",
                                        PROA_LAYOUT_ROWS,
                                        PROA_DTYPE(PROA_F32),
                                        .name = "likeliest",
                                        .accepts = proa_has_weight_matrix,
                                        .prepare = prepare,
                                        .scratch_size = scratch_size,
                                        .run = run};
