#include "graph/run.h"

#include <stdlib.h>

struct proa_run_block {
    struct proa_run_block *next;
    size_t size, used;
    _Alignas(max_align_t) char bytes[];
};

static bool add_block(proa_run_state *run, size_t size) {
    struct proa_run_block *block = malloc(sizeof *block + size);
    if (!block) return false;
    *block = (struct proa_run_block){run->blocks, size, 0};
    run->blocks = block;
    return true;
}

size_t proa_run_memory(const proa_run_state *run) {
    size_t total = 0;
    for (const struct proa_run_block *b = run->blocks; b; b = b->next) total += b->size;
    return total;
}

void *proa_run_allocate(const proa_launch *launch, size_t bytes) {
    proa_run_state *run = launch->run;
    bytes = (size_t)proa_round_up((int64_t)bytes, _Alignof(max_align_t));
    if ((!run->blocks || bytes > run->blocks->size - run->blocks->used) &&
        !add_block(run, proa_run_memory(run) + bytes + 4096)) {
        proa_launch_raise(launch, &(proa_error){PROA_NO_MEMORY, "out of memory"});
        return NULL;
    }
    run->blocks->used += bytes;
    return run->blocks->bytes + run->blocks->used - bytes;
}

void proa_run_reset(proa_run_state *run, bool keep) {
    if (keep && run->blocks && !run->blocks->next) {
        run->blocks->used = 0;
        return;
    }
    size_t total = proa_run_memory(run);
    for (struct proa_run_block *next; run->blocks; run->blocks = next) {
        next = run->blocks->next;
        free(run->blocks);
    }
    if (keep && total) add_block(run, total);
}

void proa_launch_raise(const proa_launch *launch, const proa_error *cause) {
    if (atomic_exchange(&launch->run->has_failed, true)) return;
    *launch->run->error = *cause;
    proa_wrap(launch->run->error, "%s", launch->node->origin);
}

void proa_launch_fail(const proa_launch *launch, const char *format, ...) {
    if (launch->run->has_failed) return;
    proa_error cause;
    va_list arguments;
    va_start(arguments, format);
    proa_vfail(&cause, PROA_BAD_INPUT, format, arguments);
    va_end(arguments);
    proa_launch_raise(launch, &cause);
}
