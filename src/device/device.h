/* A device: its memory, and its registry of kernels. The executor reaches even the CPU this way. */
#ifndef PROA_DEVICE_DEVICE_H
#define PROA_DEVICE_DEVICE_H

#include "ops/ops.h"

/* A device's memory for what kernels work out at load, such as packed weights. */
typedef struct proa_store {
    const proa_device *device;
    struct proa_store_block *blocks;
    size_t used; /* of the first block */
} proa_store;

/* Zeroed, and aligned to a cache line. NULL if memory runs out. */
void *proa_store_allocate(proa_store *store, size_t bytes);
void proa_store_free(proa_store *store);

typedef struct proa_preparation {
    const proa_node *node;
    proa_store *store;
    const void *state; /* out: given to each launch */
    unsigned absorbed; /* out: a bit for each constant operand that launches will not read */
} proa_preparation;

typedef struct proa_kernel {
    /* The key. The layout and dtype are the result's; PROA_DTYPE_COUNT is any. */
    const proa_op *op;
    proa_layout layout;
    proa_dtype dtype;
    int priority; /* the highest that accepts a node gets it */
    const char *name;

    /* All but `run` are optional. Only `prepare` allocates; it returns false if it could not. */
    bool (*accepts)(const proa_node *node);
    bool (*prepare)(proa_preparation *preparation);
    size_t (*scratch_size)(const proa_launch *launch); /* the arrays have no data yet */
    void (*run)(const proa_launch *launch);
} proa_kernel;

struct proa_device {
    const char *name; /* as shown to users */
    void *(*allocate)(size_t bytes);
    void (*release)(void *memory, size_t bytes);
    const proa_kernel *const *kernels; /* NULL ends the list */
    const void *context;               /* the back end's own */
};

/* The best kernel of the node's device, or else the op's reference kernel. */
const proa_kernel *proa_select_kernel(const proa_node *node);

#endif
