#include "vision/network.h"

proa_code proa_normalization_read(const proa_yaml *step, proa_normalization *normalization,
                                  proa_error *error) {
    double *deviation = normalization->deviation;
    PROA_TRY(proa_yaml_numbers(proa_yaml_find(step, "scale"), &normalization->scale, 1, error));
    PROA_TRY(proa_yaml_numbers(proa_yaml_find(step, "mean"), normalization->mean, 3, error));
    PROA_TRY(proa_yaml_numbers(proa_yaml_find(step, "std"), deviation, 3, error));
    if (deviation[0] != 0 && deviation[1] != 0 && deviation[2] != 0) return PROA_OK;
    return proa_fail(error, PROA_BAD_MODEL, "'std' cannot hold a zero");
}

static proa_value *per_channel(proa_builder *builder, const char *op, proa_value *x,
                               float *numbers) {
    proa_value *y = proa_builder_constant(builder, &(proa_tensor){numbers, PROA_F32, 3, {3, 1, 1}});
    proa_arg args[] = {{.count = 1, .values = &x}, {.count = 1, .values = &y}};
    return proa_builder_op(builder, op, args, 2).items[0];
}

proa_value *proa_add_normalization(proa_builder *builder, proa_value *x,
                                   const proa_normalization *normalization) {
    float factors[3], shifts[3];
    for (int c = 0; c < 3; c++) {
        factors[c] = (float)(normalization->scale / normalization->deviation[c]);
        shifts[c] = (float)(-normalization->mean[c] / normalization->deviation[c]);
    }
    proa_arg operand = {.count = 1, .values = &x};
    proa_arg axes = {"axis", 4, .integers = (int64_t[]){0, 3, 1, 2}};
    proa_arg dtype = {"dtype", .text = "float32"};
    x = proa_builder_op(builder, "transpose", (proa_arg[]){operand, axes}, 2).items[0];
    x = proa_builder_op(builder, "cast", (proa_arg[]){operand, dtype}, 2).items[0];
    return per_channel(builder, "add", per_channel(builder, "multiply", x, factors), shifts);
}
