/* The translators of Paddle's ops, and what they share. To add an op, give it a row in rules.def.
 */
#ifndef PROA_IMPORT_PADDLE_RULES_H
#define PROA_IMPORT_PADDLE_RULES_H

#include "import/call.h"

#define RULE(pir, legacy, translator, ...) proa_translator translator;
#include "import/paddle/rules.def"

/* Whether the op's data_format has the channels last. */
bool proa_pd_is_channels_last(proa_call *call);

/* x with a new axis of size 1 that is number `axis`, which may count from the end. */
proa_value *proa_pd_insert_axis(proa_call *call, proa_value *x, int64_t axis);

/* x without the axes that have a bit set, each of which must have size 1. */
proa_value *proa_pd_drop_axes(proa_call *call, proa_value *x, int64_t axes);

/* An argument that lists axes of x, as a bit for each. */
int64_t proa_pd_axes(proa_call *call, const char *name);

#endif
