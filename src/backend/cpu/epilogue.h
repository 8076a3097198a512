/* An anchor's chain, split into a head that is applied in registers and a tail that is interpreted
 * on each piece of the result while that is still in cache. */
#ifndef PROA_BACKEND_CPU_EPILOGUE_H
#define PROA_BACKEND_CPU_EPILOGUE_H

#include "backend/cpu/map.h"

typedef struct proa_epilogue {
    int factor, addend_before, addend_after; /* arrays of the grid, or 0; see proa_gemm */
    proa_activation activation;
    int head_length;
    const proa_chain *tail; /* NULL if the head is all there is */
} proa_epilogue;

/* `column_axis` is the axis along which the kernel can take in another array, or -1 if it cannot.
 * A product `of_bytes` can also round. */
proa_epilogue proa_split_product_epilogue(const proa_node *node, int column_axis, bool of_bytes);

static inline proa_epilogue proa_split_epilogue(const proa_node *node) {
    return proa_split_product_epilogue(node, -1, false);
}

/* Starts the grid of an anchor's result and its chain's inputs. */
void proa_start_anchor_grid(proa_grid *grid, const proa_launch *launch);

static inline void proa_run_tail(const proa_isa *isa, const proa_epilogue *epilogue,
                                 const proa_grid *grid, proa_range rows, proa_range columns) {
    if (epilogue->tail)
        proa_interpret(isa, epilogue->tail, epilogue->head_length, grid, rows, columns);
}

#endif
