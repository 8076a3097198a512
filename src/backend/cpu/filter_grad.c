/* The gradient by a convolution's filter: for each weight, a sum over every pixel of the batch. The
 * pixels are cut into chunks by their number alone, and each chunk has partial sums of its own. */
#include "backend/cpu/image.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/product.h"

#include <string.h>

enum { MOST_CHUNKS = 64, MOST_PARTIALS = 512 << 10 };

typedef struct job {
    const proa_launch *launch;
    const proa_isa *isa;
    proa_image x, outer, filter;
    proa_window_2d window;
    int64_t groups, taps, pixels;
    proa_cut chunks, inputs, outputs; /* channels are counted in one group */
    proa_tiling tiling;               /* of a depthwise one, whose chunks are runs of tiles */
    int64_t chunk_size;               /* of its partial sums, which start the scratch */
    proa_scratch scratch;
    size_t offsets_at, zeros_at, pointers_at, outer_at;
} job;

static void start(job *j, const proa_launch *launch) {
    *j = (job){launch,
               proa_isa_of(launch->node),
               proa_image_of(&launch->operands[0]),
               proa_image_of(&launch->operands[1]),
               proa_image_of(launch->results),
               proa_window_of(launch->node, &launch->node->attrs.conv.window, launch),
               .groups = launch->node->attrs.conv.groups};
    j->taps = j->window.size[0] * j->window.size[1];
    j->pixels = j->outer.batch * j->outer.size[0] * j->outer.size[1];
    double cycles = (double)j->pixels * (double)proa_array_count(launch->results) / 12;
    j->scratch.threads = proa_threads_for(launch, cycles);
}

/* Each chunk gets enough pixels to repay the adding up of its sums. */
static void cut_chunks(job *j, int64_t units, int64_t granule, int64_t fewest_pixels) {
    int64_t count = proa_min(j->pixels / fewest_pixels, MOST_PARTIALS / j->chunk_size);
    count = proa_limit(proa_min(count, proa_ceil_div(units, granule)), 1, MOST_CHUNKS);
    j->chunks = (proa_cut){units, granule, (int64_t)1 << (63 - __builtin_clzll((uint64_t)count))};
    proa_reserve(&j->scratch.shared, j->chunks.pieces * j->chunk_size, sizeof(float));
}

static float *partials(const job *j, int64_t chunk) {
    return (float *)j->launch->scratch + chunk * j->chunk_size;
}

/* Adds a run of each chunk's sums to the first's, and returns that. */
static float *add_chunks(const job *j, proa_range run) {
    float *totals = partials(j, 0) + run.first;
    for (int64_t chunk = 1; chunk < j->chunks.pieces; chunk++)
        j->isa->primitives[PROA_ADD](run.count, totals, partials(j, chunk) + run.first, 0, 0,
                                     totals);
    return totals;
}

static float *weight_at(const job *j, int64_t output, int64_t input, int64_t tap) {
    return proa_pixel(&j->filter, output, tap / j->window.size[1], tap % j->window.size[1]) +
           input * j->filter.channel_stride;
}

/* ---- As a matrix product: [tap, input] by pixels, times pixels by outputs ---- */

enum { DEPTH = 128, WIDEST = 256 }; /* pixels, and rows or columns, that are packed at a time */

/* Of a pixel's taps. It is an odd number of cache lines, so that pixels spread over the sets. */
static int64_t pitch_of(const job *j) {
    const int64_t line = PROA_CACHE_LINE / sizeof(float);
    return (proa_ceil_div(j->taps * proa_longest_piece(&j->inputs), line) | 1) * line;
}

static void plan_product(job *j, const proa_launch *launch) {
    start(j, launch);
    j->chunk_size = proa_array_count(launch->results);
    cut_chunks(j, j->pixels, 1, 4 * (int64_t)DEPTH);
    int64_t granule = j->taps == 1 ? PROA_ROW_GRANULE : 8, others = j->groups * j->chunks.pieces;
    j->inputs = proa_cut_at_most(j->filter.channels, granule, WIDEST / j->taps);
    j->outputs = proa_cut_at_most(j->filter.batch / j->groups, j->isa->panel, WIDEST);
    proa_cut_for_threads(&j->outputs, others * j->inputs.pieces, j->scratch.threads);
    proa_cut_for_threads(&j->inputs, others * j->outputs.pieces, j->scratch.threads);
    size_t *seat = &j->scratch.per_seat;
    j->offsets_at = proa_reserve(&j->scratch.shared, DEPTH, sizeof(int64_t));
    proa_reserve(seat, DEPTH * pitch_of(j), sizeof(float));
    j->pointers_at = proa_reserve(seat, 2 * pitch_of(j), sizeof(float *));
    j->outer_at = proa_reserve(
        seat, proa_packed_size(j->isa, DEPTH, proa_longest_piece(&j->outputs)), sizeof(float));
}

