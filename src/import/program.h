/* A program as its file states it, before any op is translated. Each format has a reader that fills
 * one in, and nothing after the reader asks which format that was. */
#ifndef PROA_IMPORT_PROGRAM_H
#define PROA_IMPORT_PROGRAM_H

#include "base/file.h"

/* docs/security.md lists these. */
enum {
    PROA_MAX_PROGRAM_BYTES = 128 << 20,
    PROA_MAX_NESTING = 32,     /* of control flow */
    PROA_MAX_LIST = 4096,      /* tensors in one operand or result */
    PROA_MAX_TENSORS = 1 << 18 /* in the graph; each use of a list counts its members again */
};

#define PROA_TOO_DEEP "blocks or functions are nested more than %d deep"

/* Formats and their versions disagree on the width of a number, and even on whether it is whole. */
typedef struct proa_number {
    double real;
    int64_t integer; /* truncated and saturated */
    double imaginary;
} proa_number;

proa_number proa_number_from_real(double real);
proa_number proa_number_from_integer(int64_t integer);

/* Text, numbers (a flag is one), or, with neither, a kind that no op here takes. */
typedef struct proa_attribute {
    const char *name, *text;
    const proa_number *numbers;
    size_t count;
    bool was_sought; /* by proa_find_attribute */
} proa_attribute;

/* An operand or result of an op: the names of its variables, of which an absent one has none. */
typedef struct proa_slot {
    const char *name;             /* NULL in a format that goes by position */
    const char *const *variables; /* NULL for an absent member of a list */
    size_t count;
    const int *widths; /* how many tensors each variable holds; NULL if that is one */
} proa_slot;

size_t proa_slot_width(const proa_slot *slot); /* of all its variables */

typedef struct proa_program_op {
    const char *type;
    const struct proa_rule *rule;       /* how to translate it; NULL if it is unsupported */
    int version;                        /* of the op set, in a format that has them */
    size_t block;                       /* that it lies in; 0 is the main one */
    size_t first_block, block_count;    /* that it holds */
    const struct proa_program_op *next; /* in its block */
    proa_slot *operands, *results;
    proa_attribute *attributes;
    size_t operand_count, result_count, attribute_count;
} proa_program_op;

/* The main list of ops, a branch, or the body of a loop. It may read the variables around it. */
typedef struct proa_program_block {
    proa_slot arguments, results;
    const proa_program_op *first;
    unsigned vector_arguments; /* a bit for each of the first two that is declared with rank 1 */
} proa_program_block;

/* An input, an output or a weight. */
typedef struct proa_declaration {
    const char *name, *variable;
    const char *type;   /* the dtype's name, or what this is if proa has no dtype for it */
    proa_tensor tensor; /* -1 for a dim that may change; a weight's data may be unaligned */
    proa_form form;
    int64_t position; /* among the inputs or the outputs */
    const char *file; /* that holds this weight at `offset`, if the program names one */
    size_t offset;
    proa_value *given; /* takes a weight's place */
} proa_declaration;

#define PROA_NO_DTYPE PROA_DTYPE_COUNT

typedef struct proa_declarations {
    proa_declaration *items;
    size_t count;
} proa_declarations;

typedef struct proa_op_tally {
    const char *type;
    size_t count;
    bool is_supported;
} proa_op_tally;

struct proa_call;

/* A zeroed program is an empty one. */
typedef struct proa_program {
    proa_heap heap;
    const char *format, *version;
    proa_declarations inputs, outputs, weights;
    proa_program_op *ops;
    proa_program_block *blocks;
    size_t block_count;
    proa_op_tally *tallies; /* one for each type of op, by name */
    proa_metadata *metadata;
    proa_file *files; /* that weights name, once they are open */
    size_t op_count, tally_count, metadata_count, file_count;
    const proa_file *mapped; /* the file on disk that holds the other weights; else NULL */
    bool holds_weights;      /* or names their files; else they are in the source's second file */
    /* If it is called from a larger graph, these take the place of that one's ports. */
    proa_value *const *given_inputs, **given_outputs;
    bool hides_metadata;
    /* If not NULL, this is shown each op once it is translated. */
    void (*observe)(void *observer, const struct proa_call *call);
    void *observer;
} proa_program;

void proa_program_free(proa_program *program);

/* ---- For readers ---- */

proa_code proa_program_add_op(proa_program *program, const proa_program_op *op, proa_error *error);
/* Adds empty blocks; the main one is there from the start. Pointers to others do not survive it. */
proa_code proa_program_add_blocks(proa_program *program, size_t count, size_t *out_first,
                                  proa_error *error);
proa_code proa_program_declare(proa_program *program, proa_declarations *list,
                               const proa_declaration *declaration, proa_error *error);
/* Strings the ops of each block together, in the order in which they lie. */
void proa_program_link_ops(proa_program *program);
/* Links and counts the ops, and sorts the ports by position and the weights by name. */
proa_code proa_program_finish(proa_program *program, proa_error *error);

/* `dims` is read only if the rank is within the limit. */
proa_code proa_set_declared_type(proa_declaration *declaration, const char *type, proa_dtype dtype,
                                 const int64_t *dims, size_t rank, proa_error *error);

/* ---- For everyone ---- */

/* NULL if the op has none of that name. */
const proa_attribute *proa_find_attribute(const proa_program_op *op, const char *name);
const proa_slot *proa_find_slot(const proa_slot *slots, size_t count, const char *name);

/* Such as "float32[?,3,48,?]". */
typedef struct proa_type_text {
    char text[64 + PROA_MAX_RANK * 21];
} proa_type_text;
proa_type_text proa_declared_type(const proa_declaration *declaration);

#endif
