/* 3x3 convolution by Winograd's F(4x4, 3x3), which needs a quarter of the multiplications: a matrix
 * product at each of 36 points, between transforms of the image and of the result. Rounding errors
 * are larger than the plain sum's: 3e-6 of the largest output at 16 channels, and 1e-5 at 256.
 *
 * An upsampled level of a pyramid is 0 at 11 or 27 of the points, whose products leave it out. A
 * 2x2 filter needs 25 points. With a stride of 2, each of the image's four phases is a level whose
 * filter has one or two taps a side, and 85 products do the work of 144.
 *
 * A quantised layer is exact. Its points fit int16s, and its sums wrap around in int32s. */
#include "backend/cpu/kernels.h"
#include "backend/cpu/points.h"
#include "ops/pyramid.h"

enum { IN = PROA_WINOGRAD_IN, OUT = PROA_WINOGRAD_OUT, POINTS = PROA_WINOGRAD_POINTS };

enum {
    FEWEST_CHANNELS = 16,       /* with fewer, the transforms cost more than is saved */
    MOST_FILTERS = 256 * 256,   /* the weights grow fourfold, and such layers have small images */
    FEWEST_SHORT_CHANNELS = 24, /* a 2x2 or strided filter saves less, and grows more */
    MOST_SHORT_FILTERS = 128 * 128,
    PATCHES = 30 /* 4x4 patches in one task */
};

static const int sides[] = {IN, 4, 3, 5}; /* of a tile, for each of the ISA's transforms */
enum { QUADRUPLED = 2, SHORT, PHASES = 4 };

typedef struct level {
    proa_image image;
    int shift, transform; /* it is upsampled by 2 to the power of the first */
    int64_t before[2];
    bool is_odd[2]; /* a phase with one tap, the second, which leaves a tile's first pixels out */
} level;

typedef struct job {
    const proa_launch *launch;
    level levels[1 + PROA_MOST_LEVELS];
    int level_count;
    proa_image y;
    proa_grid grid;
    int64_t down, across; /* patches in an image */
    proa_cut patches, panels;
    proa_point_memory memory;
    /* Images with filters of their own take turns, and each filter is first transformed. */
    int64_t first_image;
    proa_point_filters own_filters;
    size_t own_filters_at;
} job;

static bool is_strided(const proa_node *node) {
    return node->attrs.conv.window.stride[0] == 2;
}

static level level_of(const proa_node *node, int index) {
    if (is_strided(node) || node->attrs.conv.window.size[0] == 2)
        return (level){.transform = SHORT};
    int shift = index ? __builtin_ctzll((uint64_t)proa_level_stretch(node, index)) : 0;
    return (level){.shift = shift, .transform = (int)proa_min(shift, QUADRUPLED)};
}

/* ---- The filter ---- */

static void taps_to_points(const proa_taps *taps, int step, bool is_exact, proa_taps *points) {
    proa_taps a = taps[0], b = taps[step], c = taps[2 * step];
    double near = is_exact ? 1 : -1.0 / 6, far = is_exact ? 1 : 1.0 / 24;
    points[0] = is_exact ? a : a / 4;
    points[1] = (a + b + c) * near;
    points[2] = (a - b + c) * near;
    points[3] = (a + 2 * b + 4 * c) * far;
    points[4] = (a - 2 * b + 4 * c) * far;
    points[5] = c;
}

static int64_t depth_at(const proa_node *node, int point) {
    const proa_type *filter = &node->operands[1]->type;
    int64_t depth = filter->dims[filter->rank - 3]->number;
    int y = point / IN, x = point % IN;
    if (level_of(node, 0).transform == SHORT && proa_max(y, x) == IN - 1) return 0;
    if (is_strided(node)) return depth * (1 + (x != 0) + 2 * (y != 0)); /* up to its last phase */
    for (int i = PROA_FIRST_LEVEL; i < proa_own_operands(node); i++) {
        int side = sides[level_of(node, i).transform];
        if (!proa_has_point(side, y) || !proa_has_point(side, x))
            depth -= node->operands[i]->type.dims[1]->number;
    }
    return depth;
}

