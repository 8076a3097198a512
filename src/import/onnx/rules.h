/* The translators of ONNX's ops, and what they share. To add an op, give it a row in rules.def.
 *
 * ONNX passes axes, sizes and the like as tensors, which may be known only as the model runs. They
 * are read as dims, and worked on by dims' arithmetic, all of which vanishes if they are constants.
 */
#ifndef PROA_IMPORT_ONNX_RULES_H
#define PROA_IMPORT_ONNX_RULES_H

#include "import/common.h"
#include "ops/control.h"

#define RULE(name, translator, ...) proa_translator translator;
#include "import/onnx/rules.def"

/* The variants of proa_onnx_reduce, beyond those of enum proa_reduction. */
enum {
    PROA_ONNX_L1 = 100,
    PROA_ONNX_L2,
    PROA_ONNX_LOG_SUM,
    PROA_ONNX_LOG_SUM_EXP,
    PROA_ONNX_SQUARES
};

/* ---- Arguments ---- */

/* Returns how many there are, which is 0 if the argument is absent, and after an error. */
int proa_onnx_dims(proa_call *call, const char *name, proa_dim **dims, int room);
proa_dim *proa_onnx_dim(proa_call *call, const char *name, proa_dim *fallback);

/* Distinct axes of a tensor of this rank, counted from 0. */
int proa_onnx_axes(proa_call *call, const char *name, int rank, proa_dim *axes[PROA_MAX_RANK]);
/* The same, save that no axes mean all of them. */
int proa_onnx_axes_or_all(proa_call *call, int rank, proa_dim *axes[PROA_MAX_RANK]);

/* A tensor of rank 0, from an attribute or from a tensor with one element. */
proa_value *proa_onnx_number(proa_call *call, const char *name, proa_dtype dtype, double fallback);
proa_dtype proa_onnx_dtype_named(proa_call *call, const char *name, proa_dtype fallback);

/* NULL unless the operand is there, and has a rank in this range. */
proa_value *proa_onnx_ranked(proa_call *call, const char *name, int least, int most);

/* An operand that is absent or, as exporters write it, empty, gives NULL. */
proa_value *proa_onnx_unless_empty(proa_call *call, const char *name);

bool proa_onnx_wants_result(const proa_call *call, size_t index);

/* Fills in the attributes of a convolution of x. */
bool proa_onnx_read_conv(proa_call *call, const proa_value *filter, proa_attrs *attrs);

/* ---- Lists of axes ---- */

/* 1 or 0. */
proa_dim *proa_onnx_is_listed(proa_dims *dims, int axis, proa_dim *const *axes, int count);

/* The one of `items` that goes with `axis` in `axes`, or else `fallback`. */
proa_dim *proa_onnx_for_axis(proa_dims *dims, int axis, proa_dim *const *axes,
                             proa_dim *const *items, int count, proa_dim *fallback);

/* ---- Tensors ---- */

/* x's elements in a shape that broadcasts along one axis of a tensor of this rank. */
proa_value *proa_onnx_along(proa_call *call, proa_value *x, int axis, int rank);

/* x as [before, length, after] around an axis, which may change from run to run. */
proa_value *proa_onnx_around(proa_call *call, proa_value *x, proa_dim *axis);

/* x without the listed axes, which must have size 1. */
proa_value *proa_onnx_without_axes(proa_call *call, proa_value *x, proa_dim *const *axes,
                                   int count);

/* x + y or x * y, unless y is NULL. */
proa_value *proa_onnx_apply_optional(proa_call *call, proa_primitive primitive, proa_value *x,
                                     proa_value *y);

/* ---- Loops ---- */

/* Builds one turn of a loop: changes `carried` in place, and returns whether to go on, or NULL for
 * yes. `index` is an int64 of rank 0. */
typedef proa_value *proa_onnx_turn(proa_call *call, proa_value *index, proa_value **carried,
                                   const void *user);

typedef struct proa_onnx_loop_plan {
    proa_onnx_turn *turn;
    const void *user;
    proa_value *limit, *condition; /* the most turns, and whether to start; either may be NULL */
} proa_onnx_loop_plan;

/* `carried` holds the first values, and is set to the last. */
void proa_onnx_repeat(proa_call *call, proa_onnx_loop_plan plan, proa_value **carried, int count);

#endif
