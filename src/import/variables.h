/* A program's variables, while it is translated. A program may assign to one many times, and write
 * to it through another; the graph's values never change. Errors are the graph's. */
#ifndef PROA_IMPORT_VARIABLES_H
#define PROA_IMPORT_VARIABLES_H

#include "import/call.h"
#include "import/views.h"

typedef struct proa_variable {
    const char *name;
    proa_list tensors;              /* that it holds now */
    const proa_declaration *weight; /* copied into the graph when it is first read */
    const char *side_result_of;     /* the op that would have set it */
    struct proa_variable *alias;    /* the result of an in-place op is its operand, renamed */
    struct proa_variable **members; /* for each tensor of a list, if they are variables too */
    /* A view is read from and written to the `tensors` of its storage, which may since have become
     * a view of something else itself. */
    struct proa_variable *storage;
    const proa_view *view;
    int64_t birth;
} proa_variable;

/* How to undo a change. */
typedef struct proa_change {
    proa_variable *changed, before;
    struct proa_change *earlier;
    bool moved; /* the variable to other memory; this is set as it is undone */
} proa_change;

typedef struct proa_variables {
    proa_graph *graph;
    proa_program *program; /* whose heap holds all of this */
    proa_variable *all;    /* by name; of several with one name, a search always finds the same */
    size_t count;
    proa_variable absent; /* has no name, and holds NULL */
    proa_change *changes; /* the latest first */
    int open_scopes;
    int64_t listed_tensors; /* the work of reading lists, which counts towards PROA_MAX_TENSORS */
} proa_variables;

/* Only the weights start with a value. */
bool proa_variables_start(proa_variables *variables, proa_program *program, proa_graph *graph);

/* Zeroed memory, and a list with room for one more item, that last as long as the program. */
void *proa_scratch(proa_variables *variables, size_t count, size_t size);
void *proa_scratch_grow(proa_variables *variables, void *items, int count, size_t size);
proa_list proa_list_of_one(proa_variables *variables, proa_value *value); /* empty for NULL */

/* NULL if the program never sets it. The second follows an alias, and takes NULL for `absent`. */
proa_variable *proa_variable_named(proa_variables *variables, const char *name);
proa_variable *proa_variable_meant(proa_variables *variables, const char *name);

static inline bool proa_is_set(const proa_variable *v) {
    return v->tensors.count || v->weight;
}

/* Refuses a declaration that has no dtype of proa's. `role` is a word such as "input". */
bool proa_has_dtype(proa_graph *graph, const char *role, const proa_declaration *declaration);

/* ---- Reading. These return NULL after an error. ---- */

proa_value *proa_own_tensor(proa_variables *variables, proa_variable *v); /* and not its view's */
proa_value *proa_tensor_of(proa_variables *variables, proa_variable *v);
proa_value *proa_read_tensor(proa_variables *variables, const char *name);
/* The tensors of each of its variables in turn. */
proa_list *proa_read_slot(proa_variables *variables, const proa_slot *slot);

/* ---- Writing ---- */

/* Returns the variable, having noted how to undo what is done to it next. */
proa_variable *proa_to_change(proa_variables *variables, proa_variable *v);
void proa_make_view(proa_variables *variables, proa_variable *v, proa_variable *storage,
                    proa_view view);
void proa_write_variable(proa_variables *variables, proa_variable *v, proa_list list);
void proa_write_slot(proa_variables *variables, const proa_slot *slot, proa_list list);

/* Closing a scope undoes the changes made in it. It returns the latest of those, from which the
 * others lead back to the mark that opening it gave. */
proa_change *proa_open_scope(proa_variables *variables);
const proa_change *proa_close_scope(proa_variables *variables, proa_change *mark);

#endif
