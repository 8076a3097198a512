/* Running a cascade band by band, so that the images inside it never leave the cache. */
#ifndef PROA_EXEC_BANDS_H
#define PROA_EXEC_BANDS_H

#include "exec/context.h"

/* For the cascade that starts at a step, by the dims last bound: the memory that its bands
 * need, or 0 if its steps had better run one after another. */
int64_t proa_measure_bands(const proa_context *context, int first_step);

static inline int proa_steps_at_once(const proa_context *context, int step) {
    return context->bands[step].bytes ? context->plan->steps[step].cascade->length : 1;
}

void proa_run_bands(proa_context *context, int first_step);

#endif
