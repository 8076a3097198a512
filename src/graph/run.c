#include "graph/run.h"

#include "base/system.h"

#include <stdlib.h>

struct proa_run_block {
    struct proa_run_block *next;
    size_t size, used;
    _Alignas(max_align_t) char bytes[];
};

static bool add_block(proa_run_state *run, size_t size) {
    if (!proa_budget_take(&run->budget, size)) return false;
    struct proa_run_block *block = malloc(sizeof *block + size);
    if (!block) return proa_budget_give_back(&run->budget, size), false;
    *block = (struct proa_run_block){run->blocks, size, 0};
    run->blocks = block;
    return true;
}

static size_t size_of_blocks(const proa_run_state *run) {
    size_t total = 0;
    for (const struct proa_run_block *b = run->blocks; b; b = b->next) total += b->size;
    return total;
}

void *proa_run_allocate(const proa_launch *launch, size_t bytes) {
    proa_run_state *run = launch->run;
    bytes = (size_t)proa_round_up((int64_t)bytes, _Alignof(max_align_t));
    if ((!run->blocks || bytes > run->blocks->size - run->blocks->used) &&
        !add_block(run, size_of_blocks(run) + bytes + 4096)) {
        proa_launch_raise(launch, &(proa_error){PROA_NO_MEMORY, "out of memory"});
        return NULL;
    }
    run->blocks->used += bytes;
    return run->blocks->bytes + run->blocks->used - bytes;
}

static void release_workspace(proa_run_state *run) {
    if (run->workspace) proa_memory_release(run->workspace, run->workspace_size);
    proa_budget_give_back(&run->budget, run->workspace_size);
    run->workspace = NULL;
    run->workspace_size = 0;
}

void *proa_run_workspace(const proa_launch *launch, size_t bytes) {
    proa_run_state *run = launch->run;
    bytes += !bytes;
    if (bytes <= run->workspace_size) return run->workspace;
    release_workspace(run);
    if (!proa_budget_take(&run->budget, bytes)) return NULL;
    run->workspace_size = bytes;
    if (!(run->workspace = proa_memory_allocate(bytes))) release_workspace(run);
    return run->workspace;
}

void proa_run_reset(proa_run_state *run, bool keep) {
    if (!keep) release_workspace(run);
    if (keep && run->blocks && !run->blocks->next) {
        run->blocks->used = 0;
        return;
    }
    size_t total = size_of_blocks(run);
    for (struct proa_run_block *next; run->blocks; run->blocks = next) {
        next = run->blocks->next;
        free(run->blocks);
    }
    proa_budget_give_back(&run->budget, total);
    if (keep && total) add_block(run, total);
}

void proa_launch_raise(const proa_launch *launch, const proa_error *cause) {
    if (atomic_exchange(&launch->run->has_failed, true)) return;
    *launch->run->error = *cause;
    proa_wrap(launch->run->error, "%s", launch->node->origin);
}

bool proa_launch_is_late(const proa_launch *launch) {
    if (!launch->run || !proa_is_late(&launch->run->budget)) return false;
    if (launch->run->has_failed) return true;
    proa_error cause;
    proa_fail_late(&launch->run->budget, &cause);
    proa_launch_raise(launch, &cause);
    return true;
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
