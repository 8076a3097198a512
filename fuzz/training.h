/* A tiny run of proa_train, on the recognizer in models/ and an image called a.png. */
#ifndef PROA_FUZZ_TRAINING_H
#define PROA_FUZZ_TRAINING_H

#include "fuzz.h"

/* Trains on list.txt into the folder "out", or goes on from its checkpoint, up to `last_step`. */
proa_code fuzz_train(int64_t last_step);

#endif
