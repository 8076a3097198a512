/* Images with one or two spatial axes, both seen as having two: {y, x}. */
#ifndef PROA_BACKEND_CPU_IMAGE_H
#define PROA_BACKEND_CPU_IMAGE_H

#include "backend/cpu/epilogue.h"

typedef struct proa_image {
    float *data;
    int64_t batch, channels, size[2];
    int64_t batch_stride, channel_stride, strides[2];
} proa_image;

proa_image proa_image_of(const proa_array *array);

static inline float *proa_pixel(const proa_image *image, int64_t n, int64_t y, int64_t x) {
    return image->data + n * image->batch_stride + y * image->strides[0] + x * image->strides[1];
}

typedef struct proa_window_2d {
    int64_t size[2], stride[2], dilation[2], before[2], after[2];
} proa_window_2d;

/* The padding is left 0 if `launch` is NULL. */
proa_window_2d proa_window_of(const proa_node *node, const proa_window *window,
                              const proa_launch *launch);

/* The input pixels along an axis that so many outputs read, padding included. */
static inline int64_t proa_reach(const proa_window_2d *w, int axis, int64_t outputs) {
    return (outputs - 1) * w->stride[axis] + (w->size[axis] - 1) * w->dilation[axis] + 1;
}

/* Whether a convolution has one or two spatial axes, and a window whose reach
 * leaves a tile of it a sensible size. */
bool proa_is_plain_conv(const proa_node *node);

bool proa_has_adjacent_channels(const proa_value *image);

/* A batch of images, cut into tiles, and their channels into parts. */
typedef struct proa_tiling {
    int64_t batch;
    proa_cut rows, columns, parts;
} proa_tiling;

typedef struct proa_tile {
    int64_t n;
    proa_range rows, columns, parts;
} proa_tile;

/* Cuts finer for the threads, the parts first if `parts_first`, and returns the number of tiles. */
int64_t proa_finish_tiling(proa_tiling *tiling, int threads, bool parts_first);
proa_tile proa_tile_at(const proa_tiling *tiling, int64_t index);

/* Lists the pixels of a rectangle row by row, with `outside` for those that the image lacks. */
void proa_point_at_pixels(const proa_image *image, int64_t n, proa_range rows, proa_range columns,
                          float *outside, float **pixels);

/* A row of a tile, as rows of the result's grid. */
static inline proa_range proa_grid_rows_of(const proa_image *y, int64_t n, int64_t row,
                                           proa_range columns) {
    return (proa_range){(n * y->size[0] + row) * y->size[1] + columns.first, columns.count};
}

/* Runs the tail of an epilogue on the part of a rectangle that lies inside the result. */
void proa_run_tail_on(const proa_isa *isa, const proa_epilogue *epilogue, const proa_grid *grid,
                      const proa_image *y, int64_t n, proa_range rows, proa_range columns,
                      proa_range channels);

/* The part of a range that lies in [0, size). Its count may be 0. */
static inline proa_range proa_inside(proa_range range, int64_t size) {
    int64_t first = proa_limit(range.first, 0, size);
    return (proa_range){first, proa_limit(range.first + range.count, first, size) - first};
}

#endif
