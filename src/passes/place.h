/* What the passes that choose a home for each node both ask of it. */
#ifndef PROA_PASSES_PLACE_H
#define PROA_PASSES_PLACE_H

#include "graph/graph.h"

/* Whether it does too little arithmetic to repay being sent anywhere by itself. */
bool proa_is_light(const proa_node *node);

/* Why it must be left to the CPU's own kernels, whoever else could run it; or NULL. */
const char *proa_tie_to_cpu(const struct proa_target *target, const proa_node *node);

#endif
