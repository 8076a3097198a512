/* Which cells the sampling ops read, for their kernels. A tap of weight 0 counts for nothing, even
 * if its cell is not finite. */
#ifndef PROA_OPS_SAMPLE_H
#define PROA_OPS_SAMPLE_H

#include "ops/vision.h"

/* What the coordinates of a sample mean. */
enum proa_units {
    PROA_UNITS_CELLS,   /* i is the centre of cell i */
    PROA_UNITS_CENTRES, /* -1 and 1 are the centres of the end cells */
    PROA_UNITS_EDGES    /* -1 and 1 are their outer edges */
};

enum { PROA_MAX_TAPS = 4 };

/* Along one spatial axis, counted from 0. The cells lie inside the image. */
typedef struct proa_taps {
    int count;
    int64_t cells[PROA_MAX_TAPS];
    double weights[PROA_MAX_TAPS];
} proa_taps;

proa_taps proa_sample_taps(const proa_launch *launch, int axis, double position);

/* The inputs for each output along a spatial axis of a resize, or -1 if that is a plain copy. */
float proa_nearest_ratio(const proa_launch *launch, int spatial_axis);

/* One box of a roi_align, y before x. */
typedef struct proa_roi {
    int64_t image, samples[2];
    double start[2], bin[2];
} proa_roi;

/* Returns false if it has failed the run. */
bool proa_read_roi(const proa_launch *launch, int64_t box, proa_roi *roi);
proa_taps proa_roi_taps(const proa_launch *launch, const proa_roi *roi, int axis, int64_t bin,
                        int64_t sample);

#endif
