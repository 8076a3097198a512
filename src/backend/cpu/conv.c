/* Convolution as a matrix product. A task copies the window under its tile, padding and all, and
 * the product reads each output's taps from there by a table of offsets. Where a copy would cost
 * much beside the product, the pixels that need no padding read the image itself.
 *
 * A transposed convolution of stride s is the same thing: each of the s * s phases of its result is
 * an ordinary convolution by every s-th tap. The phases are computed side by side as channels, and
 * then dealt out to their pixels. */
#include "backend/cpu/image.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/weights.h"
#include "ops/math.h"

#include <string.h>

enum { LIGHT_FILTER = 16 << 10, WIDE_TILE = 64 };

typedef struct prepared {
    proa_epilogue epilogue;
    proa_window_2d window; /* of the ordinary convolution that is run */
    int64_t phases[2];
    int64_t groups, inputs, outputs; /* channels are counted in one group */
    bool is_transposed;
    /* The first group's matrix, [y, x, input] by [phase, output], which the others follow. It has
     * no panels if each run packs its own. */
    proa_packed filter;
} prepared;

typedef struct job {
    const proa_launch *launch;
    const prepared *state;
    proa_image x, y;
    float *filters;
    proa_grid grid;
    int64_t origin[2]; /* in x, of the first output's window */
    int64_t crop[2];   /* of the phases, before the result starts */
    proa_tiling tiling;
    int64_t tile_count;
    proa_image window; /* the strides of a task's copy */
    proa_scratch scratch;
    size_t filters_at, image_offsets_at; /* the window's offsets come first */
    size_t window_bytes;                 /* a seat has its window, and then its phases */
} job;

/* ---- Packing ---- */

static int64_t filter_size(const prepared *s) {
    return proa_packed_size(s->filter.isa, s->filter.depth, s->filter.columns);
}

static proa_packed filter_of(const prepared *s, float *filters, int64_t group) {
    if (s->filter.panels && s->groups == 1) return s->filter;
    return proa_packed_at(s->filter.isa, s->filter.depth, s->filter.columns,
                          filters + group * filter_size(s));
}

static void pack_forward(const prepared *s, const proa_image *weights, int64_t group,
                         const proa_packed *filter) {
    for (int64_t y = 0, row = 0; y < weights->size[0]; y++)
        for (int64_t x = 0; x < weights->size[1]; x++, row += s->inputs)
            proa_pack_rows(filter, (proa_range){row, s->inputs},
                           proa_pixel(weights, group * s->outputs, y, x),
                           (int64_t[]){weights->channel_stride, weights->batch_stride});
}

static void pack_transposed(const prepared *s, const proa_image *weights, int64_t group,
                            const int64_t dilation[2], const proa_packed *filter) {
    for (int64_t tap = 0; tap < weights->size[0] * weights->size[1]; tap++) {
        int64_t at[2] = {tap / weights->size[1], tap % weights->size[1]}, phase = 0, place = 0;
        for (int axis = 0; axis < 2; axis++) {
            int64_t reach = at[axis] * dilation[axis];
            phase = phase * s->phases[axis] + reach % s->phases[axis];
            place = (place + 1) * s->window.size[axis] - 1 -
                    reach / s->phases[axis] / s->window.dilation[axis];
        }
        const float *from = proa_pixel(weights, group * s->inputs, at[0], at[1]);
        for (int64_t out = 0, step; out < s->outputs; out++) {
            float *column = proa_packed_column(filter, phase * s->outputs + out, &step);
            for (int64_t in = 0; in < s->inputs; in++)
                column[(place * s->inputs + in) * step] =
                    from[in * weights->batch_stride + out * weights->channel_stride];
        }
    }
}

/* `filters` is zeroed. */
static void pack(const proa_node *node, const proa_launch *launch, const prepared *s,
                 float *filters) {
    proa_array array = proa_weights_of(node, launch, 1);
    proa_image weights = proa_image_of(&array);
    proa_window_2d given = proa_window_of(node, &node->attrs.conv.window, NULL);
    for (int64_t group = 0; group < s->groups; group++) {
        proa_packed filter = filter_of(s, filters, group);
        if (s->is_transposed)
            pack_transposed(s, &weights, group, given.dilation, &filter);
        else
            pack_forward(s, &weights, group, &filter);
        for (int64_t column = 0; column < filter.columns; column += s->outputs)
            proa_copy_bias(node, launch, (proa_range){group * s->outputs, s->outputs},
                           filter.bias + column);
    }
}

/* ---- Running ---- */

