#include "network.h"

#include <stdlib.h>
#include <string.h>

/* ---- Weights ---- */

typedef struct version {
    format view;
    dnnl_memory_t memory;
    struct version *next;
} version;

static dnnl_status_t restore_plain(constant *c) {
    if (c->plain || !c->versions) return dnnl_success;
    void *plain = malloc(c->bytes);
    if (!plain) return dnnl_out_of_memory;
    dnnl_status_t status = reorder_now(c->versions->memory, &c->versions->view, plain, false);
    if (status)
        free(plain);
    else
        c->plain = plain;
    return status;
}

static dnnl_status_t add_version(constant *c, const format *view, descriptor wanted) {
    TRY(restore_plain(c));
    version *v = malloc(sizeof *v);
    if (!v) return dnnl_out_of_memory;
    *v = (version){*view, .next = c->versions};
    // NOLINTNEXTLINE(performance-no-int-to-ptr): oneDNN's own constant
    dnnl_status_t status = dnnl_memory_create(&v->memory, wanted, cpu, DNNL_MEMORY_ALLOCATE);
    if (!status) status = reorder_now(v->memory, view, c->plain, true);
    if (status) {
        dnnl_memory_destroy(v->memory);
        free(v);
        return status;
    }
    c->versions = v;
    if (!c->plain_is_read) {
        free(c->plain);
        c->plain = NULL;
    }
    return dnnl_success;
}

static bool is_version(const version *v, const format *view, descriptor wanted) {
    descriptor has;
    return !memcmp(v->view.strides, view->strides, (size_t)view->rank * sizeof *view->strides) &&
           !dnnl_memory_get_memory_desc(v->memory, &has) && dnnl_memory_desc_equal(has, wanted);
}

dnnl_status_t constant_as(constant *c, const format *view, descriptor wanted, void **out_elements) {
    if (!wanted || describes(wanted, view)) {
        TRY(restore_plain(c));
        c->plain_is_read = true;
        *out_elements = c->plain;
        return dnnl_success;
    }
    const version *v = c->versions;
    while (v && !is_version(v, view, wanted)) v = v->next;
    if (!v) TRY(add_version(c, view, wanted));
    return dnnl_memory_get_data_handle((v ? v : c->versions)->memory, out_elements);
}

static bool take_constant(value *v) {
    proa_value_info info = host->value(v->node, v->index, NULL);
    if (!info.is_constant) return true;
    size_t bytes = sizeof(float);
    for (int axis = 0; axis < info.rank; axis++) bytes *= (size_t)info.shape[axis];
    if (!(v->constant = malloc(sizeof *v->constant))) return false;
    *v->constant = (constant){bytes, malloc(bytes + !bytes)};
    if (v->constant->plain) memcpy(v->constant->plain, info.data, bytes);
    return v->constant->plain;
}

static void free_constant(constant *c) {
    if (!c) return;
    for (version *v = c->versions, *next; v; v = next) {
        next = v->next;
        dnnl_memory_destroy(v->memory);
        free(v);
    }
    free(c->plain);
    free(c);
}

/* ---- Values and ops ---- */

static int by_id(const void *a, const void *b) {
    return ((const value *)a)->id - ((const value *)b)->id;
}

int find_value(const network *net, int id) {
    const value *found =
        bsearch(&(value){id}, net->values, (size_t)net->value_count, sizeof(value), by_id);
    return (int)(found - net->values);
}

static void list_values(network *net) {
    int count = 0;
    for (int n = 0; n < net->subgraph->node_count; n++) {
        const proa_node *node = net->subgraph->nodes[n];
        for (int i = host->node(node).operand_count; i >= 0; i--)
            net->values[count++] = (value){host->value(node, i, NULL).id, node, i};
    }
    qsort(net->values, (size_t)count, sizeof(value), by_id);
    for (int i = 0; i < count; i++)
        if (!i || net->values[i].id != net->values[i - 1].id)
            net->values[net->value_count++] = net->values[i];
}

static void add_use(value *v, int reader) {
    v->uses++;
    v->reader = reader;
}

static void list_ops(network *net) {
    int *list = net->lists;
    for (int n = 0; n < net->subgraph->node_count; n++) {
        const proa_node *node = net->subgraph->nodes[n];
        int count = host->node(node).operand_count;
        net->ops[n] = (op){node, count, list};
        for (int i = 0; i <= count; i++) list[i] = find_value(net, host->value(node, i, NULL).id);
        for (int i = 0; i < count; i++) add_use(&net->values[list[i]], n);
        list += count + 1;
    }
    for (int i = 0; i < net->subgraph->output_count; i++)
        add_use(&net->values[find_value(net, net->subgraph->outputs[i])], -1);
}

network *network_create(const proa_subgraph *subgraph) {
    size_t mentions = 1;
    for (int n = 0; n < subgraph->node_count; n++)
        mentions += (size_t)host->node(subgraph->nodes[n]).operand_count + 1;
    network *net = malloc(sizeof *net);
    if (!net) return NULL;
    *net = (network){subgraph, calloc((size_t)subgraph->node_count + 1, sizeof(op)),
                     calloc(mentions, sizeof(value)), .lists = calloc(mentions, sizeof(int))};
    bool is_whole = net->ops && net->values && net->lists;
    if (is_whole) {
        list_values(net);
        list_ops(net);
    }
    for (int i = 0; is_whole && i < net->value_count; i++)
        is_whole = take_constant(&net->values[i]);
    if (is_whole) return net;
    network_free(net);
    return NULL;
}

void network_free(network *net) {
    for (int i = 0; i < net->value_count; i++) free_constant(net->values[i].constant);
    free(net->ops);
    free(net->values);
    free(net->lists);
    free(net);
}
