/* Finds a 3x3 convolution of a concat of images and upsampled images, as where a feature pyramid or
 * a U-Net joins its levels. The CPU computes that from the small images, with less arithmetic. */
#include "device/device.h"
#include "ops/pyramid.h"
#include "passes/passes.h"

#include <string.h>

enum {
    MOST_PARTS = 16,
    TAPS = 9,
    FEWEST_CHANNELS = 16, /* these two bound where Winograd's method pays */
    MOST_FILTERS = 256 * 256
};

typedef struct part {
    proa_value *image;
    int stretch;
    int64_t first_channel;
} part;

static bool is_plain_3x3(const proa_node *conv) {
    if (conv->op != &proa_op_conv || conv->chain || conv->attrs.conv.groups != 1 ||
        conv->attrs.conv.is_exact || conv->results[0]->type.dtype != PROA_F32 ||
        conv->results[0]->type.rank != 4 || !conv->operands[1]->data ||
        !conv->operands[conv->operand_count - 1]->data)
        return false;
    const proa_window *w = &conv->attrs.conv.window;
    for (int i = 0; i < 2; i++)
        if (w->size[i] != 3 || w->stride[i] != 1 || w->dilation[i] != 1 ||
            !proa_dim_is(w->before[i], 1) || !proa_dim_is(w->after[i], 1))
            return false;
    proa_dim *const *filter = conv->operands[1]->type.dims;
    return proa_min(filter[0]->number, filter[1]->number) >= FEWEST_CHANNELS &&
           filter[0]->number * filter[1]->number <= MOST_FILTERS;
}

/* The n for which a part is a smaller image with each pixel repeated 2^n times both ways, or 0. */
static int stretch_of(proa_graph *graph, const proa_value *image) {
    const proa_node *resize = image->producer;
    proa_index_map map;
    if (!resize || resize->op != &proa_op_resize || resize->operands[0]->is_constant ||
        !resize->op->index_map(graph, resize, &map))
        return 0;
    return map.axes[2].stretch == map.axes[3].stretch ? map.axes[2].stretch : 0;
}

/* Lists the parts from the finest to the coarsest. Returns how many are at full size. */
static int sort_parts(proa_graph *graph, const proa_node *concat, part *parts) {
    int levels = 0;
    int64_t channel = 0;
    for (int i = 0, at; i < concat->operand_count; i++) {
        proa_value *image = concat->operands[i];
        if (!proa_dim_is_constant(image->type.dims[1]) || !image->type.dims[1]->number) return 0;
        int stretch = levels < PROA_MOST_LEVELS ? stretch_of(graph, image) : 0;
        levels += stretch > 0;
        for (at = i; at && parts[at - 1].stretch > stretch; at--) parts[at] = parts[at - 1];
        parts[at] = (part){stretch ? image->producer->operands[0] : image, stretch, channel};
        channel += image->type.dims[1]->number;
    }
    return concat->operand_count - levels;
}

static proa_value *sort_filter(proa_graph *graph, const proa_value *filter, const part *parts,
                               int count) {
    proa_value *sorted = proa_add_blank_constant(graph, &filter->type);
    if (!sorted) return NULL;
    float *to = sorted->data;
    for (int64_t out = 0; out < filter->type.dims[0]->number; out++)
        for (const part *p = parts; p < parts + count; p++) {
            int64_t first = out * filter->type.dims[1]->number + p->first_channel;
            size_t size = (size_t)p->image->type.dims[1]->number * TAPS;
            memcpy(to, (const float *)filter->data + first * TAPS, size * sizeof(float));
            to += size;
        }
    return sorted;
}

static proa_value *find(proa_graph *graph, proa_node *conv, void *unused) {
    (void)unused;
    const proa_node *concat = proa_private_producer(conv->operands[0], &proa_op_concat);
    if (!concat || concat->attrs.axis != 1 || concat->operand_count > MOST_PARTS ||
        !is_plain_3x3(conv))
        return NULL;
    part parts[MOST_PARTS];
    int count = concat->operand_count, full = sort_parts(graph, concat, parts);
    if (!full || full == count) return NULL;
    proa_value *images[MOST_PARTS], *operands[PROA_FIRST_LEVEL + PROA_MOST_LEVELS];
    for (int i = 0; i < count; i++) {
        images[i] = parts[i].image;
        if (proa_dim_is(images[i]->type.dims[3], 0)) return NULL;
        for (int axis = 2; axis < 4; axis++)
            if (proa_dim_linear(&graph->dims, images[i]->type.dims[axis], 1 << parts[i].stretch,
                                0) != images[0]->type.dims[axis])
                return NULL;
    }

    const proa_value *filter = conv->operands[1];
    proa_type vector = {.dtype = PROA_F32, .rank = 1, .dims = {filter->type.dims[0]}};
    operands[0] = proa_concat(graph, images, full, 1);
    operands[1] = sort_filter(graph, filter, parts, count);
    operands[2] = conv->operand_count > 2 ? conv->operands[2] : proa_add_zeros(graph, &vector);
    memcpy(operands + PROA_FIRST_LEVEL, images + full,
           (size_t)(count - full) * sizeof(proa_value *));
    return proa_build(graph, &proa_op_pyramid, operands, PROA_FIRST_LEVEL + count - full,
                      &conv->attrs);
}

void proa_find_pyramids(proa_graph *graph) {
    /* Other devices have the plain ops, and would have to send this one to the host. */
    if (!graph->target || !graph->target->device) proa_rewrite(graph, find, NULL);
}
