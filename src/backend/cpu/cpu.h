#ifndef PROA_BACKEND_CPU_CPU_H
#define PROA_BACKEND_CPU_CPU_H

#include "device/device.h"

/* The CPU, with the best instruction set that both it and PROA_ISA allow. */
proa_code proa_cpu_open(const proa_device **out_device, proa_error *error);

#endif
