/* A fake device made asynchronous: each stream is a thread that dawdles at random. Every access to
 * memory, the host's too, is checked for races. One thread at a time may use it. */
#ifndef PROA_TESTS_ASYNC_DEVICE_H
#define PROA_TESTS_ASYNC_DEVICE_H

#include "support/fake_device.h"
#include "support/races.h"

typedef struct async_device {
    fake_device *fake;
    race_finder finder;
    rng rng;
    bool is_immediate;    /* work is done as it is queued, so a wrong plan does no harm */
    long delay_ns;        /* of each kernel and copy, if it is not to be random */
    int calls_to_failure; /* the call or launch that brings this to 0 fails */
    unsigned agents;      /* a bit for each stream that exists */
    int events;           /* that exist */
} async_device;

/* It takes the fake. Freeing it checks that nothing is left on it. */
async_device *make_async(fake_device *fake, int seed);
void async_free(async_device *device);

/* Queues work on a launch's stream. It is given a copy of the launch. */
typedef void async_work(const proa_launch *launch, void *user);
void async_launch(const proa_launch *launch, async_work *work, void *user);

/* There may be one such trial at a time. */
trial *trial_on_async(const recipe *r, async_device *device);

#endif
