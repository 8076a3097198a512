/* Sums, means, products and extremes over any axes. A prologue is run a block at a time. */
#include "backend/cpu/kernels.h"
#include "backend/cpu/map.h"
#include "ops/loops.h"

/* Totals are taken of blocks of about BLOCK elements, and then of the blocks. That gives threads
 * something to share, and an error that grows slowly. */
enum { BLOCK = 8 << 10, FEWEST_TERMS = 64, MOST_TERMS = 256, WIDEST = 2048, SHORTEST_RUN = 16 };

typedef struct buffer {
    _Alignas(PROA_CACHE_LINE) char bytes[WIDEST * sizeof(double)];
} buffer;

/* Two grids over the operands: the axes that are kept, with the result, and those that are joined.
 */
typedef struct job {
    const proa_launch *launch;
    const proa_isa *isa;
    proa_instruction join;
    proa_fold_loop *fold; /* or NULL */
    int64_t size;         /* of an element */
    proa_grid kept, joined;
    bool goes_along; /* each total by itself, along memory; or else many side by side */
    proa_cut columns, blocks, tasks;
    char *partials;       /* [kept row, block, kept column], if there are several blocks */
    proa_scratch scratch; /* the partials, and for each seat the terms that a prologue gives */
    int64_t divisor;
} job;

enum { RESULT, OPERAND };

static bool adds_floats(const job *j) {
    return j->join.from == PROA_F32 && j->join.primitive == PROA_ADD;
}

/* An array with size 1 along each axis that has a bit set; the bits count a result's axes. */
static proa_array without_axes(proa_array x, int rank, int64_t axes) {
    for (int axis = 0; axis < x.rank; axis++)
        if (axes >> (rank - x.rank + axis) & 1) x.shape[axis] = 1;
    return x;
}

static void plan(job *j, const proa_launch *launch) {
    const proa_array all = proa_reduced_terms(launch), *x = &all;
    const proa_attrs *attrs = &launch->node->attrs;
    proa_layout layout = launch->node->results[0]->type.layout;
    proa_array joined = without_axes(all, all.rank, ~attrs->reduce.axes);
    proa_grid_start(&j->kept, launch->results, layout);
    proa_grid_start(&j->joined, &joined, layout);
    int largest = 0;
    for (int i = 0; i < launch->node->operand_count; i++) {
        proa_array part = without_axes(launch->operands[i], all.rank, attrs->reduce.axes);
        proa_grid_add(&j->kept, &part, NULL);
        part = without_axes(launch->operands[i], all.rank, ~attrs->reduce.axes);
        proa_grid_add(&j->joined, &part, NULL);
        if (proa_array_count(&launch->operands[i]) > proa_array_count(&launch->operands[largest]))
            largest = i;
    }
    proa_grid_finish(&j->kept, true);
    proa_grid_finish(&j->joined, true);

    j->launch = launch;
    j->isa = proa_isa_of(launch->node);
    j->join = (proa_instruction){proa_reducing_primitive(attrs->reduce.reduction), .from = x->dtype,
                                 .to = x->dtype};
    j->fold = j->isa->typed_loops ? j->isa->typed_loops(j->join.primitive)->folds[x->dtype] : NULL;
    j->size = (int64_t)proa_dtype_size(x->dtype);
    int64_t terms = proa_array_count(&joined), run = j->joined.sizes[0], width = j->kept.sizes[0];
    j->divisor = attrs->reduce.reduction == PROA_REDUCE_MEAN ? terms : 1;
    bool is_narrow = width < (adds_floats(j) ? 2 : 8);
    j->goes_along =
        run >= SHORTEST_RUN && (j->joined.arrays[OPERAND + largest].strides[0] == 1 || is_narrow);
    j->columns = proa_cut_at_most(width, j->goes_along ? 1 : 16,
                                  j->goes_along ? proa_min(BLOCK / terms, WIDEST) : WIDEST);
    width = proa_longest_piece(&j->columns);
    j->blocks = proa_cut_at_most(
        terms, 1, proa_limit(BLOCK / width, FEWEST_TERMS, j->goes_along ? BLOCK : MOST_TERMS));
    j->tasks = proa_cut_at_most(j->kept.rows * j->columns.pieces * j->blocks.pieces, 1,
                                BLOCK / (width * proa_longest_piece(&j->blocks)));
    j->partials = launch->scratch;

    const proa_chain *chain = launch->node->chain;
    double cycles = (double)proa_array_count(x) * (chain ? 2 + chain->length : 1) / 6;
    j->scratch = (proa_scratch){.threads = proa_threads_for(launch, cycles)};
    if (j->blocks.pieces > 1)
        proa_reserve(&j->scratch.shared, proa_array_count(launch->results) * j->blocks.pieces,
                     (size_t)j->size);
    if (chain)
        proa_reserve(&j->scratch.per_seat, width * proa_longest_piece(&j->blocks), (size_t)j->size);
}

