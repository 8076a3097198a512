/* A context's streams and events, used as the plan says. A device that is not asynchronous has
 * none. The CPU's exchange lane is the courier, whose tickets are its events. */
#ifndef PROA_EXEC_STREAMS_H
#define PROA_EXEC_STREAMS_H

#include "exec/context.h"

/* Close them even if opening fails. */
proa_code proa_open_streams(proa_context *context, proa_error *error);
void proa_close_streams(proa_context *context);

/* Ends a run early. Queued work may still write memory and the run's error, so it is waited for.
 * The error is then a kernel's, if one has failed, and else `cause`. */
proa_code proa_abandon_run(proa_context *context, const proa_error *cause);

static inline proa_code proa_check_kernels(proa_context *context) {
    return context->run.has_failed ? proa_abandon_run(context, context->run.error) : PROA_OK;
}

/* These abandon the run if they fail, or if they find that a kernel has. */
proa_code proa_await_events(proa_context *context, const proa_step *step);
proa_code proa_record_event(proa_context *context, const proa_step *step);
proa_code proa_join_lanes(proa_context *context, unsigned lanes); /* a bit for each */

#endif
