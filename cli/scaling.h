/* What a model would gain from more cores, and which layers would hold it back. */
#ifndef PROA_CLI_SCALING_H
#define PROA_CLI_SCALING_H

#include "profile.h"
#include "session.h"

#include <proa/forecast.h>

enum { FORECASTS = 3 }; /* for 1, 16 and 64 cores */

typedef struct scaling {
    proa_forecast forecasts[FORECASTS];
    profile layers[FORECASTS];
} scaling;

/* Profiling must be on. The result is to be freed even if this fails. */
status forecast_scaling(session *s, int runs, scaling *out);
void scaling_free(scaling *s);

void scaling_print(const scaling *s);
json_t *scaling_json(const scaling *s);

#endif
