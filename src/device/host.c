/* What proa does for plug-ins, which know the graph only through this table. */
#include "device/job.h"
#include "device/kernels.h"
#include "device/plugins.h"
#include "graph/partition.h"
#include "graph/run.h"
#include "ops/collectives.h"

#include <string.h>

static proa_node_info describe_node(const proa_node *node) {
    return (proa_node_info){.op = node->op->name,
                            .origin = node->origin,
                            .operand_count = node->operand_count,
                            .result_count = node->result_count,
                            .own_operand_count = proa_own_operands(node),
                            .chain_input_count = node->chain ? node->chain->input_count : 0,
                            .chain_length = node->chain ? node->chain->length : 0};
}

static bool evaluate(const proa_dim *dim, const int64_t *dims, int64_t *out) {
    *out = proa_dim_is_constant(dim) ? dim->number : dims ? dims[dim->index] : -1;
    return dims || proa_dim_is_constant(dim);
}

static proa_value_info describe_value(const proa_node *node, int index, const int64_t *dims) {
    const proa_value *value = proa_node_value(node, index);
    proa_value_info info = {value->id, value->type.dtype, value->type.rank,
                            .is_constant = value->is_constant, .data = value->data};
    for (int axis = 0; axis < info.rank; axis++)
        evaluate(value->type.dims[axis], dims, &info.shape[axis]);
    return info;
}

static proa_step_info describe_step(const proa_node *node, int index) {
    const proa_instruction *i = &node->chain->code[index];
    return (proa_step_info){
        proa_public_name(i->primitive), i->x, i->y, i->z, i->from, i->to, i->alpha, i->beta};
}

static int stretch_of(const proa_node *node, int input, int axis) {
    return node->chain->stretch[input][axis];
}

static const proa_attr_field *find_field(const proa_node *node, const char *name) {
    for (const proa_attr_field *field = node->op->attrs; field && field->name; field++)
        if (strcmp(field->name, name) == 0) return field;
    return NULL;
}

static int read_integers(const proa_node *node, const char *name, const int64_t *dims,
                         int64_t out[PROA_MAX_RANK]) {
    const proa_attr_field *field = find_field(node, name);
    if (!field || field->type == PROA_ATTR_FLOAT) return -1;
    int count;
    const void *items = proa_attr_items(node, field, &count);
    for (int i = 0; i < count; i++)
        if (field->type == PROA_ATTR_INT)
            out[i] = ((const int64_t *)items)[i];
        else if (!evaluate(((proa_dim *const *)items)[i], dims, &out[i]))
            return -1;
    return count;
}

static int read_reals(const proa_node *node, const char *name, double out[PROA_MAX_RANK]) {
    const proa_attr_field *field = find_field(node, name);
    if (!field || field->type != PROA_ATTR_FLOAT) return -1;
    int count;
    const void *items = proa_attr_items(node, field, &count);
    memcpy(out, items, (size_t)count * sizeof *out);
    return count;
}

static void *keep(proa_preparation *preparation, size_t bytes) {
    return proa_store_allocate(preparation->store, bytes);
}

static void *pack(proa_preparation *preparation, size_t bytes) {
    return proa_store_stage(preparation->store, bytes);
}

static void fail(const proa_launch *launch, proa_code code, const char *message) {
    proa_error error;
    proa_fail(&error, code, "%s", message);
    const proa_partition *partition = proa_partition_of(launch->node);
    const proa_device *device = launch->node->results[0]->type.place;
    if (!code) code = error.code = PROA_DEVICE_ERROR;
    if (code != PROA_BAD_INPUT && partition)
        proa_accuse("engine", partition->engine->name, code, &error);
    else if (code != PROA_BAD_INPUT && device)
        proa_blame(device, code, &error);
    proa_launch_raise(launch, &error);
}

const proa_host proa_the_host = {.size = sizeof(proa_host),
                                 .abi = PROA_ABI,
                                 .node = describe_node,
                                 .value = describe_value,
                                 .step = describe_step,
                                 .stretch = stretch_of,
                                 .integers = read_integers,
                                 .reals = read_reals,
                                 .keep = keep,
                                 .pack = pack,
                                 .fail = fail,
                                 .reference = proa_run_reference,
                                 .parallel_for = proa_parallel_for,
                                 .workspace = proa_run_workspace,
                                 .exchange = proa_exchange_unchecked,
                                 .combine = proa_combine};
