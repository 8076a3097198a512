/* Convolution by Winograd's F(4, 5), which needs 8 multiplications where the plain sum has 20; or
 * along both axes, 64 for 400. A longer filter is cut into groups of four taps, the last of up to
 * five. Each group reads the points of the next patch along, so one product sums over all of them.
 *
 * A dilation of d makes d interleaved lines, so a block of 4 d outputs is d patches. */
#include "backend/cpu/kernels.h"
#include "backend/cpu/points.h"

enum { POINTS = PROA_LINE_POINTS, OUT = PROA_WINOGRAD_OUT, TAPS = POINTS - OUT + 1 };

enum {
    FEWEST_CHANNELS = 32, /* with fewer, the transforms cost more than is saved */
    MOST_LINE_FILTERS = 512 * 512,
    MOST_SQUARE_FILTERS = 128 * 128, /* the weights grow up to fivefold */
    MOST_DILATION = 48,
    POINT_BYTES = 16 << 10, /* of one point's matrix in a task */
    FEWEST_PATCHES = 48,
    PATCHES_ACROSS = 12 /* of a square filter's task */
};

typedef struct job {
    const proa_launch *launch;
    proa_image x, y;
    bool is_square;
    int64_t patch_height, dilation, before[2], groups[2];
    proa_grid grid;
    proa_tiling tiling; /* of blocks */
    int64_t tile_count;
    int64_t pitch; /* patches in a row of the image's points */
    proa_point_memory memory;
    size_t halfway_at; /* a square patch that is transformed along one axis */
} job;

static int64_t groups_of(int64_t taps) {
    return proa_max(proa_ceil_div(taps - 1, OUT), 1);
}

static void plan_tiles(job *j, int threads) {
    proa_tiling *t = &j->tiling;
    int64_t channels = proa_max(j->x.channels, j->y.channels);
    int64_t patches =
        j->is_square ? PATCHES_ACROSS : proa_limit(POINT_BYTES / 4 / channels, FEWEST_PATCHES, 96);
    int64_t granule = 1; /* whole tiles of the product, where they fit */
    while (!j->is_square && granule * j->dilation % 6 && (granule + 1) * j->dilation <= patches)
        granule++;
    t->batch = j->y.batch;
    t->columns = proa_cut_at_most(proa_ceil_div(j->y.size[1], OUT * j->dilation), granule,
                                  patches / j->dilation);
    t->rows = proa_cut_at_most(proa_ceil_div(j->y.size[0], j->patch_height), 1,
                               j->is_square ? FEWEST_PATCHES / proa_longest_piece(&t->columns) : 1);
    t->parts = proa_cut_at_most(1, 1, 1);
    j->tile_count = proa_finish_tiling(t, threads, false);
}

static void plan(job *j, const proa_launch *launch) {
    const proa_point_filters *s = launch->state;
    proa_window_2d window = proa_window_of(launch->node, &launch->node->attrs.conv.window, launch);
    j->launch = launch;
    j->x = proa_image_of(launch->operands);
    j->y = proa_image_of(launch->results);
    j->is_square = window.size[0] > 1;
    j->patch_height = j->is_square ? OUT : 1;
    j->dilation = window.dilation[1];
    for (int axis = 0; axis < 2; axis++) {
        j->before[axis] = window.before[axis];
        j->groups[axis] = groups_of(window.size[axis]);
    }
    proa_start_anchor_grid(&j->grid, launch);
    proa_grid_finish(&j->grid, false);

    int threads = proa_threads_for(launch, (double)proa_array_count(launch->results) *
                                               (double)s->at->depth / 8);
    plan_tiles(j, threads);
    int64_t down = proa_longest_piece(&j->tiling.rows);
    int64_t across = proa_longest_piece(&j->tiling.columns) * j->dilation;
    j->pitch = across + (j->groups[1] - 1) * j->dilation;
    proa_point_memory *m = &j->memory;
    *m = proa_plan_points(launch, threads, j->x.channels,
                          (int64_t[]){(down + j->groups[0] - 1) * j->pitch, down * across});
    j->halfway_at = proa_reserve(
        &m->scratch.per_seat,
        j->is_square ? POINTS * POINTS * proa_max(m->widths[0], m->widths[1]) : 0, sizeof(float));
}

/* Points at pixels along a row, which may lie outside the image. */
static void point_along(const job *j, const proa_image *image, int64_t n, int64_t row,
                        proa_range columns, float *outside, float **pixels) {
    bool is_inside = row >= 0 && row < image->size[0];
    for (int64_t i = 0, column = columns.first; i < columns.count; i++, column += j->dilation)
        pixels[i] = is_inside && column >= 0 && column < image->size[1]
                        ? proa_pixel(image, n, row, column)
                        : outside;
}

