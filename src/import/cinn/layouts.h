/* Layouts by name. A capital letter is an axis, and its small letter, after a size, is a block that
 * is split from it: NCHW8c is [n, c / 8, h, w, 8]. */
#ifndef PROA_IMPORT_CINN_LAYOUTS_H
#define PROA_IMPORT_CINN_LAYOUTS_H

#include "import/call.h"

/* A block with no size has any size in `from`, and the size `block`, which may be NULL, in `to`. */
proa_value *proa_relayout(proa_call *call, proa_value *x, const char *from, const char *to,
                          proa_dim *block);

#endif
