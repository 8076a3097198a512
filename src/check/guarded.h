#ifndef PROA_CHECK_GUARDED_H
#define PROA_CHECK_GUARDED_H

#include "exec/plan.h"

/* Sees a result, in packed rows on the host. The callee frees its data. */
typedef void proa_result_viewer(void *user, const proa_value *value, proa_tensor tensor);

/* Runs a step's kernel to its end, with each result and the scratch in memory of their own between
 * guards. Fails if it writes anywhere but on those. The results then go where the launch has them.
 */
proa_code proa_launch_guarded(const proa_plan *plan, const proa_step *step, proa_launch launch,
                              proa_result_viewer *view, void *user, proa_error *error);

#endif
