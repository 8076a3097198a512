/* Convolution along a line by Winograd's F(4, 5), which needs 8 multiplications where the plain sum
 * has 20. A longer filter is cut into groups of four taps, the last of up to five. Each group reads
 * the points of the next patch along, so one product sums over all of them.
 *
 * A dilation of d makes d interleaved lines, so a block of 4 d outputs is d patches. */
#include "backend/cpu/kernels.h"
#include "backend/cpu/points.h"

enum { POINTS = PROA_LINE_POINTS, OUT = PROA_WINOGRAD_OUT, TAPS = POINTS - OUT + 1 };

enum {
    FEWEST_CHANNELS = 32, /* with fewer, the transforms cost more than is saved */
    MOST_FILTERS = 512 * 512,
    MOST_DILATION = 48,
    POINT_BYTES = 16 << 10 /* of one point's matrix in a task */
};

typedef struct job {
    const proa_launch *launch;
    proa_image x, y;
    int64_t dilation, before, groups;
    proa_grid grid;
    proa_cut blocks; /* of one line */
    proa_point_memory memory;
} job;

static void plan(job *j, const proa_launch *launch) {
    const proa_point_filters *s = launch->state;
    proa_window_2d window = proa_window_of(launch->node, &launch->node->attrs.conv.window, launch);
    j->launch = launch;
    j->x = proa_image_of(launch->operands);
    j->y = proa_image_of(launch->results);
    j->dilation = window.dilation[1];
    j->before = window.before[1];
    j->groups = s->at->depth / j->x.channels;
    proa_start_anchor_grid(&j->grid, launch);
    proa_grid_finish(&j->grid, false);

    int threads = proa_threads_for(launch, (double)proa_array_count(launch->results) *
                                               (double)s->at->depth / 8);
    int64_t patches = proa_limit(POINT_BYTES / 4 / proa_max(j->x.channels, j->y.channels), 48, 96);
    int64_t granule = 1; /* whole tiles of the product, where they fit */
    while (granule * j->dilation % 6 && (granule + 1) * j->dilation <= patches) granule++;
    j->blocks = proa_cut_at_most(proa_ceil_div(j->y.size[1], OUT * j->dilation), granule,
                                 patches / j->dilation);
    proa_cut_for_threads(&j->blocks, j->y.batch * j->y.size[0], threads);
    patches = proa_longest_piece(&j->blocks) * j->dilation;
    j->memory = proa_plan_points(launch, threads, j->x.channels,
                                 (int64_t[]){patches + (j->groups - 1) * j->dilation, patches});
}

static void point_at_patch(const job *j, const proa_image *image, float *line, int64_t first,
                           int count, float *outside, float **pixels) {
    for (int i = 0; i < count; i++, first += j->dilation)
        pixels[i] =
            first >= 0 && first < image->size[1] ? line + first * image->strides[1] : outside;
}

static void task(void *user, int64_t index, int seat) {
    const job *j = user;
    const proa_point_filters *s = j->launch->state;
    const proa_isa *isa = s->at->isa;
    proa_range blocks = proa_piece(&j->blocks, index % j->blocks.pieces);
    int64_t n = index / j->blocks.pieces / j->y.size[0],
            row = index / j->blocks.pieces % j->y.size[0];
    int64_t span = OUT * j->dilation;
    proa_range columns = {blocks.first * span, blocks.count * span};
    const proa_point_memory *m = &j->memory;
    proa_points points = proa_points_of(j->launch, m, seat);
    float *pixels[POINTS];

    float *line = proa_pixel(&j->x, n, row, 0), *patch = points.image;
    for (int64_t block = 0; block < blocks.count + j->groups - 1; block++)
        for (int64_t i = 0; i < j->dilation; i++, patch += m->widths[0]) {
            point_at_patch(j, &j->x, line, columns.first + block * span + i - j->before, POINTS,
                           s->zeros, pixels);
            isa->line_in((const float *const *)pixels, j->x.channels, patch, m->strides[0]);
        }

    proa_multiply_points(j->launch, m, &points, blocks.count * j->dilation,
                         (proa_range){0, proa_panel_count(s->at)});

    line = proa_pixel(&j->y, n, row, 0), patch = points.products;
    for (int64_t block = 0; block < blocks.count; block++)
        for (int64_t i = 0; i < j->dilation; i++, patch += m->widths[1]) {
            point_at_patch(j, &j->y, line, columns.first + block * span + i, OUT, points.discard,
                           pixels);
            isa->line_out(patch, m->strides[1], j->y.channels, s->bias, &s->epilogue.activation,
                          pixels);
        }
    proa_run_tail_on(isa, &s->epilogue, &j->grid, &j->y, n, (proa_range){row, 1}, columns,
                     (proa_range){0, j->y.channels});
}

