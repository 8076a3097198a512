// Enough of CUDA and HIP for the host's compiler to take a generated kernel. The test driver runs
// one warp at a time, with a fiber for each thread.
#include "module.hpp"

#include <math.h>

alignas(16) static const running_thread *current_thread;

#define threadIdx current_thread->thread
#define blockIdx current_thread->block
#define __syncthreads() current_thread->meet(true)
#define __syncwarp() current_thread->meet(false)
#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads, ...)                                                            \
    const int bound_threads = (threads);                                                           \
    extern "C"
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))

#define __umulhi(a, b) (unsigned)((unsigned long long)(a) * (b) >> 32)
#define __popcll __builtin_popcountll
#define __clzll(x) ((x) ? __builtin_clzll(x) : 64)
#define __float_as_uint(x) __builtin_bit_cast(unsigned, (float)(x))
#define __uint_as_float(x) __builtin_bit_cast(float, (unsigned)(x))
#define __longlong_as_double(x) __builtin_bit_cast(double, (long long)(x))

template <class T> static T rsqrt(T x) {
    return 1 / sqrt(x);
}

// ---- PTX. The driver rewrites each asm statement as a call, named for its instruction. ----

static inline void ptx_cvt_f32_f16(float &x, unsigned short bits) {
    x = __builtin_bit_cast(_Float16, bits);
}

static inline void ptx_cvt_rn_f16_f32(unsigned short &bits, float x) {
    bits = __builtin_bit_cast(unsigned short, (_Float16)x);
}

static inline void ptx_cvt_rna_tf32_f32(unsigned &bits, float x) {
    bits = isnan(x) ? 0x7FFFE000 : (__float_as_uint(x) + 0x1000) & ~0x1FFFu;
}

static inline void ptx_cvt_rn_tf32_f32(unsigned &bits, float x) {
    unsigned all = __float_as_uint(x);
    bits = isnan(x) ? 0x7FFFE000 : (all + 0xFFF + (all >> 13 & 1)) & ~0x1FFFu;
}

#define ptx_(...)

// An address in shared memory is its distance from another static variable.
#define __cvta_generic_to_global(address) (address)
#define __cvta_generic_to_shared(address) ((char *)(address) - (char *)&current_thread)

struct alignas(16) sixteen_bytes {
    unsigned words[4];
};

static inline sixteen_bytes *in_shared(unsigned address) {
    return (sixteen_bytes *)((char *)&current_thread + (int)address);
}

// A copy spoils its destination at once, and is done only when it is waited for.
static struct copies_in_flight {
    enum { MOST = 256 };
    struct {
        sixteen_bytes *to, value;
        unsigned group;
    } ring[MOST];
    unsigned started, done, groups;
} copies[1024];

static inline void ptx_cp_async_(unsigned to, const void *from, int bytes) {
    auto &own = copies[threadIdx.x];
    if (own.started - own.done == own.MOST || (bytes && bytes != 16)) __builtin_trap();
    own.ring[own.started++ % own.MOST] = {
        in_shared(to), bytes ? *(sixteen_bytes *)from : sixteen_bytes{}, own.groups};
    *in_shared(to) = {{~0u, ~0u, ~0u, ~0u}};
}

static inline void ptx_cp_async_commit_group() {
    copies[threadIdx.x].groups++;
}

static inline void ptx_cp_async_wait_group(unsigned left) {
    for (auto &own = copies[threadIdx.x]; own.done != own.started; own.done++) {
        auto &oldest = own.ring[own.done % own.MOST];
        if (own.groups - oldest.group <= left) break;
        *oldest.to = oldest.value;
    }
}

// Eight lanes give the rows of each matrix, and four lanes take the words of each row.
template <class T>
static void ptx_ldmatrix_sync_aligned_m8n8_x4_shared_b16(T &r0, T &r1, T &r2, T &r3, unsigned row) {
    static sixteen_bytes rows[32];
    unsigned lane = threadIdx.x % 32;
    T *results[] = {&r0, &r1, &r2, &r3};
    rows[lane] = *in_shared(row);
    __syncwarp();
    for (int i = 0; i < 4; i++)
        *results[i] = __builtin_bit_cast(T, rows[8 * i + lane / 4].words[lane % 4]);
    __syncwarp();
}

// By the PTX manual's "Matrix Fragments for mma.m16n8k8".
static inline void
ptx_mma_sync_aligned_m16n8k8_row_col_f32_tf32_tf32_f32(float &c0, float &c1, float &c2, float &c3,
                                                       unsigned a0, unsigned a1, unsigned a2,
                                                       unsigned a3, unsigned b0, unsigned b1) {
    static float a[16][8], b[8][8];
    unsigned group = threadIdx.x % 32 / 4, member = threadIdx.x % 4;
    const unsigned as[] = {a0, a1, a2, a3}, bs[] = {b0, b1};
    float *cs[] = {&c0, &c1, &c2, &c3};
    for (int i = 0; i < 4; i++)
        a[group + 8 * (i % 2)][member + 4 * (i / 2)] = __uint_as_float(as[i] & ~0x1FFFu);
    for (int i = 0; i < 2; i++) b[member + 4 * i][group] = __uint_as_float(bs[i] & ~0x1FFFu);
    __syncwarp();
    for (int i = 0; i < 4; i++)
        for (int k = 0; k < 8; k++) *cs[i] += a[group + 8 * (i / 2)][k] * b[k][2 * member + i % 2];
    __syncwarp();
}

// ---- The entry point ----

template <class T> constexpr bool is_pointer = false;
template <class T> constexpr bool is_pointer<T *> = true;

template <int... i> struct places {};

template <auto entry, class... A, int... i>
static compiled_kernel describe(void (*)(A...), places<i...>, int threads) {
    return {[](void **arguments) {
                copies[threadIdx.x].done = copies[threadIdx.x].started;
                entry(*(A *)arguments[i]...);
            },
            &current_thread,
            threads,
            sizeof...(A),
            {{sizeof(A), is_pointer<A>}...}};
}

template <auto entry, class... A> static compiled_kernel describe(void (*)(A...), int threads) {
    return describe<entry>(entry, places<__integer_pack((int)sizeof...(A))...>{}, threads);
}

#define EXPORT(entry) compiled_kernel exported_##entry = describe<entry>(entry, bound_threads);
