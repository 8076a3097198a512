/* xpu-sim simulates an accelerator with the contract of Kunlun's XPU: memory that the host cannot
 * touch, synchronous copies, borrowed types, and a list of ops for each generation of chip. It uses
 * no vendor's SDK, and computes on the CPU.
 *
 * It is also the template for a real device; docs/plugins.md is the guide. Read it in this order:
 *
 *     driver.c     the entry point, and how memory is allocated and copied
 *     chips.c      what each generation can do, as data
 *     borrowed.c   kernels that are proa's own reference kernels
 *     matmul.c     a kernel of its own
 *     conv.c       one that prepares, packs its weights, and has two layouts
 *     fft.c        one that maps proa's complex types to the device's
 *     collectives.c  what chips in several processes do together */
#ifndef XPU_H
#define XPU_H

#include <proa/plugin.h>

#define F16 PROA_DTYPE(PROA_F16)
#define BF16 PROA_DTYPE(PROA_BF16)
#define F32 PROA_DTYPE(PROA_F32)
#define F64 PROA_DTYPE(PROA_F64)
#define BOOL PROA_DTYPE(PROA_BOOL)
#define I8 PROA_DTYPE(PROA_I8)
#define U8 PROA_DTYPE(PROA_U8)
#define I32 PROA_DTYPE(PROA_I32)
#define I64 PROA_DTYPE(PROA_I64)
#define C64 PROA_DTYPE(PROA_C64)
#define C128 PROA_DTYPE(PROA_C128)

enum { XPU_CHIP_COUNT = 2, XPU_BLOCK = 8 /* channels, in NCHW8c */ };

/* ---- driver.c ---- */

extern const proa_host *proa;

/* A kernel starts with this, where a real one would hand its arguments to the chip. `inside` is the
 * launch with addresses that can be followed. It takes xpu_entry_size bytes of the scratch memory.
 * Returns false, having failed the run, if an array is not on this chip. */
bool xpu_enter(const proa_launch *launch, proa_launch *inside);
size_t xpu_entry_size(const proa_launch *launch);

/* An address on this chip as one that can be followed; NULL for any other. */
void *xpu_reach(const void *device, const void *address);

/* ---- chips.c ---- */

extern const proa_traits xpu_chips[XPU_CHIP_COUNT];

/* ---- collectives.c ---- */

extern const proa_collectives xpu_collectives;

/* ---- borrowed.c ---- */

void xpu_run_reference(const proa_launch *launch);
void xpu_run_reference_by_block(const proa_launch *launch);

/* ---- Kernels of its own ---- */

extern const proa_kernel xpu_matmul, xpu_fft;
extern const proa_kernel xpu_conv, xpu_conv_transpose;
extern const proa_kernel xpu_blocked_conv, xpu_blocked_conv_transpose;

/* An attribute that is one integer. `dims` are a launch's, or NULL if it never changes. */
static inline int64_t xpu_attribute(const proa_node *node, const char *name, const int64_t *dims) {
    int64_t items[PROA_MAX_RANK] = {0};
    proa->integers(node, name, dims, items);
    return items[0];
}

static inline int64_t xpu_count(const proa_array *array) {
    int64_t count = 1;
    for (int axis = 0; axis < array->rank; axis++) count *= array->shape[axis];
    return count;
}

/* The chip's one vector instruction. */
static inline void xpu_multiply_add(float *restrict sums, float factor, const float *restrict row,
                                    int64_t count) {
    for (int64_t i = 0; i < count; i++) sums[i] += factor * row[i];
}

#endif
