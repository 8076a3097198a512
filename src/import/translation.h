/* What translate.c, blocks.c and branches.c share. */
#ifndef PROA_IMPORT_TRANSLATION_H
#define PROA_IMPORT_TRANSLATION_H

#include "import/variables.h"

/* What has been learnt of an op that holds blocks. It may be translated many times. */
typedef struct proa_op_notes {
    proa_variable **shared; /* see proa_call_block */
    int shared_count;
    enum { PROA_BOTH_BRANCHES, PROA_FIRST_BRANCH, PROA_SECOND_BRANCH } kept; /* see branches.c */
    struct proa_op_notes *earlier_choice;
} proa_op_notes;

typedef struct proa_translation {
    proa_variables variables;
    proa_op_notes *notes; /* for each of the program's ops */
    int depth;            /* of blocks */
    int64_t translated_ops;
    proa_op_notes *last_choice; /* of the ifs that keep one branch */
    bool must_choose, may_choose;
} proa_translation;

static inline proa_op_notes *proa_notes_on(const proa_translation *t, const proa_program_op *op) {
    return &t->notes[op - t->variables.program->ops];
}

/* Translates an op and the rest of its block. Returns the one that failed, if any did. */
const proa_program_op *proa_translate_ops(proa_translation *t, const proa_program_op *first);

void proa_share(proa_translation *t, const proa_program_op *op, proa_variable *v);

/* If an op of the main block failed because an if's branches differ in rank, this clears the error,
 * chooses a branch for each such if from there on, and returns true. */
bool proa_choose_branches(proa_translation *t, const proa_program_op *failed);

#endif
