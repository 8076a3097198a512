/* Ops that read an image between its cells. */
#include "ops/sample.h"

#include "ops/support.h"

#include <math.h>

static void require_cells(proa_graph *graph, const proa_type *x, int axis) {
    proa_require(graph, x->dims[axis], PROA_AT_LEAST, graph->dims.one, "the image is empty");
}

static bool require_floats(proa_graph *graph, const proa_node *node, int other) {
    proa_node pair = {.op = node->op,
                      .operand_count = 2,
                      .operands = (proa_value *[]){node->operands[0], node->operands[other]}};
    return proa_require_floats(graph, &pair);
}

static double weighted(const proa_array *x, int64_t offset, double weight) {
    return weight == 0 ? 0 : weight * proa_load(x, offset);
}

/* ---- resample ---- */

static void infer_resample(proa_graph *graph, proa_node *node, proa_type *result) {
    if (!require_floats(graph, node, 2) ||
        !proa_require_axis(graph, node->operands[0], node->attrs.axis) ||
        !proa_require_rank(graph, node->operands[2], 2, 2))
        return;
    require_cells(graph, result, (int)node->attrs.axis);
    result->dims[node->attrs.axis] = node->operands[2]->type.dims[0];
    proa_require_indices(graph, node->operands[1]);
    proa_require_vector(graph, node, 1, result->dims[node->attrs.axis]);
}

static void run_resample(const proa_launch *launch) {
    const proa_array *x = launch->operands, *first = x + 1, *weights = x + 2, *y = launch->results;
    int64_t axis = launch->node->attrs.axis, taps = weights->shape[1], length = x->shape[axis];
    PROA_EACH_INDEX (out, y->rank, y->shape) {
        if (proa_launch_is_late(launch)) return;
        proa_index in = out;
        int64_t start = proa_load_index(first, proa_offset(first, &out.at[axis]));
        double sum = 0;
        for (int64_t tap = 0; tap < taps; tap++) {
            in.at[axis] = proa_limit(proa_min(start, length) + tap, 0, length - 1);
            sum += weighted(
                x, proa_offset(x, in.at),
                proa_load(weights, out.at[axis] * weights->strides[0] + tap * weights->strides[1]));
        }
        proa_store(y, proa_offset(y, out.at), sum);
    }
}

static double resample_flops(const proa_launch *launch) {
    return 2 * (double)launch->operands[2].shape[1];
}

const proa_op proa_op_resample = {
    .name = "resample",
    .fewest_operands = 3,
    .most_operands = 3,
    .attrs = (const proa_attr_field[]){PROA_ATTR("axis", INT, ONE, axis), {0}},
    .layout_rule = PROA_RULE_FOLLOW,
    .infer = infer_resample,
    .reference = run_resample,
    .flops_per_element = resample_flops,
};

/* ---- sample ---- */

static void infer_sample(proa_graph *graph, proa_node *node, proa_type *result) {
    const proa_type *grid = &node->operands[1]->type;
    int rank = result->rank;
    if (!proa_require_floats(graph, node) ||
        !proa_require_rank(graph, node->operands[0], 3, 2 + PROA_MAX_SPATIAL) ||
        !proa_require_rank(graph, node->operands[1], rank, rank))
        return;
    proa_require(graph, grid->dims[0], PROA_EQUAL, result->dims[0], "the batch sizes differ");
    proa_require(graph, grid->dims[rank - 1], PROA_EQUAL, proa_dim_constant(&graph->dims, rank - 2),
                 "a point has the wrong number of coordinates");
    for (int axis = 2; axis < rank; axis++) {
        require_cells(graph, result, axis);
        result->dims[axis] = grid->dims[axis - 1];
    }
}

static double filter_weight(int64_t filter, double distance) {
    const double slope = -0.75;
    if (filter != PROA_CUBIC) return filter == PROA_LINEAR ? 1 - distance : 1;
    if (distance <= 1) return ((slope + 2) * distance - (slope + 3)) * distance * distance + 1;
    return slope * (((distance - 5) * distance + 8) * distance - 4);
}

