/* Elementwise work is data: a chain is a short straight-line program that is run on each element.
 * It is the body of a `map` node, the epilogue of an anchor such as `conv`, or the prologue of a
 * `reduce`. */
#ifndef PROA_GRAPH_CHAIN_H
#define PROA_GRAPH_CHAIN_H

#include "base/common.h"

typedef enum proa_primitive {
#define PROA_PRIMITIVE(id, ...) PROA_##id,
#include "graph/primitives.def"
    PROA_PRIMITIVE_COUNT
} proa_primitive;

typedef struct proa_primitive_info {
    const char *name;
    int operand_count, number_count;
} proa_primitive_info;

extern const proa_primitive_info proa_primitives[PROA_PRIMITIVE_COUNT];

enum {
    PROA_MAX_CHAIN_INPUTS = 8,
    PROA_MAX_CHAIN_LENGTH = 16,
    PROA_CHAIN_REGISTERS = PROA_MAX_CHAIN_INPUTS + PROA_MAX_CHAIN_LENGTH
};

/* Registers hold the inputs first, and then the result of each instruction. */
typedef struct proa_instruction {
    proa_primitive primitive;
    int x, y, z;         /* registers; those that an op lacks repeat the one before */
    proa_dtype from, to; /* of x and y, and of the result */
    double alpha, beta;
} proa_instruction;

/* Inputs broadcast as in NumPy. In an epilogue, input 0 is what the anchor computed, and the others
 * are the node's last operands. The last register is the result, which in an epilogue has the dtype
 * of input 0. */
typedef struct proa_chain {
    int input_count, length;
    proa_instruction code[PROA_MAX_CHAIN_LENGTH];
    /* An input is first stretched: along each of its axes, every element appears 2^n times. */
    uint8_t stretch[PROA_MAX_CHAIN_INPUTS][PROA_MAX_RANK];
} proa_chain;

static inline bool proa_reads_register(const proa_instruction *code, int index) {
    return code->x == index || code->y == index || code->z == index;
}

static inline bool proa_is_stretched(const proa_chain *chain, int input) {
    for (int axis = 0; axis < PROA_MAX_RANK; axis++)
        if (chain->stretch[input][axis]) return true;
    return false;
}

#endif