static void join(const job *j, int64_t count, const void *x, const void *y, void *out) {
    proa_run_instruction(j->isa, &j->join, count, x, y, y, out);
}

/* The total of one run of terms. */
static void total_along(const job *j, const char *x, int64_t count, int64_t step, void *total) {
    if (j->join.from == PROA_F32 && j->join.primitive != PROA_MULTIPLY && step == 1) {
        const float *terms = (const float *)x;
        *(float *)total = adds_floats(j)
                              ? j->isa->sum(count, terms)
                              : j->isa->extreme(count, terms, j->join.primitive == PROA_MAXIMUM);
        return;
    }
    if (j->fold && step == 1) {
        j->fold(count, x, total);
        return;
    }
    buffer totals, more;
    int64_t width = proa_min(count, WIDEST);
    proa_copy_strided((size_t)j->size, width, x, step, &totals, 1);
    for (int64_t done = width; done < count; done += width) {
        int64_t part = proa_min(width, count - done);
        const char *next = x + done * step * j->size;
        if (step != 1) proa_copy_strided((size_t)j->size, part, next, step, &more, 1);
        join(j, part, &totals, step == 1 ? next : more.bytes, &totals);
    }
    for (; width > 1; width -= width / 2)
        join(j, width / 2, &totals, totals.bytes + (width - width / 2) * j->size, &totals);
    memcpy(total, &totals, (size_t)j->size);
}

/* The totals of `width` runs that start `stride` apart. */
static void total_runs(const job *j, const char *x, int64_t width, int64_t stride, int64_t count,
                       int64_t step, bool goes_along, buffer *totals) {
    if (goes_along) {
        for (int64_t i = 0; i < width; i++)
            total_along(j, x + i * stride * j->size, count, step, totals->bytes + i * j->size);
    } else if (adds_floats(j) && stride == 1) {
        j->isa->pool(&(proa_pooling){.x = (const float *)x,
                                     .counts = {1, count},
                                     .strides = {0, step},
                                     .channels = width,
                                     .scale = 1,
                                     .y = (float *)totals});
    } else {
        buffer gathered;
        proa_copy_strided((size_t)j->size, width, x, stride, totals, 1);
        while (--count) {
            x += step * j->size;
            if (stride != 1) proa_copy_strided((size_t)j->size, width, x, stride, &gathered, 1);
            join(j, width, totals, stride == 1 ? x : gathered.bytes, totals);
        }
    }
}

/* Sets an array's first element and its two strides, for some runs of terms side by side. */
static void locate_runs(const job *j, int array, int64_t row, int64_t column, int64_t term,
                        struct proa_grid_array *out) {
    const struct proa_grid_array *joined = &j->joined.arrays[array];
    int64_t length = j->joined.sizes[0];
    const char *first = proa_grid_element(&j->joined, array, term / length, term % length);
    char *corner = proa_grid_element(&j->kept, array, row, column);
    *out =
        (struct proa_grid_array){(float *)(corner + (first - (char *)joined->data)), joined->size};
    out->strides[!j->goes_along] = joined->strides[0];
    out->strides[j->goes_along] = j->kept.arrays[array].strides[0];
}

