/* proa: runs PaddlePaddle and ONNX models. This header is the core of the C API, and its comments
 * are the reference.
 *
 *     proa_error error;
 *     proa_model *model;
 *     proa_context *context;
 *     if (proa_model_load("PP-OCRv5_mobile_det", NULL, &model, &error) ||
 *         proa_context_create(model, &context, &error) ||
 *         proa_run(context, &image, 1, &error))
 *         return puts(error.message);
 *     const proa_tensor *map = proa_context_output(context, 0);
 *
 * A model never changes once loaded, so any number of threads may share it. A context holds the
 * memory of one caller, and serves one call at a time. Both stay usable in the child of a fork,
 * save for a context that was in use when the fork happened.
 *
 * The library never prints, exits, aborts on bad input or opens a socket. */
#ifndef PROA_PROA_H
#define PROA_PROA_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PROA_VERSION "0.1.0"
#define PROA_API __attribute__((visibility("default")))
#define PROA_NODISCARD __attribute__((warn_unused_result))

/* The version of the library in use, which may be newer than PROA_VERSION. */
PROA_API const char *proa_version(void);

/* ---- Errors ---------------------------------------------------------------------------------- */

typedef enum proa_code {
    PROA_OK = 0,
    PROA_BAD_ARGUMENT, /* an option or argument makes no sense */
    PROA_IO_ERROR,     /* a file is missing or cannot be read */
    PROA_BAD_MODEL,    /* a model is damaged, or its files do not belong together */
    PROA_UNSUPPORTED,  /* a valid model needs an op or attribute that proa lacks */
    PROA_BAD_INPUT,    /* an input's name, dtype, shape or data does not fit the model */
    PROA_NO_MEMORY,    /* the system, a device or the caller's budget refused it */
    PROA_INTERNAL,     /* a fault in proa */
    PROA_CANCELLED,    /* see proa_context_set_interrupt */
    PROA_DEVICE_ERROR, /* a device, an engine or a plug-in is missing, unfit, or has failed */
    PROA_TIMED_OUT     /* see proa_options */
} proa_code;

/* A call that can fail returns a code and, on failure, fills in the caller's proa_error. The
 * message names the file or node and the cause. Pass NULL to do without it. */
typedef struct proa_error {
    proa_code code;
    char message[2044];
} proa_error;

/* ---- Tensors --------------------------------------------------------------------------------- */

typedef enum proa_dtype {
    PROA_BOOL, /* one byte, 0 or 1 */
    PROA_I8,
    PROA_I16,
    PROA_I32,
    PROA_I64,
    PROA_U8,
    PROA_U16,
    PROA_U32,
    PROA_U64,
    PROA_F16,
    PROA_BF16,
    PROA_F32,
    PROA_F64,
    PROA_C64,
    PROA_C128,
    PROA_DTYPE_COUNT
} proa_dtype;

/* NumPy's name for a dtype, such as "float32", and its size in bytes. NULL and 0 if it is none. */
PROA_API const char *proa_dtype_name(proa_dtype dtype);
PROA_API size_t proa_dtype_size(proa_dtype dtype);

#define PROA_MAX_RANK 10

/* A dense, row-major array, aligned to its element size. It owns nothing. It is in host memory,
 * unless a model's options say otherwise. */
typedef struct proa_tensor {
    void *data;
    proa_dtype dtype;
    int rank;
    int64_t shape[PROA_MAX_RANK];
} proa_tensor;

/* The size of a tensor's data. Fails on a bad dtype or rank, a negative dim, or overflow. */
PROA_API PROA_NODISCARD proa_code proa_tensor_bytes(const proa_tensor *tensor, size_t *out_bytes,
                                                    proa_error *error);

/* ---- Models ---------------------------------------------------------------------------------- */

