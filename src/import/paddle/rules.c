#include "import/paddle/rules.h"

#include "import/paddle/paddle.h"

#include <string.h>

static const struct {
    const char *names[2]; /* by form */
    proa_rule rule;
} rows[] = {
#define RULE(pir, legacy, ...) {{[PROA_PIR] = pir, [PROA_LEGACY] = legacy}, {__VA_ARGS__}},
#include "import/paddle/rules.def"
};

const proa_rule *proa_paddle_rule(proa_paddle_form form, const char *type) {
    for (int i = 0; *type && i < PROA_COUNT(rows); i++)
        if (!strcmp(rows[i].names[form], type)) return &rows[i].rule;
    return NULL;
}
