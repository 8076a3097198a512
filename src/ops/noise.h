/* Random numbers. The rules of ops/build.h hold here too.
 *
 * Each element is a hash of its place and of a key, so any device can make them in any order. The
 * key moves on whenever it is drawn, in each run and each turn of a loop. Every load of a model
 * goes through the same keys. */
#ifndef PROA_OPS_NOISE_H
#define PROA_OPS_NOISE_H

#include "ops/build.h"

/* These give float32: strictly between 0 and 1, and with a mean of 0 and a variance of 1. */
proa_value *proa_uniform_noise(proa_graph *graph, proa_dim *const *dims, int rank, uint32_t seed);
proa_value *proa_normal_noise(proa_graph *graph, proa_dim *const *dims, int rank, uint32_t seed);

#endif
