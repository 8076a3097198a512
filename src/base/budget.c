#include "base/budget.h"

#include <time.h>

/* This clock ticks every few milliseconds, and takes a few nanoseconds to read. */
static int64_t coarse_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

void proa_budget_start(proa_budget *budget, size_t max_bytes, double seconds) {
    *budget = (proa_budget){max_bytes, budget->bytes, .seconds = seconds};
    if (!(seconds > 0 && seconds < 1e9)) return;
    struct timespec tick; /* the clock may be this far behind, and no call may end early */
    clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    budget->deadline_ns = coarse_ns() + tick.tv_nsec + (int64_t)(seconds * 1e9);
}

bool proa_budget_take(proa_budget *budget, size_t bytes) {
    if (!budget) return true;
    size_t total = bytes > SIZE_MAX - budget->bytes ? SIZE_MAX : budget->bytes + bytes;
    bool fits = !budget->max_bytes || total <= budget->max_bytes;
    *(fits ? &budget->bytes : &budget->wanted_bytes) = total;
    return fits && total < SIZE_MAX;
}

void proa_budget_give_back(proa_budget *budget, size_t bytes) {
    if (budget) budget->bytes -= bytes;
}

bool proa_has_passed(int64_t deadline_ns) {
    return coarse_ns() >= deadline_ns;
}

proa_code proa_fail_late(const proa_budget *budget, proa_error *error) {
    return proa_fail(error, PROA_TIMED_OUT, "it took longer than the timeout of %g s",
                     budget->seconds);
}

proa_code proa_blame_budget(const proa_budget *budget, proa_error *error) {
    if (error->code != PROA_NO_MEMORY || !budget->wanted_bytes) return error->code;
    return proa_append(error, "; it needs at least %zu bytes, and the budget is %zu",
                       budget->wanted_bytes, budget->max_bytes);
}
