/* The devices that tests run on. Their memory starts full of NaNs, which shows up any read of what
 * was never written. */
#ifndef PROA_TESTS_DEVICES_H
#define PROA_TESTS_DEVICES_H

#include "device/device.h"

/* It has no kernels of its own. */
const proa_device *reference_device(void);

/* The CPU with each instruction set that this machine has, and on x86 with AVX-512 over SIMDe.
 * The last is the best that the machine has, and an empty name ends the list. */
const proa_device *cpu_devices(void);
const proa_device *best_device(void);

#define EACH_DEVICE(device)                                                                        \
    for (const proa_device *device = cpu_devices(); (device)->name[0]; (device)++)

#endif
