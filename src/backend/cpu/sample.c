/* Resampling, sampling and RoI alignment. Each lists the taps of some outputs, and then blends all
 * of their channels. */
#include "ops/sample.h"

#include "backend/cpu/blocks.h"
#include "backend/cpu/kernels.h"
#include "ops/array.h"

enum { MOST_ENTRIES = 2048 };

typedef struct table {
    int64_t offsets[MOST_ENTRIES];
    float weights[MOST_ENTRIES];
} table;

/* The grid's arrays. IMAGE does not move along the axes that are sampled. */
enum { RESULT, IMAGE, PLACES, WEIGHTS };

typedef struct job {
    const proa_launch *launch;
    proa_grid grid;
    int64_t taps;
} job;

/* ---- resample ---- */

/* The resampled axis is the grid's columns, or else the outputs are its rows. */
static int outputs_axis(const proa_grid *grid) {
    return !grid->arrays[PLACES].strides[0] && !grid->arrays[WEIGHTS].strides[0];
}

static void resample_block(const void *user, const proa_block *block) {
    const job *j = user;
    const proa_array *x = j->launch->operands;
    const struct proa_grid_array *arrays = j->grid.arrays;
    int along = outputs_axis(&j->grid);
    int64_t counts[] = {block->columns.count, block->rows.count},
            axis = j->launch->node->attrs.axis;
    int64_t length = x->shape[axis], tap_stride = x[2].strides[1];
    const int64_t *first = proa_block_corner(&j->grid, PLACES, block);
    const float *weights = proa_block_corner(&j->grid, WEIGHTS, block);
    table t;
    for (int64_t i = 0, entry = 0; i < counts[along]; i++) {
        int64_t start = proa_min(first[i * arrays[PLACES].strides[along]], length);
        for (int64_t tap = 0; tap < j->taps; tap++, entry++) {
            t.offsets[entry] = i * arrays[IMAGE].strides[along] +
                               proa_limit(start + tap, 0, length - 1) * x->strides[axis];
            t.weights[entry] = weights[i * arrays[WEIGHTS].strides[along] + tap * tap_stride];
        }
    }
    proa_isa_of(j->launch->node)
        ->blend(&(proa_blend){counts[along],
                              j->taps,
                              counts[!along],
                              t.offsets,
                              t.weights,
                              proa_block_corner(&j->grid, IMAGE, block),
                              arrays[IMAGE].strides[!along],
                              proa_block_corner(&j->grid, RESULT, block),
                              {arrays[RESULT].strides[along], arrays[RESULT].strides[!along]}});
}

static void run_resample(const proa_launch *launch) {
    const proa_array *y = launch->results;
    int64_t axis = launch->node->attrs.axis;
    job j = {launch, .taps = launch->operands[2].shape[1]};
    if (j.taps < 1 || j.taps > MOST_ENTRIES) {
        proa_run_reference(launch);
        return;
    }
    proa_array image = launch->operands[0];
    image.shape[axis] = 1;
    proa_grid_start(&j.grid, y, launch->node->results[0]->type.layout);
    proa_grid_add(&j.grid, &image, NULL);
    for (const proa_array *a = launch->operands + 1; a < launch->operands + 3; a++) {
        proa_array spread = {a->data, a->dtype, .rank = y->rank};
        spread.strides[axis] = y->shape[axis] > 1 ? a->strides[0] : 0;
        proa_grid_add(&j.grid, &spread, NULL);
    }
    proa_grid_finish(&j.grid, true);
    int along = outputs_axis(&j.grid);
    int64_t most[] = {j.grid.sizes[0], j.grid.sizes[1]};
    most[along] = MOST_ENTRIES / j.taps;
    double cycles = (double)proa_array_count(y) * (double)j.taps * (along ? 0.25 : 1);
    proa_each_block(launch, &j.grid, proa_threads_for(launch, cycles), most[1], most[0],
                    resample_block, &j);
}

static bool has_wide_indices(const proa_node *node) {
    return node->operands[1]->type.dtype == PROA_I64;
}

/* ---- sample ---- */

/* Lists the taps of one point, whose coordinates are `stride` apart. */
static void list_any_taps(const proa_launch *launch, const float *point, int64_t stride,
                          int64_t base, int64_t *offsets, float *weights) {
    const proa_array *x = launch->operands;
    int axes = x->rank - 2, count = 1;
    offsets[0] = base;
    weights[0] = 1;
    for (int axis = 0; axis < axes; axis++) {
        proa_taps taps = proa_sample_taps(launch, axis, point[(axes - 1 - axis) * stride]);
        for (int tap = taps.count - 1; tap >= 0; tap--)
            for (int i = 0; i < count; i++) {
                offsets[tap * count + i] = offsets[i] + taps.cells[tap] * x->strides[2 + axis];
                weights[tap * count + i] = weights[i] * (float)taps.weights[tap];
            }
        count *= taps.count;
    }
}

