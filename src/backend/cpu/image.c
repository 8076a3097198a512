#include "backend/cpu/image.h"

enum { LONGEST_REACH = 4096 };

proa_image proa_image_of(const proa_array *a) {
    bool is_line = a->rank == 3;
    return (proa_image){.data = a->data,
                        .batch = a->shape[0],
                        .channels = a->shape[1],
                        .size = {is_line ? 1 : a->shape[2], a->shape[a->rank - 1]},
                        .batch_stride = a->strides[0],
                        .channel_stride = a->strides[1],
                        .strides = {is_line ? 0 : a->strides[2], a->strides[a->rank - 1]}};
}

proa_window_2d proa_window_of(const proa_node *node, const proa_window *window,
                              const proa_launch *launch) {
    proa_window_2d w = {.size = {1}, .stride = {1}, .dilation = {1}};
    int count = node->results[0]->type.rank - 2;
    for (int i = 0, axis = 2 - count; i < count; i++, axis++) {
        w.size[axis] = window->size[i];
        w.stride[axis] = window->stride[i];
        w.dilation[axis] = window->dilation[i];
        w.before[axis] = launch ? proa_dim_value(launch, window->before[i]) : 0;
        w.after[axis] = launch ? proa_dim_value(launch, window->after[i]) : 0;
    }
    return w;
}

bool proa_is_plain_conv(const proa_node *node) {
    if (node->results[0]->type.rank > 4) return false;
    proa_window_2d w = proa_window_of(node, &node->attrs.conv.window, NULL);
    int64_t height = proa_reach(&w, 0, 2), width = proa_reach(&w, 1, 2);
    return height <= LONGEST_REACH && width <= LONGEST_REACH &&
           height * width <= 16 * LONGEST_REACH;
}

bool proa_has_adjacent_channels(const proa_value *image) {
    return proa_dim_is(image->storage.strides[1], 1) || proa_dim_is(image->type.dims[1], 1);
}

int64_t proa_finish_tiling(proa_tiling *t, int threads, bool parts_first) {
    proa_cut *order[] = {parts_first ? &t->parts : &t->rows, &t->rows, &t->columns, &t->parts};
    int64_t count = t->batch * t->rows.pieces * t->columns.pieces * t->parts.pieces;
    for (int i = 0; i < PROA_COUNT(order) && threads > 1; i++) {
        int64_t others = count / order[i]->pieces;
        proa_cut_for_threads(order[i], others, threads);
        count = others * order[i]->pieces;
    }
    return count;
}

proa_tile proa_tile_at(const proa_tiling *t, int64_t index) {
    proa_tile tile;
    tile.parts = proa_piece(&t->parts, index % t->parts.pieces);
    index /= t->parts.pieces;
    tile.columns = proa_piece(&t->columns, index % t->columns.pieces);
    index /= t->columns.pieces;
    tile.rows = proa_piece(&t->rows, index % t->rows.pieces);
    tile.n = index / t->rows.pieces;
    return tile;
}

void proa_point_at_pixels(const proa_image *image, int64_t n, proa_range rows, proa_range columns,
                          float *outside, float **pixels) {
    proa_range inside = proa_inside(columns, image->size[1]);
    int64_t stride = image->strides[1];
    for (int64_t y = rows.first; y < rows.first + rows.count; y++, pixels += columns.count) {
        int64_t count = y >= 0 && y < image->size[0] ? inside.count : 0;
        int64_t lead = count ? inside.first - columns.first : 0;
        float *first = count ? proa_pixel(image, n, y, inside.first) : NULL;
        for (int64_t i = 0; i < lead; i++) pixels[i] = outside;
        for (int64_t i = 0; i < count; i++) pixels[lead + i] = first + i * stride;
        for (int64_t i = lead + count; i < columns.count; i++) pixels[i] = outside;
    }
}

void proa_run_tail_on(const proa_isa *isa, const proa_epilogue *epilogue, const proa_grid *grid,
                      const proa_image *y, int64_t n, proa_range rows, proa_range columns,
                      proa_range channels) {
    if (!epilogue->tail) return;
    rows = proa_inside(rows, y->size[0]);
    columns = proa_inside(columns, y->size[1]);
    for (int64_t row = rows.first; row < rows.first + rows.count; row++)
        proa_run_tail(isa, epilogue, grid, proa_grid_rows_of(y, n, row, columns), channels);
}
