/* The inner loops. They have one source, micro/, which each file in isa/ compiles over its own
 * vectors. They take any size and alignment, touch nothing outside their arrays, and never
 * allocate. An element's bits do not depend on where it falls in a tile. */
#ifndef PROA_BACKEND_CPU_ISA_H
#define PROA_BACKEND_CPU_ISA_H

#include "ops/loops.h"

/* What is applied to a sum while it is still in a register. */
typedef struct proa_activation {
    enum {
        PROA_ACTIVATE_NONE,
        PROA_ACTIVATE_CLAMP, /* clamp(x, least, most) */
        PROA_ACTIVATE_LEAKY, /* x if it is positive, or else x * slope */
        PROA_ACTIVATE_GATE   /* x * clamp(x * slope + intercept, least, most) + shift */
    } kind;
    float least, most, slope, intercept, shift;
    bool rounds; /* gemm_quads alone then makes round(x) * slope + shift of a clamp to a byte */
} proa_activation;

enum { PROA_CHUNK_SIZES = 3 }; /* of 2, 4 and 8 words */

/* How some rows of bytes can be summed in int16s. See micro/guarded.h. */
typedef struct proa_guard {
    const int32_t *limits; /* for each vector of words, a vector for each size of chunk */
    int64_t chunk;         /* in words, or 0 if the rows have been widened */
    int64_t halves_at;     /* from the start of a row, which has room for twice that and a word */
    uint16_t *starts;      /* where each row's part of the list does, and then its end */
    struct proa_spill {
        uint8_t row, word; /* and the word after it */
    } * spills;
} proa_guard;

/* c = activation((a b + bias) * factor + addend_before) + addend_after, for one panel of b. Since
 * rows are pointers and steps along them are offsets, this is also every kind of convolution. */
typedef struct proa_gemm {
    int64_t rows, columns, depth;
    const float *const *a; /* element k of row i is a[i][offsets[k]] */
    const int64_t *offsets;
    const float *b; /* depth rows, of the columns rounded up to whole vectors */
    int64_t panel_stride;
    const float *bias; /* padded likewise. If NULL, the sums start from c. */
    float *const *c;   /* element j of row i is c[i][column + j] */
    int64_t column;
    const float *const *factor, *const *addend_before,
                                    *const *addend_after; /* optional; rows like c's */
    const proa_activation *activation;
    uintptr_t ahead, ahead_share; /* it fetches this many bytes from there for each word of a */
    const float *row_scales, *column_scales; /* these last are for narrowed products */
    const proa_guard *guard;
} proa_gemm;

/* Has it fetch the panel that follows its own, which has this shape. */
static inline void proa_fetch_after_panel(proa_gemm *g, int64_t words, int64_t width) {
    g->ahead = (uintptr_t)(g->b + words * width);
    g->ahead_share = (uintptr_t)proa_ceil_div(width * (int64_t)sizeof(float), g->rows);
}

enum { PROA_LONGEST_NARROW_ROW = 768 }; /* in elements */
enum { PROA_CROSSED_STEPS = 8 };        /* a crossed product's depth is a multiple of this */
enum { PROA_SKIPPING_PANELS = 4 };      /* fewer take gemm_skipping as long */

typedef struct proa_run_of_row {
    int64_t offset, count;
} proa_run_of_row;

/* The most that a row is scaled to. It is twice the limit on an element, of a or of b. */
enum { PROA_NARROW_LENGTH = 32700 };

/* Rounds rows to int16s, four at a time. Word k of a row holds its elements k and k + `words`. */
typedef struct proa_narrowing {
    const proa_run_of_row *runs; /* where a row's elements are */
    int run_count;
    const float *factors; /* for each element, and then a vector's worth more */
    bool is_exact;        /* they are small whole numbers, which need no scale */
    int64_t words, pitch; /* an even number, and whole vectors */
    float *pairs, *scales;
    bool are_unsigned; /* exact elements that are known to be from 0 to 255 */
} proa_narrowing;

