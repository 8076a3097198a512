/* A compiled graph: a kernel for each node, and a buffer for each value. Nothing in it depends on
 * the inputs' shapes, and nothing changes once it is made. */
#ifndef PROA_EXEC_PLAN_H
#define PROA_EXEC_PLAN_H

#include "device/device.h"

typedef struct proa_step {
    const proa_node *node;
    const proa_kernel *kernel;
    const void *state;
    const char *label;
} proa_step;

/* The memory of one value that has its own, and of the values that lie inside it. */
typedef struct proa_buffer {
    const proa_value *owner;
    proa_dim *bytes;
    int first_step, last_step;
    /* A temporary starts where the highest of these ends. All are live at the same time as it. */
    int *beneath, beneath_count;
} proa_buffer;

typedef struct proa_location {
    int buffer;       /* or -1 for a value that no run touches */
    proa_dim *offset; /* in elements */
} proa_location;

typedef struct proa_plan {
    proa_graph *graph;
    proa_store store;
    proa_step *steps;
    int step_count, most_arrays; /* in any one launch */

    /* The inputs come first, then the outputs, and then constants and temporaries. */
    proa_buffer *buffers;
    int buffer_count;
    proa_location *locations; /* by value id */
    int *temporaries;         /* each after those beneath it */
    int temporary_count;
} proa_plan;

/* Takes the graph, which has been through the passes. Free the plan even if this fails. Errors are
 * the graph's. */
proa_code proa_plan_create(proa_plan *plan, proa_graph *graph, const proa_device *device);
void proa_plan_free(proa_plan *plan);

/* Orders the temporaries in the arena. */
void proa_plan_memory(proa_plan *plan);

#endif
