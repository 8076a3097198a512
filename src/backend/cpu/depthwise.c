/* Convolution of each channel by itself. A task lists the pixels under its tile, which settles the
 * padding, and then goes over the tile a few cache lines of channels at a time. */
#include "backend/cpu/image.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/product.h"

#include <string.h>

enum { CHANNEL_BLOCK = 64, TILE_WIDTH = 64, TILE_HEIGHT = 16, COLD_ELEMENTS = 1 << 20 };

/* Pixels that are a large power of two apart compete for a few sets of the first-level cache. A
 * large window is then first copied, with an odd number of lines to each pixel. */
enum { STAGED_PIXEL = CHANNEL_BLOCK + PROA_CACHE_LINE / sizeof(float), WAY_BYTES = 4096, WAYS = 8 };

typedef struct prepared {
    proa_epilogue epilogue;
    float *weights; /* NULL if each run packs its own */
    float *zeros;
} prepared;

typedef struct job {
    const proa_launch *launch;
    proa_image x, y;
    proa_window_2d window;
    const float *weights;
    proa_grid grid;
    proa_tiling tiling;
    int64_t tile_count;
    proa_scratch scratch;
    bool is_staged;
    size_t stage_at;
} job;

static int64_t pitch_for(const job *j, int64_t columns) {
    return proa_reach(&j->window, 1, proa_round_up(columns, PROA_DEPTHWISE_TILE));
}

static size_t weights_size(const proa_node *node) {
    int64_t channels = node->attrs.conv.groups;
    int64_t taps = proa_static_count(&node->operands[1]->type) / channels;
    return (size_t)(proa_round_up(channels, proa_isa_of(node)->lanes) * (taps + 1)) * sizeof(float);
}

/* `to` is zeroed. */
static void pack(const proa_node *node, const proa_launch *launch, float *to) {
    const proa_isa *isa = proa_isa_of(node);
    proa_array array = proa_weights_of(node, launch, 1);
    proa_image filter = proa_image_of(&array);
    for (int64_t first = 0; first < filter.batch; first += isa->lanes) {
        int64_t count = proa_min(isa->lanes, filter.batch - first);
        proa_copy_bias(node, launch, (proa_range){first, count}, to);
        to += isa->lanes;
        for (int64_t y = 0; y < filter.size[0]; y++, to += filter.size[1] * isa->lanes)
            proa_copy_matrix(isa, filter.size[1], count, proa_pixel(&filter, first, y, 0),
                             (int64_t[]){filter.strides[1], filter.batch_stride}, to,
                             (int64_t[]){isa->lanes, 1});
    }
}

static bool crowds_the_cache(const job *j) {
    int64_t bytes = j->x.strides[1] * (int64_t)sizeof(float);
    int64_t sets = WAY_BYTES / proa_limit(bytes & -bytes, PROA_CACHE_LINE, WAY_BYTES);
    int64_t lines = j->window.size[0] * pitch_for(j, 1);
    return j->window.size[0] * j->window.size[1] >=
               25 * j->window.stride[0] * j->window.stride[1] &&
           j->window.dilation[0] * j->window.dilation[1] == 1 && 4 * lines > 3 * sets * WAYS;
}

static void plan(job *j, const proa_launch *launch) {
    j->launch = launch;
    j->x = proa_image_of(launch->operands);
    j->y = proa_image_of(launch->results);
    j->window = proa_window_of(launch->node, &launch->node->attrs.conv.window, launch);
    proa_start_anchor_grid(&j->grid, launch);
    proa_grid_finish(&j->grid, false);

    double taps = (double)(j->window.size[0] * j->window.size[1]);
    int threads =
        proa_threads_for(launch, (double)proa_array_count(launch->results) * (taps + 8) / 12);
    proa_tiling *t = &j->tiling;
    j->is_staged = crowds_the_cache(j);
    t->batch = j->y.batch;
    t->rows = proa_cut_at_most(j->y.size[0], 1, TILE_HEIGHT);
    t->columns = proa_cut_at_most(j->y.size[1], PROA_DEPTHWISE_TILE, TILE_WIDTH >> j->is_staged);
    t->parts = proa_cut_at_most(j->y.channels, CHANNEL_BLOCK, j->y.channels);
    j->tile_count = proa_finish_tiling(t, threads, false);
    j->scratch = (proa_scratch){.threads = threads};
    j->weights = ((const prepared *)launch->state)->weights;
    if (!j->weights) proa_reserve(&j->scratch.shared, 1, weights_size(launch->node));
    int64_t pixels = proa_reach(&j->window, 0, proa_longest_piece(&t->rows)) *
                     pitch_for(j, proa_longest_piece(&t->columns));
    proa_reserve(&j->scratch.per_seat, pixels, sizeof(float *));
    j->stage_at =
        proa_reserve(&j->scratch.per_seat, j->is_staged ? pixels : 0, STAGED_PIXEL * sizeof(float));
}

