#ifndef PROA_TESTS_GENERATOR_H
#define PROA_TESTS_GENERATOR_H

#include "support/trial.h"

/* A small random graph with several outputs, dense in what the passes look for: shared values,
 * repeats, constants, views, concats and chains. Odd seeds have dynamic dims. */
recipe random_recipe(int seed);

#endif
