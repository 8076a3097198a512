#include "import/paddle/rules.h"

#include "import/paddle/paddle.h"

#include <string.h>

/* Runs the plain rule, which comes just before this one in its row. */
static proa_value *translate_in_place(proa_call *call) {
    if (!call->x || call->op->block_count) return PROA_REFUSE(call, "it cannot work in place");
    return proa_call_overwrite(call, "x", call->op->rule[-1].translate(call));
}

static const struct {
    const char *names[2]; /* by form */
    proa_rule rules[2];   /* plain, and in place */
} rows[] = {
#define RULE(pir, legacy, translator, ...)                                                         \
    {{[PROA_PIR] = pir, [PROA_LEGACY] = legacy},                                                   \
     {{translator, __VA_ARGS__}, {translate_in_place, __VA_ARGS__}}},
#include "import/paddle/rules.def"
};

const proa_rule *proa_paddle_rule(proa_paddle_form form, const char *type) {
    const proa_rule *in_place = NULL;
    size_t length = strlen(type);
    bool may_be_in_place = form == PROA_PIR && length > 1 && type[length - 1] == '_';
    for (int i = 0; length && i < PROA_COUNT(rows); i++) {
        const char *name = rows[i].names[form];
        if (!strcmp(name, type)) return &rows[i].rules[0];
        if (may_be_in_place && !strncmp(name, type, length - 1) && !name[length - 1])
            in_place = &rows[i].rules[1];
    }
    return in_place;
}
