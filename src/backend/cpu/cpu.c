#include "backend/cpu/cpu.h"

#include "backend/cpu/isa.h"
#include "backend/cpu/kernels.h"
#include "base/system.h"

#include <pthread.h>
#include <string.h>
#include <strings.h>

#define ROW(name) &proa_cpu_##name,
static const proa_kernel *const kernels[] = {PROA_CPU_KERNELS(ROW) NULL};

typedef struct chip {
    proa_isa isa, fast_isa; /* fitted to this machine */
    proa_traits traits;
} chip;

/* What each name in PROA_ISA allows. The baseline is already NEON on Arm. */
enum level { BASELINE, AVX2, AVX512 };
static const struct {
    const char *name;
    enum level level;
} caps[] = {{"baseline", BASELINE}, {"neon", BASELINE}, {"avx2", AVX2}, {"avx512", AVX512}};

/* The sets that this machine has, each of which needs all that the one before it does. */
static chip chips[AVX512 + 1];
static int chip_count;

static proa_isa *add_chip(const proa_isa *isa, const char *name) {
    chip *c = &chips[chip_count++];
    c->isa = *isa;
    c->traits = (proa_traits){sizeof(proa_traits), name, sizeof(proa_kernel), kernels,
                              .takes_fused_nodes = true};
    c->isa.cache_bytes = proa_cache_bytes();
    return &c->isa;
}

static inline void use_dot_products(proa_isa *isa) {
    isa->gemm_pairs = isa->dot_pairs;
    isa->gemm_quads = isa->dot_quads;
    isa->guard_quads = NULL;
}

#if defined(__x86_64__)
#include <cpuid.h>

#define HAS __builtin_cpu_supports /* which also asks whether the system saves the registers */

/* Clang's HAS does not know these two. */
static bool has_f16c(void) {
    unsigned a, b, c, d;
    return __get_cpuid(1, &a, &b, &c, &d) && c & bit_F16C;
}

/* From Zen 3 on, two additions can start beside two multiplications. */
static bool has_adders(void) {
    unsigned a, b, c, d;
    return __builtin_cpu_is("amd") && __get_cpuid(1, &a, &b, &c, &d) &&
           (a >> 8 & 0xF) + (a >> 20 & 0xFF) >= 0x19;
}

static bool has_avx_vnni(void) {
    unsigned a, b, c, d;
    return __get_cpuid_count(7, 1, &a, &b, &c, &d) && a & bit_AVXVNNI;
}

static void find_chips(void) {
    __builtin_cpu_init(); /* in case another library's constructor is the caller */
    add_chip(&proa_isa_baseline, "baseline");
    if (!HAS("avx2") || !HAS("fma") || !has_f16c()) return;
    proa_isa *avx2 = add_chip(&proa_isa_avx2, "avx2");
    if (!has_adders()) avx2->gemm_crossed = NULL;
    if (has_avx_vnni()) use_dot_products(avx2);
    if (!HAS("avx512f") || !HAS("avx512bw") || !HAS("avx512dq") || !HAS("avx512vl")) return;
    proa_isa *avx512 = add_chip(&proa_isa_avx512, "avx512");
    if (has_adders())
        avx512->dot_pairs = avx512->crossed_dot_pairs;
    else
        avx512->gemm_crossed = NULL;
    if (HAS("avx512vnni")) use_dot_products(avx512);
}
#elif defined(__aarch64__)
#include <sys/auxv.h>

static void find_chips(void) {
    proa_isa *neon = add_chip(&proa_isa_baseline, "neon");
    if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) use_dot_products(neon);
}
#else
static void find_chips(void) {
    add_chip(&proa_isa_baseline, "baseline");
}
#endif

static void start_chips(void) {
    find_chips();
    for (chip *c = chips; c < chips + chip_count; c++) {
        c->fast_isa = c->isa;
        c->fast_isa.primitives[PROA_GELU] = c->isa.rough_gelu;
    }
}

static chip *best_up_to(enum level cap) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_chips);
    return &chips[proa_min(cap, chip_count - 1)];
}

static proa_code open_cpu(const proa_open_request *request, void **out_device,
                          const proa_traits **out_traits, proa_error *error) {
    const char *name = proa_environment("PROA_ISA");
    for (int i = PROA_COUNT(caps) - 1; i >= 0; i--) {
        if (name && strcasecmp(name, caps[i].name) != 0) continue;
        chip *best = best_up_to(caps[i].level);
        *out_device = request->is_fast ? &best->fast_isa : &best->isa;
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