proa_taps proa_sample_taps(const proa_launch *launch, int axis, double position) {
    const proa_attrs *attrs = &launch->node->attrs;
    int64_t length = launch->operands->shape[2 + axis], filter = attrs->sample.filter;
    bool to_edges = attrs->sample.units == PROA_UNITS_EDGES;
    int64_t period = proa_max(2 * (length - !to_edges), 1);
    if (attrs->sample.units != PROA_UNITS_CELLS)
        position = ((position + 1) * (double)(length - !to_edges) - to_edges) / 2;
    if (launch->operands->dtype == PROA_F32) position = (float)position; /* for the ties */
    if (attrs->sample.border == PROA_BORDER_REFLECT)
        position = fmod(position, 2 * (double)period);
    else
        position = fmin(fmax(position, -PROA_MAX_TAPS), (double)(length + PROA_MAX_TAPS));
    if (isnan(position)) position = 0;

    proa_taps taps = {.count = filter == PROA_CUBIC ? 4 : filter == PROA_LINEAR ? 2 : 1};
    int64_t first = filter == PROA_NEAREST ? (int64_t)nearbyint(position)
                                           : (int64_t)floor(position) - (filter == PROA_CUBIC);
    for (int i = 0; i < taps.count; i++) {
        int64_t cell = first + i;
        bool is_zero = attrs->sample.border == PROA_BORDER_ZEROS && (cell < 0 || cell >= length);
        taps.weights[i] = is_zero ? 0 : filter_weight(filter, fabs((double)cell - position));
        if (attrs->sample.border == PROA_BORDER_REFLECT) {
            cell = (cell % period + period) % period;
            cell = proa_min(cell, period - to_edges - cell);
        }
        taps.cells[i] = proa_limit(cell, 0, length - 1);
    }
    return taps;
}

static void run_sample(const proa_launch *launch) {
    const proa_array *x = launch->operands, *grid = x + 1, *y = launch->results;
    int axes = y->rank - 2;
    PROA_EACH_INDEX (out, y->rank, y->shape) {
        proa_taps taps[PROA_MAX_SPATIAL] = {0};
        int64_t counts[PROA_MAX_SPATIAL] = {0}, point[PROA_MAX_RANK] = {out.at[0]};
        for (int i = 0; i < axes; i++) point[1 + i] = out.at[2 + i];
        for (int i = 0; i < axes; i++) {
            point[1 + axes] = axes - 1 - i;
            taps[i] = proa_sample_taps(launch, i, proa_load(grid, proa_offset(grid, point)));
            counts[i] = taps[i].count;
        }
        double sum = 0;
        PROA_EACH_INDEX (tap, axes, counts) {
            proa_index in = out;
            double weight = 1;
            for (int i = 0; i < axes; i++) {
                in.at[2 + i] = taps[i].cells[tap.at[i]];
                weight *= taps[i].weights[tap.at[i]];
            }
            sum += weighted(x, proa_offset(x, in.at), weight);
        }
        proa_store(y, proa_offset(y, out.at), sum);
    }
}

const proa_op proa_op_sample = {
    .name = "sample",
    .fewest_operands = 2,
    .most_operands = 2,
    .attrs = (const proa_attr_field[]){PROA_ATTR("filter", INT, ONE, sample.filter),
                                       PROA_ATTR("border", INT, ONE, sample.border),
                                       PROA_ATTR("units", INT, ONE, sample.units),
                                       {0}},
    .layout_rule = PROA_RULE_FOLLOW,
    .infer = infer_sample,
    .reference = run_sample,
};

/* ---- roi_align ---- */

/* Along a side of a bin. Any more would stall the run. */
enum { MOST_SAMPLES = 1 << 12 };

static void infer_roi_align(proa_graph *graph, proa_node *node, proa_type *result) {
    const proa_type *boxes = &node->operands[1]->type;
    if (!require_floats(graph, node, 1) || !proa_require_rank(graph, node->operands[0], 4, 4) ||
        !proa_require_rank(graph, node->operands[1], 2, 2))
        return;
    proa_require(graph, boxes->dims[1], PROA_EQUAL, proa_dim_constant(&graph->dims, 4),
                 "a box has the wrong number of coordinates");
    proa_require_indices(graph, node->operands[2]);
    proa_require_vector(graph, node, 2, boxes->dims[0]);
    result->dims[0] = boxes->dims[0];
    for (int axis = 2; axis < 4; axis++) {
        int64_t size = axis == 2 ? node->attrs.roi.height : node->attrs.roi.width;
        if (size < 1 || size > PROA_MAX_WINDOW)
            proa_graph_fail(graph, PROA_BAD_MODEL, "the result's size is out of range");
        require_cells(graph, result, axis);
        result->dims[axis] = proa_dim_constant(&graph->dims, size);
    }
}

static double in_precision_of(const proa_array *array, double number) {
    return array->dtype == PROA_F32 ? (float)number : number;
}

