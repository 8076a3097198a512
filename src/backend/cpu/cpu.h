#ifndef PROA_BACKEND_CPU_CPU_H
#define PROA_BACKEND_CPU_CPU_H

#include <proa/plugin.h>

/* Opens with the best instruction set that both the CPU and PROA_ISA allow. */
extern const proa_driver proa_cpu_driver;

#endif
