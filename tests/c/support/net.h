/* A graph being built, with the inputs for one run of it. The same seed gives the same net. */
#ifndef PROA_TESTS_NET_H
#define PROA_TESTS_NET_H

#include "ops/build.h"
#include "support/testing.h"

enum { MOST_INPUTS = 128 };

typedef struct net {
    proa_graph *graph;
    rng rng;
    bool is_dynamic; /* whether net_dim makes symbols */
    bool has_reals;  /* elements lie between -1 and 1; or else are small integers, which sum exactly
                      */
    proa_tensor inputs[MOST_INPUTS];
    int64_t symbols[MOST_INPUTS];
} net;

/* How a tensor's elements lie in memory, once the layout pass has made views of it. */
typedef enum form {
    PLANAR,
    CHANNELS_LAST,
    SLICED,     /* channels last, and out of the middle of a larger tensor */
    TRANSPOSED, /* the last two axes change places */
    STEPPED,    /* every other element of the last axis, backwards */
    BROADCAST,  /* the last axis is one element repeated */
    FORM_COUNT
} form;

typedef struct shape {
    int rank;
    int64_t sizes[PROA_MAX_RANK];
} shape;

#define LENGTH(...) PROA_COUNT(((int64_t[]){__VA_ARGS__}))
#define SIZES(...)                                                                                 \
    {                                                                                              \
        LENGTH(__VA_ARGS__), {                                                                     \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }
#define SHAPE(...) ((shape)SIZES(__VA_ARGS__))

proa_dim *net_dim(net *n, int64_t size);
proa_dim *net_fixed_dim(net *n, int64_t size);
int64_t net_size(const net *n, const proa_dim *dim); /* in this run */

/* A float32 type, whose dims come from net_dim, save for the axes with a bit in `fixed`. */
proa_type net_type(net *n, shape s, unsigned fixed);

form net_any_form(net *n);

/* Random elements: given to each run, or known at load. */
proa_value *net_operand(net *n, proa_type type, form f);
proa_value *net_any_operand(net *n, proa_type type); /* in a random form */
proa_value *net_weights(net *n, shape s);
proa_value *net_input(net *n, shape s); /* planar, of a fixed size, and with no view in between */

void net_output(net *n, proa_value *value);
/* Outputs a concat of the value between two others, so that it is written in place with gaps. */
void net_nested_output(net *n, proa_value *value, int axis);

/* A window along one axis. A stride or dilation of 0 stands for 1. */
typedef struct span {
    int64_t size, stride, dilation, before, after;
} span;

proa_window net_window(net *n, int count, const span *spans);

/* A conv or conv_transpose with random weights and bias. The channels of x must be fixed. */
proa_value *net_conv(net *n, const proa_op *op, proa_value *x, int64_t outputs, int64_t groups,
                     const span *spans);

/* Repeats each pixel of an image `factor` times along each spatial axis. */
proa_value *net_upsample(net *n, proa_value *x, int64_t factor);

#endif
