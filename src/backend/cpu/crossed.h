/* Float products by Winograd's inner product, which micro/crossed.h explains. It adds elements of a
 * to those of b, so both are first brought to one size, as in narrow.h. The scales are powers of
 * two, so that scaling rounds nothing. */
#ifndef PROA_BACKEND_CPU_CROSSED_H
#define PROA_BACKEND_CPU_CROSSED_H

#include "backend/cpu/slabs.h"

enum { PROA_LONGEST_CROSSED_ROW = 384 }; /* a panel then stays in the first-level cache */

bool proa_is_worth_crossing(const proa_node *node, int64_t depth, int64_t columns);

/* Turns measured sizes into scales. */
void proa_settle_crossed_sizes(const proa_packed *b, const proa_sizes *sizes);

/* Fills in a slab that has only its rows. Returns false if memory runs out. */
bool proa_cross_slab(proa_store *store, const proa_packed *b, const proa_sizes *sizes,
                     proa_slab *slab);

#endif
