/* Builds a net, compiles it, runs it, and compares it with another run. */
#ifndef PROA_TESTS_TRIAL_H
#define PROA_TESTS_TRIAL_H

#include "exec/context.h"
#include "support/devices.h"
#include "support/net.h"

/* Passes change a graph, so each trial builds its own from a recipe. */
typedef struct recipe {
    void (*build)(net *n, const void *row, int variant);
    const void *row;
    int variant; /* also the seed */
    bool is_dynamic, has_reals;
    const char *skips_on_target; /* passes */
} recipe;

typedef struct trial {
    net net;
    proa_plan plan;
    proa_context *context; /* of the last run */
} trial;

const char *all_passes(void); /* as a list to skip */

trial *trial_build(const recipe *r);
trial *trial_compile(const recipe *r, const proa_device *device, const char *skip_passes);
trial *trial_on_target(const recipe *r, const proa_target *target); /* which must outlive it */
void trial_run(trial *t, int threads);
void trial_free(trial *t);

/* A finished run of the reference kernels, on the graph as it was built. */
trial *trial_of_reference(const recipe *r);

/* Elements of float32 may differ by `tolerance` times the largest in their output, or times 1 if
 * that is more. Any others must have the same bits. */
void expect_same_outputs(const trial *got, const trial *wanted, double tolerance);

/* The labels of a graph's nodes, in order and joined by spaces. */
void expect_labels(const proa_graph *graph, const char *wanted);

/* On every CPU device, the kernel must run, the reference must not, and the two must agree. One
 * thread, and three with a small cache, must give the same bits. */
void expect_kernel_agrees(const recipe *r, const proa_kernel *kernel, double tolerance);

#endif