/* The same for many points, and a bilinear filter that does not reflect. */
static void list_bilinear_taps(const proa_launch *launch, const float *points, int64_t step,
                               int64_t stride, int64_t base_step, int64_t count, table *t) {
    enum { MOST_POINTS = MOST_ENTRIES / 4 };
    const proa_array *x = launch->operands;
    const proa_attrs *attrs = &launch->node->attrs;
    float places[MOST_POINTS], weights[2][2][MOST_POINTS];
    int32_t cells[2][2][MOST_POINTS];
    for (int axis = 0; axis < 2; axis++) {
        int32_t length = (int32_t)x->shape[2 + axis];
        bool to_edges = attrs->sample.units == PROA_UNITS_EDGES,
             is_scaled = attrs->sample.units != PROA_UNITS_CELLS;
        double scale = is_scaled ? (length - !to_edges) / 2.0 : 1,
               shift = is_scaled ? (length - 1) / 2.0 : 0;
        float margin = attrs->sample.border == PROA_BORDER_ZEROS,
              most = (float)(length - 1) + margin;
        for (int64_t i = 0; i < count; i++) {
            float place = (float)(points[i * step + !axis * stride] * scale + shift);
            place = place > -margin ? place : -margin;
            places[i] = place < most ? place : most;
        }
        for (int64_t i = 0; i < count; i++) {
            int32_t low = (int32_t)places[i];
            low -= (float)low > places[i];
            float fraction = places[i] - (float)low;
            weights[axis][0][i] = (1 - fraction) * (float)((uint32_t)low < (uint32_t)length);
            weights[axis][1][i] = fraction * (float)(low + 1 < length);
            cells[axis][0][i] = low < 0 ? 0 : low < length ? low : length - 1;
            cells[axis][1][i] = low + 1 < length ? low + 1 : length - 1;
        }
    }
    int64_t row_stride = x->strides[2], column_stride = x->strides[3];
    for (int64_t i = 0; i < count; i++)
        for (int tap = 0; tap < 4; tap++) {
            t->offsets[4 * i + tap] = i * base_step + cells[0][tap / 2][i] * row_stride +
                                      cells[1][tap % 2][i] * column_stride;
            t->weights[4 * i + tap] = weights[0][tap / 2][i] * weights[1][tap % 2][i];
        }
}

static bool is_plainly_bilinear(const proa_launch *launch) {
    const proa_array *x = launch->operands;
    const proa_attrs *attrs = &launch->node->attrs;
    return x->rank == 4 && attrs->sample.filter == PROA_LINEAR &&
           attrs->sample.border != PROA_BORDER_REFLECT &&
           proa_max(x->shape[2], x->shape[3]) <= PROA_MAX_WINDOW;
}

/* The grid is that of the points, and has no channels. */
static void sample_block(const void *user, const proa_block *block) {
    const job *j = user;
    const proa_array *x = j->launch->operands, *y = j->launch->results;
    const struct proa_grid_array *arrays = j->grid.arrays;
    int64_t count = block->columns.count, step = arrays[PLACES].strides[0];
    int64_t stride = x[1].strides[x->rank - 1], base_step = arrays[IMAGE].strides[0];
    table t;
    proa_block b = *block;
    for (int64_t row = 0; row < b.rows.count; row++, b.rows.at[1]++) {
        const float *points = proa_block_corner(&j->grid, PLACES, &b);
        if (is_plainly_bilinear(j->launch))
            list_bilinear_taps(j->launch, points, step, stride, base_step, count, &t);
        else
            for (int64_t i = 0; i < count; i++)
                list_any_taps(j->launch, points + i * step, stride, i * base_step,
                              t.offsets + i * j->taps, t.weights + i * j->taps);
        proa_isa_of(j->launch->node)
            ->blend(&(proa_blend){count,
                                  j->taps,
                                  y->shape[1],
                                  t.offsets,
                                  t.weights,
                                  proa_block_corner(&j->grid, IMAGE, &b),
                                  x->strides[1],
                                  proa_block_corner(&j->grid, RESULT, &b),
                                  {arrays[RESULT].strides[0], y->strides[1]}});
    }
}

static void run_sample(const proa_launch *launch) {
    const proa_array *grid = &launch->operands[1];
    proa_array image = launch->operands[0], result = *launch->results, points = *grid;
    job j = {launch, .taps = 1};
    result.shape[1] = points.shape[1] = 1;
    for (int axis = 2; axis < result.rank; axis++) {
        j.taps *= proa_sample_taps(launch, axis - 2, 0).count;
        image.shape[axis] = 1;
        points.shape[axis] = grid->shape[axis - 1];
        points.strides[axis] = grid->strides[axis - 1];
    }
    proa_grid_start(&j.grid, &result, PROA_LAYOUT_ROWS);
    proa_grid_add(&j.grid, &image, NULL);
    proa_grid_add(&j.grid, &points, NULL);
    proa_grid_finish(&j.grid, true);
    double cycles =
        (double)proa_array_count(&result) * (double)j.taps * (5 + (double)image.shape[1] / 4);
    proa_each_block(launch, &j.grid, proa_threads_for(launch, cycles), j.grid.rows,
                    MOST_ENTRIES / j.taps, sample_block, &j);
}

