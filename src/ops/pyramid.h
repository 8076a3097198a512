/* The operands of a `pyramid`. */
#ifndef PROA_OPS_PYRAMID_H
#define PROA_OPS_PYRAMID_H

#include "ops/ops.h"

enum { PROA_FIRST_LEVEL = 3, PROA_MOST_LEVELS = 4 };

/* How many times each pixel of an operand is repeated along a side. */
int64_t proa_level_stretch(const proa_node *node, int index);

/* Steps through the operands that are images, from 0. */
static inline int proa_next_level(int index) {
    return index ? index + 1 : PROA_FIRST_LEVEL;
}

#endif