/* Start from PROA_OPTIONS_INIT; a field left zero takes its default. */
typedef struct proa_options {
    size_t size;        /* sizeof(proa_options), so that later versions can append fields */
    const char *device; /* "cpu", or a name from proa_list_devices, such as "xpu-sim:1" */
    /* "fp32", or "fast" to allow narrower arithmetic where a device has it. */
    const char *precision;
    int threads;             /* most threads in one run; the default is proa_default_threads() */
    const char *skip_passes; /* names from proa_pass_name, joined by commas; for finding faults */
    const char *engine;      /* takes the subgraphs that it can, such as "onednn" */
    /* Which ops go to the device: "auto" leaves on the CPU what is not worth a copy, "device" sends
     * all that it can take, and "strict" also refuses a model that needs any other. */
    const char *placement;
    const char *cpu_ops; /* ops that stay on the CPU, joined by commas, such as "pool,sigmoid" */
    bool inputs_on_device, outputs_on_device; /* their `data` is then an address on the device */
    /* The most bytes and seconds for the load, and again for each run; by default there is no
     * limit. docs/security.md says what is counted. */
    size_t max_memory;
    double timeout;
} proa_options;

#define PROA_OPTIONS_INIT                                                                          \
    { sizeof(proa_options), NULL, NULL, 0, NULL, NULL, NULL, NULL, false, false, 0, 0 }

typedef struct proa_model proa_model;

/* Loads and compiles a model. `path` is its folder, its program file (.json, .pdmodel or .onnx), or
 * the prefix that was given to paddle.jit.save. `options` may be NULL. No file stays open. */
PROA_API PROA_NODISCARD proa_code proa_model_load(const char *path, const proa_options *options,
                                                  proa_model **out_model, proa_error *error);

/* The same, from the contents of the program file and of the .pdiparams file (NULL and 0 for a
 * model with no weights, and for ONNX). Neither is used after the call. An ONNX model with external
 * data is refused. */
PROA_API PROA_NODISCARD proa_code proa_model_load_memory(const void *program, size_t program_size,
                                                         const void *weights, size_t weights_size,
                                                         const proa_options *options,
                                                         proa_model **out_model, proa_error *error);

/* Free a model's contexts first. NULL is ignored. */
PROA_API void proa_model_free(proa_model *model);

/* How a value's elements are stored. docs/sparse.md has the fields of each sparse form. */
typedef enum proa_form { PROA_DENSE, PROA_SELECTED_ROWS, PROA_COO, PROA_CSR } proa_form;

/* "dense", "selected_rows", "coo" or "csr"; NULL if it is none. */
PROA_API const char *proa_form_name(proa_form form);

/* An input or output of a model. A model's own ports are all dense: a sparse value takes several in
 * a row, for its indices (two for CSR), its values and last its shape, which share a `whole`. */
typedef struct proa_port {
    const char *name;
    proa_dtype dtype;
    int rank;
    int64_t shape[PROA_MAX_RANK]; /* -1 where a dim may change from run to run */
    proa_form form;
    proa_dtype index_dtype;        /* of a sparse form: int32 or int64 */
    int dense_rank;                /* of a sparse form: how many of its last axes an entry spans */
    const struct proa_port *whole; /* the sparse value that this is a field of, or NULL */
} proa_port;

/* Ports live as long as their model. An index out of range gives NULL. */
PROA_API size_t proa_model_input_count(const proa_model *model);
PROA_API size_t proa_model_output_count(const proa_model *model);
PROA_API const proa_port *proa_model_input(const proa_model *model, size_t index);
PROA_API const proa_port *proa_model_output(const proa_model *model, size_t index);

/* Finds an input by name. The error lists the names that there are. */
PROA_API PROA_NODISCARD proa_code proa_model_find_input(const proa_model *model, const char *name,
                                                        size_t *out_index, proa_error *error);

/* A note that an ONNX model carries, such as the dictionary of a text recogniser. */
typedef struct proa_metadata {
    const char *key, *value;
} proa_metadata;

/* Notes live as long as their model, and keep the file's order. NULL past the last. */
PROA_API const proa_metadata *proa_model_metadata(const proa_model *model, size_t index);

/* What the model runs on, such as "cpu (avx2)", and with how many threads at most. */
PROA_API const char *proa_model_device(const proa_model *model);
PROA_API int proa_model_threads(const proa_model *model);

/* ---- Running --------------------------------------------------------------------------------- */

typedef struct proa_context proa_context;