/* A rectangle of a depthwise convolution. */
typedef struct proa_depthwise {
    int64_t rows, columns, first_channel, end_channel;
    int64_t size[2], stride[2], dilation[2];
    /* Each pixel of the window, or zeros for padding. Rows are wide enough for whole tiles. */
    const float *const *pixels;
    int64_t pitch;
    int64_t blank_rows[2]; /* at the window's top and bottom, which need not be read */
    const float *weights;  /* for each vector of channels, the bias and then each tap */
    float *y;
    int64_t y_strides[2];
    const proa_activation *activation;
    bool is_cold; /* the images are too large to be in cache */
} proa_depthwise;

enum { PROA_DEPTHWISE_TILE = 8 };

/* Winograd's F(4x4, 3x3) turns a 6x6 tile into 36 points, and their products into a 4x4 tile. */
enum { PROA_WINOGRAD_IN = 6, PROA_WINOGRAD_OUT = 4, PROA_WINOGRAD_POINTS = 36 };
/* Whether a row or column of points can be other than 0, in a tile with so many pixels a side. */
static inline bool proa_has_point(int side, int place) {
    return side >= 5 ? place < side : side == 4 ? place != 2 : place < 2 || place == 5;
}

/* F(4, 5) turns 8 pixels of a line into as many points, and their products into 4 pixels. */
enum { PROA_LINE_POINTS = 8 };

/* Points are `stride` apart, and padded to whole vectors. */
typedef void proa_to_points(const float *const *pixels, int64_t channels, float *points,
                            int64_t stride);
typedef void proa_from_points(const float *points, int64_t stride, int64_t channels,
                              const float *bias, const proa_activation *activation,
                              float *const *pixels);

/* y[c] = scale * the sum, or else the maximum, of x[i * strides[0] + j * strides[1] + c]. */
typedef struct proa_pooling {
    const float *x;
    int64_t counts[2], strides[2], channels;
    bool is_max;
    float scale;
    float *y;
    int64_t more_pixels, x_step, y_step; /* the same again, each time a step further on */
} proa_pooling;

/* Channel c of row i of y is the sum over that row's taps of weight * x[offset + c * x_stride]. */
typedef struct proa_blend {
    int64_t rows, taps, channels;
    const int64_t *offsets;
    const float *weights;
    const float *x;
    int64_t x_stride;
    float *y;
    int64_t y_strides[2];
} proa_blend;

/* Some rows of y = a x, where a is CSR. x and y are packed, and `width` elements wide. */
typedef struct proa_sparse_rows {
    int64_t first_row, end_row, width, entries;
    const void *starts, *columns, *values, *x;
    void *y;
    bool is_double, has_wide_indices;
    int64_t
        prefetches_below; /* each earlier entry fetches the row of x for one that is further on */
} proa_sparse_rows;

enum { PROA_SPARSE_LEAD = 16 }; /* entries */

/* A box is four coordinates, and then its area and its largest IoU with a better box. */
enum { PROA_BOX_AREA = 4, PROA_BOX_WORST, PROA_BOX_FIELDS };

typedef struct proa_boxes {
    int64_t count;
    float *fields[PROA_BOX_FIELDS]; /* each is padded to whole vectors */
    float extra;                    /* added to the length of a side */
} proa_boxes;

enum { PROA_TILE_BYTES = 16 }; /* along the side of a tile that is transposed */

/* The two steps of a quicksort of signed keys. */
typedef struct proa_sorter {
    int64_t few, lanes;
    /* Sorts no more than `few`: all together, or as columns of a matrix that is `lanes` wide. `to`
     * may be `from`. */
    void (*sort_few)(int64_t count, const void *from, bool by_columns, void *to);
    /* Copies the keys, with those above the pivot last. Returns how many are not above it. */
    int64_t (*partition)(int64_t count, const void *from, int64_t pivot, void *to);
} proa_sorter;

