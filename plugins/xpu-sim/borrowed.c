/* Kernels that are proa's reference kernels, run inside the chip. A device whose memory the host
 * can map may start so, and replace them one at a time. */
#include "xpu.h"

/* A blocked image arrives as [batch, channels / 8, height, width, 8]. To an elementwise op, a
 * concat or a reduction, that is only an array with one axis more, so this serves them in NCHW8c
 * too. */
void xpu_run_reference(const proa_launch *launch) {
    proa_launch inside;
    if (xpu_enter(launch, &inside)) proa->reference(&inside);
}

/* Each block as an image of its own: [batch * channels / 8, 8, height, width]. */
static proa_array blocks_as_images(const proa_array *x) {
    int64_t height = x->shape[2], width = x->shape[3];
    return (proa_array){x->data, x->dtype, .rank = 4,
                        .shape = {x->shape[0] * x->shape[1], XPU_BLOCK, height, width},
                        .strides = {height * width * XPU_BLOCK, 1, width * XPU_BLOCK, XPU_BLOCK}};
}

/* For ops that take one image, and treat its channels alike. */
void xpu_run_reference_by_block(const proa_launch *launch) {
    proa_launch inside;
    if (!xpu_enter(launch, &inside)) return;
    proa_array images[] = {blocks_as_images(inside.operands), blocks_as_images(inside.results)};
    inside.operands = &images[0];
    inside.results = &images[1];
    proa->reference(&inside);
}
