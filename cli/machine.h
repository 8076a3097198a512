/* The most that this machine can do, as measured now. */
#ifndef PROA_CLI_MACHINE_H
#define PROA_CLI_MACHINE_H

#include "status.h"

enum { SIZE_CLASSES = 13 };

typedef struct machine {
    int threads;
    double gflop_per_s;            /* of a matrix product that fits in cache */
    double gb_per_s[SIZE_CLASSES]; /* of copies, for each size that has been asked about */
} machine;

status measure_machine(const proa_options *options, machine *out);

/* The time that a layer's arithmetic needs, or the time to copy as many bytes if that is more. */
double least_ns(machine *m, const proa_layer *layer, bool *out_is_compute);

#endif
