/* Complex numbers and Fourier transforms. The rules of ops/build.h hold here too.
 *
 * The builders of build.h and math.h take complex operands where that has a meaning, and come here.
 * Only the transform has a complex kernel: the rest is real arithmetic on a view of the parts. */
#ifndef PROA_OPS_COMPLEX_H
#define PROA_OPS_COMPLEX_H

#include "base/numbers.h"
#include "ops/build.h"

proa_value *proa_complex_scalar(proa_graph *graph, proa_dtype dtype, double real, double imaginary);
/* From two floats of one dtype, which broadcast together. */
proa_value *proa_complex(proa_graph *graph, proa_value *real, proa_value *imaginary);

/* Views: a complex tensor as floats [..., 2], and those as a complex tensor. */
proa_value *proa_as_pairs(proa_graph *graph, proa_value *z);
proa_value *proa_from_pairs(proa_graph *graph, proa_value *pairs);

/* These three take real tensors too. */
proa_value *proa_real_part(proa_graph *graph, proa_value *z);
proa_value *proa_imaginary_part(proa_graph *graph, proa_value *z);
proa_value *proa_conjugate(proa_graph *graph, proa_value *z);
proa_value *proa_angle(proa_graph *graph, proa_value *z);

/* For proa_apply and proa_build. A cast to a real number is refused, since it would lose a part. */
proa_value *proa_apply_complex(proa_graph *graph, proa_instruction code,
                               proa_value *const *operands);
bool proa_is_linear_on_complex(const proa_node *node);
proa_value *proa_build_complex(proa_graph *graph, const proa_node *node);

/* No transform is longer. */
enum { PROA_MAX_FFT = 1 << 27 };

/* `attrs.fft` says which. 16-bit floats are transformed as float32. */
proa_value *proa_fft(proa_graph *graph, proa_value *x, const proa_attrs *attrs);
/* length / 2 + 1 */
proa_dim *proa_half_bins(proa_dims *dims, proa_dim *length);

/* An axis becomes [frames, length]: each stretch of that length which starts at a multiple of
 * `step`. And the reverse, which adds up what overlaps. */
proa_value *proa_frames(proa_graph *graph, proa_value *x, int axis, proa_dim *length,
                        proa_dim *step);
proa_value *proa_overlap_add(proa_graph *graph, proa_value *frames, int axis, proa_dim *step);

#endif
