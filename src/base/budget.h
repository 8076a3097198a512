/* The memory and time that a caller allows one load or one run. A zeroed budget has no limits. */
#ifndef PROA_BASE_BUDGET_H
#define PROA_BASE_BUDGET_H

#include "base/error.h"

typedef struct proa_budget {
    size_t max_bytes, bytes;
    size_t wanted_bytes; /* in all, when it last refused some; else 0 */
    double seconds;
    int64_t deadline_ns; /* or 0 */
} proa_budget;

/* Sets the limits, of which 0 is none, and starts the clock. What has been taken stays so. */
void proa_budget_start(proa_budget *budget, size_t max_bytes, double seconds);

/* These two take a NULL budget. */
bool proa_budget_take(proa_budget *budget, size_t bytes);
void proa_budget_give_back(proa_budget *budget, size_t bytes);

bool proa_has_passed(int64_t deadline_ns);

static inline bool proa_is_late(const proa_budget *budget) {
    return budget && budget->deadline_ns && proa_has_passed(budget->deadline_ns);
}

proa_code proa_fail_late(const proa_budget *budget, proa_error *error);

/* If memory ran out because the budget refused it, adds that to the message. Returns the code. */
proa_code proa_blame_budget(const proa_budget *budget, proa_error *error);

#endif
