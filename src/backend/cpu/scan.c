/* The places of extremes, and running sums. Both walk one axis in order. */
#include "backend/cpu/grid.h"
#include "backend/cpu/kernels.h"
#include "base/numbers.h"

enum { TASK = 16 << 10, WIDEST = 256, SHORTEST_RUN = 16, RESULT = 0, OPERAND = 1 };

/* Some walks that are taken side by side. Strides go from walk to walk, and steps along each. */
typedef struct walks {
    const void *x;
    void *y;
    int64_t count, length, x_stride, y_stride, x_step, y_step;
    const proa_attrs *attrs;
} walks;

typedef void walker(const walks *w);

static int64_t index_after(const walks *w, int64_t steps) {
    return w->attrs->scan.reverse ? w->length - 1 - steps : steps;
}

/* As in NumPy, NaN beats every number. */
#define BEATS(a, b, is_max) (!isnan((double)(b)) && !((is_max) ? (a) <= (b) : (a) >= (b)))

#define WALKERS(dtype, type, least, most, ...)                                                     \
    static void find_extremes_##dtype(const walks *w) {                                            \
        const bool is_max = w->attrs->scan.reduction == PROA_REDUCE_MAX;                           \
        const int64_t count = w->count, stride = w->x_stride;                                      \
        type best[WIDEST];                                                                         \
        int64_t places[WIDEST];                                                                    \
        for (int64_t i = 0; i < count; i++) {                                                      \
            places[i] = index_after(w, 0);                                                         \
            best[i] = ((const type *)w->x)[places[i] * w->x_step + i * stride];                    \
        }                                                                                          \
        for (int64_t steps = 1; steps < w->length; steps++) {                                      \
            int64_t index = index_after(w, steps);                                                 \
            const type *x = (const type *)w->x + index * w->x_step;                                \
            for (int64_t i = 0; i < count; i++) {                                                  \
                type number = x[i * stride];                                                       \
                bool beats = BEATS(number, best[i], is_max);                                       \
                best[i] = beats ? number : best[i];                                                \
                places[i] += (index - places[i]) & -(int64_t)beats;                                \
            }                                                                                      \
        }                                                                                          \
        for (int64_t i = 0; i < count; i++) ((int64_t *)w->y)[i * w->y_stride] = places[i];        \
    }                                                                                              \
                                                                                                   \
    PROA_INLINE void add_walks_##dtype(const walks *w, int64_t count) {                            \
        const bool exclusive = w->attrs->scan.exclusive;                                           \
        const int64_t x_stride = w->x_stride, y_stride = w->y_stride;                              \
        const type *xs = w->x;                                                                     \
        type *ys = w->y;                                                                           \
        const int64_t first = index_after(w, 0), way = index_after(w, 1) - first;                  \
        const int64_t x_step = w->x_step, y_step = w->y_step;                                      \
        type totals[WIDEST];                                                                       \
        for (int64_t i = 0; i < count; i++) totals[i] = 0;                                         \
        for (int64_t left = w->length, index = first; left; left--, index += way) {                \
            const type *x = xs + index * x_step;                                                   \
            type *y = ys + index * y_step;                                                         \
            for (int64_t i = 0; i < count; i++) {                                                  \
                type before = totals[i], term = x[i * x_stride];                                   \
                totals[i] = proa_is_float(dtype) ? (type)(before + term)                           \
                            : dtype == PROA_BOOL ? (type)(before || term)                          \
                                                 : (type)((uint64_t)before + (uint64_t)term);      \
                y[i * y_stride] = exclusive ? before : totals[i];                                  \
            }                                                                                      \
        }                                                                                          \
    }                                                                                              \
                                                                                                   \
    static void add_up_##dtype(const walks *w) {                                                   \
        if (w->count == 1) /* then the total stays in a register */                                \
            add_walks_##dtype(w, 1);                                                               \
        else                                                                                       \
            add_walks_##dtype(w, w->count);                                                        \
    }

PROA_INTEGER_DTYPES(WALKERS, )
PROA_FLOAT_DTYPES(WALKERS, )

static const struct {
    walker *find_extremes, *add_up;
} walkers[] = {
#define ROW(dtype, ...) [dtype] = {find_extremes_##dtype, add_up_##dtype},
    PROA_INTEGER_DTYPES(ROW, ) PROA_FLOAT_DTYPES(ROW, )};

