/* The gradients of pools. Windows may overlap, so a task has some channels of a whole image. */
#include "backend/cpu/image.h"
#include "backend/cpu/kernels.h"
#include "ops/gradients.h"

#include <string.h>

enum { MOST_CHANNELS = 512 };

typedef struct job {
    proa_launch pool;
    proa_image outer, result, x, y; /* a mean has no x or y */
    proa_cut channels;
} job;

/* Hands each channel's share to a cell: all the cells of a mean, or the first that has the max. */
static void hand_out(int64_t count, float *restrict shares, const float *x, const float *y,
                     float *restrict to) {
    for (int64_t c = 0; !x && c < count; c++) to[c] += shares[c];
    for (int64_t c = 0; x && c < count; c++) {
        float share = shares[c];
        to[c] += x[c] == y[c] ? share : 0;
        shares[c] = x[c] == y[c] ? 0 : share;
    }
}

static void spread_row(const job *j, int64_t n, int64_t row, proa_cells down, proa_range channels) {
    for (int64_t column = 0; column < j->outer.size[1]; column++) {
        proa_cells across = proa_pooled_cells(&j->pool, 1, column);
        const float *outer = proa_pixel(&j->outer, n, row, column) + channels.first;
        const float *y = j->y.data ? proa_pixel(&j->y, n, row, column) + channels.first : NULL;
        float shares[MOST_CHANNELS], scale = y ? 1 : 1 / (float)(down.divisor * across.divisor);
        for (int64_t c = 0; c < channels.count; c++) shares[c] = outer[c] * scale;
        for (int64_t i = 0, r = down.first; i < down.count; i++, r += down.step)
            for (int64_t k = 0, c = across.first; k < across.count; k++, c += across.step)
                hand_out(channels.count, shares,
                         y ? proa_pixel(&j->x, n, r, c) + channels.first : NULL, y,
                         proa_pixel(&j->result, n, r, c) + channels.first);
    }
}

/* Rows are cleared just before they are first reached, and so are still in cache. */
static void task(void *user, int64_t index, int seat) {
    (void)seat;
    const job *j = user;
    int64_t n = index / j->channels.pieces, cleared = 0;
    proa_range channels = proa_piece(&j->channels, index % j->channels.pieces);
    for (int64_t row = 0; row < j->outer.size[0]; row++) {
        proa_cells down = proa_pooled_cells(&j->pool, 0, row);
        int64_t end = j->result.size[0];
        if (row + 1 < j->outer.size[0]) end = proa_min(end, down.first + down.count * down.step);
        for (; cleared < end; cleared++)
            for (int64_t column = 0; column < j->result.size[1]; column++)
                memset(proa_pixel(&j->result, n, cleared, column) + channels.first, 0,
                       (size_t)channels.count * sizeof(float));
        spread_row(j, n, row, down, channels);
    }
}

static void run(const proa_launch *launch) {
    proa_node node;
    job j = {proa_pool_before(launch, &node), proa_image_of(launch->operands),
             proa_image_of(launch->results)};
    if (launch->operand_count > 2)
        j.x = proa_image_of(&launch->operands[1]), j.y = proa_image_of(&launch->operands[2]);
    int threads = proa_threads_for(launch, (double)proa_array_count(launch->results));
    j.channels = proa_cut_at_most(j.result.channels, 16, MOST_CHANNELS);
    proa_cut_for_threads(&j.channels, j.result.batch, threads);
    proa_parallel_for(threads, j.result.batch * j.channels.pieces, task, &j);
}

static bool accepts(const proa_node *node) {
    bool fits = node->results[0]->type.rank == 4;
    for (int i = 0; i < (node->operand_count > 2 ? 3 : 1); i++)
        fits = fits && proa_has_adjacent_channels(node->operands[i]);
    return fits;
}

const proa_kernel proa_cpu_pool_grad = {"pool_grad",          PROA_LAYOUT_CHANNELS_LAST,
                                        PROA_DTYPE(PROA_F32), .name = "spread",
                                        .accepts = accepts,   .run = run};

const proa_kernel proa_cpu_adaptive_pool_grad = {"adaptive_pool_grad", PROA_LAYOUT_CHANNELS_LAST,
                                                 PROA_DTYPE(PROA_F32), .name = "spread",
                                                 .accepts = accepts,   .run = run};
