#include "base/launcher.h"

#include "base/system.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

int proa_launched_count(void) {
    const char *count = proa_environment("OMPI_COMM_WORLD_SIZE");
    if (!count) count = proa_environment("PMI_SIZE");
    /* Without PMIx, Slurm's tasks are separate programs. */
    if (!count && proa_environment("PMIX_RANK")) count = proa_environment("SLURM_STEP_NUM_TASKS");
    return count ? (int)proa_limit(strtol(count, NULL, 10), 1, INT_MAX) : 1;
}

/* A process that is allowed only some of the CPUs may have them to itself, or share them with the
 * others that are bound to its socket. */
int proa_fair_threads(int sharers) {
    return (int)proa_limit(sysconf(_SC_NPROCESSORS_ONLN) / sharers, 1, proa_default_threads());
}

int proa_process_id(void) {
    return getpid();
}

static void call_if_done(int status, void *function) {
    if (!status) ((void (*)(void))function)();
}

void proa_after_success(void (*function)(void)) {
    on_exit(call_if_done, (void *)function);
}