/* A row's taps as a 3x3 filter. */
static void load_taps(const proa_node *node, const proa_array *filter, int64_t first, int64_t row,
                      proa_taps taps[9]) {
    static const int places[][3] = {{0, 2, -1}, {-1, 1, -1}, {0, 1, -1}, {0, 1, 2}};
    int64_t size = filter->shape[2], phase = row / filter->shape[1];
    const int *down = places[is_strided(node) ? phase / 2 : size];
    const int *across = places[is_strided(node) ? phase % 2 : size];
    proa_taps given[9];
    proa_load_taps(filter, first, row % filter->shape[1], (proa_range){0, size * size}, given);
    for (int i = 0; i < 9; i++) {
        int y = down[i / 3], x = across[i % 3];
        taps[i] = y < 0 || x < 0 ? (proa_taps){0} : given[y * size + x];
    }
}

static void transform_filter(const proa_node *node, const proa_array *filter, proa_range rows,
                             proa_point_filters *s) {
    enum { LINE = PROA_CACHE_LINE / sizeof(float) };
    bool is_exact = node->attrs.conv.is_exact;
    int64_t outputs = filter->shape[0];
    for (int64_t line = 0; line < outputs; line += LINE) /* so that each is written at once */
        for (int64_t in = rows.first; in < rows.first + rows.count; in++)
            for (int64_t out = line; out < proa_min(line + LINE, outputs); out += PROA_AT_ONCE) {
                proa_taps taps[9], columns[3 * IN], points[POINTS];
                load_taps(node, filter, out, in, taps);
                for (int x = 0; x < 3; x++) taps_to_points(taps + x, 3, is_exact, columns + x * IN);
                for (int y = 0; y < IN; y++)
                    taps_to_points(columns + y, IN, is_exact, points + y * IN);
                proa_set_points(s, in, out, points);
            }
}

static bool prepare(proa_preparation *p) {
    int64_t depths[POINTS];
    for (int point = 0; point < POINTS; point++) depths[point] = depth_at(p->node, point);
    proa_point_filters *s = proa_prepare_points(p, POINTS, depths);
    if (!s || !s->at->panels) return s;
    proa_array filter = proa_weights_of(p->node, NULL, 1);
    transform_filter(p->node, &filter, (proa_range){0, s->depth}, s);
    return proa_finish_points(p, s);
}

/* ---- Running ---- */

static level phase_of(level l, int phase) {
    for (int axis = 0; axis < 2; axis++) {
        int64_t odd = l.is_odd[axis] = phase >> !axis & 1, first = (l.before[axis] + odd) % 2;
        l.image.size[axis] = (l.image.size[axis] - first + 1) / 2;
        if (l.image.data && l.image.size[axis]) l.image.data += first * l.image.strides[axis];
        l.image.strides[axis] *= 2;
        l.before[axis] = (l.before[axis] + odd + first) / 2;
    }
    return l;
}

static void list_levels(job *j, const proa_launch *launch) {
    proa_window_2d w = proa_window_of(launch->node, &launch->node->attrs.conv.window, launch);
    j->level_count = 0;
    for (int i = 0; i < proa_own_operands(launch->node); i = proa_next_level(i)) {
        level l = level_of(launch->node, i);
        l.image = proa_image_of(&launch->operands[i]);
        l.before[0] = w.before[0], l.before[1] = w.before[1];
        j->levels[j->level_count++] = l;
    }
    if (!is_strided(launch->node)) return;
    level whole = j->levels[0];
    for (j->level_count = 0; j->level_count < PHASES; j->level_count++)
        j->levels[j->level_count] = phase_of(whole, j->level_count);
}

static void plan(job *j, const proa_launch *launch) {
    const proa_point_filters *s = launch->state;
    j->launch = launch;
    list_levels(j, launch);
    j->y = proa_image_of(launch->results);
    proa_start_anchor_grid(&j->grid, launch);
    proa_grid_finish(&j->grid, false);

    j->down = proa_ceil_div(j->y.size[0], OUT);
    j->across = proa_ceil_div(j->y.size[1], OUT);
    int threads =
        proa_threads_for(launch, (double)proa_array_count(launch->results) * (double)s->depth / 4);
    const proa_packed *filter = &s->at[IN + 1]; /* none is deeper */
    int64_t images = filter->panels ? j->y.batch : 1;
    j->first_image = 0;
    j->patches = proa_cut_rows(filter, images * j->down * j->across, 4, PATCHES);
    /* A small image is shared out by channels, so that no two threads fetch the same weights. */
    int64_t panels = proa_panel_count(filter);
    j->panels = proa_cut_at_most(panels, 1, panels);
    if (j->patches.length < 2 * PATCHES && j->y.channels > 4 * j->patches.length)
        proa_cut_for_threads(&j->panels, j->patches.pieces, threads);
    proa_cut_for_threads(&j->patches, j->panels.pieces, threads);
    if (j->patches.pieces < threads) proa_cut_for_threads(&j->panels, j->patches.pieces, threads);
    int64_t most = proa_longest_piece(&j->patches);
    j->memory = proa_plan_points(launch, threads, s->depth, (int64_t[]){most, most});
    if (!filter->panels)
        j->own_filters_at =
            proa_reserve(&j->memory.scratch.shared, proa_points_size(s), sizeof(float));
}