PROA_API PROA_NODISCARD proa_code proa_context_create(const proa_model *model,
                                                      proa_context **out_context,
                                                      proa_error *error);
PROA_API void proa_context_free(proa_context *context); /* NULL is ignored */

/* Runs the model on `inputs`, given in the model's order. They are read in place and, but for
 * state, never written, and must not be this context's own outputs. Shapes may change freely
 * between runs; a run allocates only if it needs more memory than every run before it. The number
 * of threads never changes a bit of the result. A context stays usable after a failure. */
PROA_API PROA_NODISCARD proa_code proa_run(proa_context *context, const proa_tensor *inputs,
                                           size_t input_count, proa_error *error);

/* An output of the last run, valid until the context is next run, trimmed or freed. NULL if the
 * index is out of range or the last run failed. */
PROA_API const proa_tensor *proa_context_output(const proa_context *context, size_t index);

/* Has later runs write their outputs straight into the caller's memory. `allocate` is called on
 * the thread that called proa_run, once for each output in each run, with `output->data` NULL. It
 * returns `bytes` bytes (which may be 0) aligned to the element size, or NULL to fail the run. That
 * memory is the caller's even if the run then fails. A NULL `allocate` restores the default. */
typedef void *proa_output_allocator(void *user, size_t index, const proa_tensor *output,
                                    size_t bytes);
PROA_API void proa_context_set_output_allocator(proa_context *context,
                                                proa_output_allocator *allocate, void *user);

/* Has later runs call `should_stop` between layers, on the thread that called proa_run. If it
 * returns true, the run ends with PROA_CANCELLED. It should be quick. NULL restores the default. */
PROA_API void proa_context_set_interrupt(proa_context *context, bool (*should_stop)(void *user),
                                         void *user);

/* Gives later runs this budget and timeout, in place of the model's. 0 is no limit. */
PROA_API void proa_context_set_limits(proa_context *context, size_t max_memory, double timeout);

/* Has later runs use at most this many threads, in place of the model's number. */
PROA_API void proa_context_set_threads(proa_context *context, int threads);

/* The bytes of working memory that a context holds, and a call to hand them back to the system. */
PROA_API size_t proa_context_memory(const proa_context *context);
PROA_API void proa_context_trim(proa_context *context);

/* ---- Profiling ------------------------------------------------------------------------------- */

/* One kernel's launches in a run: in a loop, its figures are summed over the turns, and its output
 * is the last. The strings live as long as the model. */
typedef struct proa_layer {
    const char *name;   /* where it came from in the program, such as "conv2d %236" */
    const char *op;     /* with what was fused into it, such as "conv+hardswish" */
    const char *kernel; /* such as "depthwise" or "reference" */
    proa_tensor output; /* of its first result; `data` is NULL */
    int64_t start_ns;   /* from the start of the run */
    int64_t duration_ns;
    double flops; /* by the op's plain definition, whatever the kernel saves */
    double bytes; /* of its operands and results, each counted once */
} proa_layer;

/* While profiling is on, each run times its layers. */
PROA_API void proa_context_set_profiling(proa_context *context, bool on);

/* Describes a layer of the last run, which must have succeeded with profiling on. Returns false
 * otherwise, and past the last layer. */
PROA_API bool proa_context_layer(const proa_context *context, size_t index, proa_layer *out_layer);

/* ---- Inspecting ------------------------------------------------------------------------------ */

typedef enum proa_report {
    PROA_REPORT_SUMMARY, /* the files, inputs, outputs and ops, and anything unsupported */
    PROA_REPORT_JSON,    /* the summary as one JSON object */
    PROA_REPORT_GRAPH,   /* the graph as text */
    PROA_REPORT_DOT      /* the graph for Graphviz */
} proa_report;

/* Describes the model at `path`; free the text with proa_text_free. A summary needs no weights.
 * For a device or an engine it is the placement; else it succeeds despite unsupported ops. A graph
 * is shown as it stands after the stage `after`: "import", a pass's name, or NULL for the last. */
PROA_API PROA_NODISCARD proa_code proa_inspect(const char *path, const proa_options *options,
                                               proa_report report, const char *after,
                                               char **out_text, proa_error *error);
