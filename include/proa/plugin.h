/* The plug-in ABI: how to add a device or an engine to proa. docs/plugins.md is the guide, and
 * these comments are the reference. proa's own back ends are made of the same tables.
 *
 * A plug-in is a shared library that defines proa_plugin_entry. It links to nothing of proa's, and
 * reaches it through `proa_host`.
 *
 * A struct that starts with `size` only ever grows at its end: set that to its sizeof, and leave
 * what you do not need zero. Structs that proa hands over by pointer may grow too. The others never
 * change. Any function may be called from several threads at once. */
#ifndef PROA_PLUGIN_H
#define PROA_PLUGIN_H

#include <proa/job.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PROA_ABI 1 /* changes only if something here changes its meaning */

/* ---- Nodes ----------------------------------------------------------------------------------- */

/* One use of a core op. It lives as long as its model. */
typedef struct proa_node proa_node;

/* The order of the axes in memory. An image's axes always mean [batch, channels, spatial...]. */
typedef enum proa_layout {
    PROA_LAYOUT_ROWS,          /* the last axis varies fastest */
    PROA_LAYOUT_CHANNELS_LAST, /* axis 1 varies fastest, then the others as in rows */
    PROA_LAYOUT_ANY,           /* whatever its strides say */
    PROA_LAYOUT_NCHW8C         /* rows of [batch, channels / 8, height, width, 8] */
} proa_layout;

typedef struct proa_node_info {
    const char *op;     /* such as "conv" */
    const char *origin; /* where it came from in the user's program */
    int operand_count, result_count;
    int own_operand_count; /* the rest are its epilogue's */
    int chain_input_count, chain_length;
} proa_node_info;

typedef struct proa_value_info {
    int id; /* differs among the values of a model */
    proa_dtype dtype;
    int rank;
    int64_t shape[PROA_MAX_RANK]; /* -1 where a dim is not known */
    bool is_constant;
    const void *data; /* a constant's elements, in rows, while the model is loading; else NULL */
} proa_value_info;

/* A step of a chain, which is the body of a "map". Registers hold the chain's inputs, and then the
 * result of each step; the last is the node's result. */
typedef struct proa_step_info {
    const char *primitive; /* such as "add" or "hardswish" */
    int x, y, z;           /* registers; those that a primitive lacks repeat the one before */
    proa_dtype from, to;
    double alpha, beta; /* "affine" is x * alpha + beta, and "clamp" keeps x between the two */
} proa_step_info;

/* ---- Kernels --------------------------------------------------------------------------------- */

/* A value in one run. Strides count elements, and may be 0 or negative. */
typedef struct proa_array {
    void *data; /* an address on the kernel's device */
    proa_dtype dtype;
    int rank;
    int64_t shape[PROA_MAX_RANK], strides[PROA_MAX_RANK];
} proa_array;

/* A node in one run. No kernel is launched for an empty result. The launch and its arrays last for
 * the call; a copy of them is good until the work that it queued is done. The result of map,
 * softmax, layer_norm, scatter and put_spans may lie exactly on an operand. */
typedef struct proa_launch {
    const proa_node *node;
    const proa_array *operands, *results; /* the results follow the operands */
    const int64_t *dims;                  /* for the functions of proa_host */
    const void *state;                    /* what the kernel prepared at load */
    void *scratch;                        /* on the device */
    int threads;
    struct proa_run_state *run;
    int operand_count, result_count;
    const void *packed; /* the address on the device of what the kernel packed at load */
    void *device;       /* from the driver's `open` */
    void *stream;       /* NULL on a device that is not asynchronous */
} proa_launch;

typedef struct proa_preparation {
    const proa_node *node;
    void *device;
    struct proa_store *store;
    const void *state; /* out: given to each launch */
    unsigned absorbed; /* out: a bit for each constant operand that launches will not read */
    proa_error *error; /* out: why it failed; if that is left empty, memory ran out */
} proa_preparation;

/* A set of dtypes. */
typedef uint32_t proa_dtypes;
#define PROA_DTYPE(dtype) ((proa_dtypes)1 << (dtype))
#define PROA_ANY_DTYPE (~(proa_dtypes)0)

typedef struct proa_kernel {
    /* The key. The result and the images among the operands (the first, a concat's parts and a
     * chain's inputs) come without gaps in `layout`, and all else in rows. With PROA_LAYOUT_ANY,
     * all may have any strides. A key other than rows needs the device to have a kernel for "copy",
     * with PROA_LAYOUT_ANY, which is how layouts change. */
    const char *op;
    proa_layout layout;
    proa_dtypes dtypes; /* of the result */
    int priority;       /* the highest that accepts a node gets it */
    const char *name;

    /* All but `run` are optional. `accepts` may be asked more than once. */
    bool (*accepts)(const proa_node *node);
    bool (*prepare)(proa_preparation *preparation);    /* once, at load; false if it failed */
    size_t (*scratch_size)(const proa_launch *launch); /* the arrays have no data yet */
    void (*run)(const proa_launch *launch);            /* see proa_host's `fail` */
} proa_kernel;

