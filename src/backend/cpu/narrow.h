/* Products in int16 for precision="fast", which needs no calibration, and in int16 or bytes for
 * quantised models, which need no scales.
 *
 * Rounding is fair only if the terms of a sum are of like size. So at load each row and column of b
 * is scaled to one size. In a run, each row of a takes on the sizes of b's rows, and is then scaled
 * to a length at which no sum can overflow. That leaves about 12 bits for an element, and a row's
 * bits depend on that row alone. */
#ifndef PROA_BACKEND_CPU_NARROW_H
#define PROA_BACKEND_CPU_NARROW_H

#include "backend/cpu/slabs.h"

/* These two fill in a slab that has only its rows, and return false if memory runs out. Exact
 * weights are not stretched. `factors` is room for three rows of b. */
bool proa_pair_slab(proa_store *store, const proa_packed *b, const proa_sizes *s, bool stretches,
                    proa_slab *to, float *factors);
bool proa_quad_slab(proa_store *store, const proa_packed *b, proa_slab *to);

bool proa_fits_bytes(const proa_packed *b);

#endif
