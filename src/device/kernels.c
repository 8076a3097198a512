#include "device/kernels.h"

#include "base/numbers.h"
#include "device/job.h"

#include <string.h>

static proa_dtype borrow(const proa_device *device, proa_dtype dtype) {
    for (size_t i = 0; i < device->traits.borrowed_count; i++)
        if (device->traits.borrowed[i].dtype == dtype) return device->traits.borrowed[i].as;
    return dtype;
}

proa_dtype proa_kernel_dtype(const proa_device *device, const proa_node *node) {
    proa_dtype dtype = node->results[0]->type.dtype;
    return node->op->only_moves ? borrow(device, dtype) : dtype;
}

/* ---- The op list ---- */

static bool is_listed(const proa_device *device, const char *name, proa_dtype dtype) {
    const proa_listed_op *row = device->traits.ops;
    if (!row) return true;
    while (row->name && !(strcmp(row->name, name) == 0 && row->dtypes & PROA_DTYPE(dtype))) row++;
    return row->name;
}

const char *proa_public_name(proa_primitive primitive) {
    return proa_primitives[primitive == PROA_NARROW ? PROA_CAST : primitive].name;
}

const char *proa_listed_name(const proa_node *node) {
    if (node->op != &proa_op_map) return node->op->name;
    return proa_public_name(node->chain->code->primitive);
}

static bool lists_node(const proa_device *device, const proa_node *node) {
    const char *name = proa_listed_name(node);
    proa_dtype from = node->chain ? node->chain->code->from : node->operands[0]->type.dtype;
    if (node->op->only_moves) from = borrow(device, from);
    return is_listed(device, name, from) &&
           (strcmp(name, "cast") != 0 || is_listed(device, name, node->results[0]->type.dtype));
}

/* ---- Keys ---- */

static bool has_key(const proa_kernel *kernel, const proa_op *op, proa_dtype dtype) {
    return kernel->dtypes & PROA_DTYPE(dtype) && strcmp(kernel->op, op->name) == 0;
}

bool proa_can_copy(const proa_device *device, proa_dtype dtype) {
    dtype = borrow(device, dtype);
    for (const proa_kernel *const *row = device->traits.kernels; *row; row++)
        if (has_key(*row, &proa_op_copy, dtype) && (*row)->layout == PROA_LAYOUT_ANY)
            return is_listed(device, proa_op_copy.name, dtype);
    return false;
}

static bool has_whole_blocks(const proa_node *node, const proa_type *image) {
    const proa_dim *channels = image->rank == 4 ? image->dims[1] : NULL;
    if (!channels || !proa_dim_is_constant(channels) || channels->number % PROA_CHANNEL_BLOCK)
        return false;
    bool is_layer_input = node->op->fusion == PROA_FUSE_ANCHOR && image == &node->operands[0]->type;
    return !node->chain || is_layer_input || channels == node->results[0]->type.dims[1];
}

static bool can_lay_out(const proa_device *device, const proa_node *node, proa_layout layout) {
    for (int i = 0; layout != PROA_LAYOUT_ROWS && i <= node->operand_count; i++) {
        const proa_type *type = &proa_node_value(node, i)->type;
        if (!proa_is_image(node, i)) continue;
        if (!proa_can_copy(device, type->dtype) ||
            (layout == PROA_LAYOUT_CHANNELS_LAST && type->rank < 3) ||
            (layout == PROA_LAYOUT_NCHW8C && !has_whole_blocks(node, type)))
            return false;
    }
    return true;
}

static proa_layout present_layout(const proa_node *node) {
    for (int i = 0; i < node->operand_count; i++)
        if (!node->operands[i]->is_constant && proa_is_image(node, i))
            return node->operands[i]->type.layout;
    return PROA_LAYOUT_ANY;
}

/* Among kernels of one priority, the best is the one that needs no change of layout. */
static int64_t merit(const proa_kernel *kernel, proa_layout present) {
    int fit = kernel->layout == present ? 2 : kernel->layout == PROA_LAYOUT_ANY;
    return 3 * (int64_t)kernel->priority + fit;
}

const proa_kernel *proa_kernel_for_layout(const proa_device *device, const proa_node *node) {
    proa_dtype dtype = proa_kernel_dtype(device, node);
    proa_layout present = present_layout(node);
    const proa_kernel *best = NULL;
    for (const proa_kernel *const *row = device->traits.kernels; *row; row++) {
        const proa_kernel *kernel = *row;
        if (has_key(kernel, node->op, dtype) &&
            (!best || merit(kernel, present) > merit(best, present)) &&
            can_lay_out(device, node, kernel->layout) &&
            (!kernel->accepts || kernel->accepts(node)))
            best = kernel;
    }
    return best;
}

