/* A subgraph as it is kept from load: how its nodes are joined, and its weights. */
#ifndef PROA_ONEDNN_NETWORK_H
#define PROA_ONEDNN_NETWORK_H

#include "library.h"

/* Each layout that some primitive wants is made once, and every program shares it. */
typedef struct constant {
    size_t bytes;
    void *plain; /* freed if only other layouts are read, and made again from one if need be */
    bool plain_is_read;
    struct version *versions;
} constant;

typedef struct value {
    int id;
    const proa_node *node; /* with `index`, where to ask for its shape */
    int index;
    int uses;   /* being an output is one */
    int reader; /* the last op to use it, or -1 if it is an output */
    constant *constant;
} value;

typedef struct op {
    const proa_node *node;
    int operand_count;
    const int *values; /* its operands, and then its result */
} op;

typedef struct network {
    const proa_subgraph *subgraph;
    op *ops;
    value *values; /* in the order of their ids */
    int value_count;
    int *lists;
} network;

network *network_create(const proa_subgraph *subgraph); /* NULL if memory runs out */
void network_free(network *net);

int find_value(const network *net, int id);

/* The elements as `wanted` describes them, where `view` is how the original ones lie. With no
 * descriptor they are the original ones. One thread at a time may ask. */
dnnl_status_t constant_as(constant *c, const format *view, descriptor wanted, void **out_elements);

#endif