/* The total of `count` elements that are side by side, by the primitive that it is listed under. */
typedef void proa_fold_loop(int64_t count, const void *x, void *total);

/* Faster copies of some plain loops; the rest are NULL. */
typedef struct proa_typed_loops {
    proa_loop *loops[PROA_DTYPE_COUNT];
    proa_fold_loop *folds[PROA_DTYPE_COUNT];
} proa_typed_loops;

/* round(clamp(x * before[0] + before[1], least, most)) * after[0] + after[1] */
typedef struct proa_rounding {
    float before[2], least, most, after[2];
} proa_rounding;

/* `out` may be x or y. */
typedef void proa_primitive_loop(int64_t count, const float *x, const float *y, float alpha,
                                 float beta, float *out);

typedef struct proa_isa {
    int64_t cache_bytes; /* of a core's second level. No result's bits may depend on it. */
    int lanes;
    int panel, widest_panel; /* in columns. Only a matrix's last panel differs from the first. */
    int row_panels;
    int crossed_rows; /* in a tile of gemm_crossed */
    void (*gemm)(const proa_gemm *gemm);
    void (*gemm_row)(const proa_gemm *gemm); /* one row, by `row_panels` whole panels */
    /* NULL if vectors are short. The steps come in adjacent twos, whose elements of b are side by
     * side. It needs a bias, and the columns of half a panel at most. */
    void (*gemm_twinned)(const proa_gemm *gemm);
    /* NULL if it would be no faster. Each element of a and b is a word of two int16s, and there are
     * no offsets. After each row and column comes minus the sum of the products of its even words
     * with the next. Each sum is multiplied by the scales of its row and column or, if there are
     * none, is stored as an int32. */
    void (*gemm_pairs)(const proa_gemm *gemm);
    void (*narrow_rows)(const proa_narrowing *narrowing, int64_t count, const float *const *rows);
    /* NULL likewise. A word has four bytes, elements k, k + `words` and so on, and products are
     * exact. Each row has an int32 taken away, which stands for its scale. After each column is its
     * sum. */
    void (*gemm_quads)(const proa_gemm *gemm);
    void (*quad_rows)(const proa_narrowing *narrowing, int64_t count, const float *const *rows);
    /* NULL unless gemm_quads needs a guard. The first raises `squares`, which are laid out like
     * limits, to those of a panel's chunks. The second guards rows that quad_rows has made. */
    void (*measure_quads)(const float *panel, int64_t words, int64_t width, int32_t *squares);
    void (*guard_quads)(const proa_narrowing *narrowing, int64_t count, proa_guard *guard);
    /* What gemm_pairs and gemm_quads become on a CPU that has VNNI, or Arm's dot products. */
    void (*dot_pairs)(const proa_gemm *gemm), (*dot_quads)(const proa_gemm *gemm);
    /* And gemm_pairs on one with adders beside its multipliers, if there are registers for it. */
    void (*crossed_dot_pairs)(const proa_gemm *gemm);
    /* NULL without such adders. These two are gemm_pairs and narrow_rows for floats, by
     * micro/crossed.h. The last step holds sums and scales. Here and in crossed_dot_pairs, each two
     * vectors of b lie as a panel. */
    void (*gemm_crossed)(const proa_gemm *gemm);
    void (*balance_rows)(const proa_narrowing *narrowing, int64_t count, const float *const *rows);
    /* With those two, or NULL. The first counts only in whole vectors. The second takes the same b,
     * in any number of whole panels, but rows as they come. */
    int64_t (*count_zeros)(const proa_narrowing *narrowing, const float *row);
    void (*gemm_skipping)(const proa_narrowing *narrowing, const proa_gemm *gemm);
    void (*depthwise)(const proa_depthwise *depthwise);
    /* Adds to each tap the products of the pixels under it and those of `outer`, whose rows are
     * whole tiles. The sums lie as the weights do, but with no bias. */
    void (*correlate)(const proa_depthwise *depthwise, const float *const *outer, float *sums);
    /* For an image that is as it is, upsampled by 2, and by 4 or more. A tile of those has only 6,
     * 4 and 3 pixels along a side, and points that would be 0 are not stored. The fourth
     * is for a filter of two taps, which needs 5. */
    proa_to_points *winograd_in[4];
    proa_to_points *line_in;
    proa_from_points *winograd_out, *line_out;
    proa_from_points *exact_winograd_out; /* of int32s; it comes with gemm_pairs */
    void (*pool)(const proa_pooling *pooling);
    proa_primitive_loop *primitives[PROA_PRIMITIVE_COUNT]; /* NULL for the rare ones */
    proa_primitive_loop *rough_gelu;                       /* for precision="fast" */
    void (*round_between)(int64_t count, const float *x, const proa_rounding *rounding, float *out);
    /* NULL if the plain loops are as fast. */
    const proa_typed_loops *(*typed_loops)(proa_primitive primitive);
    void (*copy_rows)(int64_t rows, int64_t columns, const float *from, int64_t from_stride,
                      float *to, int64_t to_stride);
    /* Of elements of up to 8 bytes. Each side must be as long as a tile's. */
    void (*transpose)(int64_t size, int64_t rows, int64_t columns, const void *from,
                      int64_t from_stride, void *to, int64_t to_stride);
    /* Takes turns from x and y, `count` floats of each. */
    void (*interleave)(int64_t count, const float *x, const float *y, float *to);
    proa_sorter sorters[2]; /* of int32s, and of int64s */
    void (*blend)(const proa_blend *blend);
    void (*sparse_rows)(const proa_sparse_rows *rows);
    /* Whether some IoU is above that allowed, or is NaN and `by_nan`. */
    bool (*is_covered)(const proa_boxes *boxes, const float *box, float allowed, bool by_nan);
    /* Matrix NMS's factor. It sets the box's last field. */
    float (*fade)(const proa_boxes *boxes, float *box, bool is_gaussian, float sigma);
    /* Returns false, having done nothing, if it has no loop for the two dtypes. */
    bool (*cast)(proa_dtype from, proa_dtype to, int64_t count, const void *x, void *out);
    /* Of 16-bit floats: their magnitudes, or else their negations. */
    void (*change_signs)(int64_t count, const uint16_t *x, bool clears, uint16_t *out);
    /* Repeats 8 bytes over `count` floats. */
    void (*fill)(int64_t count, int64_t pattern, float *to);
    float (*sum)(int64_t count, const float *x);
    float (*extreme)(int64_t count, const float *x, bool is_max); /* NaN if there is one */
    /* Where the result of `extreme` first occurs. */
    int64_t (*find)(int64_t count, const float *x, float number);
    /* The first place of the extreme, or of a NaN, among 16 or more float32s, int32s or int64s. */
    int64_t (*find_extreme)(proa_dtype dtype, int64_t count, const void *x, bool is_max);
    /* Of exp(x - largest), where no x is more than that. */
    float (*sum_exponentials)(int64_t count, const float *x, float largest);
    /* Of packed rows. y may be x. */
    void (*softmax)(int64_t rows, int64_t count, const float *x, float *y);
    /* The scale and bias may be NULL. */
    void (*layer_norm)(int64_t count, const float *x, const float *scale, const float *bias,
                       float epsilon, bool is_rms, float *y);
} proa_isa;

static inline bool proa_crosses_dot_pairs(const proa_isa *isa) {
    return isa->gemm_pairs && isa->gemm_pairs == isa->crossed_dot_pairs;
}

extern const proa_isa proa_isa_baseline, proa_isa_avx2, proa_isa_avx512;
const proa_typed_loops *proa_avx2_typed_loops(proa_primitive primitive);

#endif
