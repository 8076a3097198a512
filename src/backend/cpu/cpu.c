#include "backend/cpu/cpu.h"
#include "base/system.h"
proa_code proa_cpu_open(const proa_device **out_device, proa_error *error) {
    static const proa_kernel *const none[] = {NULL};
    static const proa_device cpu = {"cpu", proa_memory_allocate, proa_memory_release, none, NULL};
    (void)error;
    *out_device = &cpu;
    return PROA_OK;
}
