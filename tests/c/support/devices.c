#include "support/devices.h"

#include "backend/cpu/cpu.h"
#include "backend/cpu/isa.h"
#include "backend/cpu/kernels.h"
#include "base/system.h"
#include "support/testing.h"

#include <stdlib.h>
#include <string.h>

extern const proa_isa wide_isa;

static void *allocate(size_t bytes) {
    void *memory = proa_memory_allocate(bytes);
    return memory ? memset(memory, 0xFF, bytes) : NULL;
}

const proa_device reference_device = {"reference", allocate, proa_memory_release,
                                      .kernels = (const proa_kernel *const[]){NULL}};

const proa_device *cpu_devices(void) {
    static const char *const caps[] = {"baseline", "avx2", "avx512"};
    static proa_device devices[PROA_COUNT(caps) + 2];
    if (devices->name) return devices;
    proa_device *last = devices;
    *last = (proa_device){"cpu (wide)", allocate, proa_memory_release, proa_cpu_kernels, &wide_isa};
    EACH_ROW (cap, caps) {
        const proa_device *cpu;
        proa_error error;
        setenv("PROA_ISA", *cap, true);
        EXPECT(!proa_cpu_open(&cpu, &error), "%s", error.message);
        if (cpu->context == last->context) continue;
        *++last = *cpu;
        last->allocate = allocate;
    }
    unsetenv("PROA_ISA");
    return devices;
}

const proa_device *best_device(void) {
    const proa_device *device = cpu_devices();
    while (device[1].name) device++;
    return device;
}
