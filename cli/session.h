/* A model that is ready to run, with its inputs. */
#ifndef PROA_CLI_SESSION_H
#define PROA_CLI_SESSION_H

#include "base/clock.h"
#include "inputs.h"

typedef struct session {
    proa_model *model;
    proa_context *context;
    proa_tensor *inputs;
    size_t input_count;
    double load_ms;
    double run_ms; /* of the last run */
} session;

/* Loads the model and inputs that `args` names, calls `use`, and frees them. */
status with_session(const arguments *args, missing_inputs missing,
                    status (*use)(session *s, const arguments *args));

status session_run(session *s);

static inline double now_ms(void) {
    return 1e3 * proa_now_seconds();
}

#endif