static bool interleaves_planes(const job *j) {
    return j->state->filter.slabs && j->x.channel_stride != 1;
}

static void plan_tiles(job *j, const int64_t size[2], int threads) {
    const prepared *s = j->state;
    const proa_window_2d *w = &s->window;
    int64_t columns = s->filter.columns, pixels = PROA_MOST_ROWS;
    int64_t window_bytes = s->filter.isa->cache_bytes / 4, phases_bytes = window_bytes / 2;
    if (s->is_transposed) pixels = proa_limit(phases_bytes / 4 / columns, PROA_ROW_GRANULE, pixels);
    /* A wide tile reads memory in long runs. A squarer one has a smaller window, which counts for
     * more if it is copied element by element. */
    int64_t width = proa_min(size[1], interleaves_planes(j) ? pixels / 6 : pixels);
    while (width > PROA_ROW_GRANULE &&
           proa_reach(w, 0, proa_min(pixels / width, size[0])) * proa_reach(w, 1, width) *
                   s->inputs * 4 >
               window_bytes &&
           pixels / width < size[0])
        width /= 2;
    proa_tiling *t = &j->tiling;
    t->batch = j->y.batch * s->groups;
    t->columns = proa_cut_at_most(size[1], 1, width);
    t->rows = proa_cut_at_most(size[0], 1, pixels / proa_longest_piece(&t->columns));
    t->parts = proa_cut_panels(&s->filter);
    if (s->is_transposed) t->parts.granule = t->parts.length;
    j->tile_count = proa_finish_tiling(t, threads, size[0] * size[1] < columns);
}

static void plan(job *j, const proa_launch *launch) {
    const prepared *s = j->state = launch->state;
    j->launch = launch;
    j->x = proa_image_of(launch->operands);
    j->y = proa_image_of(launch->results);
    proa_start_anchor_grid(&j->grid, launch);
    proa_grid_finish(&j->grid, false);

    proa_window_2d given = proa_window_of(launch->node, &launch->node->attrs.conv.window, launch);
    int64_t size[2];
    for (int axis = 0; axis < 2; axis++) {
        int64_t before = given.before[axis], phases = s->phases[axis];
        j->crop[axis] = before % phases;
        j->origin[axis] =
            s->is_transposed ? before / phases + 1 - proa_reach(&s->window, axis, 1) : -before;
        size[axis] = proa_ceil_div(j->crop[axis] + j->y.size[axis], phases);
    }
    int64_t depth = s->filter.depth;
    int threads = proa_threads_for(launch, (double)proa_array_count(launch->results) *
                                               (double)(depth + 8) / 16);
    plan_tiles(j, size, threads);

    int64_t height = proa_longest_piece(&j->tiling.rows),
            width = proa_longest_piece(&j->tiling.columns);
    int64_t rows = proa_reach(&s->window, 0, height), pitch = proa_reach(&s->window, 1, width);
    if (j->x.channel_stride == 1 || interleaves_planes(j))
        j->window = (proa_image){.channel_stride = 1, .strides = {pitch * s->inputs, s->inputs}};
    else
        j->window = (proa_image){.channel_stride = rows * pitch, .strides = {pitch, 1}};
    j->scratch = (proa_scratch){.threads = threads};
    proa_reserve(&j->scratch.shared, depth, sizeof(int64_t));
    j->image_offsets_at = proa_reserve(&j->scratch.shared, depth, sizeof(int64_t));
    j->filters = s->filter.panels;
    j->filters_at = proa_reserve(&j->scratch.shared, j->filters ? 0 : s->groups * filter_size(s),
                                 sizeof(float));
    proa_reserve(&j->scratch.per_seat, rows * pitch * s->inputs, sizeof(float));
    j->window_bytes = j->scratch.per_seat;
    if (s->is_transposed)
        proa_reserve(&j->scratch.per_seat, height * width * s->filter.columns, sizeof(float));
}

static proa_range inputs_under(const job *j, int axis, proa_range outputs) {
    return (proa_range){j->origin[axis] + outputs.first * j->state->window.stride[axis],
                        proa_reach(&j->state->window, axis, outputs.count)};
}

/* The part of some outputs that reads no padding. */
static proa_range unpadded(const job *j, int axis, proa_range outputs) {
    int64_t stride = j->state->window.stride[axis];
    proa_range inputs = inputs_under(j, axis, outputs);
    int64_t lead = proa_ceil_div(proa_max(-inputs.first, 0), stride);
    int64_t trail =
        proa_ceil_div(proa_max(inputs.first + inputs.count - j->x.size[axis], 0), stride);
    return (proa_range){outputs.first + lead, proa_max(outputs.count - lead - trail, 0)};
}

