/* How CUDA, HIP and OpenCL C spell what the templates need. */
#include "backend/gpu/writer.h"

static const struct {
    const char *macro;
    const char *cuda, *hip, *opencl; /* without a spelling of its own, HIP has CUDA's */
} spellings[] = {
    {"ENTRY(threads)", "extern \"C\" __global__ __launch_bounds__(threads)", NULL,
     "__kernel __attribute__((reqd_work_group_size(threads, 1, 1)))"},
    {"RESIDENT_ENTRY(threads, groups)",
     "extern \"C\" __global__ __launch_bounds__(threads, groups)", "ENTRY(threads)",
     "ENTRY(threads)"},
    {"FUNCTION", "static __device__ __forceinline__",
     "static __device__ inline __attribute__((always_inline))",
     "static inline __attribute__((always_inline))"},
    {"POINTER(type, name)", "type *RESTRICT name", NULL,
     "__global char *RESTRICT name##_buffer, ulong name##_start"},
    {"FOLLOW(type, name)", "", NULL,
     "__global type *name = (__global type *)(name##_buffer + name##_start);"},
    {"UNALIASED", "__restrict__", NULL, "restrict"},
    {"GLOBAL", "", NULL, "__global"},
    {"LOCAL", "", NULL, "__local"},
    {"SHARED", "__shared__", NULL, "__local"},
    {"ALIGNED(bytes)", "__align__(bytes)", "__attribute__((aligned(bytes)))",
     "__attribute__((aligned(bytes)))"},
    {"LONG", "long long", NULL, "long"},

    {"THREAD", "((int)threadIdx.x)", NULL, "((int)get_local_id(0))"},
    {"GROUP_X", "((int)blockIdx.x)", NULL, "((int)get_group_id(0))"},
    {"GROUP_Y", "((int)blockIdx.y)", NULL, "((int)get_group_id(1))"},
    {"BARRIER", "__syncthreads()", NULL, "barrier(CLK_LOCAL_MEM_FENCE)"},

    {"HIGH_PRODUCT(a, b)", "__umulhi(a, b)", NULL, "mul_hi(a, b)"},
    {"COUNT_ONES(x)", "__popcll(x)", NULL, "popcount(x)"},
    {"LEADING_ZEROS(x)", "__clzll(x)", NULL, "clz(x)"},
    {"BITS_OF(x)", "__float_as_uint(x)", NULL, "as_uint(x)"},
    {"FLOAT_OF(bits)", "__uint_as_float(bits)", NULL, "as_float((uint)(bits))"},
    {"DOUBLE_OF(bits)", "__longlong_as_double(bits)", NULL, "as_double((long)(bits))"},
    {"WIDEN_HALF(x, bits)", "asm(\"cvt.f32.f16 %0, %1;\" : \"=f\"(x) : \"h\"(bits))",
     "x = __builtin_bit_cast(_Float16, bits)", "x = vload_half(0, (const half *)&bits)"},
    {"NARROW_HALF(bits, x)", "asm(\"cvt.rn.f16.f32 %0, %1;\" : \"=h\"(bits) : \"f\"(x))",
     "bits = __builtin_bit_cast(u16, (_Float16)x)", "vstore_half_rte(x, 0, (half *)&bits)"},
    /* Keeps the work that made a float from being moved into a later branch. */
    {"SETTLE(x)", "asm volatile(\"\" : \"+f\"(x))", "asm volatile(\"\" : \"+v\"(x))", "(void)0"},
    {"HAS_PTX", "1", "0", "0"},
};

static const char *const preambles[] = {
    [PROA_GPU_CUDA] = "#define HAS_FLOAT64 1\n"
                      "#define PRAGMA(text) _Pragma(#text)\n",
    [PROA_GPU_HIP] = "#pragma clang fp contract(off)\n"
                     "#define HAS_FLOAT64 1\n"
                     "#define PRAGMA(text) _Pragma(#text)\n",
    /* For a CPU, forced unrolling mostly makes compiling slow. */
    [PROA_GPU_OPENCL] = "#pragma OPENCL FP_CONTRACT OFF\n"
                        "#ifdef cl_khr_fp64\n"
                        "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n"
                        "#define HAS_FLOAT64 1\n"
                        "#endif\n"
                        "#if defined(__x86_64__) || defined(__aarch64__)\n"
                        "#define PRAGMA(text)\n"
                        "#else\n"
                        "#define PRAGMA(text) _Pragma(#text)\n"
                        "#endif\n",
};

void proa_gpu_print_dialect(FILE *out, proa_gpu_dialect dialect) {
    fputs(preambles[dialect], out);
    for (int i = 0; i < PROA_COUNT(spellings); i++) {
        const char *spelling = dialect == PROA_GPU_OPENCL ? spellings[i].opencl
                               : dialect == PROA_GPU_HIP  ? spellings[i].hip
                                                          : NULL;
        fprintf(out, "#define %s %s\n", spellings[i].macro,
                spelling ? spelling : spellings[i].cuda);
    }
}
