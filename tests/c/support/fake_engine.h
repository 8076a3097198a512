/* An engine that claims nodes at random and runs the reference kernels, in the host's memory or a
 * fake device's. It knows its subgraphs only through the host's table. */
#ifndef PROA_TESTS_FAKE_ENGINE_H
#define PROA_TESTS_FAKE_ENGINE_H

#include "support/fake_device.h"

#include <stdatomic.h>

/* Engines' functions take no context, so there is just the one. */
extern struct fake_engine {
    proa_engine table;
    proa_target target;
    int seed, percent;    /* of the nodes that it claims */
    const char *fails_in; /* "create", "build", "execute" or "fail"; or NULL */
    int grace;            /* the calls of that function that succeed first */
    atomic_int states, executables, builds, executions;
} fake_engine;

/* Expects that the last one has left nothing behind. It starts on the host, with all it claims. */
void reset_fake_engine(int seed, int percent, bool needs_static_shapes);

#endif