bool proa_read_roi(const proa_launch *launch, int64_t box, proa_roi *roi) {
    const proa_array *x = launch->operands, *boxes = x + 1, *images = x + 2;
    const proa_attrs *attrs = &launch->node->attrs;
    roi->image = proa_load_index(images, box * images->strides[0]);
    if (roi->image < 0 || roi->image >= x->shape[0]) {
        proa_fail_index(launch, roi->image, 0);
        return false;
    }
    for (int axis = 0; axis < 2; axis++) {
        double ends[2]; /* rounded as in other engines, since that can change a count of samples */
        for (int end = 0; end < 2; end++) {
            double corner =
                proa_load(boxes, box * boxes->strides[0] + (2 * end + !axis) * boxes->strides[1]);
            ends[end] = in_precision_of(x, in_precision_of(x, corner * attrs->roi.scale) -
                                               (attrs->roi.half_pixel ? 0.5 : 0));
        }
        double size = in_precision_of(x, ends[1] - ends[0]);
        if (!attrs->roi.half_pixel && size < 1) size = 1;
        roi->start[axis] = ends[0];
        roi->bin[axis] = in_precision_of(x, size / (double)launch->results->shape[2 + axis]);
        double samples = attrs->roi.samples > 0 ? (double)attrs->roi.samples : ceil(roi->bin[axis]);
        if (!(samples <= MOST_SAMPLES)) {
            proa_launch_fail(launch, "a bin needs %g samples along a side, and the limit is %d",
                             samples, MOST_SAMPLES);
            return false;
        }
        roi->samples[axis] = (int64_t)fmax(samples, 0);
    }
    return true;
}

proa_taps proa_roi_taps(const proa_launch *launch, const proa_roi *roi, int axis, int64_t bin,
                        int64_t sample) {
    int64_t last = launch->operands->shape[2 + axis] - 1;
    double within = ((double)sample + 0.5) / (double)roi->samples[axis];
    double position = in_precision_of(launch->operands,
                                      roi->start[axis] + roi->bin[axis] * ((double)bin + within));
    if (!(position >= -1 && position <= (double)(last + 1))) return (proa_taps){.count = 2};
    position = position < 0 ? 0 : position > (double)last ? (double)last : position;
    int64_t low = (int64_t)position;
    double fraction = position - (double)low;
    return (proa_taps){2, {low, proa_min(low + 1, last)}, {1 - fraction, fraction}};
}

/* ONNX's maximum is that of the weighted cells, and not of the samples. */
static void run_roi_align(const proa_launch *launch) {
    const proa_array *x = launch->operands, *y = launch->results;
    PROA_EACH_INDEX (out, 4, y->shape) {
        proa_roi roi;
        if (proa_launch_is_late(launch) || !proa_read_roi(launch, out.at[0], &roi)) return;
        double sum = 0, most = -INFINITY, count = (double)(roi.samples[0] * roi.samples[1]);
        PROA_EACH_INDEX (sample, 2, roi.samples) {
            proa_taps rows = proa_roi_taps(launch, &roi, 0, out.at[2], sample.at[0]);
            proa_taps columns = proa_roi_taps(launch, &roi, 1, out.at[3], sample.at[1]);
            for (int i = 0; i < 4; i++) {
                int64_t at[PROA_MAX_RANK] = {roi.image, out.at[1], rows.cells[i / 2],
                                             columns.cells[i % 2]};
                double part =
                    weighted(x, proa_offset(x, at), rows.weights[i / 2] * columns.weights[i % 2]);
                sum += part;
                most = fmax(most, part);
            }
        }
        proa_store(y, proa_offset(y, out.at),
                   count == 0                       ? 0
                   : launch->node->attrs.roi.is_max ? most
                                                    : sum / count);
    }
}

const proa_op proa_op_roi_align = {
    .name = "roi_align",
    .fewest_operands = 3,
    .most_operands = 3,
    .attrs = (const proa_attr_field[]){PROA_ATTR("height", INT, ONE, roi.height),
                                       PROA_ATTR("width", INT, ONE, roi.width),
                                       PROA_ATTR("samples", INT, ONE, roi.samples),
                                       PROA_ATTR("half_pixel", INT, ONE, roi.half_pixel),
                                       PROA_ATTR("is_max", INT, ONE, roi.is_max),
                                       PROA_ATTR("scale", FLOAT, ONE, roi.scale),
                                       {0}},
    .layout_rule = PROA_RULE_CHANNELS_LAST,
    .infer = infer_roi_align,
    .reference = run_roi_align,
};
