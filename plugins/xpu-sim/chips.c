/* What each generation of chip can do. As on XPU there are two gates: an op runs on a chip only if
 * its list has the op with that dtype, and a kernel takes it. All else runs on the CPU. */
#include "xpu.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* ---- Types ---- */

/* The chips move data in six types. With the three that borrow one of those, that makes nine. */
#define MOVED (F32 | F16 | BF16 | I8 | I32 | I64)

static const proa_borrowed_type borrowed[] = {
    {PROA_F64, .as = PROA_I64}, {PROA_I16, .as = PROA_F16}, {PROA_U8, .as = PROA_I8}};

/* Arithmetic on 16-bit floats reaches a device as a cast, an op on float32, and a cast back. */
#define FLOATS (F32 | F16 | BF16)
#define NUMBERS (FLOATS | I32 | I64)

/* ---- Op lists. A name may have several rows, which add up. ---- */

// clang-format off

/* Paddle's views are the first five. Its coalesce_tensor is a concat, and its nop needs nothing. */
#define MOVES(dtypes)                                                                              \
    {"reshape", dtypes}, {"reinterpret", dtypes}, {"slice", dtypes}, {"transpose", dtypes},        \
    {"broadcast", dtypes}, {"copy", dtypes}, {"concat", dtypes}, {"pad", dtypes},                  \
    {"put_spans", dtypes}, {"gather", dtypes}

#define OPS_OF_EVERY_CHIP                                                                          \
    MOVES(MOVED | C64 | C128),                                                                     \
    {"cast", NUMBERS | I8 | U8 | BOOL},                                                            \
                                                                                                   \
    {"conv", F32}, {"conv_transpose", F32}, {"matmul", F32},                                       \
    {"pool", F32}, {"adaptive_pool", F32}, {"resize", F32}, {"reduce", F32}, {"softmax", F32},     \
    {"fft", F32 | F64 | C64 | C128},                                                               \
                                                                                                   \
    {"add", NUMBERS}, {"subtract", NUMBERS}, {"multiply", NUMBERS}, {"divide", FLOATS},            \
    {"maximum", NUMBERS}, {"minimum", NUMBERS}, {"floor_divide", NUMBERS},                         \
    {"remainder", NUMBERS & ~BF16}, {"power", FLOATS},                                             \
                                                                                                   \
    {"affine", FLOATS}, {"clamp", FLOATS}, {"prelu", FLOATS}, {"sigmoid", FLOATS},                 \
    {"tanh", FLOATS}, {"swish", FLOATS}, {"hardswish", FLOATS}, {"exp", FLOATS}, {"sqrt", FLOATS}

static const proa_listed_op second_generation[] = {OPS_OF_EVERY_CHIP, {0}};

static const proa_listed_op third_generation[] = {
    OPS_OF_EVERY_CHIP,
    MOVES(BOOL),
    {"attention", F32}, {"layer_norm", F32}, {"arg_reduce", F32}, {"reduce", I32 | I64},
    {"gelu", FLOATS}, {"gelu_tanh", FLOATS}, {"erf", FLOATS}, {"log", FLOATS},
    {"abs", NUMBERS}, {"negate", NUMBERS}, {"select", NUMBERS},
    {"equal", NUMBERS}, {"not_equal", NUMBERS}, {"less", NUMBERS}, {"less_equal", NUMBERS},
    {0}};

/* ---- Kernels ---- */

#define REFERENCE(op_name, its_layout, its_name, its_run)                                          \
    &(const proa_kernel){.op = (op_name), .layout = (its_layout), .dtypes = PROA_ANY_DTYPE,        \
                         .name = (its_name), .scratch_size = xpu_entry_size, .run = (its_run)}

#define STRIDED(op_name) REFERENCE(op_name, PROA_LAYOUT_ANY, "borrowed", xpu_run_reference)
#define BLOCKED(op_name, its_run) REFERENCE(op_name, PROA_LAYOUT_NCHW8C, "borrowed 8c", its_run)

#define KERNELS_OF_EVERY_CHIP                                                                      \
    &xpu_conv, &xpu_conv_transpose, &xpu_matmul, &xpu_fft,                                         \
    STRIDED("copy"), STRIDED("concat"), STRIDED("pad"), STRIDED("put_spans"), STRIDED("gather"),   \
    STRIDED("map"), STRIDED("pool"), STRIDED("adaptive_pool"), STRIDED("resize"),                  \
    STRIDED("reduce"), STRIDED("softmax")

static const proa_kernel *const plain_kernels[] = {KERNELS_OF_EVERY_CHIP, NULL};

/* Of an op's kernels with one priority, proa takes the one that needs no change of layout. The
 * blocked convolutions have a higher priority, and so draw the ops after them into NCHW8c. */
static const proa_kernel *const blocked_kernels[] = {
    KERNELS_OF_EVERY_CHIP,
    STRIDED("arg_reduce"), STRIDED("layer_norm"), STRIDED("attention"),
    &xpu_blocked_conv, &xpu_blocked_conv_transpose,
    BLOCKED("map", xpu_run_reference),
    BLOCKED("concat", xpu_run_reference),
    BLOCKED("reduce", xpu_run_reference),
    BLOCKED("pool", xpu_run_reference_by_block),
    BLOCKED("adaptive_pool", xpu_run_reference_by_block),
    BLOCKED("resize", xpu_run_reference_by_block),
    NULL};

// clang-format on

/* ---- The chips ---- */

const proa_traits xpu_chips[XPU_CHIP_COUNT] = {
    {
        .size = sizeof(proa_traits),
        .chip = "simulated generation 2",
        .kernel_size = sizeof(proa_kernel),
        .kernels = plain_kernels,
        .ops = second_generation,
        .borrowed = borrowed,
        .borrowed_count = COUNT(borrowed),
    },
    {
        .size = sizeof(proa_traits),
        .chip = "simulated generation 3",
        .kernel_size = sizeof(proa_kernel),
        .kernels = blocked_kernels,
        .ops = third_generation,
        .borrowed = borrowed,
        .borrowed_count = COUNT(borrowed),
    },
};
