/* The chips' own collectives, where a real XPU would call BKCL. They work on the chips' memory, and
 * like the copies they return when they are done. The simulated wire is the host's. */
#include "xpu.h"

#include <stdio.h>

/* BKCL would get an id on rank 0, pass it around with proa->exchange, and make a context from it.
 * Here the chip itself can stand for the group. */
static proa_code join(void *device, proa_job *job, void **out_group, proa_error *error) {
    (void)job, (void)error;
    *out_group = device;
    return PROA_OK;
}

static proa_code exchange(void *chip, void *stream, const proa_exchange *outside,
                          proa_error *error) {
    (void)stream;
    proa_exchange inside = *outside;
    inside.from = xpu_reach(chip, outside->from);
    inside.to = xpu_reach(chip, outside->to);
    if (inside.from && inside.to) return proa->exchange(&inside, error);
    snprintf(error->message, sizeof error->message,
             "an array is not in the memory of this xpu-sim");
    return PROA_BAD_INPUT;
}

const proa_collectives xpu_collectives = {.size = sizeof xpu_collectives,
                                          .name = "xpu-sim",
                                          .dtypes = F16 | BF16 | F32 | F64 | I32 | I64,
                                          .join = join,
                                          .exchange = exchange};
