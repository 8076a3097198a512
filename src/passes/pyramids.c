/* Finds a 3x3 convolution of a concat or a sum of images, some of them upsampled, as where a
 * feature pyramid or a U-Net joins its levels. The CPU computes that from the small images, with
 * less arithmetic. An image that a 1x1 convolution has widened is taken as it was before, too. */
#include "ops/math.h"
#include "ops/pyramid.h"
#include "ops/support.h"
#include "passes/passes.h"

#include <math.h>
#include <string.h>

enum {
    MOST_PARTS = 16,
    MOST_STRETCH = 6,
    DEEPEST = 8,          /* of sums and upsamplings inside each other */
    FEWEST_CHANNELS = 16, /* these two bound where Winograd's method pays */
    MOST_FILTERS = 256 * 256,
    FEWEST_GATED_PIXELS = 64 * 64, /* that repay making a filter for each image */
    PART_COST = 8                  /* in channels */
};

/* The filter's channels from `first_channel` on read gate * conv(image, widening), upsampled. */
typedef struct part {
    proa_value *image, *widening, *gate; /* the last two may be NULL */
    proa_dim *const *size;               /* to which a sum broadcasts it */
    int stretch;                         /* then each pixel is repeated 2^stretch times both ways */
    int64_t first_channel;
} part;

typedef struct parts {
    part at[MOST_PARTS];
    int count, levels; /* the levels are the parts that are upsampled */
    int64_t cost;      /* in products, for a 4x4 patch of one output */
} parts;

/* 0 if only a run can tell. */
static int64_t channels_of(const proa_value *image) {
    return proa_dim_is_constant(image->type.dims[1]) ? image->type.dims[1]->number : 0;
}