static size_t scratch_size(const proa_launch *launch) {
    job j;
    plan(&j, launch);
    return proa_scratch_size(&j.memory.scratch);
}

static void run(const proa_launch *launch) {
    job j;
    plan(&j, launch);
    int64_t *offset = launch->scratch;
    for (int64_t group = 0; group < j.groups; group++)
        for (int64_t c = 0; c < j.x.channels; c++)
            *offset++ = group * j.dilation * j.memory.widths[0] + c;
    proa_parallel_sums(launch, j.memory.scratch.threads, j.y.batch * j.y.size[0] * j.blocks.pieces,
                       task, &j);
}

/* The polynomial of some taps at each point, over the product of its distances from the others. */
static void taps_to_points(const proa_taps taps[TAPS], proa_taps points[POINTS]) {
    static const double at[] = {0, 1, -1, 2, -2, 0.5, -0.5};
    static const double scales[] = {1,        -2.0 / 9,  -2.0 / 9, 1.0 / 90,
                                    1.0 / 90, 32.0 / 45, 32.0 / 45};
    for (int point = 0; point < POINTS - 1; point++) {
        proa_taps sum = {0};
        for (int tap = TAPS; tap--;) sum = sum * at[point] + taps[tap];
        points[point] = sum * scales[point];
    }
    points[POINTS - 1] = taps[TAPS - 1];
}

static bool prepare(proa_preparation *p) {
    proa_array filter = proa_weights_of(p->node, NULL, 1);
    int64_t outputs = filter.shape[0], inputs = filter.shape[1],
            size = filter.shape[filter.rank - 1];
    int64_t depth = proa_ceil_div(size - 1, OUT) * inputs;
    int64_t depths[POINTS];
    for (int point = 0; point < POINTS; point++) depths[point] = depth;
    proa_point_filters *s = proa_prepare_points(p, POINTS, depths);
    if (!s) return false;
    for (int64_t row = 0; row < depth; row++)
        for (int64_t out = 0, first = row / inputs * OUT; out < outputs; out += PROA_AT_ONCE) {
            proa_taps taps[TAPS] = {{0}}, points[POINTS];
            proa_load_taps(&filter, out, row % inputs,
                           (proa_range){first, size - first <= TAPS ? size - first : OUT}, taps);
            taps_to_points(taps, points);
            proa_set_points(s, row, out, points);
        }
    return proa_finish_points(p, s);
}

static bool accepts(const proa_node *node) {
    if (node->attrs.conv.is_exact || !proa_suits_points(node, FEWEST_CHANNELS, MOST_FILTERS))
        return false;
    const proa_window *given = &node->attrs.conv.window;
    proa_window_2d w = proa_window_of(node, given, NULL);
    const proa_type *result = &node->results[0]->type;
    return w.size[0] == 1 && w.size[1] >= 3 && w.stride[0] == 1 && w.stride[1] == 1 &&
           w.dilation[1] <= MOST_DILATION &&
           result->dims[result->rank - 1]->most >= 4 * OUT * w.dilation[1] &&
           (result->rank == 3 ||
            (proa_dim_is(given->before[0], 0) && proa_dim_is(given->after[0], 0)));
}

const proa_kernel proa_cpu_line_winograd = {"conv",
                                            PROA_LAYOUT_CHANNELS_LAST,
                                            PROA_DTYPE(PROA_F32),
                                            .priority = 1,
                                            .name = "line_winograd",
                                            .accepts = accepts,
                                            .prepare = prepare,
                                            .scratch_size = scratch_size,
                                            .run = run};