static void clear_window(const job *j, const proa_tile *tile, const proa_image *window) {
    const prepared *s = j->state;
    size_t bytes = (size_t)(proa_reach(&s->window, 1, tile->columns.count) * window->strides[1]) *
                   sizeof(float);
    for (int64_t plane = 0; plane < s->inputs; plane += window->strides[1])
        for (int64_t row = 0; row < proa_reach(&s->window, 0, tile->rows.count); row++)
            memset(proa_pixel(window, 0, row, 0) + plane * window->channel_stride, 0, bytes);
}

static void copy_window(const job *j, const proa_tile *tile, int64_t group,
                        const proa_image *window) {
    const prepared *s = j->state;
    const proa_isa *isa = s->filter.isa;
    const proa_image *x = &j->x;
    const proa_range *outputs[] = {&tile->rows, &tile->columns};
    proa_range inside[2];
    int64_t lead[2];
    bool is_padded = false;
    for (int axis = 0; axis < 2; axis++) {
        proa_range wanted = inputs_under(j, axis, *outputs[axis]);
        inside[axis] = proa_inside(wanted, x->size[axis]);
        lead[axis] = inside[axis].first - wanted.first;
        is_padded |= inside[axis].count < wanted.count;
    }
    if (is_padded) clear_window(j, tile, window);

    for (int64_t row = 0; row < inside[0].count && inside[1].count; row++) {
        const float *from = proa_pixel(x, tile->n, inside[0].first + row, inside[1].first) +
                            group * s->inputs * x->channel_stride;
        float *to = proa_pixel(window, 0, lead[0] + row, lead[1]);
        if (window->channel_stride != 1)
            proa_copy_matrix(isa, s->inputs, inside[1].count, from,
                             (int64_t[]){x->channel_stride, x->strides[1]}, to,
                             (int64_t[]){window->channel_stride, 1});
        else if (x->channel_stride == 1 && x->strides[1] == s->inputs)
            memcpy(to, from, (size_t)(inside[1].count * s->inputs) * sizeof(float));
        else
            proa_copy_matrix(isa, inside[1].count, s->inputs, from,
                             (int64_t[]){x->strides[1], x->channel_stride}, to,
                             (int64_t[]){s->inputs, 1});
    }
}

/* The result's pixels along an axis that some of the ordinary convolution's outputs stand for. */
static proa_range phases_of(const job *j, int axis, proa_range outputs) {
    int64_t phases = j->state->phases[axis];
    return (proa_range){outputs.first * phases - j->crop[axis], outputs.count * phases};
}

static void deal_phases(const job *j, const proa_tile *tile, int64_t group, const float *phases) {
    const prepared *s = j->state;
    const proa_packed *filter = &s->filter;
    const proa_image *y = &j->y;
    int64_t across = s->phases[1];
    proa_range rows = phases_of(j, 0, tile->rows), columns = phases_of(j, 1, tile->columns);
    proa_range kept_rows = proa_inside(rows, y->size[0]), kept = proa_inside(columns, y->size[1]);
    for (int64_t row = kept_rows.first; row < kept_rows.first + kept_rows.count; row++) {
        int64_t down = row - rows.first;
        const float *line = phases + down / s->phases[0] * tile->columns.count * filter->columns +
                            down % s->phases[0] * across * s->outputs;
        if (kept.count == columns.count && y->strides[1] == s->outputs) { /* as one wide pixel */
            int64_t width = across * s->outputs;
            proa_copy_matrix(filter->isa, tile->columns.count, width, line,
                             (int64_t[]){filter->columns, 1},
                             proa_pixel(y, tile->n, row, kept.first), (int64_t[]){width, 1});
            continue;
        }
        for (int64_t i = 0; i < proa_min(across, kept.count); i++) {
            int64_t along = kept.first + i - columns.first;
            proa_copy_matrix(filter->isa, proa_ceil_div(kept.count - i, across), s->outputs,
                             line + along / across * filter->columns + along % across * s->outputs,
                             (int64_t[]){filter->columns, 1},
                             proa_pixel(y, tile->n, row, kept.first + i) + group * s->outputs,
                             (int64_t[]){across * y->strides[1], 1});
        }
    }
}

