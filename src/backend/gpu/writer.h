/* The generator. A kernel's `prepare` declares the arrays, numbers and index spaces that its
 * template uses. Each declaration prints some macros and notes where a launch finds the arguments,
 * so the two cannot disagree. docs/gpu-kernels.md is the guide. */
#ifndef PROA_BACKEND_GPU_WRITER_H
#define PROA_BACKEND_GPU_WRITER_H

#include "backend/gpu/program.h"
#include "base/text.h"

enum { PROA_GPU_THREADS = 256, PROA_GPU_LANES = 4, PROA_GPU_NAME_SIZE = 32 };

/* After a failure all calls do nothing, and proa_gpu_finish reports it. */
typedef struct proa_gpu_writer {
    proa_preparation *preparation;
    const proa_node *node;
    proa_gpu *gpu;
    proa_dims *dims;
    int threads, residents; /* in a group; and the groups that should fit on a unit, or 0 */
    int lanes, lane_axis;   /* the adjacent elements that a thread takes, and along which axis */
    proa_dim *groups;       /* that a launch needs, unless it chooses its own */
    bool uses_scalars, may_fail, has_failed;
    proa_text text;
    int count;
    proa_gpu_binding bindings[PROA_GPU_MOST_ARGUMENTS];
    struct {
        char name[PROA_GPU_NAME_SIZE];
        const char *type;
        bool is_written;
    } parameters[PROA_GPU_MOST_ARGUMENTS];
} proa_gpu_writer;

/* Defines RANK, the result's. */
void proa_gpu_start(proa_gpu_writer *w, proa_preparation *preparation, int threads);

/* The source is the prelude, what was declared, and the templates. NULL if anything failed. */
const proa_gpu_program *proa_gpu_finish(proa_gpu_writer *w, const char *name,
                                        const char *const *templates);
#define PROA_GPU_FINISH(w, name, ...)                                                              \
    proa_gpu_finish(w, name, (const char *const[]){__VA_ARGS__, NULL})

/* ---- Numbers ---- */

/* Only text from proa's own source, and numbers, may be printed. */
void proa_gpu_print(proa_gpu_writer *w, const char *format, ...) PROA_PRINTF(2, 3);
void proa_gpu_define(proa_gpu_writer *w, const char *name, int64_t number);
void proa_gpu_define_list(proa_gpu_writer *w, const char *name, const int64_t *numbers, int count);

/* These are arguments unless they are always 0 or 1, so that layers of all sizes share a source. A
 * divisor can also be used in DIVIDE, and a list initialises an array. */
void proa_gpu_dim(proa_gpu_writer *w, const char *name, const proa_dim *dim);
void proa_gpu_divisor(proa_gpu_writer *w, const char *name, const proa_dim *dim);
void proa_gpu_dim_list(proa_gpu_writer *w, const char *name, proa_dim *const *dims, int count);
void proa_gpu_real(proa_gpu_writer *w, const char *name, proa_dtype dtype, double number);

/* One of the numbers that are given to proa_gpu_launch. */
void proa_gpu_given(proa_gpu_writer *w, const char *name, int index, bool is_divisor);

/* `fault`, which points to the error word. */
void proa_gpu_fault(proa_gpu_writer *w);

/* ---- Arrays ---- */

const char *proa_gpu_type(proa_dtype dtype);

/* A bare pointer to an operand or result, PROA_GPU_PACKED or PROA_GPU_SCRATCH. */
void proa_gpu_pointer(proa_gpu_writer *w, const char *name, proa_dtype dtype, int index);

typedef struct proa_gpu_view {
    int index;               /* as for a pointer */
    const proa_value *value; /* NULL for that operand or result, as it is */
    proa_dim *offset;        /* in elements, for a value that is part of it; or NULL */
    const proa_type *frame;  /* that it is broadcast to, and that its indices are of; or NULL */
    const uint8_t *stretch;  /* as in a chain; or NULL */
    int lanes, lane_axis;    /* the second is an axis of its indices */
} proa_gpu_view;

/* The pointer `name`, and name_type, name_offset(at, lane) and what LOAD and STORE need. Returns
 * whether its lanes move in one access. */
bool proa_gpu_array(proa_gpu_writer *w, const char *name, proa_gpu_view view);

/* An operand or the result, with the writer's lanes. */
void proa_gpu_plain_array(proa_gpu_writer *w, const char *name, int index);

/* ---- Spaces: some axes, counted through as one ---- */

typedef struct proa_gpu_space {
    int count;
    struct {
        int axis, step;
        proa_dim *length;
    } axes[PROA_MAX_RANK]; /* the slowest first */
} proa_gpu_space;

/* The axes of `type` that have a bit in `axes` and may be longer than 1, in the order in which
 * `model` has them in memory, or in rows if that is NULL. */
proa_gpu_space proa_gpu_space_of(const proa_type *type, const proa_value *model, int64_t axes);
void proa_gpu_step_along(proa_gpu_space *space, int axis, int step);

/* The space's fastest axis, or -1 if it has none. */
int proa_gpu_fastest(const proa_gpu_space *space);

/* Defines LANES, which is 1 unless the length is always a multiple of PROA_GPU_LANES. */
void proa_gpu_choose_lanes(proa_gpu_writer *w, int axis, const proa_dim *length);

/* Declares name_count and name_index(at, i), and returns the count. A step is the lanes. */
proa_dim *proa_gpu_declare_space(proa_gpu_writer *w, const char *name, proa_gpu_space space);

/* Asks for a group for each `per_group` of so many indices. */
void proa_gpu_groups(proa_gpu_writer *w, proa_dim *count, int per_group);

/* Declares the space `outputs`, and asks for the groups of its indices. */
void proa_gpu_outputs(proa_gpu_writer *w, proa_gpu_space space, int per_group);

/* Starts a kernel with a thread for each few elements of its result `y`. Its lanes lie along the
 * fastest axis, if that is among `lane_axes`. */
void proa_gpu_start_each(proa_gpu_writer *w, proa_preparation *preparation, int64_t lane_axes);

/* ---- Chains ---- */

/* The macro name(x, y), for an instruction other than a select. */
void proa_gpu_step(proa_gpu_writer *w, const char *name, const proa_instruction *code);

/* COMPUTE(to, at): the node's chain, or its one operand, at an index of `frame`. In an epilogue,
 * `to` starts with what the anchor computed. */
void proa_gpu_chain(proa_gpu_writer *w, const proa_type *frame);

/* FINISH(sums, at): adds an anchor's bias, and runs its epilogue. */
void proa_gpu_epilogue(proa_gpu_writer *w, int channel_axis);

/* ---- Dialects ---- */

void proa_gpu_print_dialect(FILE *out, proa_gpu_dialect dialect);

#endif