/* Copies some channels under each tap, for a run of outputs along one row. */
static void copy_taps(const job *j, int64_t n, int64_t row, proa_range run, proa_range channels,
                      int64_t pitch, float *to) {
    const proa_window_2d *w = &j->window;
    const proa_image *x = &j->x;
    for (int64_t across = 0; across < w->size[1]; across++) {
        int64_t first = run.first * w->stride[1] + across * w->dilation[1] - w->before[1];
        int64_t lead = proa_min(proa_ceil_div(proa_max(-first, 0), w->stride[1]), run.count);
        int64_t end = proa_limit(proa_ceil_div(proa_max(x->size[1] - first, 0), w->stride[1]), lead,
                                 run.count);
        for (int64_t down = 0; down < w->size[0]; down++) {
            int64_t y = row * w->stride[0] + down * w->dilation[0] - w->before[0];
            int64_t count = y >= 0 && y < x->size[0] ? end - lead : 0;
            float *tap = to + (down * w->size[1] + across) * channels.count;
            for (int64_t i = 0; i < run.count - count; i++)
                memset(tap + (i < lead ? i : i + count) * pitch, 0,
                       (size_t)channels.count * sizeof(float));
            if (!count) continue;
            proa_copy_matrix(j->isa, count, channels.count,
                             proa_pixel(x, n, y, first + lead * w->stride[1]) +
                                 channels.first * x->channel_stride,
                             (int64_t[]){w->stride[1] * x->strides[1], x->channel_stride},
                             tap + lead * pitch, (int64_t[]){pitch, 1});
        }
    }
}

/* Packs both sides of the product, for as many pixels as `b` is deep. */
static void pack_pixels(const job *j, int64_t first, proa_range inputs, int64_t first_output,
                        float *a, const proa_packed *b) {
    const proa_image *outer = &j->outer;
    int64_t pitch = pitch_of(j), column = first % outer->size[1], line = first / outer->size[1];
    for (int64_t done = 0, count; done < b->depth; done += count, line++, column = 0) {
        int64_t n = line / outer->size[0], row = line % outer->size[0];
        count = proa_min(outer->size[1] - column, b->depth - done);
        copy_taps(j, n, row, (proa_range){column, count}, inputs, pitch, a + done * pitch);
        proa_pack_rows(b, (proa_range){done, count},
                       proa_pixel(outer, n, row, column) + first_output * outer->channel_stride,
                       (int64_t[]){outer->strides[1], outer->channel_stride});
    }
}

/* Where the sums of one tap and input start, in a chunk's [group, tap, input, output]. */
static int64_t sums_of(const job *j, int64_t group, int64_t tap, int64_t input) {
    return ((group * j->taps + tap) * j->inputs.length + input) * j->outputs.length;
}

