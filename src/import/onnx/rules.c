#include "import/onnx/rules.h"

#include "import/onnx/onnx.h"
#include "ops/layers.h"

#include <string.h>

static const struct {
    const char *name;
    proa_rule rule;
} rows[] = {
#define RULE(name, translator, variant, operands, attributes)                                      \
    {name, {translator, variant, operands, "", attributes}},
#define LIST_RULE(name, translator, variant, operands, attributes)                                 \
    {name, {translator, variant, operands, "outputs", attributes}},
#include "import/onnx/rules.def"
};

const proa_rule *proa_onnx_rule(const char *type) {
    for (int i = 0; i < PROA_COUNT(rows); i++)
        if (!strcmp(rows[i].name, type)) return &rows[i].rule;
    return NULL;
}
