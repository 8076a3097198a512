/* Collectives for a job of two ranks, in which the other always holds what this one does. */
#include "support/mirror_plugin.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const proa_host *proa;
PROA_API mirror_gate mirror_plugin_gate;

static proa_code join(void *device, proa_job *job, void **out_group, proa_error *error) {
    (void)device, (void)error;
    job->size = job->local_size = 2;
    *out_group = NULL;
    return PROA_OK;
}

static void pass_gate(mirror_gate *gate) {
    enum { MOST_NAPS = 20000, NAP_US = 1000 };
    for (int naps = 0; gate->is_shut && naps < MOST_NAPS; naps++) usleep(NAP_US);
    gate->was_forced |= gate->is_shut;
    gate->reductions++;
}

/* It combines float32 alone. */
static proa_code exchange(void *group, void *stream, const proa_exchange *x, proa_error *error) {
    (void)group, (void)stream, (void)error;
    bool combines = x->dtype != PROA_U8;
    if (combines) pass_gate(&mirror_plugin_gate);
    size_t bytes = x->count * (combines ? sizeof(float) : 1);
    char *both = malloc(2 * bytes);
    if (!both) return PROA_NO_MEMORY;
    memcpy(both, x->from, bytes);
    memcpy(both + bytes, x->from, bytes);
    proa_exchange parts = *x;
    parts.from = both;
    if (combines)
        proa->combine(&parts, 2);
    else
        memcpy(x->to, both, x->collective == PROA_ALL_GATHER ? 2 * bytes : bytes);
    free(both);
    return PROA_OK;
}

const proa_plugin *proa_plugin_entry(const proa_host *host) {
    static const proa_collectives table = {sizeof table, "mirror", .join = join,
                                           .exchange = exchange};
    static const proa_plugin plugin = {sizeof plugin, PROA_ABI, .collectives = &table};
    proa = host;
    return &plugin;
}