static void patch_to_points(const job *j, int64_t n, int64_t top, int64_t left, float *halfway,
                            float *to) {
    const proa_point_filters *s = j->memory.filters;
    const int64_t width = j->memory.widths[0], stride = j->memory.strides[0];
    proa_to_points *transform = s->at->isa->line_in;
    float *pixels[POINTS];
    for (int y = 0; y < (j->is_square ? POINTS : 1); y++) {
        point_along(j, &j->x, n, top + y, (proa_range){left, POINTS}, s->zeros, pixels);
        transform((const float *const *)pixels, j->x.channels,
                  j->is_square ? halfway + y * POINTS * width : to, j->is_square ? width : stride);
    }
    for (int x = 0; j->is_square && x < POINTS; x++) {
        for (int y = 0; y < POINTS; y++) pixels[y] = halfway + (y * POINTS + x) * width;
        transform((const float *const *)pixels, width, to + x * stride, POINTS * stride);
    }
}

static void patch_from_points(const job *j, int64_t n, int64_t top, int64_t left, float *halfway,
                              const float *from, float *discard) {
    const proa_point_filters *s = j->memory.filters;
    const int64_t width = j->memory.widths[1], stride = j->memory.strides[1];
    proa_from_points *transform = s->at->isa->line_out;
    float *pixels[OUT];
    for (int x = 0; j->is_square && x < POINTS; x++) {
        for (int y = 0; y < OUT; y++) pixels[y] = halfway + (y * POINTS + x) * width;
        transform(from + x * stride, POINTS * stride, width, s->zeros, &(proa_activation){0},
                  pixels);
    }
    for (int y = 0; y < j->patch_height; y++) {
        point_along(j, &j->y, n, top + y, (proa_range){left, OUT}, discard, pixels);
        transform(j->is_square ? halfway + y * POINTS * width : from, j->is_square ? width : stride,
                  j->y.channels, s->bias, &s->epilogue.activation, pixels);
    }
}

/* A long signal is in no cache. A task goes on to its part of the result and of the epilogue's
 * operands, and the next task to the input after this one's. */
static void want_what_follows(const job *j, int64_t n, int64_t row, proa_range columns,
                              proa_points *points) {
    proa_range next = {columns.first + columns.count - j->before[1] +
                           j->groups[1] * OUT * j->dilation,
                       columns.count};
    next = proa_inside(next, j->x.size[1]);
    if (next.count && j->x.strides[1] == j->x.channels)
        points->wanted[points->wanted_count++] =
            (struct proa_wanted){proa_pixel(&j->x, n, row, next.first), next.count * j->x.channels};
    proa_range pixels = proa_grid_rows_of(&j->y, n, row, proa_inside(columns, j->y.size[1]));
    for (int i = j->grid.array_count > 1; i < j->grid.array_count; i++) { /* 1 is the result too */
        const struct proa_grid_array *a = &j->grid.arrays[i];
        if (a->size == sizeof(float) && a->strides[1] == j->y.channels && !a->stretch[1])
            points->wanted[points->wanted_count++] = (struct proa_wanted){
                proa_grid_element(&j->grid, i, pixels.first, 0), pixels.count * j->y.channels};
    }
}

