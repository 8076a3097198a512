/* A compiled graph: a kernel for each node, and a buffer for each value. Nothing in it depends on
 * the inputs' shapes, and nothing changes once it is made. */
#ifndef PROA_EXEC_PLAN_H
#define PROA_EXEC_PLAN_H

#include "device/kernels.h"
#include "ops/pyramid.h"

/* The two sides of the bus. A model for the CPU has only the first. */
typedef enum proa_side { PROA_HOST, PROA_DEVICE, PROA_SIDES } proa_side;

typedef struct proa_indices {
    int *items, count;
} proa_indices;

/* Something that does its steps in order, and has an arena to itself: the host, and the device or
 * each of its streams. The first two lanes have the numbers of their sides. */
typedef struct proa_lane {
    const char *name;
    proa_side side; /* of the memory that it writes */
    bool is_named;  /* by the model */
} proa_lane;

enum { PROA_MOST_NAMED_LANES = 8, PROA_MOST_LANES = 4 + PROA_MOST_NAMED_LANES };

enum {
    PROA_LONGEST_CASCADE = 16,
    PROA_MOST_LINK_OPERANDS = PROA_FIRST_LEVEL + PROA_MOST_LEVELS + PROA_MAX_CHAIN_INPUTS - 1
};

/* A step's part in a cascade. Steps are counted from its first. */
typedef struct proa_link {
    int64_t growth;          /* rows of its result for one of its image, if it has no window */
    int64_t granule;         /* the rows that it makes at once start at a multiple of this */
    const proa_value *whole; /* its result, or the concat that it is written into */
    int keeper;              /* the first step to write that */
    unsigned makers[PROA_MOST_LINK_OPERANDS]; /* a bit for each step that writes the operand */
} proa_link;

/* Steps in a row that can run a band of rows at a time; see exec/bands.h. */
typedef struct proa_cascade {
    int length;
    proa_link links[PROA_LONGEST_CASCADE];
} proa_cascade;

typedef struct proa_step {
    const proa_node *node;
    const proa_kernel *kernel; /* NULL for control flow */
    const void *state;
    size_t packed; /* its offset among the device's weights */
    const char *label;
    proa_side side;  /* a transfer is the device's work */
    bool is_blocked; /* its images are shown in blocks of channels, as NCHW8c has them */
    int lane;
    int event;          /* that is recorded after it, or -1 */
    proa_indices waits; /* events, before it */
    unsigned absorbed;
    const struct proa_step *earlier_packer; /* of the same weights */
    const proa_cascade *cascade;            /* that starts here, or NULL */
} proa_step;

/* The memory of one value that has its own, and of the values that lie inside it. */
typedef struct proa_buffer {
    enum {
        PROA_BORROWED,  /* an input, a constant, or a result of control flow */
        PROA_TEMPORARY, /* it dies in the stage of its birth, and lies in an arena */
        PROA_KEPT /* it has a block of its own, as the arena is laid out anew for each stage */
    } kind;
    const proa_value *owner;
    proa_side side;
    int lane; /* whose arena a temporary lies in */
    proa_dim *bytes;
    size_t staged; /* of a constant on the device, its offset among the weights */
    int output;    /* which of the model's outputs it is, or -1 */
    int stage, first_step, last_step;
    int cascade; /* the first step of one whose bands have no need of it, or -1 */
    /* A temporary starts where the highest of these ends. All are live at the same time as it. */
    int *beneath, beneath_count;
} proa_buffer;

typedef struct proa_location {
    int buffer;       /* or -1 for a value that no run touches */
    proa_dim *offset; /* in bytes */
} proa_location;

/* Steps whose sizes are all known before the first of them. Most models have one such stage. */
typedef struct proa_stage {
    int first_step, step_count;
    int before;     /* the stage that is always passed last before this one, or -1 */
    unsigned joins; /* a bit for each lane that the host waits for after the last kernel */
    proa_indices dims, checks, kept;
    proa_indices bulks;       /* the dims that PROA_MAX_TENSOR_BYTES limits */
    proa_indices temporaries; /* each after those beneath it */
} proa_stage;

typedef struct proa_plan {
    proa_graph *graph;
    const proa_device *places[PROA_SIDES];
    proa_store store;
    proa_step *steps;
    int step_count, most_arrays; /* in any one launch */
    proa_lane lanes[PROA_MOST_LANES];
    int lane_count, event_count;
    bool has_collectives;
    int exchange_lane; /* on the CPU alone: that of the thread that runs collectives, or 0 */
    proa_stage *stages;
    proa_buffer *buffers;
    int buffer_count;
    proa_location *locations;  /* by value id */
    const proa_step **packers; /* likewise: the last step to have packed these weights */
    size_t max_memory;         /* these two are for each run, as in proa_options */
    double timeout;
    int64_t band_bytes; /* of the largest image in a cascade */
} proa_plan;

/* Takes the graph, which has been through the passes. Free the plan even if this fails. Errors are
 * the graph's. */
proa_code proa_plan_create(proa_plan *plan, proa_graph *graph, const proa_device *host);
void proa_plan_free(proa_plan *plan);

/* Finds the lanes and events, and lengthens the lives of temporaries that several lanes use. */
void proa_plan_streams(proa_plan *plan);

/* For the CPU alone: the name of the stream that its collectives overlap on, or NULL. */
const char *proa_exchange_stream(const proa_plan *plan);

/* For the CPU alone. It lengthens the lives of what goes into each cascade and comes out of it. */
void proa_plan_cascades(proa_plan *plan);

/* A flag for each value, by its id. */
const bool *proa_find_what_leads_to_rounding(proa_graph *graph);

/* Orders each stage's temporaries in their arenas. */
void proa_plan_memory(proa_plan *plan);

static inline bool proa_has_streams(const proa_plan *plan) {
    return plan->places[PROA_DEVICE] && plan->places[PROA_DEVICE]->traits.is_asynchronous;
}

static inline proa_side proa_side_of(const proa_plan *plan, const proa_value *value) {
    const proa_device *place = value->type.place;
    return place && place == plan->places[PROA_DEVICE] ? PROA_DEVICE : PROA_HOST;
}

void proa_add_index(proa_graph *graph, proa_indices *list, int index);

#endif