/* Goes over a window a block of channels at a time, each from a copy. */
static void stage_blocks(const job *j, const proa_tile *window, proa_depthwise d, int seat) {
    const prepared *s = j->launch->state;
    const proa_isa *isa = proa_isa_of(j->launch->node);
    proa_range rows = proa_inside(window->rows, j->x.size[0]);
    proa_range columns = proa_inside(window->columns, j->x.size[1]);
    proa_image copy = {proa_seat_scratch(j->launch, &j->scratch, seat, j->stage_at),
                       .size = {rows.count, columns.count},
                       .strides = {columns.count * STAGED_PIXEL, STAGED_PIXEL}};
    proa_point_at_pixels(&copy, 0,
                         (proa_range){window->rows.first - rows.first, window->rows.count},
                         (proa_range){window->columns.first - columns.first, d.pitch}, s->zeros,
                         proa_seat_scratch(j->launch, &j->scratch, seat, 0));
    float *y = d.y;
    int64_t end = window->parts.first + window->parts.count;
    for (int64_t first = window->parts.first; first < end; first += CHANNEL_BLOCK) {
        d.end_channel = proa_min(CHANNEL_BLOCK, end - first);
        for (int64_t row = 0; row < rows.count && columns.count; row++)
            isa->copy_rows(columns.count, d.end_channel,
                           proa_pixel(&j->x, window->n, rows.first + row, columns.first) + first,
                           j->x.strides[1], proa_pixel(&copy, 0, row, 0), STAGED_PIXEL);
        d.weights = j->weights + first * (d.size[0] * d.size[1] + 1);
        d.y = y + first;
        isa->depthwise(&d);
    }
}

static void read_in_place(const job *j, const proa_tile *window, proa_depthwise d, int seat) {
    const prepared *s = j->launch->state;
    proa_point_at_pixels(&j->x, window->n, window->rows, window->columns, s->zeros,
                         proa_seat_scratch(j->launch, &j->scratch, seat, 0));
    int64_t end = window->parts.first + window->parts.count;
    for (d.first_channel = window->parts.first; d.first_channel < end;
         d.first_channel = d.end_channel) {
        d.end_channel = proa_min(d.first_channel + CHANNEL_BLOCK, end);
        proa_isa_of(j->launch->node)->depthwise(&d);
    }
}

static void task(void *user, int64_t index, int seat) {
    const job *j = user;
    const prepared *s = j->launch->state;
    const proa_isa *isa = proa_isa_of(j->launch->node);
    const proa_window_2d *w = &j->window;
    proa_tile tile = proa_tile_at(&j->tiling, index);
    float **pixels = proa_seat_scratch(j->launch, &j->scratch, seat, 0);
    proa_range rows = {tile.rows.first * w->stride[0] - w->before[0],
                       proa_reach(w, 0, tile.rows.count)};
    proa_depthwise d = {.rows = tile.rows.count,
                        .columns = tile.columns.count,
                        .size = {w->size[0], w->size[1]},
                        .stride = {w->stride[0], w->stride[1]},
                        .dilation = {w->dilation[0], w->dilation[1]},
                        .pixels = (const float *const *)pixels,
                        .pitch = pitch_for(j, tile.columns.count),
                        .blank_rows = {-rows.first, rows.first + rows.count - j->x.size[0]},
                        .weights = j->weights,
                        .y = proa_pixel(&j->y, tile.n, tile.rows.first, tile.columns.first),
                        .y_strides = {j->y.strides[0], j->y.strides[1]},
                        .activation = &s->epilogue.activation,
                        .is_cold = proa_array_count(j->launch->operands) > COLD_ELEMENTS};
    proa_tile window = tile;
    window.rows = rows;
    window.columns = (proa_range){tile.columns.first * w->stride[1] - w->before[1], d.pitch};
    (j->is_staged ? stage_blocks : read_in_place)(j, &window, d, seat);
    proa_run_tail_on(isa, &s->epilogue, &j->grid, &j->y, tile.n, tile.rows, tile.columns,
                     tile.parts);
}

static size_t scratch_size(const proa_launch *launch) {
    job j;
    plan(&j, launch);
    return proa_scratch_size(&j.scratch);
}

static void run(const proa_launch *launch) {
    job j;
    plan(&j, launch);
    if (!j.weights) {
        j.weights = memset(launch->scratch, 0, j.scratch.shared);
        pack(launch->node, launch, launch->scratch);
    }
    proa_parallel_sums(launch, j.scratch.threads, j.tile_count, task, &j);
}

static bool prepare(proa_preparation *p) {
    int64_t width = proa_round_up(p->node->attrs.conv.groups, proa_isa_of(p->node)->lanes);
    prepared *s = proa_store_allocate(p->store, sizeof *s);
    if (!(p->state = s) ||
        !(s->zeros = proa_store_allocate(p->store, (size_t)width * sizeof(float))))
        return false;
    s->epilogue = proa_split_epilogue(p->node);
    if (!proa_has_constant_weights(p->node)) return true;
    if (!(s->weights = proa_store_allocate(p->store, weights_size(p->node)))) return false;
    pack(p->node, NULL, s->weights);
    proa_absorb_weights(p);
    return true;
}

static bool accepts(const proa_node *node) {
    proa_dim *const *filter = node->operands[1]->type.dims;
    return proa_is_plain_conv(node) && proa_dim_is(filter[0], node->attrs.conv.groups) &&
           proa_dim_is(filter[1], 1) && proa_has_adjacent_channels(node->operands[0]);
}

const proa_kernel proa_cpu_depthwise = {"conv",
                                        PROA_LAYOUT_CHANNELS_LAST,
                                        PROA_DTYPE(PROA_F32),
                                        .priority = 2,
                                        .name = "depthwise",
                                        .accepts = accepts,
                                        .prepare = prepare,
                                        .scratch_size = scratch_size,
                                        .run = run};