static bool is_plain_3x3(const proa_node *conv) {
    if (!proa_is_dense_layer(conv) || conv->op != &proa_op_conv || conv->results[0]->type.rank != 4)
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

/* ---- Taking an image apart ---- */

static int stretch_of(proa_graph *graph, const proa_value *image) {
    const proa_node *resize = image->producer;
    proa_index_map map;
    if (!resize || resize->op != &proa_op_resize || resize->operands[0]->is_constant ||
        !resize->op->index_map(graph, resize, &map))
        return 0;
    return map.axes[2].stretch == map.axes[3].stretch ? map.axes[2].stretch : 0;
}

/* A bias would not reach the padding. */
static bool is_widened(const proa_value *image) {
    const proa_node *conv = image->producer;
    return proa_is_dense_layer(conv) && proa_is_pointwise_conv(conv) && conv->operand_count == 2 &&
           channels_of(conv->operands[0]) &&
           2 * channels_of(conv->operands[0]) <= channels_of(image);
}

static bool has_channels_of(const proa_value *x, const proa_value *image) {
    return x->type.rank == 4 && x->type.dims[1] == image->type.dims[1];
}

static part before_widening(part p) {
    const proa_value *image = p.image;
    double pixels = (double)image->type.dims[2]->most * (double)image->type.dims[3]->most;
    bool may_be_gated =
        proa_made_by(image, PROA_MULTIPLY) && ldexp(pixels, 2 * p.stretch) >= FEWEST_GATED_PIXELS;
    for (int i = 0; may_be_gated && i < 2; i++) {
        proa_value *x = proa_operand_of(image, i), *gate = proa_operand_of(image, !i);
        if (has_channels_of(x, image) && has_channels_of(gate, image) && is_widened(x) &&
            proa_is_one_pixel(&gate->type))
            p.image = x, p.gate = gate;
    }
    if (!is_widened(p.image)) return p;
    p.widening = p.image->producer->operands[1];
    p.image = p.image->producer->operands[0];
    return p;
}

static bool add_part(parts *list, part p) {
    if (!channels_of(p.image) || list->count == MOST_PARTS ||
        (p.stretch && list->levels == PROA_MOST_LEVELS))
        return false;
    int at = list->count++;
    for (; at && list->at[at - 1].stretch > p.stretch; at--) list->at[at] = list->at[at - 1];
    list->at[at] = p;
    list->levels += p.stretch > 0;
    list->cost += (channels_of(p.image) + PART_COST) * (!p.stretch ? 36 : p.stretch == 1 ? 25 : 9);
    return true;
}

/* Adds the cheapest parts that make up an image, keeping the list in order from fine to coarse. */
static bool take_apart(proa_graph *graph, parts *list, part whole, int depth) {
    const proa_value *image = whole.image;
    parts pieces = *list;
    part a = whole, b = whole;
    bool has_own_size =
        image->type.dims[2] == whole.size[0] && image->type.dims[3] == whole.size[1];
    int stretch = depth < DEEPEST && has_own_size ? stretch_of(graph, image) : 0;
    bool comes_apart = false;
    if (stretch) {
        a.image = image->producer->operands[0], a.size = a.image->type.dims + 2;
        a.stretch += stretch;
        comes_apart = a.stretch <= MOST_STRETCH && take_apart(graph, &pieces, a, depth + 1);
    } else if (depth < DEEPEST && proa_made_by(image, PROA_ADD)) {
        a.image = proa_operand_of(image, 0), b.image = proa_operand_of(image, 1);
        comes_apart = has_channels_of(a.image, image) && has_channels_of(b.image, image) &&
                      take_apart(graph, &pieces, a, depth + 1) &&
                      take_apart(graph, &pieces, b, depth + 1);
    }
    bool fits = add_part(list, before_widening(whole));
    if (comes_apart && (!fits || pieces.cost <= list->cost)) *list = pieces;
    return fits || comes_apart;
}

static bool list_parts(proa_graph *graph, proa_value *x, parts *list) {
    const proa_node *concat = proa_private_producer(x, &proa_op_concat);
    part p = {x, .size = x->type.dims + 2};
    if (!concat || concat->attrs.axis != 1) return take_apart(graph, list, p, 0);
    for (int i = 0; i < concat->operand_count; i++) {
        p.image = concat->operands[i], p.size = p.image->type.dims + 2;
        if (!take_apart(graph, list, p, 0)) return false;
        p.first_channel += channels_of(p.image);
    }
    return true;
}

/* ---- Putting it together ---- */

/* The share of the filter that reads a part's image. With a gate, it has an axis for the batch. */
static proa_value *filter_for(proa_graph *graph, proa_value *filter, const part *p) {
    proa_dims *dims = &graph->dims;
    proa_dim *outputs = filter->type.dims[0], *three = filter->type.dims[2];
    proa_dim *inputs = p->image->type.dims[1];
    proa_dim *channels = p->widening ? p->widening->type.dims[0] : inputs;
    proa_dim *first = proa_dim_constant(dims, p->first_channel);
    filter = proa_folded(graph, proa_slice(graph, filter, 1, first, channels, 1));
    if (!p->widening) return filter;

    proa_value *mix = proa_reshape_constant(graph, p->widening, p->widening->type.dims, 2);
    mix = proa_folded(graph, proa_swap_last_axes(graph, mix));
    proa_dim *images = p->gate ? p->gate->type.dims[0] : NULL;
    if (p->gate) {
        proa_dim *row[] = {images, dims->one, dims->one, channels};
        mix = proa_binary(graph, PROA_MULTIPLY, mix, proa_reshape(graph, p->gate, row, 4));
    }
    proa_dim *taps[] = {outputs, channels, proa_dim_constant(dims, 9)};
    filter = proa_folded(graph, proa_reshape(graph, filter, taps, 3));
    filter = proa_folded(graph, proa_matmul(graph, mix, filter));
    proa_dim *shape[] = {images, outputs, inputs, three, three};
    return proa_folded(graph, proa_reshape(graph, filter, shape + !images, 5 - !images));
}

static proa_value *join_filters(proa_graph *graph, const proa_node *conv, const parts *list) {
    proa_value *pieces[MOST_PARTS];
    bool is_gated = false;
    for (int i = 0; i < list->count; i++) is_gated |= list->at[i].gate != NULL;
    for (int i = 0; i < list->count; i++) {
        proa_dim *const *filter = conv->operands[1]->type.dims;
        proa_dim *shape[] = {conv->results[0]->type.dims[0], filter[0],
                             list->at[i].image->type.dims[1], filter[2], filter[3]};
        pieces[i] = filter_for(graph, conv->operands[1], &list->at[i]);
        if (is_gated) pieces[i] = proa_broadcast(graph, pieces[i], shape, 5);
    }
    return proa_folded(graph, proa_concat(graph, pieces, list->count, 1 + is_gated));
}

static proa_value *find(proa_graph *graph, proa_node *conv, void *unused) {
    (void)unused;
    if (!is_plain_3x3(conv)) return NULL;
    parts list = {0};
    if (!list_parts(graph, conv->operands[0], &list) || !list.levels || list.at->stretch)
        return NULL;
    proa_dim *const *size = list.at->size;
    for (const part *p = list.at; p < list.at + list.count; p++)
        for (int axis = 0; axis < 2; axis++)
            if (proa_dim_is(size[axis], 0) ||
                proa_dim_linear(&graph->dims, p->size[axis], 1 << p->stretch, 0) != size[axis])
                return NULL;

    proa_value *images[MOST_PARTS], *operands[PROA_FIRST_LEVEL + PROA_MOST_LEVELS];
    for (int i = 0; i < list.count; i++) {
        const part *p = &list.at[i];
        proa_dim *dims[] = {conv->results[0]->type.dims[0], p->image->type.dims[1], p->size[0],
                            p->size[1]};
        images[i] = proa_broadcast(graph, p->image, dims, 4);
    }
    int full = list.count - list.levels;
    operands[0] = proa_concat(graph, images, full, 1);
    operands[1] = join_filters(graph, conv, &list);
    operands[2] = conv->operand_count > 2 ? conv->operands[2]
                                          : proa_zero_bias(graph, conv->results[0]->type.dims[1]);
    memcpy(operands + PROA_FIRST_LEVEL, images + full, (size_t)list.levels * sizeof(proa_value *));
    return proa_build(graph, &proa_op_pyramid, operands, PROA_FIRST_LEVEL + list.levels,
                      &conv->attrs);
}

void proa_find_pyramids(proa_graph *graph) {
    /* Other devices have the plain ops, and would have to send this one to the host. */
    if (!proa_is_for_device(graph)) proa_rewrite(graph, find, NULL);
}
