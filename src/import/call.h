/* What a translator sees of the op in hand: its arguments, by name. An argument may have come as an
 * attribute, a tensor or a list of tensors, and the translator need not know which.
 *
 * Errors stay in the graph. After one, these functions return zeros and NULLs, so a translator
 * checks only what it is about to dereference or index with. */
#ifndef PROA_IMPORT_CALL_H
#define PROA_IMPORT_CALL_H

#include "import/program.h"
#include "ops/build.h"

typedef struct proa_call proa_call;
typedef proa_value *proa_translator(proa_call *call);

/* The arguments are lists of "name=Alias|Alias", joined by spaces. The aliases are the names of
 * slots or attributes, strongest first; weakest of all is the attribute with the argument's own
 * name, so one that has no other name needs no entry. One whose name starts with "_" is not read.
 * One named "members" is spread out from any vectors, and has NULL for those that are absent. */
typedef struct proa_rule {
    proa_translator *translate;
    int variant;            /* for a translator that serves several ops */
    const char *operands;   /* in order, for formats that go by position */
    const char *results;    /* the slots that are computed, in the order of those by position */
    const char *attributes; /* further arguments */
} proa_rule;

/* What a variable holds. A lone tensor is a list of one. */
typedef struct proa_list {
    proa_value **items;
    int count;
} proa_list;

typedef struct proa_argument {
    const char *name;
    proa_list *tensors;    /* NULL unless it came as tensors */
    const proa_slot *slot; /* where those came from */
    const proa_attribute *attribute;
} proa_argument;

/* One of an op's tensors: of the argument `operand`, or if that is NULL of a result. */
typedef struct proa_item {
    const char *operand;
    int result, index;
} proa_item;

/* After the op, `view` lies in the memory of `base`, from `offset` of that one's elements on. */
typedef struct proa_alias {
    proa_item view, base;
    proa_dim *offset;
    bool is_moved; /* it takes its elements along */
} proa_alias;

enum { PROA_MAX_ARGUMENTS = 16, PROA_MAX_RESULTS = 8 };

struct proa_call {
    proa_graph *graph;
    proa_dims *dims;
    const proa_program_op *op;
    int variant;
    proa_value *x;        /* the argument "x", which is never NULL if the rule has one */
    proa_list results;    /* set by proa_call_results */
    size_t results_index; /* which of the op's results that list is */
    /* A translator returns its first result, and sets the others here, from index 1. The program
     * may not read one that is left NULL. */
    proa_value *more_results[PROA_MAX_RESULTS];
    struct proa_translation *translation;
    const proa_slot *overwritten;
    proa_alias *aliases;
    int alias_count;
    proa_item passed_on; /* if an operand, the results are its very tensors, from this one on */
    int shared_count;    /* see proa_call_block */
    proa_argument arguments[PROA_MAX_ARGUMENTS];
    int argument_count;
};

/* An empty list or text counts as absent. */
bool proa_arg_given(proa_call *call, const char *name);

proa_value *proa_arg_tensor(proa_call *call, const char *name);
proa_value *proa_arg_optional_tensor(proa_call *call, const char *name);
proa_list proa_arg_tensors(proa_call *call, const char *name); /* at least one */

/* An argument that did not come as tensors; else NULL. */
const proa_attribute *proa_arg_attribute(proa_call *call, const char *name);

/* These return how many there are, which is 0 if the argument is absent. Dims may depend on the
 * model's inputs; the others must be known now. */
int proa_arg_dims(proa_call *call, const char *name, proa_dim *dims[PROA_MAX_RANK]);
int proa_arg_ints(proa_call *call, const char *name, int64_t ints[PROA_MAX_RANK]);
int proa_arg_reals(proa_call *call, const char *name, double reals[PROA_MAX_RANK]);

int64_t proa_arg_int(proa_call *call, const char *name, int64_t fallback);
double proa_arg_real(proa_call *call, const char *name, double fallback);

/* Which of the texts in `choices`, which NULL ends, the argument is. The first is the default. */
int proa_arg_choice(proa_call *call, const char *name, const char *const *choices);

/* An axis of a tensor of this rank, which may count from the end. 0 after an error. */
int proa_call_axis(proa_call *call, int64_t axis, int rank);

/* An argument that is an axis of x. */
int proa_arg_axis(proa_call *call, const char *name, int64_t fallback);

/* It is an error unless an argument's `count` of items is what is wanted. */
bool proa_call_has_count(proa_call *call, const char *name, int count, int wanted);

/* Room for so many values, all NULL. */
proa_value **proa_call_values(proa_call *call, size_t count);

/* For an op that gives a list: its items, to be filled in. The translator then returns NULL. */
proa_value **proa_call_results(proa_call *call, int64_t count);

/* For an op that works in place: later readers of the operand see `value`, which is returned. */
proa_value *proa_call_overwrite(proa_call *call, const char *name, proa_value *value);

/* Whatever is later written to one of the two, or to anything that overlaps it, shows in both. */
void proa_call_alias(proa_call *call, proa_alias alias);

/* What an item's variable holds now; NULL if nothing. */
proa_value *proa_call_held(proa_call *call, proa_item item);

/* Grows with the time at which an operand's memory was made. */
int64_t proa_call_birth(proa_call *call, proa_item item);

/* One of the blocks that the op holds. It is an error, and gives NULL, if there is none such. */
const proa_program_block *proa_call_block_at(proa_call *call, size_t index);

/* Translates one of the op's blocks, for a proa_block_builder. Its variables are then forgotten.
 *
 * In Paddle a block may also set variables around it. Those are `shared`: their values follow the
 * block's own in `arguments` (unless that is NULL), in `results`, and in the call's results.
 * Finding one more makes this fail, and the op is then translated again. */
void proa_call_block(proa_call *call, size_t index, proa_value *const *arguments,
                     proa_value **results);
proa_value *proa_call_shared(proa_call *call, int index); /* its value now; NULL if it has none */

/* How many tensors a block gives, counting each member of a vector. */
size_t proa_call_yield_count(const proa_call *call, const proa_program_block *block);

/* As proa_call_results, with room after the op's own for those that are shared. */
proa_value **proa_call_block_results(proa_call *call, size_t own);

/* Chooses by x between the op's blocks. With no second one, shared variables keep their values. */
proa_value *proa_call_if(proa_call *call);

static inline bool proa_call_failed(const proa_call *call) {
    return call->graph->error.code != PROA_OK;
}

#define PROA_INVALID(call, ...) proa_graph_fail((call)->graph, PROA_BAD_MODEL, __VA_ARGS__)
#define PROA_REFUSE(call, ...) proa_graph_fail((call)->graph, PROA_UNSUPPORTED, __VA_ARGS__)

#endif
