/* The transposed convolution of each channel by itself. With a stride of s, every s-th pixel of the
 * result is an ordinary depthwise convolution by every s-th tap, and is written where it belongs.
 */
#include "backend/cpu/image.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/product.h"

#include <string.h>

enum { CHANNEL_BLOCK = 64, TILE_WIDTH = 64, TILE_HEIGHT = 8, MOST_PHASES = 16 };

typedef struct job {
    const proa_launch *launch;
    const proa_isa *isa;
    proa_image x, y;
    proa_window_2d window;
    proa_epilogue epilogue;
    proa_grid grid;
    proa_tiling tiling;
    int64_t tile_count, phases;
    int64_t phase_size; /* the floats for each phase's weights. Zeros follow the last. */
    proa_scratch scratch;
} job;

/* Along an axis, phase p has the taps p, p + s and so on. */
static int64_t count_taps(const job *j, int axis, int64_t phase) {
    return proa_ceil_div(proa_max(j->window.size[axis] - phase, 0), j->window.stride[axis]);
}

static void plan(job *j, const proa_launch *launch) {
    j->launch = launch;
    j->isa = proa_isa_of(launch->node);
    j->x = proa_image_of(launch->operands);
    j->y = proa_image_of(launch->results);
    j->window = proa_window_of(launch->node, &launch->node->attrs.conv.window, launch);
    j->epilogue = proa_split_epilogue(launch->node);
    proa_start_anchor_grid(&j->grid, launch);
    proa_grid_finish(&j->grid, false);

    int64_t down = count_taps(j, 0, 0), across = count_taps(j, 1, 0);
    double cycles = (double)proa_array_count(launch->results) * (double)(down * across + 8) / 12;
    j->scratch = (proa_scratch){.threads = proa_threads_for(launch, cycles)};
    j->tiling =
        (proa_tiling){j->y.batch, proa_cut_at_most(j->y.size[0], 1, TILE_HEIGHT),
                      proa_cut_at_most(j->y.size[1], PROA_DEPTHWISE_TILE * j->window.stride[1],
                                       TILE_WIDTH * j->window.stride[1]),
                      proa_cut_at_most(j->y.channels, CHANNEL_BLOCK, j->y.channels)};
    j->tile_count = proa_finish_tiling(&j->tiling, j->scratch.threads, false);
    j->phases = j->window.stride[0] * j->window.stride[1];
    j->phase_size = proa_round_up(j->y.channels, j->isa->lanes) * (down * across + 1);
    proa_reserve(&j->scratch.shared, (j->phases + 1) * j->phase_size, sizeof(float));
    proa_reserve(&j->scratch.per_seat, (TILE_HEIGHT + down) * (TILE_WIDTH + across),
                 sizeof(float *));
}

/* A phase's last tap reads its first pixel. `to` is zeroed. */
static void pack_phase(const job *j, int64_t down, int64_t across, float *to) {
    proa_image filter = proa_image_of(&j->launch->operands[1]);
    const int64_t *stride = j->window.stride, lanes = j->isa->lanes;
    for (int64_t first = 0; first < filter.batch; first += lanes) {
        int64_t count = proa_min(lanes, filter.batch - first);
        proa_copy_bias(j->launch->node, j->launch, (proa_range){first, count}, to);
        to += lanes;
        for (int64_t y = count_taps(j, 0, down); y--;)
            for (int64_t x = count_taps(j, 1, across); x--; to += lanes)
                proa_copy_strided(
                    sizeof(float), count,
                    proa_pixel(&filter, first, down + y * stride[0], across + x * stride[1]),
                    filter.batch_stride, to, 1);
    }
}

static void run_phase(const job *j, const proa_tile *tile, int64_t phase, float **pixels) {
    const proa_window_2d *w = &j->window;
    const proa_range *wanted[] = {&tile->rows, &tile->columns};
    float *weights = j->launch->scratch;
    int64_t own[] = {phase / w->stride[1], phase % w->stride[1]}, first[2], counts[2];
    proa_range inputs[2];
    proa_depthwise d = {.stride = {1, 1},
                        .dilation = {1, 1},
                        .pixels = (const float *const *)pixels,
                        .weights = weights + phase * j->phase_size,
                        .activation = &j->epilogue.activation};
    for (int axis = 0; axis < 2; axis++) {
        /* Output stride * i + own - before reads the inputs up to i. */
        int64_t stride = w->stride[axis], start = wanted[axis]->first + w->before[axis] - own[axis];
        int64_t i = (start + stride - 1) / stride;
        first[axis] = stride * i + own[axis] - w->before[axis];
        counts[axis] = (start + wanted[axis]->count + stride - 1) / stride - i;
        if (!counts[axis]) return;
        d.size[axis] = count_taps(j, axis, own[axis]);
        d.y_strides[axis] = j->y.strides[axis] * stride;
        int64_t reach = proa_round_up(counts[axis], axis ? PROA_DEPTHWISE_TILE : 1);
        inputs[axis] = (proa_range){i + 1 - d.size[axis], reach + d.size[axis] - 1};
    }
    d.rows = counts[0], d.columns = counts[1], d.pitch = inputs[1].count;
    d.y = proa_pixel(&j->y, tile->n, first[0], first[1]);
    proa_point_at_pixels(&j->x, tile->n, inputs[0], inputs[1], weights + j->phases * j->phase_size,
                         pixels);
    int64_t end = tile->parts.first + tile->parts.count;
    for (d.first_channel = tile->parts.first; d.first_channel < end;
         d.first_channel = d.end_channel) {
        d.end_channel = proa_min(d.first_channel + CHANNEL_BLOCK, end);
        j->isa->depthwise(&d);
    }
}

static void task(void *user, int64_t index, int seat) {
    const job *j = user;
    proa_tile tile = proa_tile_at(&j->tiling, index);
    for (int64_t phase = 0; phase < j->phases; phase++)
        run_phase(j, &tile, phase, proa_seat_scratch(j->launch, &j->scratch, seat, 0));
    proa_run_tail_on(j->isa, &j->epilogue, &j->grid, &j->y, tile.n, tile.rows, tile.columns,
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
    float *weights = memset(launch->scratch, 0, j.scratch.shared);
    for (int64_t phase = 0, across = j.window.stride[1]; phase < j.phases; phase++)
        pack_phase(&j, phase / across, phase % across, weights + phase * j.phase_size);
    proa_parallel_sums(launch, j.scratch.threads, j.tile_count, task, &j);
}

static bool accepts(const proa_node *node) {
    if (!proa_is_plain_conv(node)) return false;
    proa_dim *const *filter = node->operands[1]->type.dims;
    proa_window_2d w = proa_window_of(node, &node->attrs.conv.window, NULL);
    return proa_dim_is(filter[0], node->attrs.conv.groups) && proa_dim_is(filter[1], 1) &&
           node->attrs.conv.groups > 1 && proa_has_adjacent_channels(node->operands[0]) &&
           w.dilation[0] * w.dilation[1] == 1 && w.stride[0] * w.stride[1] <= MOST_PHASES;
}

const proa_kernel proa_cpu_depthwise_transpose = {"conv_transpose",
                                                  PROA_LAYOUT_CHANNELS_LAST,
                                                  PROA_DTYPE(PROA_F32),
                                                  .priority = 1,
                                                  .name = "depthwise_phases",
                                                  .accepts = accepts,
                                                  .scratch_size = scratch_size,
                                                  .run = run};
