#include "group.h"

const proa_host *proa;

static const proa_collectives collectives = {.size = sizeof collectives,
                                             .name = "mpi",
                                             .dtypes = PROA_ANY_DTYPE,
                                             .join = join_job,
                                             .leave = leave_job,
                                             .exchange = exchange};

const proa_plugin *proa_plugin_entry(const proa_host *host) {
    static const proa_plugin plugin = {
        .size = sizeof plugin, .abi = PROA_ABI, .collectives = &collectives};
    if (!proa) proa = host;
    return &plugin;
}
