/* The graph: nodes in execution order, joined by SSA values. */
#ifndef PROA_GRAPH_GRAPH_H
#define PROA_GRAPH_GRAPH_H

#include "graph/attrs.h"
#include "graph/chain.h"

#include <proa/plugin.h>

typedef struct proa_op proa_op;
typedef struct proa_region proa_region;

typedef enum proa_kind {
    PROA_KIND_DENSE,
    PROA_KIND_SPARSE, /* it has no memory, and no node reads it; see ops/sparse.h */
    PROA_KIND_ARRAY   /* of tensors. It is stored as an int64 of rank 0, which holds a pointer. */
} proa_kind;

/* A sparse value's fields, each a dense value. The height of SelectedRows is its first dim. */
typedef struct proa_sparse {
    proa_form form;
    proa_value *crows;   /* CSR alone: [matrices * (rows + 1)], starting from 0 for each matrix */
    proa_value *indices; /* COO's are [sparse axes, entries]; rows and columns are [entries] */
    proa_value *values;  /* [entries, the dense axes...] */
    bool is_coalesced;   /* the entries are known to be in order, with no two at one place */
} proa_sparse;

typedef struct proa_type {
    proa_kind kind;
    proa_dtype dtype;
    proa_layout layout;
    const proa_device *place; /* NULL for the host, until the graph is planned */
    int rank;
    proa_dim *dims[PROA_MAX_RANK];
    /* An array's, with NULL for a dim in which they may differ. NULL if it can have none yet. */
    const struct proa_type *elements;
    const proa_sparse *sparse; /* NULL for the other kinds */
} proa_type;

/* Where a value's elements lie. Offsets and strides count elements. */
typedef struct proa_storage {
    proa_value *base; /* the value whose memory this one shares, or NULL if it has its own */
    proa_dim *offset; /* from the base's first element */
    proa_dim *strides[PROA_MAX_RANK];
} proa_storage;

struct proa_value {
    proa_type type;
    proa_storage storage;
    int id;              /* below the graph's value_count */
    int uses;            /* by operands and by the graph's outputs */
    const char *name;    /* of an input or a weight; else NULL */
    proa_node *producer; /* NULL for an input or a constant */
    proa_region *region; /* where it was made; a constant may be used anywhere */
    bool is_constant;
    bool is_detached; /* no gradient passes through it */
    bool is_state;    /* an input that lies on the device, and that an output may overwrite */
    void *data; /* a constant's elements in rows; NULL if it is unused, packed, or was not loaded */
    const proa_node *reading; /* the last node to have read its elements as dims */
    proa_value *replacement;  /* during a rewrite */
    proa_value *relaid;       /* on a device: the next copy of it in another layout */
    proa_value *next_constant;
};

enum { PROA_MAX_PORTS = 4096 }; /* inputs, and likewise outputs */

/* It holds for views too, and takes each 0 in a shape for 1, so no product of sizes overflows. */
#define PROA_MAX_TENSOR_BYTES ((int64_t)1 << 44)

typedef struct proa_output {
    const char *name;
    proa_value *value;
    proa_value *state; /* the input in whose memory it lies, or NULL */
} proa_output;

/* The inputs or outputs from `first` up to `end`, which are the fields of one sparse value. */
typedef struct proa_port_group {
    proa_port whole;
    bool is_output;
    int first, end;
    const struct proa_port_group *next;
} proa_port_group;

/* The whole model, a branch or the body of a loop. Its nodes read only constants, its inputs and
 * each other. The inputs of a nested region are a loop's carried values and then the values that it
 * captures, and stand for its owner's operands from `first_operand` on. */
struct proa_region {
    proa_node *first, *last;
    proa_value **inputs;
    proa_output *outputs;
    int input_count, output_count, carried_count, first_operand;
    int stage; /* its first; dims of earlier stages mean the same outside it */
    proa_node *owner;
};

struct proa_node {
    const proa_op *op;
    const char *origin; /* where it came from in the user's program */
    proa_value **operands, **results;
    int operand_count, result_count, region_count;
    proa_region **regions;
    int next_stage; /* if not 0, the node gives values to that stage's symbols */
    proa_attrs attrs;
    const proa_chain *chain;   /* a map's body, an epilogue or a prologue; else NULL */
    const char *stream;        /* the name of the one that it asks for, or NULL */
    const char *why;           /* it is where it is; NULL if there was no choice */
    const proa_kernel *kernel; /* if that has settled its layout */
    proa_node *previous, *next;
};

/* Counts through a node's operands, and then its results. */
static inline proa_value *proa_node_value(const proa_node *node, int index) {
    return index < node->operand_count ? node->operands[index]
                                       : node->results[index - node->operand_count];
}

#define PROA_EACH_NODE(node, region)                                                               \
    for (proa_node *node = (region)->first; (node); (node) = (node)->next)

/* PROA_EQUAL, which is also a primitive, or one of these. */
typedef int proa_relation;
enum {
    PROA_AT_LEAST = PROA_EQUAL + 1,
    PROA_EQUAL_OR_ONE /* a is b or 1 */
};

/* What must hold of the inputs' sizes for a run to make sense. */
typedef struct proa_check {
    proa_relation relation;
    proa_dim *a, *b;
    const char *origin, *what;
    int stage; /* it is made as this one starts */
} proa_check;

