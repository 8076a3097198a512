/* oneDNN's C API, made the same for versions 2 and 3. Everything is float32. */
#ifndef PROA_ONEDNN_LIBRARY_H
#define PROA_ONEDNN_LIBRARY_H

#include <oneapi/dnnl/dnnl.h>
#include <proa/plugin.h>

#if DNNL_VERSION_MAJOR >= 3
typedef const_dnnl_memory_desc_t descriptor;
#else
typedef const dnnl_memory_desc_t *descriptor;
#endif

#define TRY(call)                                                                                  \
    do {                                                                                           \
        dnnl_status_t failure = (call);                                                            \
        if (failure) return failure;                                                               \
    } while (0)

extern const proa_host *host;
extern dnnl_engine_t cpu;

/* ---- Formats ---- */

typedef enum layout {
    ROWS,
    CHANNELS_LAST,
    BLOCKS_OF_8, /* of channels, the last of which may be padded */
    BLOCKS_OF_16,
    LAYOUT_COUNT, /* a tensor is in one of those above */
    STRIDED,
    PREFERRED /* whichever the primitive likes */
} layout;

/* Rank 0 stands for no tensor at all. */
typedef struct format {
    int rank;
    dnnl_dims_t sizes, strides; /* the second if it is STRIDED */
    layout layout;
} format;

int64_t count_of(const format *f);
bool same_sizes(const format *a, const format *b);
int block_of(layout l); /* 1 if it has no blocks */
format laid_out(format f, layout l);
format with_strides(format f); /* from ROWS or CHANNELS_LAST to STRIDED */

bool describes(descriptor d, const format *f);

/* ---- Primitives ---- */

enum { MOST_STEPS = 8 };

/* An elementwise op, which is binary if it has an operand. */
typedef struct step {
    dnnl_alg_kind_t algorithm;
    float alpha, beta;
    format operand;
} step;

typedef struct window {
    dnnl_dims_t size, stride, gaps, before, after; /* `gaps` is the dilation less one */
} window;

typedef struct task {
    dnnl_primitive_kind_t kind;
    format source, second, bias, result;
    dnnl_alg_kind_t algorithm;
    float alpha, beta; /* a normalisation's epsilon is the first */
    int axis;
    window window;
    const format *parts; /* of a concat */
    int part_count;
    step steps[MOST_STEPS]; /* post-ops */
    int step_count;
} task;

/* Chooses an implementation, whose scratchpad will be the caller's. */
dnnl_status_t choose(const task *t, dnnl_primitive_desc_t *out_choice);

/* `role` is a DNNL_ARG_ number. */
descriptor descriptor_of(const_dnnl_primitive_desc_t choice, int role);
bool same_implementation(const_dnnl_primitive_desc_t a, const_dnnl_primitive_desc_t b);

/* Copies at once between a memory object and elements that lie as `f` says. */
dnnl_status_t reorder_now(dnnl_memory_t memory, const format *f, void *elements, bool into_memory);

#endif
