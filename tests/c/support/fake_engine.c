#include "support/fake_engine.h"

#include "device/plugins.h"
#include "support/async_device.h"

#include <stdlib.h>
#include <string.h>

struct fake_engine fake_engine;

static const proa_host *const host = &proa_the_host;

typedef struct state {
    const proa_subgraph *subgraph;
    int id_count;
    proa_array *constants; /* by id */
} state;

typedef struct executable {
    uint64_t sizes;
    atomic_bool is_busy;
} executable;

static bool fails(const char *function, proa_error *error) {
    if (!fake_engine.fails_in || strcmp(function, fake_engine.fails_in) != 0 || fake_engine.grace--)
        return false;
    proa_fail(error, PROA_INTERNAL, "no luck in %s", function);
    return true;
}

static bool claims(const proa_node *node) {
    rng r = {(uint64_t)fake_engine.seed << 32 | (uint64_t)node->results[0]->id};
    return random_int(&r, 0, 99) < fake_engine.percent;
}

static proa_array new_array(proa_value_info info) {
    proa_array array = {.dtype = info.dtype, .rank = info.rank};
    int64_t count = 1;
    for (int axis = info.rank; axis--; count *= info.shape[axis]) {
        array.shape[axis] = info.shape[axis];
        array.strides[axis] = count;
    }
    size_t bytes = (size_t)count * proa_dtype_size(info.dtype);
    array.data = memset(malloc(bytes + 1), 0xFF, bytes);
    if (info.data) memcpy(array.data, info.data, bytes);
    return array;
}

#define EACH_VALUE(s, node, index)                                                                 \
    for (const proa_node *const *node = (s)->subgraph->nodes;                                      \
         (node) < (s)->subgraph->nodes + (s)->subgraph->node_count; (node)++)                      \
        for (int index = 0; (index) <= host->node(*(node)).operand_count; (index)++)

static proa_code create(const proa_subgraph *subgraph, void *device, void **out_state,
                        proa_error *error) {
    (void)device;
    if (fails("create", error)) return error->code;
    state *s = *out_state = malloc(sizeof *s);
    *s = (state){subgraph, 1};
    EACH_VALUE (s, node, i)
        s->id_count = (int)proa_max(s->id_count, host->value(*node, i, NULL).id + 1);
    s->constants = calloc((size_t)s->id_count, sizeof *s->constants);
    EACH_VALUE (s, node, i) {
        proa_value_info info = host->value(*node, i, NULL);
        if (info.is_constant && !s->constants[info.id].data)
            s->constants[info.id] = new_array(info);
    }
    fake_engine.states++;
    return PROA_OK;
}

static void destroy(void *self) {
    state *s = self;
    for (int id = 0; id < s->id_count; id++) free(s->constants[id].data);
    free(s->constants);
    free(s);
    fake_engine.states--;
}

static uint64_t hash_sizes(const state *s, const int64_t *dims) {
    uint64_t hash = 0;
    EACH_VALUE (s, node, i) {
        proa_value_info info = host->value(*node, i, dims);
        int64_t start[PROA_MAX_RANK] = {0};
        host->integers(*node, "start", dims, start);
        for (int axis = 0; axis < PROA_MAX_RANK; axis++)
            hash = (hash * 1009 + (uint64_t)info.shape[axis]) * 1009 + (uint64_t)start[axis];
    }
    return hash;
}

static proa_code build(void *self, const proa_launch *launch, void **out_executable,
                       proa_error *error) {
    if (fails("build", error)) return error->code;
    executable *e = *out_executable = calloc(1, sizeof *e);
    e->sizes = hash_sizes(self, launch->dims);
    fake_engine.builds++;
    fake_engine.executables++;
    return PROA_OK;
}

static void release(void *self) {
    if (((executable *)self)->is_busy) abort(); /* it may be on any thread */
    free(self);
    fake_engine.executables--;
}

/* A port is taken for packed rows, whatever its strides say. */
static void move_port(const proa_array *port, void *ours, bool is_input) {
    size_t bytes = (size_t)proa_array_count(port) * proa_dtype_size(port->dtype);
    if (!bytes) return;
    void *theirs = fake_engine.table.driver ? fake_memory(port->data) : port->data;
    memcpy(is_input ? ours : theirs, is_input ? theirs : ours, bytes);
}

static void run_node(const proa_node *node, const proa_launch *outer, const proa_array *values) {
    int count = host->node(node).operand_count;
    proa_array *arrays = calloc((size_t)count + 1, sizeof *arrays);
    for (int i = 0; i <= count; i++) arrays[i] = values[host->value(node, i, NULL).id];
    proa_launch launch = {node,
                          arrays,
                          arrays + count,
                          outer->dims,
                          .threads = 1,
                          .run = outer->run,
                          .operand_count = count,
                          .result_count = 1};
    if (proa_array_count(launch.results)) host->reference(&launch);
    free(arrays);
}

/* The workspace lasts only for the call, so work on a stream cannot have it. */
static void compute(const proa_launch *launch, void *self) {
    const state *s = launch->state;
    const proa_subgraph *subgraph = s->subgraph;
    size_t size = (size_t)s->id_count * sizeof(proa_array);
    proa_array *values = launch->stream ? malloc(size) : host->workspace(launch, size);
    memcpy(values, s->constants, size);
    EACH_VALUE (s, node, i) {
        proa_value_info info = host->value(*node, i, launch->dims);
        if (!values[info.id].data) values[info.id] = new_array(info);
    }
    for (int i = 0; i < subgraph->input_count; i++)
        move_port(&launch->operands[i], values[subgraph->inputs[i]].data, true);
    for (int n = 0; n < subgraph->node_count; n++) run_node(subgraph->nodes[n], launch, values);
    for (int i = 0; i < subgraph->output_count; i++)
        move_port(&launch->results[i], values[subgraph->outputs[i]].data, false);
    for (int id = 0; id < s->id_count; id++)
        if (!s->constants[id].data) free(values[id].data);
    if (launch->stream) free(values);
    if (self) ((executable *)self)->is_busy = false;
    fake_engine.executions++;
}

static proa_code execute(void *self, const proa_launch *launch, proa_error *error) {
    executable *e = self;
    if (fails("execute", error)) return error->code;
    if (fails("fail", error)) (host->fail)(launch, error->code, error->message);
    if (e &&
        (e->sizes != hash_sizes(launch->state, launch->dims) || atomic_exchange(&e->is_busy, true)))
        abort();
    if (launch->stream)
        async_launch(launch, compute, e);
    else
        compute(launch, e);
    return PROA_OK;
}

void reset_fake_engine(int seed, int percent, bool needs_static_shapes) {
    EXPECT(!fake_engine.states && !fake_engine.executables, "%d states and %d executables are left",
           fake_engine.states, fake_engine.executables);
    fake_engine =
        (struct fake_engine){{sizeof(proa_engine), "dice", NULL, needs_static_shapes, claims,
                              create, destroy, build, release, execute},
                             {.engine = &fake_engine.table, .placement = PROA_PLACE_DEVICE},
                             seed,
                             percent};
}