/* Building keeps the first error. After it every call does nothing and returns NULL, and NULL is
 * a valid operand, so a caller may build a whole expression and look at `error` once. */
typedef struct proa_graph {
    proa_budget budget; /* for all that building and compiling it takes */
    proa_heap heap;
    proa_error error;
    proa_dims dims;
    proa_region body;
    proa_region *region; /* the one being built or rewritten */
    proa_value *constants;
    proa_metadata *metadata;
    proa_check *checks;
    const proa_port_group *groups;
    int metadata_count, check_count, value_count;
    const char *origin; /* given to new nodes and errors; it must live as long as the graph */
    const char *stream; /* likewise, for nodes that go at the end; others take the cursor's */
    const struct proa_target *target; /* what it is being compiled for; NULL for the CPU alone */
    proa_node *cursor; /* new nodes go before this one, or at the end if it is NULL */
} proa_graph;

proa_graph *proa_graph_create(void); /* NULL if memory runs out */
void proa_graph_free(proa_graph *graph);

/* Records an error that starts with the current origin, unless there is one. Returns NULL. */
void *proa_graph_fail(proa_graph *graph, proa_code code, const char *format, ...) PROA_PRINTF(3, 4);
void *proa_graph_fail_memory(proa_graph *graph);

/* Whether work may go on: there is no error, and the deadline, which makes one, has not passed. */
bool proa_graph_goes_on(proa_graph *graph);

/* Zeroed memory, and text, that live as long as the graph. Running out is the graph's error. */
void *proa_graph_alloc(proa_graph *graph, size_t count, size_t size);
const char *proa_graph_printf(proa_graph *graph, const char *format, ...) PROA_PRINTF(2, 3);

/* A shape has -1 for a dim that changes from run to run. Names are copied, and must be unique among
 * the inputs and among the outputs. */
proa_value *proa_add_input(proa_graph *graph, const char *name, proa_dtype dtype, int rank,
                           const int64_t *shape);
void proa_add_output(proa_graph *graph, const char *name, proa_value *value);
void proa_add_metadata(proa_graph *graph, const proa_metadata *entry); /* copies the texts */

/* Copies the tensor's data, which need not be aligned. NULL data makes a constant that has a type
 * alone, enough to describe a model without its weights. `name` may be NULL. */
proa_value *proa_add_constant(proa_graph *graph, const char *name, const proa_tensor *tensor);

/* A constant whose elements the caller then writes. The type's dims must be constants. */
proa_value *proa_add_blank_constant(proa_graph *graph, const proa_type *type);

/* Frees a constant's elements, if it has them, and gives them back to its graph's budget. */
void proa_free_elements(proa_budget *budget, proa_value *constant);

/* Copies `model`, infers its result's type and inserts it. Most callers want ops/build.h. */
proa_value *proa_add_node(proa_graph *graph, const proa_node *model);

/* For those who build control flow: a value with no producer, a list with room for one more item,
 * and a node's entry into the current region and exit from it. */
proa_value *proa_add_value(proa_graph *graph, const proa_type *type);
void *proa_graph_grow(proa_graph *graph, void *items, int count, size_t size);
void proa_link_node(proa_graph *graph, proa_node *node);
void proa_unlink_node(proa_region *region, proa_node *node);

/* Calls `visit` with each region as the current one, outer ones first. */
void proa_each_region(proa_graph *graph, void (*visit)(proa_graph *graph));

/* Fails now if the relation can never hold, and at each run in which it does not. `what` is static
 * text that says what is wrong, such as "the channels differ". Returns false after any error. */
bool proa_require(proa_graph *graph, proa_dim *a, proa_relation relation, proa_dim *b,
                  const char *what);
bool proa_add_check(proa_graph *graph, proa_check check); /* as it is, for any stage */
proa_code proa_check_holds(const proa_check *check, int64_t a, int64_t b, proa_error *error);

/* ---- Types and storage ---- */

/* Whether a tensor may have this rank. If not, that is the graph's error. */
bool proa_allows_rank(proa_graph *graph, int64_t rank);

bool proa_same_shape(const proa_type *a, const proa_type *b); /* in every run */

/* The number of elements, or -1 if that changes from run to run. */
int64_t proa_static_count(const proa_type *type);

enum { PROA_CHANNEL_BLOCK = 8 }; /* of PROA_LAYOUT_NCHW8C */

/* The axis that is `place`th in memory, counting from the slowest. */
int proa_axis_in_memory(proa_layout layout, int rank, int place);

/* Gives a value memory of its own, without gaps. New values have this, in rows. In NCHW8c, the
 * channels' stride is that of a block divided by its width. */
void proa_set_layout(proa_graph *graph, proa_value *value, proa_layout layout);
bool proa_is_packed(proa_graph *graph, const proa_value *value, proa_layout layout);

/* ---- Checking and printing ---- */

proa_code proa_graph_verify(proa_graph *graph);
void proa_graph_print(FILE *out, const proa_graph *graph);
void proa_graph_print_dot(FILE *out, const proa_graph *graph);

/* A name from the user's program, on one line and safe between double quotes. */
void proa_print_escaped(FILE *out, const char *text);

/* A node's op and what is fused into it, such as "conv+hardswish". */
void proa_node_print_label(FILE *out, const proa_node *node);

#endif
