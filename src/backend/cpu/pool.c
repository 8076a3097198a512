/* Pooling and resizing, a row of the result at a time. */
#include "backend/cpu/image.h"
#include "backend/cpu/kernels.h"

typedef struct job {
    const proa_launch *launch;
    proa_image x, y;
} job;

static void run_rows(const proa_launch *launch, proa_task *task) {
    job j = {launch, proa_image_of(launch->operands), proa_image_of(launch->results)};
    double cycles =
        (double)(proa_array_count(launch->operands) + proa_array_count(launch->results)) / 4;
    proa_parallel_in_time(launch, proa_threads_for(launch, cycles), j.y.batch * j.y.size[0], task,
                          &j);
}

/* The op's own spatial axis for y or x, or -1 for the y that a line lacks. */
static int spatial_axis(const job *j, int axis) {
    return axis - (4 - j->launch->results->rank);
}

static proa_cells cells_of(const job *j, int axis, int64_t index) {
    if (spatial_axis(j, axis) < 0) return (proa_cells){0, 1, 1, 1};
    return proa_pooled_cells(j->launch, spatial_axis(j, axis), index);
}

/* Columns whose cells differ only by evenly spaced starts. They are the same in every row, so they
 * are listed once, in scratch. */
typedef struct run_of_columns {
    proa_cells cells;
    int64_t count, step;
} run_of_columns;

static bool extend_run(run_of_columns *run, proa_cells next) {
    enum { MOST_CELLS = 1 << 16 }; /* in a run, so that a deadline is seen between them */
    if (run->count * next.count > MOST_CELLS) return false;
    int64_t distance = next.first - run->cells.first;
    if (next.count != run->cells.count || next.divisor != run->cells.divisor ||
        (run->count > 1 && distance != run->count * run->step))
        return false;
    run->step = distance / run->count++;
    return true;
}

static void pool_row(void *user, int64_t index, int seat) {
    (void)seat;
    const job *j = user;
    const proa_isa *isa = proa_isa_of(j->launch->node);
    const run_of_columns *run = j->launch->scratch;
    int64_t n = index / j->y.size[0], row = index % j->y.size[0];
    proa_cells down = cells_of(j, 0, row);
    proa_pooling p = {.counts = {down.count},
                      .strides = {down.step * j->x.strides[0], run->cells.step * j->x.strides[1]},
                      .channels = j->x.channels,
                      .y_step = j->y.strides[1],
                      .is_max = proa_pool_reduction(j->launch->node) == PROA_REDUCE_MAX};
    for (int64_t column = 0; column < j->y.size[1]; column += run++->count) {
        const proa_cells *across = &run->cells;
        if (proa_launch_is_late(j->launch)) return;
        p.more_pixels = run->count - 1;
        p.x_step = run->step * j->x.strides[1];
        p.counts[1] = across->count;
        p.x = down.count && across->count ? proa_pixel(&j->x, n, down.first, across->first) : NULL;
        p.scale = 1 / (float)(down.divisor * across->divisor);
        p.y = proa_pixel(&j->y, n, row, column);
        isa->pool(&p);
    }
}

static size_t cells_size(const proa_launch *launch) {
    return (size_t)proa_image_of(launch->results).size[1] * sizeof(run_of_columns);
}

static void run_pool(const proa_launch *launch) {
    int last = launch->results->rank - 1;
    run_of_columns *runs = launch->scratch;
    for (int64_t i = 0, count = 0; i < launch->results->shape[last]; i++) {
        proa_cells cells = proa_pooled_cells(launch, last - 2, i);
        if (!count || !extend_run(&runs[count - 1], cells))
            runs[count++] = (run_of_columns){cells, 1, 0};
    }
    run_rows(launch, pool_row);
}

static void resize_row(void *user, int64_t index, int seat) {
    (void)seat;
    const job *j = user;
    const proa_isa *isa = proa_isa_of(j->launch->node);
    const int64_t *sources = j->launch->scratch;
    int64_t n = index / j->y.size[0], row = index % j->y.size[0];
    int64_t source_row = spatial_axis(j, 0) < 0 ? 0 : proa_nearest_source(j->launch, 0, row);
    for (int64_t column = 0, end; column < j->y.size[1]; column = end) {
        for (end = column + 1; end < j->y.size[1] && sources[end] == sources[column];) end++;
        isa->copy_rows(end - column, j->x.channels,
                       proa_pixel(&j->x, n, source_row, sources[column]), 0,
                       proa_pixel(&j->y, n, row, column), j->y.strides[1]);
    }
}

static size_t sources_size(const proa_launch *launch) {
    return (size_t)proa_image_of(launch->results).size[1] * sizeof(int64_t);
}

static void run_resize(const proa_launch *launch) {
    int last = launch->results->rank - 1;
    for (int64_t i = 0; i < launch->results->shape[last]; i++)
        ((int64_t *)launch->scratch)[i] = proa_nearest_source(launch, last - 2, i);
    run_rows(launch, resize_row);
}

static bool accepts(const proa_node *node) {
    return node->results[0]->type.rank <= 4 && proa_has_adjacent_channels(node->operands[0]);
}

const proa_kernel proa_cpu_pool = {
    "pool",         PROA_LAYOUT_CHANNELS_LAST, PROA_DTYPE(PROA_F32),
    .name = "pool", .accepts = accepts,        .scratch_size = cells_size,
    .run = run_pool};

const proa_kernel proa_cpu_adaptive_pool = {
    "adaptive_pool",    PROA_LAYOUT_CHANNELS_LAST,  PROA_DTYPE(PROA_F32), .name = "pool",
    .accepts = accepts, .scratch_size = cells_size, .run = run_pool};

const proa_kernel proa_cpu_resize = {
    "resize",           PROA_LAYOUT_CHANNELS_LAST,    PROA_DTYPE(PROA_F32), .name = "resize",
    .accepts = accepts, .scratch_size = sources_size, .run = run_resize};