/* Whether each row of a tile's phases is whole panels, and lies in the result as it is computed. */
static bool needs_no_dealing(const job *j, proa_range rows, proa_range columns) {
    const prepared *s = j->state;
    return !s->filter.slabs && s->phases[1] * s->outputs % s->filter.isa->panel == 0 &&
           j->y.strides[1] == s->outputs && proa_inside(rows, j->y.size[0]).count == rows.count &&
           proa_inside(columns, j->y.size[1]).count == columns.count;
}

static void multiply_phases(const job *j, const proa_tile *tile, int64_t group,
                            proa_product *product, int seat) {
    const prepared *s = j->state;
    proa_packed filter = filter_of(s, j->filters, group);
    proa_range rows = phases_of(j, 0, tile->rows), columns = phases_of(j, 1, tile->columns);
    product->rows = tile->rows.count * tile->columns.count;
    if (needs_no_dealing(j, rows, columns)) {
        int64_t width = s->phases[1] * s->outputs, panels = width / filter.isa->panel;
        float **c = product->c;
        for (int64_t row = 0; row < rows.count; row += s->phases[0], c += tile->columns.count)
            proa_point_along(proa_pixel(&j->y, tile->n, rows.first + row, columns.first), width,
                             tile->columns.count, c);
        for (int64_t down = 0; down < s->phases[0]; down++) {
            product->column = down * (j->y.strides[0] - width);
            proa_multiply(product, &filter, (proa_range){down * panels, panels});
        }
    } else {
        float *phases = proa_seat_scratch(j->launch, &j->scratch, seat, j->window_bytes);
        proa_point_along(phases, filter.columns, product->rows, product->c);
        proa_multiply_all(product, &filter);
        deal_phases(j, tile, group, phases);
    }
    proa_run_tail_on(filter.isa, &s->epilogue, &j->grid, &j->y, tile->n, rows, columns,
                     (proa_range){group * s->outputs, s->outputs});
}

static int64_t *offsets_at(const job *j, size_t start) {
    return (void *)((char *)j->launch->scratch + start);
}

static void convolve(const job *j, proa_tile tile, bool in_place, int seat) {
    const prepared *s = j->state;
    int64_t group = tile.n % s->groups;
    tile.n /= s->groups;
    proa_image window = in_place ? j->x : j->window;
    if (in_place) {
        window.data = proa_pixel(&j->x, tile.n, inputs_under(j, 0, tile.rows).first,
                                 inputs_under(j, 1, tile.columns).first) +
                      group * s->inputs * j->x.channel_stride;
    } else {
        window.data = proa_seat_scratch(j->launch, &j->scratch, seat, 0);
        copy_window(j, &tile, group, &window);
    }

    proa_product product;
    proa_start_product(&product, offsets_at(j, in_place ? j->image_offsets_at : 0), &s->epilogue);
    int64_t step = s->window.stride[1] * window.strides[1], count = 0;
    for (int64_t row = 0; row < tile.rows.count; row++, count += tile.columns.count)
        proa_point_along(proa_pixel(&window, 0, row * s->window.stride[0], 0), step,
                         tile.columns.count, product.a + count);
    if (s->is_transposed) {
        multiply_phases(j, &tile, group, &product, seat);
        return;
    }
    for (int64_t row = tile.rows.first; product.rows < count; row++)
        proa_add_product_rows(&product, &j->grid,
                              proa_grid_rows_of(&j->y, tile.n, row, tile.columns));
    proa_packed filter = filter_of(s, j->filters, group);
    product.column = group * s->outputs;
    proa_multiply(&product, &filter, tile.parts);
    proa_range channels = proa_panel_columns(&filter, tile.parts);
    channels.first += product.column;
    proa_run_tail_on(filter.isa, &s->epilogue, &j->grid, &j->y, tile.n, tile.rows, tile.columns,
                     channels);
}

static void task(void *user, int64_t index, int seat) {
    const job *j = user;
    const proa_packed *filter = &j->state->filter;
    proa_tile tile = proa_tile_at(&j->tiling, index);
    proa_range all = tile.columns, middle = unpadded(j, 1, all);
    if (filter->depth * filter->columns > LIGHT_FILTER || middle.count < WIDE_TILE ||
        interleaves_planes(j) || unpadded(j, 0, tile.rows).count < tile.rows.count) {
        convolve(j, tile, false, seat);
        return;
    }
    int64_t edges[] = {all.first, middle.first, middle.first + middle.count, all.first + all.count};
    for (int part = 0; part < 3; part++) {
        tile.columns = (proa_range){edges[part], edges[part + 1] - edges[part]};
        if (tile.columns.count) convolve(j, tile, part == 1, seat);
    }
}

