/* The interpreter of chains. It works on blocks that fit the first-level cache, so that a chain
 * reads and writes memory once however long it is. */
#ifndef PROA_BACKEND_CPU_MAP_H
#define PROA_BACKEND_CPU_MAP_H

#include "backend/cpu/copy.h"
#include "backend/cpu/grid.h"

/* Runs a chain from the instruction `first`, over part of a grid that has the chain's inputs. If
 * `first` is not 0, the result holds what the instruction before it gave. */
void proa_interpret(const proa_isa *isa, const proa_chain *chain, int first, const proa_grid *grid,
                    proa_range rows, proa_range columns);

/* proa_run_instruction, for all but the vector functions of floats. */
bool proa_run_typed(const proa_isa *isa, const proa_instruction *code, int64_t count, const void *x,
                    const void *y, const void *z, void *out);

/* A proa_loop: the instruction set's own if it has one, and else the plain one. */
static inline bool proa_run_instruction(const proa_isa *isa, const proa_instruction *code,
                                        int64_t count, const void *x, const void *y, const void *z,
                                        void *out) {
    proa_primitive_loop *on_floats = isa->primitives[code->primitive];
    if (!on_floats || code->from != PROA_F32) return proa_run_typed(isa, code, count, x, y, z, out);
    on_floats(count, x, y, (float)code->alpha, (float)code->beta, out);
    return true;
}

#endif
