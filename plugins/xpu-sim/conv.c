/* A direct convolution over planes, and its transpose, in rows or in NCHW8c. It shows a kernel's
 * whole life: `accepts` and `prepare` at load, `scratch_size` when shapes change, and `run`. */
#include "xpu.h"

#include <string.h>

enum { IMAGE, FILTER, BIAS };

/* What is known at load. Each array is the height, and then the width. */
typedef struct layer {
    bool is_transposed;
    int64_t groups, inputs, outputs; /* the last two count the channels of one group */
    int64_t size[PROA_MAX_RANK], stride[PROA_MAX_RANK], dilation[PROA_MAX_RANK];
} layer;

/* ---- At load ---- */

/* What a device refuses runs on the CPU. */
static bool accepts(const proa_node *node) {
    proa_value_info filter = proa->value(node, FILTER, NULL);
    return filter.rank == 4 && filter.is_constant;
}

/* Into [tap, group, input, output], which is the order that `add_tap` reads. */
static void pack_filter(const layer *l, const float *filter, float *packed) {
    int64_t taps = l->size[0] * l->size[1];
    for (int64_t tap = 0; tap < taps; tap++)
        for (int64_t group = 0; group < l->groups; group++)
            for (int64_t in = 0; in < l->inputs; in++)
                for (int64_t out = 0; out < l->outputs; out++) {
                    int64_t pair = l->is_transposed ? in * l->outputs + out : out * l->inputs + in;
                    *packed++ = filter[(group * l->inputs * l->outputs + pair) * taps + tap];
                }
}

static bool prepare(proa_preparation *preparation) {
    const proa_node *node = preparation->node;
    proa_value_info filter = proa->value(node, FILTER, NULL);
    int64_t weights = filter.shape[0] * filter.shape[1] * filter.shape[2] * filter.shape[3];

    layer *l = proa->keep(preparation, sizeof *l);
    float *packed = proa->pack(preparation, (size_t)weights * sizeof *packed);
    if (!l || !packed) return false;

    l->is_transposed = strcmp(proa->node(node).op, "conv_transpose") == 0;
    l->groups = xpu_attribute(node, "groups", NULL);
    l->inputs = l->is_transposed ? filter.shape[0] / l->groups : filter.shape[1];
    l->outputs = l->is_transposed ? filter.shape[1] : filter.shape[0] / l->groups;
    proa->integers(node, "size", NULL, l->size);
    proa->integers(node, "stride", NULL, l->stride);
    proa->integers(node, "dilation", NULL, l->dilation);
    pack_filter(l, filter.data, packed);

    preparation->state = l;
    preparation->absorbed = 1U << FILTER; /* so only the packed filter goes to the device */
    return true;
}

/* ---- In a run ---- */

/* Each thread sums one pixel's channels at a time. */
static size_t scratch_size(const proa_launch *launch) {
    const layer *l = launch->state;
    return xpu_entry_size(launch) +
           (size_t)(launch->threads * l->groups * l->outputs) * sizeof(float);
}

typedef struct job {
    proa_launch launch;
    int64_t before[PROA_MAX_RANK]; /* the padding, which may depend on the image's size */
} job;

static float *pixel_at(const proa_array *image, int64_t batch, int64_t row, int64_t column) {
    return (float *)image->data + batch * image->strides[0] + row * image->strides[2] +
           column * image->strides[3];
}

/* The only place where the layouts differ. A blocked image has rank 5. */
static int64_t channel_offset(const proa_array *image, int64_t channel) {
    if (image->rank == 4) return channel * image->strides[1];
    return channel / XPU_BLOCK * image->strides[1] + channel % XPU_BLOCK;
}

/* Where a tap of an output reads the image, along one axis. -1 is padding, or a gap. */
static int64_t source_of(const job *j, int axis, int64_t output, int64_t tap) {
    const layer *l = j->launch.state;
    int64_t reach = tap * l->dilation[axis] - j->before[axis], stride = l->stride[axis];
    if (l->is_transposed && (output - reach) % stride) return -1;
    int64_t source = l->is_transposed ? (output - reach) / stride : output * stride + reach;
    return source >= 0 && source < j->launch.operands[IMAGE].shape[2 + axis] ? source : -1;
}

static void add_tap(const proa_launch *launch, int64_t tap, const float *pixel, float *sums) {
    const layer *l = launch->state;
    const float *weights = (const float *)launch->packed + tap * l->groups * l->inputs * l->outputs;
    for (int64_t group = 0; group < l->groups; group++, sums += l->outputs)
        for (int64_t in = 0; in < l->inputs; in++, weights += l->outputs) {
            float x = pixel[channel_offset(&launch->operands[IMAGE], group * l->inputs + in)];
            xpu_multiply_add(sums, x, weights, l->outputs);
        }
}

static void compute_row(void *user, int64_t index, int seat) {
    const job *j = user;
    const proa_launch *launch = &j->launch;
    const layer *l = launch->state;
    const proa_array *x = &launch->operands[IMAGE], *y = launch->results;
    const float *bias = launch->operand_count > BIAS ? launch->operands[BIAS].data : NULL;
    int64_t batch = index / y->shape[2], row = index % y->shape[2];
    int64_t channels = l->groups * l->outputs;
    float *sums = (float *)launch->scratch + seat * channels;

    for (int64_t column = 0; column < y->shape[3]; column++) {
        for (int64_t c = 0; c < channels; c++) sums[c] = bias ? bias[c] : 0;
        for (int64_t tap = 0; tap < l->size[0] * l->size[1]; tap++) {
            int64_t down = source_of(j, 0, row, tap / l->size[1]);
            int64_t across = source_of(j, 1, column, tap % l->size[1]);
            if (down >= 0 && across >= 0)
                add_tap(launch, tap, pixel_at(x, batch, down, across), sums);
        }
        float *pixel = pixel_at(y, batch, row, column);
        for (int64_t c = 0; c < channels; c++) pixel[channel_offset(y, c)] = sums[c];
    }
}

static void run(const proa_launch *launch) {
    job j;
    if (!xpu_enter(launch, &j.launch)) return;
    proa->integers(launch->node, "before", launch->dims, j.before);
    const proa_array *y = launch->results;
    proa->parallel_for(launch->threads, y->shape[0] * y->shape[2], compute_row, &j);
}

/* ---- Keys. proa offers a blocked kernel only images whose channels fill their blocks. ---- */

#define KERNEL(op, layout, priority, name)                                                         \
    { op, layout, F32, priority, name, accepts, prepare, scratch_size, run }

const proa_kernel xpu_conv = KERNEL("conv", PROA_LAYOUT_ROWS, 0, "direct");
const proa_kernel xpu_conv_transpose = KERNEL("conv_transpose", PROA_LAYOUT_ROWS, 0, "direct");
const proa_kernel xpu_blocked_conv = KERNEL("conv", PROA_LAYOUT_NCHW8C, 1, "direct 8c");
const proa_kernel xpu_blocked_conv_transpose =
    KERNEL("conv_transpose", PROA_LAYOUT_NCHW8C, 1, "direct 8c");
