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

proa_channel_maps proa_channel_maps_of(const proa_normalization *normalization) {
    proa_channel_maps maps;
    for (int c = 0; c < 3; c++) {
        maps.factors[c] = (float)(normalization->scale / normalization->deviation[c]);
        maps.shifts[c] = (float)(-normalization->mean[c] / normalization->deviation[c]);
    }
    return maps;
}

static proa_value *per_channel(proa_builder *builder, float *numbers) {
    return proa_builder_constant(builder, &(proa_tensor){numbers, PROA_F32, 3, {3, 1, 1}});
}

proa_value *proa_add_normalization(proa_builder *builder, proa_value *x,
                                   const proa_normalization *normalization) {
    proa_channel_maps maps = proa_channel_maps_of(normalization);
    proa_arg channels_first = {"axis", 4, .integers = (int64_t[]){0, 3, 1, 2}};
    x = proa_add_op(builder, "transpose", x, channels_first);
    x = proa_add_op(builder, "cast", x, (proa_arg){"dtype", .text = "float32"});
    x = proa_add_binary(builder, "multiply", x, per_channel(builder, maps.factors));
    return proa_add_binary(builder, "add", x, per_channel(builder, maps.shifts));
}
