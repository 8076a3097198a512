/* What a caller does, while the sweep makes the system fail beneath it. */
#ifndef PROA_TESTS_FAULTS_SCENARIOS_H
#define PROA_TESTS_FAULTS_SCENARIOS_H

#include <proa/proa.h>

typedef struct scenario {
    const char *name;
    void (*play)(const struct scenario *s); /* it may write files in the folder "out" */
    const char *path, *device;
    bool is_first_use;  /* each trial has a new process, with no library open and no thread */
    bool is_slow;       /* so its sample is a tenth of the others' */
    const char *spared; /* libraries' functions that crash or leak on a failure, and get none */
} scenario;

extern const scenario scenarios[]; /* up to one with no name */

/* Of all the results, which must be the same whatever has failed. */
extern uint32_t digest;

/* A call may fail once, by the fault. It is then made again, on the same handles, and must work. */
extern proa_error error;
void accept_failure(proa_code code);

#define ATTEMPT(call)                                                                              \
    for (proa_code code; (code = (call));) accept_failure(code)

#endif
