/* Connectionist temporal classification. The rules of ops/build.h hold here too.
 *
 * A label of n classes has 2n + 1 states: its classes, with a blank before, between and after them.
 * The work that grows with the number of classes is left to the ordinary ops, so ctc and its
 * gradient see only a small lattice of frames by states, in float64. */
#ifndef PROA_OPS_CTC_H
#define PROA_OPS_CTC_H

#include "ops/build.h"

typedef struct proa_ctc {
    proa_value *logits;        /* [n, frames, classes] */
    proa_value *labels;        /* [n, the longest] */
    proa_value *label_lengths; /* [n]; NULL if there is no padding */
    proa_value *lengths;       /* likewise, of the frames */
    int64_t blank;
} proa_ctc;

/* [n]: minus the log probability of each label, or 0 if its frames cannot spell it. */
proa_value *proa_ctc_loss(proa_graph *graph, const proa_ctc *ctc);

#endif
