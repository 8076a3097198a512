/* Maps, and the ops that only move data. */
#include "backend/gpu/kernels.h"
#include "ops/indexing.h"

/* Starts map.cl. Without lanes, a thread needs several loads on their way to fill the bus. */
static void start_map(proa_gpu_writer *w, proa_preparation *preparation, proa_gpu_view y) {
    proa_gpu_space space = proa_gpu_space_of(&y.value->type, y.value, -1);
    int axis = proa_gpu_fastest(&space);
    proa_gpu_start(w, preparation, PROA_GPU_THREADS);
    proa_gpu_choose_lanes(w, axis, axis < 0 ? NULL : y.value->type.dims[axis]);
    proa_gpu_define(w, "ITEMS", PROA_GPU_LANES / w->lanes);
    proa_gpu_outputs(w, space, w->threads * PROA_GPU_LANES / w->lanes);
    y.lanes = w->lanes, y.lane_axis = axis;
    proa_gpu_array(w, "y", y);
}

static proa_gpu_view whole(const proa_node *node, int index) {
    return (proa_gpu_view){index, proa_node_value(node, index)};
}

static bool prepare_map(proa_preparation *preparation) {
    proa_gpu_writer w;
    proa_gpu_view y = whole(preparation->node, preparation->node->operand_count);
    start_map(&w, preparation, y);
    proa_gpu_chain(&w, &y.value->type);
    return PROA_GPU_CONCLUDE(&w, "map", proa_template_map);
}

PROA_GPU_KERNEL(map, "map", PROA_ANY_DTYPE, .prepare = prepare_map, .run = proa_gpu_run);

/* ---- Copies ---- */

enum { TILE_SIDE = 32 };

/* The axis along which a value's elements are adjacent, if it may fill half a tile; or -1. */
static int long_adjacent_axis(const proa_value *value) {
    proa_gpu_space space = proa_gpu_space_of(&value->type, value, -1);
    int axis = proa_gpu_fastest(&space);
    bool fits = axis >= 0 && proa_dim_is(value->storage.strides[axis], 1) &&
                value->type.dims[axis]->most >= TILE_SIDE / 2;
    return fits ? axis : -1;
}

static const proa_gpu_program *make_copy(proa_preparation *preparation, proa_gpu_view y,
                                         proa_gpu_view x) {
    const proa_type *type = x.frame = &y.value->type;
    int read = long_adjacent_axis(x.value), written = long_adjacent_axis(y.value);
    proa_gpu_writer w;
    if (read < 0 || written < 0 || read == written || x.value->type.rank != type->rank) {
        start_map(&w, preparation, y);
        x.lanes = w.lanes, x.lane_axis = w.lane_axis;
        proa_gpu_array(&w, "x", x);
        proa_gpu_print(&w, "#define COMPUTE(to, at) LOAD(x, to, at)\n");
        return PROA_GPU_FINISH(&w, "copy", proa_template_map);
    }
    proa_gpu_space tiles = proa_gpu_space_of(type, y.value, -1);
    proa_gpu_step_along(&tiles, read, TILE_SIDE);
    proa_gpu_step_along(&tiles, written, TILE_SIDE);
    proa_gpu_start(&w, preparation, PROA_GPU_THREADS);
    proa_gpu_outputs(&w, tiles, 1);
    proa_gpu_define(&w, "SIDE", TILE_SIDE);
    proa_gpu_define(&w, "READ_AXIS", read);
    proa_gpu_define(&w, "WRITTEN_AXIS", written);
    proa_gpu_array(&w, "y", y);
    proa_gpu_array(&w, "x", x);
    proa_gpu_dim_list(&w, "y_shape", type->dims, type->rank);
    return PROA_GPU_FINISH(&w, "turn", proa_template_turn);
}

static bool prepare_copy(proa_preparation *preparation) {
    const proa_node *node = preparation->node;
    return (preparation->state = make_copy(preparation, whole(node, 1), whole(node, 0)));
}

PROA_GPU_KERNEL(copy, "copy", PROA_ANY_DTYPE, .prepare = prepare_copy, .run = proa_gpu_run);

/* A view of all of the result, for the caller to narrow. */
static proa_value part_of_result(const proa_preparation *preparation) {
    proa_value part = *preparation->node->results[0];
    part.storage.base = preparation->node->results[0];
    part.storage.offset = preparation->store->dims->zero;
    return part;
}

static void advance(proa_dims *dims, proa_value *part, int axis, proa_dim *count) {
    part->storage.offset = proa_dim_add(dims, part->storage.offset,
                                        proa_dim_mul(dims, count, part->storage.strides[axis]));
}

static const proa_gpu_program *make_copy_into(proa_preparation *preparation, const proa_value *part,
                                              int operand) {
    const proa_node *node = preparation->node;
    return make_copy(preparation, (proa_gpu_view){node->operand_count, part, part->storage.offset},
                     whole(node, operand));
}

/* The state of these two has a copy for each operand. */
static const proa_gpu_program **allocate_copies(proa_preparation *preparation) {
    size_t bytes = (size_t)preparation->node->operand_count * sizeof(proa_gpu_program *);
    void *copies = proa_store_allocate(preparation->store, bytes);
    preparation->state = copies;
    return copies;
}

static bool prepare_concat(proa_preparation *preparation) {
    const proa_node *node = preparation->node;
    const proa_gpu_program **copies = allocate_copies(preparation);
    proa_value part = part_of_result(preparation);
    int axis = (int)node->attrs.axis;
    for (int i = 0; copies && i < node->operand_count; i++) {
        part.type.dims[axis] = node->operands[i]->type.dims[axis];
        if (!(copies[i] = make_copy_into(preparation, &part, i))) return false;
        advance(preparation->store->dims, &part, axis, part.type.dims[axis]);
    }
    return copies;
}

