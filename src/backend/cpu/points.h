/* What the two Winograd convolutions share: patches of pixels become points, with a matrix product
 * at each point. */
#ifndef PROA_BACKEND_CPU_POINTS_H
#define PROA_BACKEND_CPU_POINTS_H

#include "backend/cpu/image.h"
#include "backend/cpu/weights.h"

enum { PROA_MOST_POINTS = PROA_LINE_POINTS * PROA_LINE_POINTS };

typedef struct proa_point_filters {
    proa_epilogue epilogue;
    int count;
    int64_t depth; /* of the deepest point */
    proa_packed at[PROA_MOST_POINTS];
    float *bias, *zeros;
} proa_point_filters;

/* Whether a convolution has constant weights, one group and adjacent channels, of which
 * there are enough to repay the transforms, and few enough for the larger weights to be worth it.
 */
bool proa_suits_points(const proa_node *node, int64_t fewest_channels, int64_t most_filters);

/* Becomes the kernel's state, with all but its matrices filled in. NULL if memory runs out. A
 * point that is shallower than others ignores the rows that it lacks. If the filter is no constant,
 * the matrices have no memory until a copy of them is placed. With under 32 outputs they may be
 * twinned, and a patch's elements must then be adjacent. */
proa_point_filters *proa_prepare_points(proa_preparation *preparation, int count,
                                        const int64_t *depths);

/* Gives the matrices zeroed memory of this many floats. */
int64_t proa_points_size(const proa_point_filters *filters);
void proa_place_points(proa_point_filters *filters, float *memory);

/* Filters are transformed side by side, for as many outputs as the narrowest vector has lanes. */
enum { PROA_AT_ONCE = 4 };
typedef double proa_taps __attribute__((vector_size(PROA_AT_ONCE * sizeof(double))));

/* Some taps of one input, for the outputs from `first` on. Those that the filter lacks are 0. */
void proa_load_taps(const proa_array *filter, int64_t first, int64_t input, proa_range taps,
                    proa_taps *to);
void proa_set_points(proa_point_filters *filters, int64_t row, int64_t first,
                     const proa_taps *points);
bool proa_finish_points(proa_preparation *preparation, proa_point_filters *filters);

/* Where a task keeps its patches: [0] as points of the image, and [1] as their products. */
typedef struct proa_point_memory {
    const proa_point_filters *filters;
    proa_scratch scratch;          /* the shared part holds the product's offsets */
    int64_t widths[2], strides[2]; /* between patches, and between points */
    size_t starts[2], discard_at;
} proa_point_memory;

proa_point_memory proa_plan_points(const proa_launch *launch, int threads, int64_t channels,
                                   const int64_t patches[2]);

typedef struct proa_points {
    float *image, *products, *discard; /* the last is room for a pixel */
    /* Runs of floats that the task will soon need, which are fetched between the products. */
    int wanted_count;
    struct proa_wanted {
        const float *first;
        int64_t count;
    } wanted[PROA_MAX_GRID_ARRAYS];
} proa_points;

proa_points proa_points_of(const proa_launch *launch, const proa_point_memory *memory, int seat);
/* The patches are {rows, columns}, and rows of the image's are `pitch` patches apart. */
void proa_multiply_points(const proa_launch *launch, const proa_point_memory *memory,
                          const proa_points *points, const int64_t patches[2], int64_t pitch,
                          proa_range panels);

#endif
