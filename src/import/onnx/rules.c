#include "import/onnx/onnx.h"

const struct proa_rule *proa_onnx_rule(const char *type) {
    (void)type;
    return NULL;
}
