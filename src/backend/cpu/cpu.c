#include "backend/cpu/cpu.h"

#include "backend/cpu/isa.h"
#include "backend/cpu/kernels.h"
#include "base/system.h"

#include <strings.h>

#define ROW(name) &proa_cpu_##name,
const proa_kernel *const proa_cpu_kernels[] = {PROA_CPU_KERNELS(ROW) NULL};

#define CPU(isa)                                                                                   \
    {                                                                                              \
        "cpu (" #isa ")", proa_memory_allocate, proa_memory_release, proa_cpu_kernels,             \
            &proa_isa_##isa                                                                        \
    }

/* What each name in PROA_ISA allows. The baseline is already NEON on Arm. */
enum level { BASELINE, AVX2, AVX512 };
static const struct {
    const char *name;
    enum level level;
} caps[] = {{"baseline", BASELINE}, {"neon", BASELINE}, {"avx2", AVX2}, {"avx512", AVX512}};

static const proa_device *best_up_to(enum level cap) {
    static const proa_device baseline = CPU(baseline);
#ifdef __x86_64__
    static const proa_device avx2 = CPU(avx2), avx512 = CPU(avx512);
    if (cap >= AVX512 && __builtin_cpu_supports("avx512f")) return &avx512;
    if (cap >= AVX2 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return &avx2;
#endif
    (void)cap;
    return &baseline;
}

proa_code proa_cpu_open(const proa_device **out_device, proa_error *error) {
    const char *name = proa_environment("PROA_ISA");
    for (int i = PROA_COUNT(caps) - 1; i >= 0; i--) {
        if (name && strcasecmp(name, caps[i].name) != 0) continue;
        *out_device = best_up_to(caps[i].level);
        return PROA_OK;
    }
    return proa_fail(error, PROA_BAD_ARGUMENT,
                     "PROA_ISA must be baseline, avx2, avx512 or neon, not '%s'", name);
}
