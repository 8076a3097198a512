#include "ops/pyramid.h"

#include "ops/support.h"

static int64_t leading_factor(const proa_dim *dim) {
    return dim->kind != PROA_DIM_SUM ? 1 : dim->term_count ? dim->terms->weight : dim->number;
}

/* One width is a multiple of the other, and dims are canonical. */
int64_t proa_level_stretch(const proa_node *node, int index) {
    return leading_factor(node->operands[0]->type.dims[3]) /
           leading_factor(node->operands[index]->type.dims[3]);
}

static void infer(proa_graph *graph, proa_node *node, proa_type *result) {
    if (proa_require_floats(graph, node)) result->dims[1] = node->operands[2]->type.dims[0];
}

/* What one level adds to an output. Its channels are the filter's from `first` on. */
static double sum_level(const proa_launch *launch, int index, int64_t first, const int64_t *out) {
    const proa_array *x = &launch->operands[index], *filter = &launch->operands[1];
    int64_t stretch = proa_level_stretch(launch->node, index);
    double sum = 0;
    PROA_EACH_INDEX (tap, 4, ((int64_t[]){1, x->shape[1], 3, 3})) {
        int64_t in[PROA_MAX_RANK] = {out[0], tap.at[1]};
        bool inside = true;
        for (int axis = 2; axis < 4; axis++) {
            in[axis] = (out[axis] + tap.at[axis] - 1 + stretch) / stretch -
                       proa_dim_value(launch, launch->node->attrs.conv.window.before[axis - 2]);
            inside &= in[axis] >= 0 && in[axis] < x->shape[axis];
        }
        int64_t weight[] = {out[0], out[1], first + tap.at[1], tap.at[2], tap.at[3]};
        if (inside)
            sum += proa_load(x, proa_offset(x, in)) *
                   proa_load(filter, proa_offset(filter, weight + (filter->rank == 4)));
    }
    return sum;
}

static void run(const proa_launch *launch) {
    const proa_array *y = launch->results;
    PROA_EACH_INDEX (out, y->rank, y->shape) {
        double sum = proa_load_bias(launch, out.at[1]);
        int64_t first = 0;
        for (int i = 0; i < proa_own_operands(launch->node); i = proa_next_level(i)) {
            sum += sum_level(launch, i, first, out.at);
            first += launch->operands[i].shape[1];
        }
        proa_store(y, proa_offset(y, out.at), sum);
    }
}

static double flops(const proa_launch *launch) {
    const proa_array *filter = &launch->operands[1];
    return 2 * 9 * (double)filter->shape[filter->rank - 3];
}

const proa_op proa_op_pyramid = {
    .name = "pyramid",
    .fewest_operands = PROA_FIRST_LEVEL + 1,
    .most_operands = PROA_FIRST_LEVEL + PROA_MOST_LEVELS,
    .attrs = (const proa_attr_field[]){PROA_WINDOW_ATTRS(conv), {0}},
    .fusion = PROA_FUSE_ANCHOR,
    .layout_rule = PROA_RULE_CHANNELS_LAST,
    .infer = infer,
    .reference = run,
    .flops_per_element = flops,
};