static proa_tile patch_at(const job *j, int64_t index) {
    return (proa_tile){.n = j->first_image + index / j->across / j->down,
                       .rows = {index / j->across % j->down * OUT, OUT},
                       .columns = {index % j->across * OUT, OUT}};
}

/* A tile's first pixel is just before its patch, and its last just after. Where a level's pixels
 * are larger than a patch, either may be the one that the patch lies in. */
static void point_at_level(const job *j, const level *l, const proa_tile *patch, float **pixels) {
    const proa_point_filters *s = j->launch->state;
    int64_t side = sides[l->transform], top = (patch->rows.first >> l->shift) - l->before[0];
    int64_t left = (patch->columns.first >> l->shift) - l->before[1];
    proa_point_at_pixels(&l->image, patch->n, (proa_range){top, side}, (proa_range){left, side},
                         s->zeros, pixels);
    for (int64_t i = 0; i < side && l->is_odd[0]; i++) pixels[i] = s->zeros;
    for (int64_t i = 0; i < side && l->is_odd[1]; i++) pixels[i * side] = s->zeros;
    if (1 << l->shift <= OUT) return;
    int64_t within = (1 << l->shift) - 1;
    for (int end = 0; end < 2; end++) {
        for (int x = 0; x < 3 && (patch->rows.first + end * OUT) & within; x++)
            pixels[6 * end + x] = pixels[3 + x];
        for (int y = 0; y < 3 && (patch->columns.first + end * OUT) & within; y++)
            pixels[3 * y + 2 * end] = pixels[3 * y + 1];
    }
}

static void task(void *user, int64_t index, int seat) {
    const job *j = user;
    const proa_point_filters *s = j->launch->state;
    const proa_isa *isa = s->at->isa;
    proa_range patches = proa_piece(&j->patches, index % j->patches.pieces);
    proa_range panels = proa_piece(&j->panels, index / j->patches.pieces);
    proa_range channels = proa_inside(proa_panel_columns(s->at, panels), j->y.channels);
    const proa_point_memory *m = &j->memory;
    proa_points points = proa_points_of(j->launch, m, seat);
    float *pixels[POINTS];

    for (int64_t i = 0; i < patches.count; i++) {
        proa_tile patch = patch_at(j, patches.first + i);
        float *to = points.image + i * m->widths[0];
        for (const level *l = j->levels; l < j->levels + j->level_count; l++) {
            point_at_level(j, l, &patch, pixels);
            isa->winograd_in[l->transform]((const float *const *)pixels, l->image.channels, to,
                                           m->strides[0]);
            to += l->image.channels;
        }
    }

    proa_multiply_points(j->launch, m, &points, (int64_t[]){1, patches.count}, 0, panels);

    proa_from_points *from_points =
        j->launch->node->attrs.conv.is_exact ? isa->exact_winograd_out : isa->winograd_out;
    proa_image y = j->y;
    y.data += channels.first;
    for (int64_t i = 0, run = 1; i < patches.count; i++, run++) {
        proa_tile patch = patch_at(j, patches.first + i);
        proa_point_at_pixels(&y, patch.n, patch.rows, patch.columns, points.discard, pixels);
        from_points(points.products + i * m->widths[1] + channels.first, m->strides[1],
                    channels.count, s->bias + channels.first, &s->epilogue.activation, pixels);
        if (i + 1 < patches.count && patch.columns.first + OUT < j->y.size[1]) continue;
        proa_range columns = {patch.columns.first - (run - 1) * OUT, run * OUT};
        proa_run_tail_on(isa, &s->epilogue, &j->grid, &j->y, patch.n, patch.rows, columns,
                         channels);
        run = 0;
    }
}

