/* The process's job, as the executor and plug-ins reach it. <proa/job.h> has the rest. */
#ifndef PROA_DEVICE_JOB_H
#define PROA_DEVICE_JOB_H

#include "device/device.h"

/* A run with collectives lies between these two; if the first fails, the second is not called.
 * `code` is the run's, and the job's own is returned. */
proa_code proa_job_begin_run(proa_error *error);
proa_code proa_job_end_run(proa_code code, proa_error *error);

/* Whether a device's own table takes a collective. */
bool proa_has_collective(const proa_device *device, const proa_node *node);

/* Runs any collective, on the host or on a device. */
extern const proa_kernel proa_collective_kernel;

/* See proa_host's `exchange`. */
proa_code proa_exchange_unchecked(const proa_exchange *exchange, proa_error *error);

#endif