static void total_block(const job *j, int64_t row, proa_range columns, proa_range terms, int seat,
                        buffer *totals) {
    const proa_node *node = j->launch->node;
    int along = !j->goes_along; /* the axis of `runs` that the terms lie along */
    for (int64_t done = 0, length = j->joined.sizes[0], count; done < terms.count; done += count) {
        int64_t term = terms.first + done;
        count = proa_min(terms.count - done, length - term % length);
        proa_grid runs; /* too large to clear */
        locate_runs(j, OPERAND, row, columns.first, term, &runs.arrays[OPERAND]);
        for (int i = OPERAND + 1; i < j->kept.array_count; i++)
            locate_runs(j, i, row, columns.first, term, &runs.arrays[i]);
        if (node->chain) {
            runs.rank = 2;
            runs.array_count = j->kept.array_count;
            runs.launch = j->launch;
            runs.sizes[along] = count;
            runs.sizes[!along] = columns.count;
            runs.arrays[RESULT] = (struct proa_grid_array){
                proa_seat_scratch(j->launch, &j->scratch, seat, 0), j->size, {1, runs.sizes[0]}};
            proa_interpret(j->isa, node->chain, 0, &runs, (proa_range){0, runs.sizes[1]},
                           (proa_range){0, runs.sizes[0]});
        }
        const struct proa_grid_array *x = &runs.arrays[node->chain ? RESULT : OPERAND];
        buffer more;
        total_runs(j, (const char *)x->data, columns.count, x->strides[!along], count,
                   x->strides[along], j->goes_along, done ? &more : totals);
        if (done) join(j, columns.count, totals, &more, totals);
    }
}

static void store_totals(const job *j, int64_t row, proa_range columns, buffer *totals) {
    if (j->divisor != 1) {
        buffer divisors;
        _Alignas(double) char divisor[sizeof(double)];
        proa_set_real(j->join.from, divisor, 0, (double)j->divisor);
        proa_copy_strided((size_t)j->size, columns.count, divisor, 0, &divisors, 1);
        proa_instruction divide = {PROA_DIVIDE, .from = j->join.from, .to = j->join.from};
        proa_run_instruction(j->isa, &divide, columns.count, totals, &divisors, NULL, totals);
    }
    proa_copy_strided((size_t)j->size, columns.count, totals, 1,
                      proa_grid_element(&j->kept, RESULT, row, columns.first),
                      j->kept.arrays[RESULT].strides[0]);
}

static char *partial_at(const job *j, int64_t row, int64_t block, int64_t column) {
    return j->partials + ((row * j->blocks.pieces + block) * j->kept.sizes[0] + column) * j->size;
}

static void total_blocks(void *user, int64_t task, int seat) {
    const job *j = user;
    proa_range units = proa_piece(&j->tasks, task);
    for (int64_t unit = units.first; unit < units.first + units.count; unit++) {
        proa_range columns = proa_piece(&j->columns, unit % j->columns.pieces);
        int64_t block = unit / j->columns.pieces % j->blocks.pieces;
        int64_t row = unit / j->columns.pieces / j->blocks.pieces;
        buffer totals;
        total_block(j, row, columns, proa_piece(&j->blocks, block), seat, &totals);
        if (j->blocks.pieces == 1)
            store_totals(j, row, columns, &totals);
        else
            memcpy(partial_at(j, row, block, columns.first), &totals,
                   (size_t)(columns.count * j->size));
    }
}

static void total_partials(const job *j) {
    int64_t width = j->kept.sizes[0];
    for (int64_t row = 0; row < j->kept.rows; row++)
        for (int64_t first = 0; first < width; first += WIDEST) {
            proa_range columns = {first, proa_min(WIDEST, width - first)};
            buffer totals;
            total_runs(j, partial_at(j, row, 0, first), columns.count, 1, j->blocks.pieces, width,
                       width == 1, &totals);
            store_totals(j, row, columns, &totals);
        }
}

static bool has_terms(const proa_launch *launch) {
    proa_array terms = proa_reduced_terms(launch);
    return proa_array_count(&terms) > 0;
}

static size_t scratch_size(const proa_launch *launch) {
    job j;
    if (!has_terms(launch)) return 0;
    plan(&j, launch);
    return proa_scratch_size(&j.scratch);
}

static void run(const proa_launch *launch) {
    if (!has_terms(launch)) {
        proa_run_reference(launch);
        return;
    }
    job j;
    plan(&j, launch);
    proa_parallel_in_time(launch, j.scratch.threads, j.tasks.pieces, total_blocks, &j);
    if (j.blocks.pieces > 1) total_partials(&j);
}

/* The mean of narrow integers needs a wider sum. */
static bool accepts(const proa_node *node) {
    return node->attrs.reduce.reduction != PROA_REDUCE_MEAN ||
           proa_is_float(node->results[0]->type.dtype);
}

const proa_kernel proa_cpu_reduce = {"reduce",           PROA_LAYOUT_ANY,
                                     PROA_ANY_DTYPE,     .name = "totals",
                                     .accepts = accepts, .scratch_size = scratch_size,
                                     .run = run};