static void multiply_chunk(void *user, int64_t index, int seat) {
    const job *j = user;
    proa_range outputs = proa_piece(&j->outputs, index % j->outputs.pieces);
    index /= j->outputs.pieces;
    proa_range inputs = proa_piece(&j->inputs, index % j->inputs.pieces);
    index /= j->inputs.pieces;
    int64_t group = index % j->groups, chunk = index / j->groups, rows = j->taps * inputs.count;
    proa_range pixels = proa_piece(&j->chunks, chunk);

    float *taps = proa_seat_scratch(j->launch, &j->scratch, seat, 0);
    float **a = proa_seat_scratch(j->launch, &j->scratch, seat, j->pointers_at), **c = a + rows;
    for (int64_t row = 0; row < rows; row++) {
        a[row] = taps + row;
        c[row] = partials(j, chunk) +
                 sums_of(j, group, row / inputs.count, inputs.first + row % inputs.count);
        memset(c[row] + outputs.first, 0, (size_t)outputs.count * sizeof(float));
    }
    inputs.first += group * j->inputs.length;
    proa_gemm g = {rows, .a = (const float *const *)a, .c = c,
                   .offsets = (void *)((char *)j->launch->scratch + j->offsets_at),
                   .activation = &(proa_activation){PROA_ACTIVATE_NONE}};
    for (int64_t done = 0; done < pixels.count; done += g.depth) {
        g.depth = proa_min(DEPTH, pixels.count - done);
        /* The lanes that pad its last panel hold anything, and their sums are not stored. */
        proa_packed b =
            proa_packed_at(j->isa, g.depth, outputs.count,
                           proa_seat_scratch(j->launch, &j->scratch, seat, j->outer_at));
        pack_pixels(j, pixels.first + done, inputs, group * j->outputs.length + outputs.first, taps,
                    &b);
        for (int64_t panel = 0, count = proa_panel_count(&b); panel < count; panel++) {
            proa_range columns = proa_panel_columns(&b, (proa_range){panel, 1});
            g.columns = columns.count;
            g.column = outputs.first + columns.first;
            g.b = b.panels + columns.first * b.depth;
            proa_fetch_after_panel(&g, g.depth, proa_round_up(g.columns, j->isa->lanes));
            j->isa->gemm(&g);
        }
    }
}

static void store_inputs(void *user, int64_t index, int seat) {
    (void)seat;
    const job *j = user;
    proa_range inputs = proa_piece(&j->inputs, index % j->inputs.pieces);
    int64_t group = index / j->inputs.pieces, outputs = j->outputs.length;
    for (int64_t tap = 0; tap < j->taps; tap++) {
        proa_range run = {sums_of(j, group, tap, inputs.first), inputs.count * outputs};
        proa_copy_matrix(j->isa, outputs, inputs.count, add_chunks(j, run), (int64_t[]){1, outputs},
                         weight_at(j, group * outputs, inputs.first, tap),
                         (int64_t[]){j->filter.batch_stride, j->filter.channel_stride});
    }
}

static size_t product_scratch(const proa_launch *launch) {
    job j;
    plan_product(&j, launch);
    return proa_scratch_size(&j.scratch);
}

static void run_product(const proa_launch *launch) {
    job j;
    plan_product(&j, launch);
    proa_fill_offsets((void *)((char *)launch->scratch + j.offsets_at), DEPTH, pitch_of(&j));
    int64_t parts = j.groups * j.inputs.pieces;
    proa_parallel_sums(launch, j.scratch.threads, j.chunks.pieces * parts * j.outputs.pieces,
                       multiply_chunk, &j);
    proa_parallel_sums(launch, j.scratch.threads, parts, store_inputs, &j);
}

const proa_kernel proa_cpu_filter_grad = {"filter_grad",
                                          PROA_LAYOUT_ROWS,
                                          PROA_DTYPE(PROA_F32),
                                          .name = "chunk_gemm",
                                          .accepts = proa_is_plain_conv,
                                          .scratch_size = product_scratch,
                                          .run = run_product};

/* ---- Depthwise ---- */

enum { CHANNEL_BLOCK = 64, TILE_WIDTH = 64, TILE_HEIGHT = 16 };

static void plan_depthwise(job *j, const proa_launch *launch) {
    start(j, launch);
    proa_tiling *t = &j->tiling;
    *t = (proa_tiling){j->outer.batch, proa_cut_at_most(j->outer.size[0], 1, TILE_HEIGHT),
                       proa_cut_at_most(j->outer.size[1], PROA_DEPTHWISE_TILE, TILE_WIDTH),
                       .parts = {1, 1, 1}};
    int64_t width = proa_round_up(j->groups, j->isa->lanes);
    j->chunk_size = width * j->taps;
    cut_chunks(j, proa_finish_tiling(t, 1, false), 1, 32 * j->taps);
    j->outputs = proa_cut_at_most(j->groups, CHANNEL_BLOCK, j->groups);
    proa_cut_for_threads(&j->outputs, j->chunks.pieces, j->scratch.threads);
    j->zeros_at = proa_reserve(&j->scratch.shared, width, sizeof(float));
    proa_reserve(&j->scratch.per_seat,
                 proa_reach(&j->window, 0, TILE_HEIGHT) * proa_reach(&j->window, 1, TILE_WIDTH),
                 sizeof(float *));
    j->outer_at =
        proa_reserve(&j->scratch.per_seat, (int64_t)TILE_HEIGHT * TILE_WIDTH, sizeof(float *));
}

