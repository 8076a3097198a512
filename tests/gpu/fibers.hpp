// Runs the threads of a grid on the calling thread, a block at a time.
#pragma once

#include "module.hpp"

#include <ucontext.h>

namespace fibers {

enum { WARP = 32, MOST_THREADS = 1024, STACK_BYTES = 128 << 10 };

struct fiber {
    void *place[5]; // these switches make no system call, as swapcontext does
    running_thread thread;
    bool exists;
    enum { AT_WARP_BARRIER, AT_BARRIER, DONE } state;
};

inline fiber all[MOST_THREADS], scheduler, *running;
alignas(16) inline char stacks[MOST_THREADS][STACK_BYTES];
inline const compiled_kernel *kernel;
inline void **arguments;

[[gnu::noinline]] inline void resume(fiber *next) {
    __builtin_longjmp(next->place, 1);
}

[[gnu::noinline]] inline void yield() {
    if (!__builtin_setjmp(running->place)) resume(&scheduler);
}

inline void meet(bool whole_block) {
    running->state = whole_block ? fiber::AT_BARRIER : fiber::AT_WARP_BARRIER;
    yield();
}

inline void serve() {
    for (;; yield()) {
        kernel->run(arguments);
        running->state = fiber::DONE;
    }
}

[[gnu::noinline]] inline void start() {
    static ucontext_t context;
    running->exists = true;
    getcontext(&context);
    context.uc_stack.ss_sp = stacks[running - all];
    context.uc_stack.ss_size = STACK_BYTES;
    makecontext(&context, serve, 0);
    setcontext(&context);
}

[[gnu::noinline]] inline void give_turn(fiber *next) {
    running = next;
    *kernel->current = &next->thread;
    if (!__builtin_setjmp(scheduler.place)) running->exists ? resume(running) : start();
}

// Runs a warp up to its next barrier. Returns how many of its threads have ended, or -1 if some
// miss an instruction that needs them all.
inline int run_warp(fiber *warp) {
    for (;;) {
        int waiting = 0, done = 0;
        for (fiber *f = warp; f < warp + WARP; f++) {
            give_turn(f);
            waiting += f->state == fiber::AT_WARP_BARRIER;
            done += f->state == fiber::DONE;
        }
        if (waiting < WARP) return waiting ? -1 : done;
    }
}

// Every other block runs its warps backwards, so that a missing barrier shows. Returns false if
// some threads end while others wait at a barrier.
inline bool run_block(index3 block, unsigned threads) {
    for (unsigned i = 0; i < threads; i++) all[i].thread = {{i, 0, 0}, block, meet};
    for (;;) {
        unsigned done = 0;
        for (unsigned i = 0; i < threads; i += WARP) {
            int ended = run_warp(&all[block.x % 2 ? i : threads - WARP - i]);
            if (ended < 0) return false;
            done += ended;
        }
        if (done) return done == threads;
    }
}

inline bool run_grid(const compiled_kernel *k, void **a, index3 grid, unsigned threads) {
    kernel = k, arguments = a;
    for (unsigned z = 0; z < grid.z; z++)
        for (unsigned y = 0; y < grid.y; y++)
            for (unsigned x = 0; x < grid.x; x++)
                if (!run_block({x, y, z}, threads)) return false;
    return true;
}

} // namespace fibers
