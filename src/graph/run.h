/* What the kernels of one run share. */
#ifndef PROA_GRAPH_RUN_H
#define PROA_GRAPH_RUN_H

#include "graph/op.h"

#include <stdatomic.h>

struct proa_run_state {
    proa_error *error;
    atomic_bool has_failed;
};

#endif