static void task(void *user, int64_t index, int seat) {
    const job *j = user;
    const proa_point_memory *m = &j->memory;
    const proa_point_filters *s = m->filters;
    proa_tile tile = proa_tile_at(&j->tiling, index);
    int64_t span = OUT * j->dilation, across = tile.columns.count * j->dilation;
    proa_range rows = {tile.rows.first * j->patch_height, tile.rows.count * j->patch_height};
    proa_range columns = {tile.columns.first * span, tile.columns.count * span};
    proa_points points = proa_points_of(j->launch, m, seat);
    float *halfway = proa_seat_scratch(j->launch, &m->scratch, seat, j->halfway_at);

    for (int64_t down = 0; down < tile.rows.count + j->groups[0] - 1; down++) {
        int64_t top = rows.first + down * j->patch_height - j->before[0];
        float *patch = points.image + down * j->pitch * m->widths[0];
        for (int64_t block = 0; block < tile.columns.count + j->groups[1] - 1; block++)
            for (int64_t i = 0; i < j->dilation; i++, patch += m->widths[0])
                patch_to_points(j, tile.n, top, columns.first + block * span + i - j->before[1],
                                halfway, patch);
    }

    if (!j->is_square && proa_array_count(j->launch->results) > s->at->isa->cache_bytes / 2)
        want_what_follows(j, tile.n, rows.first, columns, &points);
    proa_multiply_points(j->launch, m, &points, (int64_t[]){tile.rows.count, across}, j->pitch,
                         (proa_range){0, proa_panel_count(s->at)});

    const float *patch = points.products;
    for (int64_t top = rows.first; top < rows.first + rows.count; top += j->patch_height)
        for (int64_t left = columns.first; left < columns.first + columns.count; left += span)
            for (int64_t i = 0; i < j->dilation; i++, patch += m->widths[1])
                patch_from_points(j, tile.n, top, left + i, halfway, patch, points.discard);
    proa_run_tail_on(s->at->isa, &s->epilogue, &j->grid, &j->y, tile.n, rows, columns,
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
    for (int64_t down = 0; down < j.groups[0]; down++)
        for (int64_t along = 0; along < j.groups[1]; along++)
            for (int64_t c = 0; c < j.x.channels; c++)
                *offset++ = (down * j.pitch + along * j.dilation) * j.memory.widths[0] + c;
    proa_parallel_sums(launch, j.memory.scratch.threads, j.tile_count, task, &j);
}

/* ---- The filter ---- */

/* The polynomial of some taps at each point, over the product of its distances from the others. */
static void taps_to_points(const proa_taps *taps, int step, proa_taps points[POINTS]) {
    static const double at[] = {1, 2, 0.5}, scales[] = {-2.0 / 9, 1.0 / 90, 32.0 / 45};
    points[0] = taps[0];
    for (int i = 0; i < 3; i++) { /* each, and its negation */
        double square = at[i] * at[i];
        proa_taps even =
            ((taps[4 * step] * square + taps[2 * step]) * square + taps[0]) * scales[i];
        proa_taps odd = (taps[3 * step] * square + taps[step]) * (at[i] * scales[i]);
        points[2 * i + 1] = even + odd;
        points[2 * i + 2] = even - odd;
    }
    points[POINTS - 1] = taps[(TAPS - 1) * step];
}

static proa_range taps_of(int64_t group, int64_t size) {
    return (proa_range){group * OUT, size - group * OUT <= TAPS ? size - group * OUT : OUT};
}

static bool prepare(proa_preparation *p) {
    proa_array filter = proa_weights_of(p->node, NULL, 1);
    proa_window_2d w = proa_window_of(p->node, &p->node->attrs.conv.window, NULL);
    int64_t outputs = filter.shape[0], inputs = filter.shape[1], groups = groups_of(w.size[1]);
    int64_t depth = groups_of(w.size[0]) * groups * inputs, depths[PROA_MOST_POINTS];
    int count = w.size[0] > 1 ? POINTS * POINTS : POINTS;
    for (int point = 0; point < count; point++) depths[point] = depth;
    proa_point_filters *s = proa_prepare_points(p, count, depths);
    if (!s) return false;
    for (int64_t row = 0; row < depth; row++) {
        proa_range down = taps_of(row / inputs / groups, w.size[0]);
        proa_range along = taps_of(row / inputs % groups, w.size[1]);
        for (int64_t out = 0; out < outputs; out += PROA_AT_ONCE) {
            proa_taps taps[TAPS * TAPS] = {{0}}, columns[TAPS * POINTS], points[POINTS * POINTS];
            for (int64_t y = 0; y < down.count; y++)
                proa_load_taps(
                    &filter, out, row % inputs,
                    (proa_range){(down.first + y) * w.size[1] + along.first, along.count},
                    taps + y * TAPS);
            if (count == POINTS) taps_to_points(taps, 1, points);
            for (int x = 0; count > POINTS && x < TAPS; x++)
                taps_to_points(taps + x, TAPS, columns + x * POINTS);
            for (int y = 0; count > POINTS && y < POINTS; y++)
                taps_to_points(columns + y, POINTS, points + y * POINTS);
            proa_set_points(s, row, out, points);
        }
    }
    return proa_finish_points(p, s);
}

static bool suits_line(const proa_node *node, const proa_window_2d *w) {
    const proa_window *given = &node->attrs.conv.window;
    const proa_type *result = &node->results[0]->type;
    return proa_suits_points(node, FEWEST_CHANNELS, MOST_LINE_FILTERS) && w->size[1] >= 3 &&
           w->dilation[1] <= MOST_DILATION &&
           result->dims[result->rank - 1]->most >= 4 * OUT * w->dilation[1] &&
           (result->rank == 3 ||
            (proa_dim_is(given->before[0], 0) && proa_dim_is(given->after[0], 0)));
}

/* A last group of under four taps reads rows that only round its sums, and that a cascade's band
 * would lack. Of the odd sides that takes 7 or more, and such a filter is too heavy for a cascade.
 */
static bool suits_square(const proa_node *node, const proa_window_2d *w) {
    const proa_type *result = &node->results[0]->type;
    return proa_suits_points(node, FEWEST_CHANNELS, MOST_SQUARE_FILTERS) &&
           w->size[0] == w->size[1] && w->size[0] >= TAPS && w->size[0] % 2 &&
           w->dilation[0] == 1 && w->dilation[1] == 1 &&
           proa_min(result->dims[2]->most, result->dims[3]->most) >= OUT;
}

static bool accepts(const proa_node *node) {
    if (node->attrs.conv.is_exact || !proa_is_plain_conv(node)) return false;
    proa_window_2d w = proa_window_of(node, &node->attrs.conv.window, NULL);
    return w.stride[0] == 1 && w.stride[1] == 1 &&
           (w.size[0] == 1 ? suits_line(node, &w) : suits_square(node, &w));
}

const proa_kernel proa_cpu_long_winograd = {"conv",
                                            PROA_LAYOUT_CHANNELS_LAST,
                                            PROA_DTYPE(PROA_F32),
                                            .priority = 1,
                                            .name = "long_winograd",
                                            .accepts = accepts,
                                            .prepare = prepare,
                                            .scratch_size = scratch_size,
                                            .run = run};