/* ---- roi_align ---- */

typedef struct roi_job {
    const proa_launch *launch;
    proa_scratch scratch;
    size_t shares[2], offsets, weights;
} roi_job;

static roi_job plan_rois(const proa_launch *launch) {
    const int64_t *sides = launch->operands->shape + 2;
    roi_job j = {launch, .scratch.threads = proa_threads_for(
                             launch, 2 * (double)proa_array_count(launch->results))};
    for (int axis = 0; axis < 2; axis++)
        j.shares[axis] = proa_reserve(&j.scratch.per_seat, sides[axis], sizeof(float));
    j.offsets = proa_reserve(&j.scratch.per_seat, sides[0] * sides[1], sizeof(int64_t));
    j.weights = proa_reserve(&j.scratch.per_seat, sides[0] * sides[1], sizeof(float));
    return j;
}

/* Adds each cell's share of a bin's mean, along one axis, to shares that start as zeros. Returns
 * the cells that may have some. */
static proa_range add_shares(const proa_launch *launch, const proa_roi *roi, int axis, int64_t bin,
                             float *shares) {
    int64_t first = launch->operands->shape[2 + axis], end = 0;
    for (int64_t sample = 0; sample < roi->samples[axis]; sample++) {
        proa_taps taps = proa_roi_taps(launch, roi, axis, bin, sample);
        for (int i = 0; i < taps.count; i++) {
            if (taps.weights[i] == 0) continue;
            shares[taps.cells[i]] += (float)taps.weights[i] / (float)roi->samples[axis];
            first = proa_min(first, taps.cells[i]);
            end = proa_max(end, taps.cells[i] + 1);
        }
    }
    return (proa_range){first, proa_max(end - first, 0)};
}

static void align_box(void *user, int64_t box, int seat) {
    const roi_job *j = user;
    const proa_launch *launch = j->launch;
    const proa_array *x = launch->operands, *y = launch->results;
    int64_t *offsets = proa_seat_scratch(launch, &j->scratch, seat, j->offsets);
    float *weights = proa_seat_scratch(launch, &j->scratch, seat, j->weights), *shares[2];
    proa_roi roi;
    if (!proa_read_roi(launch, box, &roi)) return;
    for (int axis = 0; axis < 2; axis++) {
        shares[axis] = proa_seat_scratch(launch, &j->scratch, seat, j->shares[axis]);
        memset(shares[axis], 0, (size_t)x->shape[2 + axis] * sizeof(float));
    }
    proa_blend blend = {1,
                        0,
                        y->shape[1],
                        offsets,
                        weights,
                        proa_element(x, roi.image * x->strides[0]),
                        x->strides[1],
                        .y_strides = {0, y->strides[1]}};
    PROA_EACH_INDEX (bin, 2, y->shape + 2) {
        if (proa_launch_is_late(launch)) return;
        proa_range rows = add_shares(launch, &roi, 0, bin.at[0], shares[0]);
        proa_range columns = add_shares(launch, &roi, 1, bin.at[1], shares[1]);
        blend.taps = 0;
        for (int64_t row = rows.first; row < rows.first + rows.count; row++)
            for (int64_t column = columns.first; column < columns.first + columns.count; column++) {
                offsets[blend.taps] = row * x->strides[2] + column * x->strides[3];
                weights[blend.taps] = shares[0][row] * shares[1][column];
                blend.taps += weights[blend.taps] != 0;
            }
        blend.y = proa_element(y, box * y->strides[0] + bin.at[0] * y->strides[2] +
                                      bin.at[1] * y->strides[3]);
        proa_isa_of(launch->node)->blend(&blend);
        memset(shares[0] + rows.first, 0, (size_t)rows.count * sizeof(float));
        memset(shares[1] + columns.first, 0, (size_t)columns.count * sizeof(float));
    }
}

static bool takes_the_mean(const proa_node *node) {
    return !node->attrs.roi.is_max;
}

static size_t roi_scratch_size(const proa_launch *launch) {
    roi_job j = plan_rois(launch);
    return proa_scratch_size(&j.scratch);
}

static void run_roi_align(const proa_launch *launch) {
    roi_job j = plan_rois(launch);
    proa_parallel_in_time(launch, j.scratch.threads, launch->results->shape[0], align_box, &j);
}

const proa_kernel proa_cpu_resample = {"resample",
                                       PROA_LAYOUT_ANY,
                                       PROA_DTYPE(PROA_F32),
                                       .name = "blend",
                                       .accepts = has_wide_indices,
                                       .run = run_resample};
const proa_kernel proa_cpu_sample = {"sample", PROA_LAYOUT_ANY, PROA_DTYPE(PROA_F32),
                                     .name = "blend", .run = run_sample};
const proa_kernel proa_cpu_roi_align = {
    "roi_align",         PROA_LAYOUT_ANY,           PROA_DTYPE(PROA_F32),
    .name = "blend",     .accepts = takes_the_mean, .scratch_size = roi_scratch_size,
    .run = run_roi_align};