PROA_API void proa_text_free(char *text);

/* The compiler's passes, in the order that they run; NULL past the last. */
PROA_API const char *proa_pass_name(size_t index);

/* ---- Devices --------------------------------------------------------------------------------- */

/* Describes the devices and engines, and any plug-in that does not load. Plug-ins come from proa's
 * own folder, and from the files and folders in PROA_PLUGIN_PATH. Free each text of this section
 * with proa_text_free. */
PROA_API PROA_NODISCARD proa_code proa_list_devices(bool as_json, char **out_text,
                                                    proa_error *error);

/* Describes where each op of a model runs and why, with the copies and events between them. */
PROA_API PROA_NODISCARD proa_code proa_model_placement(const proa_model *model, bool as_json,
                                                       char **out_text, proa_error *error);

/* The conformance suite, for the device or engine in `options`. A fault in it is no error of the
 * call: it is in the text, and clears `out_passed`. */
PROA_API PROA_NODISCARD proa_code proa_check_device(const proa_options *options, bool as_json,
                                                    char **out_text, bool *out_passed,
                                                    proa_error *error);

/* The same for one model, which is compared with the CPU layer by layer on these inputs. */
PROA_API PROA_NODISCARD proa_code proa_check_model(const char *path, const proa_options *options,
                                                   const proa_tensor *inputs, size_t input_count,
                                                   bool as_json, char **out_text, bool *out_passed,
                                                   proa_error *error);

/* For inputs and outputs that stay on a device. Its memory serves any model on the same device. */
typedef struct proa_device proa_device;
typedef enum proa_direction { PROA_TO_DEVICE, PROA_TO_HOST, PROA_WITHIN_DEVICE } proa_direction;

PROA_API PROA_NODISCARD proa_code proa_device_open(const char *name, proa_device **out_device,
                                                   proa_error *error);
/* Release its memory first. NULL is ignored. */
PROA_API void proa_device_close(proa_device *device);
PROA_API PROA_NODISCARD proa_code proa_device_allocate(const proa_device *device, size_t bytes,
                                                       void **out_memory, proa_error *error);
PROA_API void proa_device_release(const proa_device *device, void *memory, size_t bytes);

/* Returns when the copy is done. */
PROA_API PROA_NODISCARD proa_code proa_device_copy(const proa_device *device,
                                                   proa_direction direction, void *to,
                                                   const void *from, size_t bytes,
                                                   proa_error *error);

/* ---- Building a model by hand ---------------------------------------------------------------- */

/* A builder keeps its first error. After it, calls do nothing and give NULL, which is itself a
 * valid value to pass, so a program may build a whole graph and look only at proa_builder_compile.
 * A builder and its values serve one thread at a time. docs/builder.md lists the ops. */
typedef struct proa_builder proa_builder;
typedef struct proa_value proa_value;

PROA_API PROA_NODISCARD proa_code proa_builder_create(proa_builder **out_builder,
                                                      proa_error *error);
PROA_API void proa_builder_free(proa_builder *builder); /* with its values; NULL is ignored */

/* The first error so far, or PROA_OK. */
PROA_API PROA_NODISCARD proa_code proa_builder_status(const proa_builder *builder,
                                                      proa_error *error);

/* Limits all that follows, with the compiling, as proa_options limits a load. The options given to
 * proa_builder_compile then limit only the runs. */
PROA_API void proa_builder_set_limits(proa_builder *builder, size_t max_memory, double timeout);

/* Names the ops that follow, in errors and profiles, as with a file and line. NULL stops that. */
PROA_API void proa_builder_set_label(proa_builder *builder, const char *label);

/* Runs the ops that follow on a stream of this name, if the device has streams. NULL stops that. */
PROA_API void proa_builder_set_stream(proa_builder *builder, const char *name);

/* Names and data are copied. */
PROA_API proa_value *proa_builder_input(proa_builder *builder, const proa_port *port);
PROA_API proa_value *proa_builder_constant(proa_builder *builder, const proa_tensor *tensor);
PROA_API void proa_builder_output(proa_builder *builder, const char *name, proa_value *value);