static bool has_static_shapes(const proa_node *node) {
    for (int i = 0; i < node->operand_count + node->result_count; i++)
        if (proa_static_count(&proa_node_value(node, i)->type) < 0) return false;
    return true;
}

const char *proa_refusal(const proa_device *device, const proa_node *node) {
    if (device->traits.needs_static_shapes && !has_static_shapes(node))
        return "the device needs static shapes";
    if (node->op->is_collective)
        return proa_has_collective(device, node) ? NULL : "the device has no collectives for it";
    if (!lists_node(device, node)) return "not in the device's op list for this dtype";
    if (node->op == &proa_op_reshape) return NULL;
    if (node->op->layout_rule == PROA_RULE_VIEW)
        return can_lay_out(device, node, PROA_LAYOUT_ANY) ? NULL : "the device takes no strides";
    return proa_kernel_for_layout(device, node) ? NULL : "the device has no kernel for it";
}

/* ---- Alignment ---- */

enum { WIDEST_ACCESS = 16 };

static int even_part(uint64_t number) {
    return 1 << __builtin_ctzll(number | WIDEST_ACCESS);
}

/* Terms are shared, so following all of them to any depth could take exponential time. */
static int factor_within(const proa_dim *dim, int depth) {
    bool is_product = dim->kind == PROA_DIM_PRODUCT;
    if (!depth || (!is_product && dim->kind != PROA_DIM_SUM)) return 1;
    uint64_t bits = is_product ? 1 : (uint64_t)dim->number;
    for (const proa_term *term = dim->terms; term < dim->terms + dim->term_count; term++) {
        uint64_t factor = (uint64_t)factor_within(term->dim, depth - 1);
        bits = is_product ? bits * factor : bits | factor * (uint64_t)term->weight;
    }
    return even_part(bits);
}

int proa_known_factor(const proa_dim *dim) {
    return factor_within(dim, 4);
}

int proa_known_alignment(const proa_value *value) {
    uint64_t bits = 0;
    for (; value->storage.base; value = value->storage.base)
        bits |=
            (uint64_t)proa_known_factor(value->storage.offset) * proa_dtype_size(value->type.dtype);
    bool is_ours = value->is_constant || (value->producer && !value->producer->region_count);
    return even_part(is_ours ? bits : bits | proa_dtype_size(proa_part_dtype(value->type.dtype)));
}

/* ---- Copies by the driver ---- */

static void run_driver_copy(const proa_launch *launch) {
    const proa_device *from = launch->node->operands[0]->type.place;
    const proa_device *to = launch->node->results[0]->type.place;
    const proa_device *device = launch->state;
    proa_direction direction = from == to     ? PROA_WITHIN_DEVICE
                               : to == device ? PROA_TO_DEVICE
                                              : PROA_TO_HOST;
    const proa_array *result = launch->results;
    size_t bytes = (size_t)proa_array_count(result) * proa_dtype_size(result->dtype);
    proa_error error;
    if (PROA_ASK(device, &error, copy, launch->stream, direction, result->data,
                 launch->operands->data, bytes))
        proa_launch_raise(launch, &error);
}

static bool prepare_driver_copy(proa_preparation *preparation) {
    preparation->state = preparation->store->device;
    return true;
}

const proa_kernel proa_driver_copy = {
    .name = "driver", .prepare = prepare_driver_copy, .run = run_driver_copy};

static bool is_plain_copy(proa_graph *graph, const proa_node *node) {
    proa_layout layout = node->results[0]->type.layout;
    return node->op == &proa_op_copy && proa_is_packed(graph, node->operands[0], layout) &&
           proa_is_packed(graph, node->results[0], layout);
}

const proa_kernel *proa_select_kernel(proa_graph *graph, const proa_node *node, bool is_on_host) {
    static const proa_kernel reference = {.name = "reference", .run = proa_run_reference};
    if (node->op == &proa_op_transfer || (!is_on_host && is_plain_copy(graph, node)))
        return &proa_driver_copy;
    if (node->op->is_collective) return &proa_collective_kernel;
    if (node->kernel) return node->kernel;
    const proa_type *result = &node->results[0]->type;
    proa_dtype dtype = proa_kernel_dtype(result->place, node);
    const proa_kernel *best = NULL;
    for (const proa_kernel *const *row = result->place->traits.kernels; *row; row++) {
        const proa_kernel *kernel = *row;
        if (has_key(kernel, node->op, dtype) && (!best || kernel->priority > best->priority) &&
            (kernel->layout == PROA_LAYOUT_ANY ||
             (is_on_host && kernel->layout == result->layout)) &&
            (!kernel->accepts || kernel->accepts(node)))
            best = kernel;
    }
    return best || !is_on_host ? best : &reference;
}
