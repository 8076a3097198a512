/* The convolution of a feature pyramid's levels, which only a pass makes. */
#ifndef PROA_OPS_PYRAMID_H
#define PROA_OPS_PYRAMID_H

#include "graph/op.h"

/* (x, filter, bias, levels...): the 3x3 convolution, padded by 1, of the concat of x and the
 * levels. Each level is first upsampled to the size of x, by a power of two that is no less than
 * the one before. If a band has no padding above it, each image starts one of its own rows sooner.
 */
extern const proa_op proa_op_pyramid;

enum { PROA_FIRST_LEVEL = 3, PROA_MOST_LEVELS = 4 };

/* How many times each pixel of an operand is repeated along a side. */
int64_t proa_level_stretch(const proa_node *node, int index);

/* Steps through the operands that are images, from 0. */
static inline int proa_next_level(int index) {
    return index ? index + 1 : PROA_FIRST_LEVEL;
}

#endif