/* State is a dense input of a fixed shape that lies on the model's device, whatever the options
 * say. An update adds an output of the same name, which lies in the state's own memory: a run
 * leaves the value there. Within the run, whatever reads the state sees what it held at the start.
 * The kernels that compute the value write it in place, unless the old one is still to be read.
 * After a run that failed, state may be partly written. No other input may overlap state that is
 * updated. */
PROA_API proa_value *proa_builder_state(proa_builder *builder, const proa_port *port);
PROA_API void proa_builder_update(proa_builder *builder, proa_value *state, proa_value *value);

/* An argument of an op: `count` values, integers or reals, or else text. One with no name is the
 * op's next operand. */
typedef struct proa_arg {
    const char *name;
    size_t count;
    proa_value *const *values;
    const int64_t *integers;
    const double *reals;
    const char *text;
} proa_arg;

/* These live as long as their builder. After an error `items` has one NULL, and `count` is 0. */
typedef struct proa_values {
    proa_value *const *items;
    size_t count;
} proa_values;

/* Adds an op by its name, and gives its results. A shape or dtype that cannot be right is an error
 * now; what depends on the inputs' sizes is checked in each run. */
PROA_API proa_values proa_builder_op(proa_builder *builder, const char *name, const proa_arg *args,
                                     size_t arg_count);

/* The ops' names, in no order; NULL past the last. */
PROA_API const char *proa_builder_op_name(size_t index);

/* Adds all of a model, to be compiled as one with the rest, and gives its outputs. A model keeps no
 * copy of its weights, so it must have been loaded from files that are still as they were. */
PROA_API proa_values proa_builder_call(proa_builder *builder, const proa_model *model,
                                       proa_value *const *inputs, size_t input_count);

/* The same for a model that has not been loaded, whose metadata the built model takes too. `path`
 * is as for proa_model_load. */
PROA_API proa_values proa_builder_import(proa_builder *builder, const char *path,
                                         proa_value *const *inputs, size_t input_count);

/* Adds the gradient of the sum of `of` by each of `by`, and gives those, in their shapes and
 * dtypes. All are dense floats, and none of `by` is a constant, as constants are folded while
 * building. The gradient of a table that is only read by picking rows is SelectedRows, in which a
 * row may repeat. Nodes are added in the reverse of the order of the ops that they come from, so
 * each gradient is ready as early as it can be. An op on the way that has no rule is refused by
 * name. */
PROA_API proa_values proa_builder_grad(proa_builder *builder, proa_value *of, proa_value *const *by,
                                       size_t count);

/* A value's dtype and shape. The name is NULL. */
PROA_API proa_port proa_value_type(const proa_value *value);

/* A number that is higher for a value that was added later, and so is computed later. */
PROA_API size_t proa_value_order(const proa_value *value);

/* An operand of the core op that made a value, if that op is `op`, as proa_inspect names it after
 * "import". NULL otherwise. With this a program can take what lies inside an imported model. */
PROA_API proa_value *proa_value_operand(const proa_value *value, const char *op, size_t index);

/* Whether or not it succeeds, the builder can then only be freed, and its values are gone. */
PROA_API PROA_NODISCARD proa_code proa_builder_compile(proa_builder *builder,
                                                       const proa_options *options,
                                                       proa_model **out_model, proa_error *error);

/* ---- Threads --------------------------------------------------------------------------------- */

#define PROA_MAX_THREADS 64

/* The CPUs that this process may use, by its affinity and cgroup quota, up to PROA_MAX_THREADS. */
PROA_API int proa_default_threads(void);

/* Calls task(user, index, seat) for each index below `count`, on the calling thread and up to
 * `threads` - 1 threads of the pool that all models share, and returns when all are done. `seat` is
 * below `threads`, and no two tasks of one call have the same seat at once, so it can select
 * scratch memory. Calls may be concurrent or nested. */
typedef void proa_task(void *user, int64_t index, int seat);
PROA_API void proa_parallel_for(int threads, int64_t count, proa_task *task, void *user);

#ifdef __cplusplus
}
#endif
#endif