typedef struct job {
    const proa_launch *launch;
    proa_grid grid; /* of the walks' starts */
    proa_cut columns, tasks;
} job;

static void find_in_rows(const proa_isa *isa, proa_dtype dtype, const walks *w) {
    int64_t stride = w->x_stride * (int64_t)proa_dtype_size(dtype);
    bool is_max = w->attrs->scan.reduction == PROA_REDUCE_MAX;
    for (int64_t i = 0; i < w->count; i++)
        ((int64_t *)w->y)[i * w->y_stride] =
            isa->find_extreme(dtype, w->length, (const char *)w->x + i * stride, is_max);
}

static void walk(const job *j, int64_t row, proa_range columns) {
    const proa_node *node = j->launch->node;
    const proa_array *x = j->launch->operands, *y = j->launch->results;
    int64_t axis = node->attrs.scan.axis;
    walks w = {.count = columns.count,
               .length = x->shape[axis],
               .x = proa_grid_element(&j->grid, OPERAND, row, columns.first),
               .y = proa_grid_element(&j->grid, RESULT, row, columns.first),
               .x_stride = j->grid.arrays[OPERAND].strides[0],
               .y_stride = j->grid.arrays[RESULT].strides[0],
               .x_step = x->strides[axis],
               .y_step = y->strides[axis],
               .attrs = &node->attrs};
    bool has_vectors = x->dtype == PROA_F32 || x->dtype == PROA_I32 || x->dtype == PROA_I64;
    if (node->op == &proa_op_accumulate)
        walkers[x->dtype].add_up(&w);
    else if (!w.x_step) /* all are the same element, and a broadcast may have any number */
        for (int64_t i = 0; i < w.count; i++) ((int64_t *)w.y)[i * w.y_stride] = index_after(&w, 0);
    else if (has_vectors && w.x_step == 1 && w.length >= SHORTEST_RUN && !node->attrs.scan.reverse)
        find_in_rows(proa_isa_of(node), x->dtype, &w);
    else
        walkers[x->dtype].find_extremes(&w);
}

static void task(void *user, int64_t index, int seat) {
    (void)seat;
    const job *j = user;
    proa_range units = proa_piece(&j->tasks, index);
    for (int64_t unit = units.first; unit < units.first + units.count; unit++)
        walk(j, unit / j->columns.pieces, proa_piece(&j->columns, unit % j->columns.pieces));
}

static void run(const proa_launch *launch) {
    proa_array x = *launch->operands, y = *launch->results;
    int64_t axis = launch->node->attrs.scan.axis, length = x.shape[axis];
    x.shape[axis] = y.shape[axis] = 1;
    job j;
    j.launch = launch;
    proa_grid_start(&j.grid, &y, launch->node->results[0]->type.layout);
    proa_grid_add(&j.grid, &x, NULL);
    proa_grid_finish(&j.grid, true);
    /* Walks that are far apart each need a line of the cache, and may all want the same set. */
    bool are_near = j.grid.arrays[OPERAND].strides[0] < SHORTEST_RUN;
    bool has_no_delay = launch->node->op == &proa_op_accumulate && !proa_is_float(x.dtype);
    int64_t far_walks = has_no_delay ? 1 : 4;
    j.columns = proa_cut_at_most(j.grid.sizes[0], 1, are_near ? WIDEST : far_walks);
    j.tasks = proa_cut_at_most(j.grid.rows * j.columns.pieces, 1,
                               TASK / (proa_longest_piece(&j.columns) * length));
    proa_parallel_in_time(launch,
                          proa_threads_for(launch, (double)proa_array_count(launch->operands) / 2),
                          j.tasks.pieces, task, &j);
}

static bool is_sum(const proa_node *node) {
    return node->attrs.scan.reduction == PROA_REDUCE_SUM;
}

const proa_kernel proa_cpu_arg_reduce = {"arg_reduce", PROA_LAYOUT_ANY, PROA_ANY_DTYPE,
                                         .name = "scan", .run = run};
const proa_kernel proa_cpu_accumulate = {"accumulate",   PROA_LAYOUT_ANY,   PROA_ANY_DTYPE,
                                         .name = "scan", .accepts = is_sum, .run = run};
