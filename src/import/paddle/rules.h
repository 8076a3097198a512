/* The translators of Paddle's ops, and what they share. A new op needs a row in rules.def. */
#ifndef PROA_IMPORT_PADDLE_RULES_H
#define PROA_IMPORT_PADDLE_RULES_H

#include "import/common.h"

#define RULE(pir, legacy, translator, ...) proa_translator translator;
#include "import/paddle/rules.def"

/* ---- arguments.c ---- */

/* The argument "dtype". */
proa_dtype proa_pd_dtype(proa_call *call, proa_dtype fallback);

/* A tensor with one element, a number or the text of one, as a tensor of rank 0. */
proa_value *proa_pd_number(proa_call *call, const char *name, proa_dtype dtype, double fallback);

/* The values that an op lists, as a tensor of its "shape". */
proa_value *proa_pd_listed_values(proa_call *call, proa_dtype dtype);

proa_dim *proa_pd_dim(proa_call *call, const char *name, int64_t fallback);

/* As proa_arg_dims, for up to PROA_MAX_LIST of them. */
int proa_pd_many_dims(proa_call *call, const char *name, proa_dim ***out_dims);

/* An argument that lists axes of x, as a bit for each. */
int64_t proa_pd_axes(proa_call *call, const char *name);

/* For an op that works along its "axis", which this returns. Makes call->x a vector if it has rank
 * 0, or if the op's "flatten" is set. */
int proa_pd_working_axis(proa_call *call, int64_t fallback);

/* Whether the op's data_format has the channels last. Core ops want them at axis 1, and the other
 * two move them there and back. */
bool proa_pd_is_channels_last(proa_call *call);
proa_value *proa_pd_channels_first(proa_call *call);
proa_value *proa_pd_restore_format(proa_call *call, proa_value *x);

/* Refuses an op that was exported for training. */
void *proa_pd_refuse_training(proa_call *call);

/* Whether a dim is read from a tensor's elements, so that only a run tells if it is 0 or -1. */
bool proa_pd_is_from_data(const proa_dim *dim);

/* `size`, unless that is -1. */
proa_dim *proa_pd_size_or(proa_dims *dims, proa_dim *size, proa_dim *otherwise);

/* ---- windows.c. The call's variant is the number of spatial axes. ---- */

/* The op's x, channels first. */
proa_value *proa_pd_image(proa_call *call);
bool proa_pd_is_per_axis(proa_call *call, const char *name, int count);
/* An absent argument gives `least` on each axis. */
void proa_pd_read_per_axis(proa_call *call, const char *name, int64_t least, int64_t *numbers);
/* Completes a window whose size is set. Without an image, its padding must be explicit. */
void proa_pd_read_window(proa_call *call, const proa_value *x, proa_window *window);

/* ---- The rest ---- */

/* The losses that only the builder has. */
proa_translator proa_pd_sample_cross_entropy, proa_pd_mse_loss, proa_pd_ctc_loss;

/* Casts two operands to one dtype. */
void proa_pd_promote(proa_call *call, proa_value **x, proa_value **y);

/* For each value, how many elements of its sorted sequence are below it, or with `right` not above.
 * One sequence may serve all the values. */
proa_value *proa_pd_search(proa_call *call, proa_value *sequences, proa_value *values, bool right);

proa_value *proa_pd_eye_of(proa_call *call, proa_dim *rows, proa_dim *columns, proa_dtype dtype);

/* The axes stay, with size 1. */
proa_value *proa_pd_vector_norm(proa_call *call, proa_value *x, int64_t axes, double order);

#endif
