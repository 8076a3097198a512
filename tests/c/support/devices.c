#include "support/devices.h"

#include "backend/cpu/cpu.h"
#include "backend/cpu/isa.h"
#include "support/testing.h"

#include <stdlib.h>
#include <string.h>

extern const proa_isa simulated_avx512;

static void *allocate(void *device, size_t bytes) {
    void *memory = proa_cpu_driver.allocate(device, bytes);
    return memory ? memset(memory, 0xFF, bytes) : NULL;
}

static proa_device open_cpu(void) {
    proa_device cpu;
    proa_error error;
    EXPECT(!proa_device_start(&cpu, &proa_cpu_driver, &(proa_open_request){0}, &error), "%s",
           error.message);
    cpu.driver.allocate = allocate;
    return cpu;
}

const proa_device *reference_device(void) {
    static const proa_kernel *const none[] = {NULL};
    static proa_device device;
    if (device.name[0]) return &device;
    device = open_cpu();
    device.traits.kernels = none;
    snprintf(device.name, sizeof device.name, "reference");
    return &device;
}

const proa_device *cpu_devices(void) {
#ifdef BEST_SET_ALONE
    static const char *const caps[] = {"avx512"};
#else
    static const char *const caps[] = {"baseline", "avx2", "avx512"};
#endif
    static proa_device devices[PROA_COUNT(caps) + 2];
    if (devices->name[0]) return devices;
    int count = 0;
#ifdef SIMULATES_AVX512
    static proa_isa simulated;
    simulated = simulated_avx512;
    simulated.gemm_quads = simulated.dot_quads;
    simulated.cache_bytes = 1 << 20;
    devices[count] = open_cpu();
    devices[count].context = &simulated;
    snprintf(devices[count++].name, sizeof devices->name, "cpu (simulated avx512)");
#endif
    EACH_ROW (cap, caps) {
        setenv("PROA_ISA", *cap, true);
        proa_device cpu = open_cpu();
        if (!count || cpu.context != devices[count - 1].context) devices[count++] = cpu;
    }
    unsetenv("PROA_ISA");
#ifdef SIMULATES_AVX512 /* it crosses products unless the machine's own does */
    bool is_crossed_here = proa_crosses_dot_pairs(devices[count - 1].context);
    simulated.gemm_pairs = is_crossed_here ? simulated.dot_pairs : simulated.crossed_dot_pairs;
    if (is_crossed_here) simulated.gemm_crossed = NULL;
#endif
    return devices;
}

const proa_device *best_device(void) {
    const proa_device *device = cpu_devices();
    while (device[1].name[0]) device++;
    return device;
}
