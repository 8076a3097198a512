/* A synchronous device whose addresses the host cannot follow. Its kernels are the reference's,
 * and they check that their arrays are as their keys asked. */
#ifndef PROA_TESTS_FAKE_DEVICE_H
#define PROA_TESTS_FAKE_DEVICE_H

#include "support/trial.h"

enum { MOST_FAKE_ROWS = 160 };

typedef struct fake_device {
    proa_device device; /* its context is this */
    proa_target target;
    proa_kernel kernels[MOST_FAKE_ROWS];
    const proa_kernel *rows[MOST_FAKE_ROWS];
    proa_listed_op ops[MOST_FAKE_ROWS];
    int copies[PROA_WITHIN_DEVICE + 1], launches; /* so far */
    int64_t bytes_held;
} fake_device;

extern const proa_driver fake_driver;

/* A device that takes the ops and primitives in `names`, joined by spaces, in one layout. */
fake_device *fake_with(const char *names, proa_layout layout);

/* A device with a random list of ops, layouts and traits, and a random way of placing. */
fake_device *random_fake(int seed);
void fake_free(fake_device *fake);

void *fake_memory(const void *address); /* what lies behind an address */
void fake_run(const proa_launch *launch);

/* The device must outlive the trial. */
trial *trial_on_fake(const recipe *r, const fake_device *fake);

#endif