static size_t scratch_size(const proa_launch *launch) {
    job j;
    plan(&j, launch);
    return proa_scratch_size(&j.memory.scratch);
}

static void transform_own_filter(void *user, int64_t index, int seat) {
    (void)seat;
    job *j = user;
    const proa_array *all = &j->launch->operands[1];
    int64_t first = all->rank - 4, start = first ? j->first_image * all->strides[0] : 0;
    proa_array filter = {(float *)all->data + start, PROA_F32, .rank = 4};
    for (int axis = 0; axis < 4; axis++) {
        filter.shape[axis] = all->shape[first + axis];
        filter.strides[axis] = all->strides[first + axis];
    }
    proa_cut rows = {j->own_filters.depth, 1, j->memory.scratch.threads};
    transform_filter(j->launch->node, &filter, proa_piece(&rows, index), &j->own_filters);
}

static void run(const proa_launch *launch) {
    const proa_point_filters *s = launch->state;
    job j;
    plan(&j, launch);
    proa_fill_offsets(launch->scratch, s->depth, 1);
    int threads = j.memory.scratch.threads;
    int64_t tasks = j.patches.pieces * j.panels.pieces;
    if (s->at->panels) {
        proa_parallel_sums(launch, threads, tasks, task, &j);
        return;
    }
    j.own_filters = *s;
    j.memory.filters = &j.own_filters;
    proa_place_points(&j.own_filters, (void *)((char *)launch->scratch + j.own_filters_at));
    for (; j.first_image < j.y.batch && !proa_launch_is_late(launch); j.first_image++) {
        proa_parallel_sums(launch, threads, threads, transform_own_filter, &j);
        proa_parallel_sums(launch, threads, tasks, task, &j);
    }
}

/* Where one instruction adds four products of bytes, the larger weights soon cost what is saved. */
static bool suits_integers(const proa_node *node) {
    const proa_isa *isa = proa_isa_of(node);
    proa_dim *const *filter = node->operands[1]->type.dims;
    return isa->gemm_pairs && filter[1]->number <= PROA_LONGEST_NARROW_ROW &&
           (!isa->gemm_quads || isa->guard_quads ||
            filter[0]->number * filter[1]->number <= MOST_SHORT_FILTERS);
}

static bool accepts(const proa_node *node) {
    proa_window_2d w = proa_window_of(node, &node->attrs.conv.window, NULL);
    int64_t size = w.size[0], stride = w.stride[0];
    bool is_short = (size == 2 && stride == 1) || (size == 3 && stride == 2);
    if (node->attrs.conv.is_exact && (is_short || !suits_integers(node))) return false;
    if (is_short
            ? !proa_suits_points(node, FEWEST_SHORT_CHANNELS, MOST_SHORT_FILTERS)
            : size != 3 || stride != 1 || !proa_suits_points(node, FEWEST_CHANNELS, MOST_FILTERS))
        return false;
    for (int axis = 0; axis < 2; axis++)
        if (w.size[axis] != size || w.stride[axis] != stride || w.dilation[axis] != 1 ||
            node->results[0]->type.dims[2 + axis]->most < 3)
            return false;
    return true;
}

const proa_kernel proa_cpu_winograd = {"conv",
                                       PROA_LAYOUT_CHANNELS_LAST,
                                       PROA_DTYPE(PROA_F32),
                                       .priority = 1,
                                       .name = "winograd",
                                       .accepts = accepts,
                                       .prepare = prepare,
                                       .scratch_size = scratch_size,
                                       .run = run};

static bool has_adjacent_levels(const proa_node *node) {
    for (int i = 0; i < proa_own_operands(node); i = proa_next_level(i))
        if (!proa_has_adjacent_channels(node->operands[i])) return false;
    return true;
}

const proa_kernel proa_cpu_pyramid = {"pyramid",
                                      PROA_LAYOUT_CHANNELS_LAST,
                                      PROA_DTYPE(PROA_F32),
                                      .name = "winograd",
                                      .accepts = has_adjacent_levels,
                                      .prepare = prepare,
                                      .scratch_size = scratch_size,
                                      .run = run};
