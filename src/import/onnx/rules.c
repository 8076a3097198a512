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

bool proa_onnx_is_obsolete(const char *type, int opset) {
    static const struct {
        const char *name;
        int first_opset;
    } redefined[] = {{"BatchNormalization", 7},
                     {"Dropout", 7},
                     {"GRU", 7},
                     {"GroupNormalization", 21},
                     {"LSTM", 7},
                     {"PRelu", 7},
                     {"RNN", 7},
                     {"Scan", 9},
                     {"Selu", 6}};
    for (int i = 0; i < PROA_COUNT(redefined); i++)
        if (!strcmp(redefined[i].name, type)) return opset < redefined[i].first_opset;
    return false;
}