static void correlate_chunk(void *user, int64_t index, int seat) {
    const job *j = user;
    const proa_window_2d *w = &j->window;
    int64_t chunk = index / j->outputs.pieces;
    proa_range channels = proa_piece(&j->outputs, index % j->outputs.pieces);
    proa_range tiles = proa_piece(&j->chunks, chunk);
    float **pixels = proa_seat_scratch(j->launch, &j->scratch, seat, 0);
    float **outer = proa_seat_scratch(j->launch, &j->scratch, seat, j->outer_at);
    float *zeros = (void *)((char *)j->launch->scratch + j->zeros_at), *sums = partials(j, chunk);
    memset(sums + channels.first * j->taps, 0,
           (size_t)(proa_round_up(channels.count, j->isa->lanes) * j->taps) * sizeof(float));
    proa_depthwise d = {.size = {w->size[0], w->size[1]},
                        .stride = {w->stride[0], w->stride[1]},
                        .dilation = {w->dilation[0], w->dilation[1]},
                        .pixels = (const float *const *)pixels};
    for (int64_t i = tiles.first; i < tiles.first + tiles.count; i++) {
        proa_tile tile = proa_tile_at(&j->tiling, i);
        d.rows = tile.rows.count;
        d.columns = tile.columns.count = proa_round_up(tile.columns.count, PROA_DEPTHWISE_TILE);
        d.pitch = proa_reach(w, 1, d.columns);
        proa_point_at_pixels(&j->outer, tile.n, tile.rows, tile.columns, zeros, outer);
        proa_point_at_pixels(
            &j->x, tile.n,
            (proa_range){tile.rows.first * w->stride[0] - w->before[0], proa_reach(w, 0, d.rows)},
            (proa_range){tile.columns.first * w->stride[1] - w->before[1], d.pitch}, zeros, pixels);
        int64_t end = channels.first + channels.count;
        for (d.first_channel = channels.first; d.first_channel < end;
             d.first_channel = d.end_channel) {
            d.end_channel = proa_min(d.first_channel + CHANNEL_BLOCK, end);
            j->isa->correlate(&d, (const float *const *)outer, sums);
        }
    }
}

static size_t depthwise_scratch(const proa_launch *launch) {
    job j;
    plan_depthwise(&j, launch);
    return proa_scratch_size(&j.scratch);
}

static void run_depthwise(const proa_launch *launch) {
    job j;
    plan_depthwise(&j, launch);
    memset((char *)launch->scratch + j.zeros_at, 0, j.scratch.shared - j.zeros_at);
    proa_parallel_sums(launch, j.scratch.threads, j.chunks.pieces * j.outputs.pieces,
                       correlate_chunk, &j);
    const float *totals = add_chunks(&j, (proa_range){0, j.chunk_size});
    int64_t lanes = j.isa->lanes;
    for (int64_t first = 0; first < j.groups; first += lanes)
        for (int64_t tap = 0; tap < j.taps; tap++, totals += lanes)
            proa_copy_strided(sizeof(float), proa_min(lanes, j.groups - first), totals, 1,
                              weight_at(&j, first, 0, tap), j.filter.batch_stride);
}

static bool is_depthwise(const proa_node *node) {
    proa_dim *const *filter = node->results[0]->type.dims;
    return proa_is_plain_conv(node) && proa_dim_is(filter[0], node->attrs.conv.groups) &&
           proa_dim_is(filter[1], 1) && proa_has_adjacent_channels(node->operands[0]) &&
           proa_has_adjacent_channels(node->operands[1]);
}

const proa_kernel proa_cpu_depthwise_filter_grad = {"filter_grad",
                                                    PROA_LAYOUT_ROWS,
                                                    PROA_DTYPE(PROA_F32),
                                                    .priority = 1,
                                                    .name = "correlate",
                                                    .accepts = is_depthwise,
                                                    .scratch_size = depthwise_scratch,
                                                    .run = run_depthwise};
