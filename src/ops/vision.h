/* Sampling images, and choosing among boxes. The rules of ops/build.h hold here too. */
#ifndef PROA_OPS_VISION_H
#define PROA_OPS_VISION_H

#include "ops/build.h"

typedef enum proa_filter { PROA_NEAREST, PROA_LINEAR, PROA_CUBIC } proa_filter;

typedef struct proa_resampling {
    proa_filter filter;   /* PROA_LINEAR or PROA_CUBIC; for the nearest, gather */
    double cubic_slope;   /* Keys's a: -0.75 or -0.5 */
    bool exclude_outside; /* taps outside the image are dropped, and not moved to its edge */
    proa_value *widening; /* for antialiasing, a float32 of at least 1; or NULL */
} proa_resampling;

/* Interpolates along one axis at `positions`, a float32 vector in which i is the centre of cell i.
 */
proa_value *proa_resample(proa_graph *graph, proa_value *x, int axis, proa_value *positions,
                          const proa_resampling *how);

typedef enum proa_border { PROA_BORDER_ZEROS, PROA_BORDER_EDGE, PROA_BORDER_REFLECT } proa_border;

/* x is [n, c, spatial...], and grid is [n, spatial of the result..., axes], last axis first. */
proa_value *proa_grid_sample(proa_graph *graph, proa_value *x, proa_value *grid, proa_filter filter,
                             proa_border border, bool align_corners);

/* The grid that matrices [n, axes, axes + 1] make for an image of these spatial sizes. */
proa_value *proa_affine_grid(proa_graph *graph, proa_value *matrices, proa_dim *const *sizes,
                             bool align_corners);

typedef struct proa_roi_alignment {
    int64_t size[2], samples; /* along each side of a bin; 0 takes them from the box's size */
    double scale;
    bool half_pixel, is_max;
} proa_roi_alignment;

/* boxes is [count, 4] of x1, y1, x2, y2, and `images` says which image each lies in. */
proa_value *proa_roi_align(proa_graph *graph, proa_value *x, proa_value *boxes, proa_value *images,
                           const proa_roi_alignment *how);

/* offsets is [n, groups * taps * 2, h, w], y before x; mask is [n, groups * taps, h, w] or NULL. */
proa_value *proa_deformable_conv(proa_graph *graph, proa_value *x, proa_value *filter,
                                 proa_value *offsets, proa_value *mask, int64_t offset_groups,
                                 const proa_attrs *conv);

typedef struct proa_suppression {
    proa_value *overlap;     /* a box goes if its IoU with a kept one is above this float32 */
    proa_value *least_score; /* only scores above this float32 take part; NULL for all */
    proa_dim *most_tried, *most_kept; /* in each class; NULL for no limit */
    double decay;        /* if below 1, it scales an `overlap` above 0.5 for each box kept */
    bool counts_pixels;  /* a box is 1 wider and higher than its corners are apart */
    bool points_overlap; /* an IoU of 0 / 0 is too much, as in Paddle */
} proa_suppression;

/* The best boxes of each class of each image, by falling score. All are [n, classes, count, ...].
 */
typedef struct proa_candidates {
    proa_value *indices, *boxes, *scores;
    proa_value *is_live; /* bools; the others only fill the rows out */
} proa_candidates;

/* The steps of proa_suppress: choosing by `least_score` and `most_tried`, and a new `is_live`. */
proa_candidates proa_best_boxes(proa_graph *graph, proa_value *boxes, proa_value *scores,
                                const proa_suppression *how);
proa_value *proa_survivors(proa_graph *graph, const proa_candidates *candidates,
                           const proa_suppression *how);

/* Matrix NMS: scores that fall with the overlap of better boxes, linearly or else as a Gaussian. */
proa_value *proa_faded_scores(proa_graph *graph, const proa_candidates *candidates,
                              bool counts_pixels, bool is_gaussian, double sigma);

/* Greedy non-maximum suppression of boxes [n, count, 4], as least corner then greatest, by scores
 * [n, classes, count]. Gives int64 [kept, 3] of image, class and box, by image, class and falling
 * score. */
proa_value *proa_suppress(proa_graph *graph, proa_value *boxes, proa_value *scores,
                          const proa_suppression *how);

/* [n, c * size * size, h, w] to [n, c, h * size, w * size], and back. If `channels_first`, the
 * channel is the slowest part of the larger index. */
proa_value *proa_depth_to_space(proa_graph *graph, proa_value *x, int64_t size,
                                bool channels_first);
proa_value *proa_space_to_depth(proa_graph *graph, proa_value *x, int64_t size,
                                bool channels_first);

/* [n, c, spatial...] to [n, c * taps, places], and its transpose, which adds up overlaps. */
proa_value *proa_unfold(proa_graph *graph, proa_value *x, const proa_window *window);
proa_value *proa_fold_columns(proa_graph *graph, proa_value *columns, proa_dim *const *sizes,
                              int spatial_rank, const proa_window *window);

/* Where each result of a max pool came from, as an index into its channel's flattened image. */
proa_value *proa_max_pool_indices(proa_graph *graph, proa_value *x, const proa_attrs *pool);

#endif
