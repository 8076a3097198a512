/* The attributes of the core ops. Each op's row describes its member, field by field. */
#ifndef PROA_GRAPH_ATTRS_H
#define PROA_GRAPH_ATTRS_H

#include "graph/dim.h"

/* Images are [batch, channels, spatial axes...], whatever their order in memory. */
enum { PROA_MAX_SPATIAL = 3 };

/* No window, stride, dilation or padding is larger. */
enum { PROA_MAX_WINDOW = 1 << 20 };

typedef struct proa_window {
    int64_t size[PROA_MAX_SPATIAL], stride[PROA_MAX_SPATIAL], dilation[PROA_MAX_SPATIAL];
    proa_dim *before[PROA_MAX_SPATIAL], *after[PROA_MAX_SPATIAL]; /* padding */
} proa_window;

enum proa_reduction {
    PROA_REDUCE_MAX,
    PROA_REDUCE_MEAN,        /* of the cells inside the tensor */
    PROA_REDUCE_PADDED_MEAN, /* pool alone: padding counts as zeros */
    PROA_REDUCE_MIN,         /* this and the rest are not for a pool */
    PROA_REDUCE_SUM,
    PROA_REDUCE_PRODUCT,
    PROA_REDUCE_LOG_SUM /* of the exponentials; for accumulating floats alone */
};

enum proa_fft_output {
    PROA_FFT_ALL_BINS,
    PROA_FFT_HALF_BINS, /* the first length / 2 + 1 */
    PROA_FFT_REALS      /* from those bins, the others being their conjugates */
};

typedef union proa_attrs {
    /* conv and conv_transpose. The window's size is taken from the filter. For conv_transpose the
     * padding is cut from the result, and a negative `after` extends it. */
    struct {
        proa_window window;
        int64_t groups;
        int64_t is_exact; /* see matmul */
    } conv;
    struct {
        /* The operands are whole numbers of at most 255 in size, and each sum must be exact. */
        int64_t is_exact;
    } matmul;
    struct {
        proa_window window;
        proa_dim *overhang[PROA_MAX_SPATIAL]; /* added to `after`, but not counted in a mean */
        int64_t reduction;
    } pool;
    struct {
        proa_dim *size[PROA_MAX_SPATIAL];
        int64_t reduction;
    } adaptive_pool;
    /* Nearest neighbour: output i reads input trunc(ratio * i), in float arithmetic. The ratio is 0
     * if there is one output, else 1 / scale, or in / out where scale is 0. With align_corners it
     * is (in - 1) / (out - 1), and the product is rounded. An unchanged image size is a plain copy.
     */
    struct {
        proa_dim *size[PROA_MAX_SPATIAL];
        double scale[PROA_MAX_SPATIAL];
        int64_t align_corners;
    } resize;
    struct {
        int64_t axes; /* a bit for each; they stay in the result, with size 1 */
        int64_t reduction;
    } reduce;
    struct {
        int64_t axis, reduction;
        int64_t reverse;   /* starts from the end, so that of equal elements the last is chosen */
        int64_t exclusive; /* accumulate alone */
    } scan;                /* arg_reduce and accumulate */
    struct {
        int64_t axis; /* the first of the axes that are normalised together */
        double epsilon;
        int64_t is_rms; /* the mean is not taken away */
    } layer_norm;
    struct {
        int64_t cell, reverse, uses_relu, resets_first; /* as in ops/layers.h */
    } recur;
    struct {
        proa_dim *start[PROA_MAX_RANK], *size[PROA_MAX_RANK], *step[PROA_MAX_RANK];
    } slice; /* and put_spans */
    struct {
        proa_dim *before[PROA_MAX_RANK], *after[PROA_MAX_RANK];
        int64_t mode; /* a proa_padding */
    } pad;
    struct {
        int64_t axis;   /* the first of those that are indexed */
        int64_t update; /* scatter alone: a proa_update */
    } pick;
    struct {
        proa_dim *count;
        int64_t descending; /* argsort alone */
    } list;                 /* iota, argsort and nonzero */
    struct {
        int64_t filter, border, units; /* as in ops/vision.h and ops/sample.h */
    } sample;
    struct {
        int64_t height, width, samples, half_pixel, is_max; /* as in ops/vision.h */
        double scale;
    } roi;
    struct {
        proa_dim *most_kept;
        double decay; /* for fade, the Gaussian's factor */
        int64_t counts_pixels, points_overlap, is_gaussian;
    } boxes; /* suppress and fade, as in ops/vision.h */
    struct {
        int64_t rank;
        proa_dim *dims[PROA_MAX_RANK];
    } shape; /* reshape and broadcast; and dims, whose `rank` elements these are */
    struct {
        int64_t rank; /* these two as in `shape` */
        proa_dim *dims[PROA_MAX_RANK];
        int64_t form, axis;
    } array; /* array_read and array_shape */
    /* The operand is cut, or padded with zeros, to the length. The result is divided by the length
     * to the `power`. */
    struct {
        proa_dim *length;
        int64_t axis, output; /* a proa_fft_output */
        int64_t is_inverse;
        double power;
    } fft;
    struct {
        int64_t ranks, combining, root;     /* as in <proa/job.h> */
    } exchange;                             /* the collectives */
    const struct proa_partition *partition; /* engine */
    int64_t dtype;                          /* reinterpret */
    int64_t order[PROA_MAX_RANK]; /* transpose: the operand's axis for each of the result's */
    int64_t axis;                 /* concat and softmax */
    double scale;                 /* attention */
    unsigned draws;               /* draw: no attribute, but a count that its runs keep */
} proa_attrs;

typedef struct proa_attr_field {
    const char *name; /* NULL ends the list */
    enum { PROA_ATTR_INT, PROA_ATTR_FLOAT, PROA_ATTR_DIM } type;
    enum { PROA_ATTR_ONE, PROA_ATTR_PER_AXIS, PROA_ATTR_PER_SPATIAL, PROA_ATTR_PER_RANK } extent;
    size_t offset;
} proa_attr_field;

#define PROA_ATTR(name, type, extent, member)                                                      \
    { name, PROA_ATTR_##type, PROA_ATTR_##extent, offsetof(proa_attrs, member) }

#endif
