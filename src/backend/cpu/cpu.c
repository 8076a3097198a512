#include "backend/cpu/cpu.h"

#include "backend/cpu/isa.h"
#include "backend/cpu/kernels.h"
#include "base/system.h"

#include <string.h>
#include <strings.h>

#define ROW(name) &proa_cpu_##name,
static const proa_kernel *const kernels[] = {PROA_CPU_KERNELS(ROW) NULL};

typedef struct chip {
    const proa_isa *isa;
    proa_traits traits;
} chip;

#define CHIP(isa)                                                                                  \
    {                                                                                              \
        &proa_isa_##isa, {                                                                         \
            sizeof(proa_traits), #isa, sizeof(proa_kernel), kernels, .takes_fused_nodes = true     \
        }                                                                                          \
    }

/* What each name in PROA_ISA allows. The baseline is already NEON on Arm. */
enum level { BASELINE, AVX2, AVX512 };
static const struct {
    const char *name;
    enum level level;
} caps[] = {{"baseline", BASELINE}, {"neon", BASELINE}, {"avx2", AVX2}, {"avx512", AVX512}};

static const chip *best_up_to(enum level cap) {
    static const chip baseline = CHIP(baseline);
#ifdef __x86_64__
    static const chip avx2 = CHIP(avx2), avx512 = CHIP(avx512);
    if (cap >= AVX512 && __builtin_cpu_supports("avx512f")) return &avx512;
    if (cap >= AVX2 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return &avx2;
#endif
    (void)cap;
    return &baseline;
}

static proa_code open_cpu(const proa_open_request *request, void **out_device,
                          const proa_traits **out_traits, proa_error *error) {
    (void)request;
    const char *name = proa_environment("PROA_ISA");
    for (int i = PROA_COUNT(caps) - 1; i >= 0; i--) {
        if (name && strcasecmp(name, caps[i].name) != 0) continue;
        const chip *best = best_up_to(caps[i].level);
        *out_device = (void *)best->isa;
        *out_traits = &best->traits;
        return PROA_OK;
    }
    return proa_fail(error, PROA_BAD_ARGUMENT,
                     "PROA_ISA must be baseline, avx2, avx512 or neon, not '%s'", name);
}

static void *allocate(void *device, size_t bytes) {
    (void)device;
    return proa_memory_allocate(bytes);
}

static void release(void *device, void *memory, size_t bytes) {
    (void)device;
    proa_memory_release(memory, bytes);
}

static proa_code copy(void *device, void *stream, proa_direction direction, void *to,
                      const void *from, size_t bytes, proa_error *error) {
    (void)device, (void)stream, (void)direction, (void)error;
    memcpy(to, from, bytes);
    return PROA_OK;
}

const proa_driver proa_cpu_driver = {sizeof(proa_driver), "cpu",
                                     .open = open_cpu,    .allocate = allocate,
                                     .release = release,  .copy = copy};