/* ---- Collectives ----------------------------------------------------------------------------- */

/* A library that moves data between ranks: a device's, such as NCCL or BKCL, or the host's, which
 * is MPI. A job of one rank never calls it. proa makes one call at a time, and has first made sure
 * that every rank is making the same one. No call may wait for ever on a rank that is gone. */
typedef struct proa_collectives {
    size_t size;
    const char *name;
    proa_dtypes dtypes; /* that a device's table can combine; the others go to the host */

    /* Once in a process, which may close `device` and go on with another opening of it. The host's
     * table gets no device, and sets the job's ranks and sizes. A device's table reads them, and
     * can pass an id around with proa_host's `exchange`. */
    proa_code (*join)(void *device, proa_job *job, void **out_group, proa_error *error);

    /* Optional. Only the host's table is ever left alone, after a failure here. It then returns at
     * once, and the other ranks' calls should fail. */
    proa_code (*leave)(void *group, bool is_together, proa_error *error);

    /* At least one element. all_gather and broadcast come as uint8. With a stream it only queues
     * its work, and without one it returns when that is done. */
    proa_code (*exchange)(void *group, void *stream, const proa_exchange *exchange,
                          proa_error *error);

    /* Optional: whether queued work has failed. It is asked once the streams are idle. */
    proa_code (*verify)(void *group, proa_error *error);
} proa_collectives;

/* ---- Devices --------------------------------------------------------------------------------- */

/* An op, or a primitive of "map", and the dtypes of its first operand. */
typedef struct proa_listed_op {
    const char *name;
    proa_dtypes dtypes;
} proa_listed_op;

/* Ops that only move data run on `dtype` as if it were `as`, which has the same width. */
typedef struct proa_borrowed_type {
    proa_dtype dtype, as;
} proa_borrowed_type;

/* What one chip can do. */
typedef struct proa_traits {
    size_t size;
    const char *chip;                  /* as shown to users */
    size_t kernel_size;                /* sizeof(proa_kernel) */
    const proa_kernel *const *kernels; /* NULL ends the list */

    /* If there is a list, an op runs on the device only if it has both a row and a kernel. Views
     * (reshape, reinterpret, transpose, slice and broadcast) need a row alone. */
    const proa_listed_op *ops; /* a NULL name ends the list */
    const proa_borrowed_type *borrowed;
    size_t borrowed_count;

    bool is_asynchronous;     /* copies and kernels only queue their work, on streams */
    bool needs_static_shapes; /* a node whose sizes change from run to run stays on the CPU */
    /* Its kernels take chains of several steps, epilogues on conv, conv_transpose and matmul, and
     * prologues on reduce. Otherwise only a map has a chain, of one step. */
    bool takes_fused_nodes;
} proa_traits;

typedef struct proa_open_request {
    int index;    /* the N of "name:N" */
    bool is_fast; /* the user allows narrower arithmetic */
} proa_open_request;

/* A family of devices. Device memory is known by addresses, which proa adds to but never follows;
 * a device that has only handles can make them up. They are good in every opening of that device.
 */
typedef struct proa_driver {
    size_t size;
    const char *name; /* what users give as the device */

    /* Optional: there is one device without it. */
    proa_code (*count)(int *out_count, proa_error *error);

    /* Each model opens its device. The traits must last until `close`, which is optional. */
    proa_code (*open)(const proa_open_request *request, void **out_device,
                      const proa_traits **out_traits, proa_error *error);
    void (*close)(void *device);

    /* At least one byte, aligned to 64. NULL if there is no room. */
    void *(*allocate)(void *device, size_t bytes);
    void (*release)(void *device, void *memory, size_t bytes);

    /* At least one byte, with no overlap. With a NULL stream it returns when the copy is done. */
    proa_code (*copy)(void *device, void *stream, proa_direction direction, void *to,
                      const void *from, size_t bytes, proa_error *error);

    /* Optional: all of a model's kernels have been prepared. */
    proa_code (*finish_loading)(void *device, proa_error *error);

    /* An asynchronous device needs all of these. A stream does its work in order. Waiting for an
     * event waits for what came before its latest `record`; a NULL stream waits on the host. A wait
     * on the host also reports work that has failed. */
    proa_code (*create_stream)(void *device, void **out_stream, proa_error *error);
    void (*destroy_stream)(void *device, void *stream);
    proa_code (*synchronize)(void *device, void *stream, proa_error *error);
    proa_code (*create_event)(void *device, void **out_event, proa_error *error);
    void (*destroy_event)(void *device, void *event);
    proa_code (*record)(void *device, void *stream, void *event, proa_error *error);
    proa_code (*wait)(void *device, void *stream, void *event, proa_error *error);

    /* Optional: without it, collectives run on the host. They need no kernels, and no rows in an op
     * list. */
    const proa_collectives *collectives;
} proa_driver;