static void run_concat(const proa_launch *launch) {
    const proa_gpu_program *const *copies = launch->state;
    for (int i = 0; i < launch->operand_count; i++)
        if (launch->node->operands[i]->storage.base != launch->node->results[0])
            proa_gpu_launch_whole(launch, copies[i], NULL);
}

PROA_GPU_KERNEL(concat, "concat", PROA_ANY_DTYPE, .prepare = prepare_concat, .run = run_concat);

static bool prepare_put_spans(proa_preparation *preparation) {
    const proa_attrs *attrs = &preparation->node->attrs;
    proa_dims *dims = preparation->store->dims;
    const proa_gpu_program **copies = allocate_copies(preparation);
    proa_value part = part_of_result(preparation);
    if (!copies || !(copies[0] = make_copy_into(preparation, &part, 0))) return false;
    for (int axis = 0; axis < part.type.rank; axis++) {
        proa_dim **stride = &part.storage.strides[axis];
        advance(dims, &part, axis, attrs->slice.start[axis]);
        part.type.dims[axis] = attrs->slice.size[axis];
        if (part.type.dims[axis]->most > 1)
            *stride = proa_dim_mul(dims, *stride, attrs->slice.step[axis]);
    }
    return (copies[1] = make_copy_into(preparation, &part, 1));
}

static void run_put_spans(const proa_launch *launch) {
    const proa_gpu_program *const *copies = launch->state;
    if (launch->results->data != launch->operands->data)
        proa_gpu_launch_whole(launch, copies[0], NULL);
    proa_gpu_launch_whole(launch, copies[1], NULL);
}

PROA_GPU_KERNEL(put_spans, "put_spans", PROA_ANY_DTYPE, .prepare = prepare_put_spans,
                .run = run_put_spans);

/* ---- Indexing ---- */

static bool prepare_pad(proa_preparation *preparation) {
    const proa_attrs *attrs = &preparation->node->attrs;
    const proa_type *x = &preparation->node->operands[0]->type;
    int64_t padded = 0;
    for (int axis = 0; axis < x->rank; axis++)
        if (!proa_dim_is(attrs->pad.before[axis], 0) || !proa_dim_is(attrs->pad.after[axis], 0))
            padded |= 1 << axis;
    proa_gpu_writer w;
    proa_gpu_start_each(&w, preparation, ~padded);
    proa_gpu_plain_array(&w, "x", 0);
    proa_gpu_plain_array(&w, "filler", 1);
    proa_gpu_dim_list(&w, "x_shape", x->dims, x->rank);
    proa_gpu_dim_list(&w, "padding", attrs->pad.before, x->rank);
    proa_gpu_define(&w, "PADDED_AXES", padded);
    proa_gpu_define(&w, "IS_CONSTANT", attrs->pad.mode == PROA_PAD_CONSTANT);
    proa_gpu_define(&w, "IS_EDGE", attrs->pad.mode == PROA_PAD_EDGE);
    proa_gpu_define(&w, "IS_WRAP", attrs->pad.mode == PROA_PAD_WRAP);
    return PROA_GPU_CONCLUDE(&w, "pad", proa_template_pad);
}

PROA_GPU_KERNEL(pad, "pad", PROA_ANY_DTYPE, .prepare = prepare_pad, .run = proa_gpu_run);

static bool prepare_gather(proa_preparation *preparation) {
    const proa_node *node = preparation->node;
    const proa_type *x = &node->operands[0]->type;
    proa_type leading = node->results[0]->type;
    int axis = (int)node->attrs.pick.axis, picked = node->operand_count - 1;
    int places = leading.rank - x->rank + picked;
    leading.rank = axis + places;

    proa_gpu_writer w;
    proa_gpu_start_each(&w, preparation, ~((((int64_t)1 << places) - 1) << axis));
    int along = w.lanes == 1         ? -1
                : w.lane_axis < axis ? w.lane_axis
                                     : w.lane_axis - places + picked;
    proa_gpu_array(&w, "x", (proa_gpu_view){0, .lanes = w.lanes, along});
    for (int i = 0; i < picked; i++) {
        char name[PROA_GPU_NAME_SIZE];
        snprintf(name, sizeof name, "indices%d", i);
        proa_gpu_array(&w, name, (proa_gpu_view){1 + i, .frame = &leading});
    }
    proa_gpu_dim_list(&w, "x_shape", x->dims, x->rank);
    proa_gpu_fault(&w);
    proa_gpu_define(&w, "X_RANK", x->rank);
    proa_gpu_define(&w, "AXIS", axis);
    proa_gpu_define(&w, "PICKED", picked);
    proa_gpu_define(&w, "PLACES", places);
    proa_gpu_print(&w, "#define PICK_ALL");
    for (int i = 0; i < picked; i++) proa_gpu_print(&w, " PICK(indices%d, %d)", i, axis + i);
    proa_gpu_print(&w, "\n");
    return PROA_GPU_CONCLUDE(&w, "gather", proa_template_gather);
}

PROA_GPU_KERNEL(gather, "gather", PROA_ANY_DTYPE, .prepare = prepare_gather, .run = proa_gpu_run);

static bool prepare_iota(proa_preparation *preparation) {
    proa_gpu_writer w;
    proa_gpu_start_each(&w, preparation, 0);
    proa_gpu_plain_array(&w, "x", 0);
    return PROA_GPU_CONCLUDE(&w, "iota", proa_template_iota);
}

PROA_GPU_KERNEL(iota, "iota", PROA_DTYPE(PROA_I64), .prepare = prepare_iota, .run = proa_gpu_run);