static void fill_offsets(const prepared *s, const proa_image *image, int64_t *offsets) {
    const proa_window_2d *w = &s->window;
    for (int64_t y = 0; y < w->size[0]; y++)
        for (int64_t x = 0; x < w->size[1]; x++)
            for (int64_t c = 0; c < s->inputs; c++)
                *offsets++ = y * w->dilation[0] * image->strides[0] +
                             x * w->dilation[1] * image->strides[1] + c * image->channel_stride;
}

static size_t scratch_size(const proa_launch *launch) {
    job j;
    plan(&j, launch);
    return proa_scratch_size(&j.scratch);
}

static void run(const proa_launch *launch) {
    job j;
    plan(&j, launch);
    if (!j.filters) {
        j.filters =
            memset((char *)launch->scratch + j.filters_at, 0, j.scratch.shared - j.filters_at);
        pack(launch->node, launch, j.state, j.filters);
    }
    fill_offsets(j.state, &j.window, offsets_at(&j, 0));
    fill_offsets(j.state, &j.x, offsets_at(&j, j.image_offsets_at));
    proa_parallel_sums(launch, j.scratch.threads, j.tile_count, task, &j);
}

/* How many of a window's elements are adjacent. Whole numbers gain enough from being narrowed to
 * pay for interleaving the planes of an image, and a row of taps is then one run. */
static int64_t run_of(const proa_node *node, const prepared *s) {
    if (proa_has_adjacent_channels(node->operands[0])) return s->inputs;
    int64_t row = s->inputs * (s->window.dilation[1] == 1 ? s->window.size[1] : 1);
    return proa_is_exact(node) && row >= s->filter.isa->lanes ? row : 1;
}

static bool keep_filter(proa_preparation *p, prepared *s) {
    if (s->groups == 1)
        s->filter = proa_start_weights(p, s->filter.depth, s->filter.columns, run_of(p->node, s));
    else
        s->filter.panels =
            proa_store_allocate(p->store, (size_t)(s->groups * filter_size(s)) * sizeof(float));
    if (!s->filter.panels) return false;
    pack(p->node, NULL, s, s->filter.panels);
    proa_absorb_weights(p);
    return proa_finish_layer(p, &s->filter);
}

static bool prepare(proa_preparation *p) {
    const proa_node *node = p->node;
    int64_t groups = node->attrs.conv.groups;
    prepared *s = proa_store_allocate(p->store, sizeof *s);
    if (!(p->state = s)) return false;
    proa_dim *const *dims = node->operands[1]->type.dims;
    s->is_transposed = node->op == &proa_op_conv_transpose;
    s->groups = groups;
    s->inputs = s->is_transposed ? dims[0]->number / groups : dims[1]->number;
    s->outputs = s->is_transposed ? dims[1]->number : dims[0]->number / groups;
    proa_window_2d *w = &s->window;
    *w = proa_window_of(node, &node->attrs.conv.window, NULL);
    for (int axis = 0; axis < 2; axis++) {
        s->phases[axis] = s->is_transposed ? w->stride[axis] : 1;
        if (s->phases[axis] == 1) continue;
        w->size[axis] = proa_ceil_div(proa_reach(w, axis, 1), s->phases[axis]);
        w->stride[axis] = w->dilation[axis] = 1;
    }
    s->filter = (proa_packed){proa_isa_of(node), .depth = w->size[0] * w->size[1] * s->inputs,
                              .columns = s->phases[0] * s->phases[1] * s->outputs};
    if (proa_has_constant_weights(node) && !keep_filter(p, s)) return false;
    s->epilogue = s->is_transposed
                      ? proa_split_epilogue(node)
                      : proa_split_product_epilogue(node, 1, proa_is_in_bytes(&s->filter));
    return true;
}

const proa_kernel proa_cpu_conv = {"conv",
                                   PROA_LAYOUT_CHANNELS_LAST,
                                   PROA_DTYPE(PROA_F32),
                                   .name = "window_gemm",
                                   .accepts = proa_is_plain_conv,
                                   .prepare = prepare,
                                   .scratch_size = scratch_size,
                                   .run = run};

const proa_kernel proa_cpu_conv_transpose = {"conv_transpose",
                                             PROA_LAYOUT_CHANNELS_LAST,
                                             PROA_DTYPE(PROA_F32),
                                             .name = "phase_gemm",
                                             .accepts = proa_is_plain_conv,
                                             .prepare = prepare,
                                             .scratch_size = scratch_size,
                                             .run = run};
