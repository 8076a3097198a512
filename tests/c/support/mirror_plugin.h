/* How a test holds back the reductions of mirror_plugin.c. */
#ifndef PROA_TESTS_MIRROR_PLUGIN_H
#define PROA_TESTS_MIRROR_PLUGIN_H

#include <proa/plugin.h>
#include <stdatomic.h>

typedef struct mirror_gate {
    atomic_bool is_shut;
    atomic_bool was_forced; /* nobody opened it in 20 s */
    atomic_int reductions;
} mirror_gate;

#endif