/* ---- Engines --------------------------------------------------------------------------------- */

/* Connected nodes that an engine has claimed, in an order that they can run in. None is fused: only
 * a map has a chain, of one step. It lives as long as its model. */
typedef struct proa_subgraph {
    const proa_node *const *nodes;
    int node_count;
    const int *inputs, *outputs;   /* ids of values, in the order of a launch's arrays */
    int input_count, output_count; /* at least one of each; no constant is among them */
} proa_subgraph;

/* A compiler that takes whole subgraphs. Their inputs and outputs are packed rows, which do not
 * overlap. Any value may be empty, but not all the outputs. docs/engines.md is the guide. */
typedef struct proa_engine {
    size_t size;
    const char *name;   /* what users give as the engine */
    const char *driver; /* of the device whose memory it works in; NULL for the host's */
    bool needs_static_shapes;

    bool (*claims)(const proa_node *node);

    /* Once for each subgraph, at load. It keeps what it needs of the constants. */
    proa_code (*create)(const proa_subgraph *subgraph, void *device, void **out_state,
                        proa_error *error);
    void (*destroy)(void *state);

    /* If it needs static shapes, once for each set of them, of which the last few are kept. */
    proa_code (*build)(void *state, const proa_launch *launch, void **out_executable,
                       proa_error *error);
    void (*release)(void *executable);

    /* The launch has the state. An executable, if there is one, serves one call at a time, and is
     * released if that fails. */
    proa_code (*execute)(void *executable, const proa_launch *launch, proa_error *error);
} proa_engine;

/* ---- The plug-in ----------------------------------------------------------------------------- */

/* What proa does for a plug-in. `dims` are a launch's, or NULL for what is known at load. */
typedef struct proa_host {
    size_t size;
    int abi;

    proa_node_info (*node)(const proa_node *node);
    /* Counts through the operands, and then the results. */
    proa_value_info (*value)(const proa_node *node, int index, const int64_t *dims);
    proa_step_info (*step)(const proa_node *node, int index);
    /* Each element of a chain's input appears 2^n times along an axis; 0 unless nodes are fused. */
    int (*stretch)(const proa_node *node, int input, int axis);

    /* Write the items of an attribute, and return how many there are: -1 if the op has no such
     * attribute, or if it changes from run to run and `dims` is NULL. */
    int (*integers)(const proa_node *node, const char *name, const int64_t *dims,
                    int64_t out[PROA_MAX_RANK]);
    int (*reals)(const proa_node *node, const char *name, double out[PROA_MAX_RANK]);

    /* Zeroed host memory, or NULL. `keep` lasts as long as the model. What is written into `pack`,
     * of which a node has one, goes to the device with all the other weights in one copy. */
    void *(*keep)(proa_preparation *preparation, size_t bytes);
    void *(*pack)(proa_preparation *preparation, size_t bytes);

    /* Fails the run, from any thread. PROA_BAD_INPUT blames the data, and all else the device. */
    void (*fail)(const proa_launch *launch, proa_code code, const char *message);

    /* Computes a node plainly, for any strides, from arrays that the host can reach. */
    void (*reference)(const proa_launch *launch);

    void (*parallel_for)(int threads, int64_t count, proa_task *task, void *user);

    /* Host memory for one call of an engine's `execute`, aligned to 64; or NULL. It is the calling
     * context's, and every subgraph reuses it. */
    void *(*workspace)(const proa_launch *launch, size_t bytes);

    /* A collective on host memory, from inside a call of a device's proa_collectives. */
    proa_code (*exchange)(const proa_exchange *exchange, proa_error *error);

    /* Combines parts that lie end to end at `from`, in order, into `to`. 16-bit floats are combined
     * as float32, and rounded once. */
    void (*combine)(const proa_exchange *exchange, int part_count);
} proa_host;

typedef struct proa_plugin {
    size_t size;
    int abi;                           /* PROA_ABI */
    const proa_driver *const *drivers; /* NULL ends each list, or stands for an empty one */
    const proa_engine *const *engines;
    const proa_collectives *collectives; /* for host memory; or NULL */
} proa_plugin;

/* The one symbol that a plug-in exports. It may be called again, with the same host. Both tables
 * last as long as the process. */
PROA_API const proa_plugin *proa_plugin_entry(const proa_host *host);

#ifdef __cplusplus
}
#endif
#endif
