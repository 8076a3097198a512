/* Runs one graph on the CPU and on a device, and compares each value that both of them store. */
#ifndef PROA_CHECK_COMPARE_H
#define PROA_CHECK_COMPARE_H

#include "api/devices.h"

typedef struct proa_comparison {
    /* Builds the graph; it is called twice, and must do the same each time. */
    proa_code (*build)(void *user, proa_graph *graph, proa_error *error);
    void *user;
    const proa_options *options;
    const proa_tensor *inputs; /* they are read after `build` */
    size_t input_count;

    /* The CPU uses no passes and only reference kernels, and each element must be near its own
     * expected value. Otherwise the CPU runs as usual, and the largest element sets the scale. */
    bool is_strict;
    double tolerance; /* for float32; 0 asks for the same bits */

    /* Optional. Sees each step that is the work of what is being checked. */
    void (*see_step)(void *user, const proa_node *node, const proa_kernel *kernel);

    /* Optional: a list that takes the place of the device's own. Nothing is run unless the plan has
     * a use for its first kernel. */
    const proa_kernel *const *kernels;

    int compared_count, step_count; /* out: the second counts those that `see_step` may see */
    proa_error fault;               /* out: the first on the device, if its code is set */
} proa_comparison;

/* Fails only if the CPU cannot build or run the graph. */
proa_code proa_compare(proa_comparison *comparison, proa_error *error);

#endif
