/* The ops of CINN, Paddle's compiler. No file holds them: they are reached from the builder. */
#ifndef PROA_IMPORT_CINN_CINN_H
#define PROA_IMPORT_CINN_CINN_H

#include "import/call.h"

/* NULL if there is no such row. */
const proa_rule *proa_cinn_rule(const char *name);

#endif
