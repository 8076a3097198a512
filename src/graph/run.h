/* What the kernels of one run share. */
#ifndef PROA_GRAPH_RUN_H
#define PROA_GRAPH_RUN_H

#include "graph/op.h"

#include <stdatomic.h>

struct proa_run_state {
    proa_error *error;
    atomic_bool has_failed;
    proa_budget budget; /* all of a context's working memory is taken from it */
    int64_t *symbols;
    bool symbols_changed;
    struct proa_run_block *blocks; /* the newest first */
    void *workspace;
    size_t workspace_size;
};

static inline void proa_set_symbol(proa_run_state *run, const proa_dim *symbol, int64_t number) {
    run->symbols_changed |= run->symbols[symbol->number] != number;
    run->symbols[symbol->number] = number;
}

/* Whether any result has an element. */
static inline bool proa_has_work(const proa_launch *launch) {
    for (int i = 0; i < launch->result_count; i++)
        if (proa_array_count(&launch->results[i])) return true;
    return false;
}

/* Memory that lasts until the run ends, for arrays of tensors. Running out fails the run. */
void *proa_run_allocate(const proa_launch *launch, size_t bytes);

/* Memory that lasts until the next call. NULL if it runs out. */
void *proa_run_workspace(const proa_launch *launch, size_t bytes);

/* Forgets what was allocated. The memory stays for the next run if `keep`. */
void proa_run_reset(proa_run_state *run, bool keep);

#endif
