/* How a run would fare on more cores than this machine has. */
#ifndef PROA_FORECAST_H
#define PROA_FORECAST_H

#include <proa/proa.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct proa_forecast {
    int64_t barriers;     /* times that the threads would start together and wait for the last */
    int64_t serial_ns;    /* the work outside those, which one thread does alone */
    int64_t predicted_ns; /* the whole run */
} proa_forecast;

/* proa_run, with its work cut up as for `cores` threads, up to 64, but all done by the caller. Each
 * task is timed and dealt to whichever core would be free first, and a barrier is taken to cost 1
 * microsecond and 0.1 more for each core. The cores are taken to share no cache or bandwidth. If
 * profiling is on, the layers have their predicted times. It means nothing for the work of another
 * device or of an engine. */
PROA_API PROA_NODISCARD proa_code proa_forecast_run(proa_context *context, int cores,
                                                    const proa_tensor *inputs, size_t input_count,
                                                    proa_forecast *out_forecast, proa_error *error);

#ifdef __cplusplus
}
#endif
#endif
