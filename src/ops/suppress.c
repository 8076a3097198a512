/* Ops that weigh each box against the better ones of its class. They compute in float32, step for
 * step as Paddle does, since a last bit can decide whether a box stays. */
#include "ops/support.h"

#include <math.h>

static void infer_per_box(proa_graph *graph, proa_node *node, proa_type *result) {
    const proa_value *boxes = node->operands[0], *is_live = node->operands[1];
    if (!proa_require_rank(graph, boxes, 4, 4) || !proa_require_rank(graph, is_live, 3, 3)) return;
    if (boxes->type.dtype != PROA_F32 || is_live->type.dtype != PROA_BOOL)
        proa_graph_fail(graph, PROA_UNSUPPORTED, "%s of %s is not supported", node->op->name,
                        proa_dtype_name(boxes->type.dtype));
    proa_require(graph, result->dims[3], PROA_EQUAL, proa_dim_constant(&graph->dims, 4),
                 "a box has the wrong number of coordinates");
    result->rank = 3;
    proa_require_shape(graph, is_live, result->dims, 3, "the boxes and scores differ in shape");
}

/* In an array of [n, classes, count, ...]. */
static void *of_box(const proa_array *array, proa_index group, int64_t box) {
    group.at[2] = box;
    return proa_element(array, proa_offset(array, group.at));
}

static bool is_live(const proa_launch *launch, proa_index group, int64_t box) {
    return *(uint8_t *)of_box(&launch->operands[1], group, box);
}

float proa_box_area(const float *box, float extra) {
    if (box[2] < box[0] || box[3] < box[1]) return 0;
    return (box[2] - box[0] + extra) * (box[3] - box[1] + extra);
}

static float overlap(const proa_launch *launch, proa_index group, int64_t first, int64_t second) {
    const proa_array *boxes = launch->operands;
    float a[4], b[4], both[4], extra = (float)launch->node->attrs.boxes.counts_pixels;
    for (int i = 0; i < 4; i++) {
        a[i] = ((float *)of_box(boxes, group, first))[i * boxes->strides[3]];
        b[i] = ((float *)of_box(boxes, group, second))[i * boxes->strides[3]];
        both[i] = (i < 2 ? a[i] < b[i] : b[i] < a[i]) ? b[i] : a[i];
    }
    if (b[0] > a[2] || b[2] < a[0] || b[1] > a[3] || b[3] < a[1]) return 0;
    float shared = (both[2] - both[0] + extra) * (both[3] - both[1] + extra);
    return shared / (proa_box_area(a, extra) + proa_box_area(b, extra) - shared);
}

/* ---- suppress ---- */

static void infer_suppress(proa_graph *graph, proa_node *node, proa_type *result) {
    infer_per_box(graph, node, result);
    proa_require_same_dtype(graph, node->operands[0], node->operands[2]);
    proa_require_rank(graph, node->operands[2], 0, 0);
    result->dtype = PROA_BOOL;
}

static void run_suppress(const proa_launch *launch) {
    const proa_array *result = launch->results;
    const proa_attrs *attrs = &launch->node->attrs;
    PROA_EACH_INDEX (group, 2, result->shape) {
        float allowed = *(const float *)launch->operands[2].data;
        int64_t room = proa_dim_value(launch, attrs->boxes.most_kept);
        for (int64_t box = 0; box < result->shape[2]; box++) {
            if (proa_launch_is_late(launch)) return;
            bool stays = room > 0 && is_live(launch, group, box);
            for (int64_t better = 0; stays && better < box; better++) {
                if (!*(uint8_t *)of_box(result, group, better)) continue;
                float iou = overlap(launch, group, box, better);
                stays = isnan(iou) ? !attrs->boxes.points_overlap : iou <= allowed;
            }
            *(uint8_t *)of_box(result, group, box) = stays;
            room -= stays;
            if (stays && allowed > 0.5f) allowed *= (float)attrs->boxes.decay;
        }
    }
}

const proa_op proa_op_suppress = {
    .name = "suppress",
    .fewest_operands = 3,
    .most_operands = 3,
    .attrs = (const proa_attr_field[]){PROA_ATTR("most_kept", DIM, ONE, boxes.most_kept),
                                       PROA_ATTR("decay", FLOAT, ONE, boxes.decay),
                                       PROA_ATTR("counts_pixels", INT, ONE, boxes.counts_pixels),
                                       PROA_ATTR("points_overlap", INT, ONE, boxes.points_overlap),
                                       {0}},
    .layout_rule = PROA_RULE_TO_ROWS,
    .infer = infer_suppress,
    .reference = run_suppress,
};

/* ---- fade ---- */

/* The result first holds each box's worst overlap, which only the boxes after it need. */
static void run_fade(const proa_launch *launch) {
    const proa_array *result = launch->results;
    const proa_attrs *attrs = &launch->node->attrs;
    PROA_EACH_INDEX (group, 2, result->shape) {
        for (int64_t box = 0; box < result->shape[2]; box++) {
            if (proa_launch_is_late(launch)) return;
            float worst = 0;
            for (int64_t better = 0; better < box && is_live(launch, group, box); better++)
                if (is_live(launch, group, better))
                    worst = fmaxf(worst, overlap(launch, group, box, better));
            *(float *)of_box(result, group, box) = worst;
        }
        for (int64_t box = result->shape[2] - 1; box >= 0; box--) {
            if (proa_launch_is_late(launch)) return;
            float least = 1;
            for (int64_t better = 0; better < box && is_live(launch, group, box); better++) {
                if (!is_live(launch, group, better)) continue;
                float iou = overlap(launch, group, box, better);
                float own = *(float *)of_box(result, group, better);
                least = fminf(least, attrs->boxes.is_gaussian
                                         ? expf((own * own - iou * iou) * (float)attrs->boxes.decay)
                                         : (1 - iou) / (1 - own));
            }
            *(float *)of_box(result, group, box) = least;
        }
    }
}

const proa_op proa_op_fade = {
    .name = "fade",
    .fewest_operands = 2,
    .most_operands = 2,
    .attrs = (const proa_attr_field[]){PROA_ATTR("counts_pixels", INT, ONE, boxes.counts_pixels),
                                       PROA_ATTR("is_gaussian", INT, ONE, boxes.is_gaussian),
                                       PROA_ATTR("sigma", FLOAT, ONE, boxes.decay),
                                       {0}},
    .layout_rule = PROA_RULE_TO_ROWS,
    .infer = infer_per_box,
    .reference = run_fade,
};
