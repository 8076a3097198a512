/* A model that takes the bytes of an image. Their normalisation is compiled into it. */
#ifndef PROA_VISION_NETWORK_H
#define PROA_VISION_NETWORK_H

#include "vision/yaml.h"

#include <proa/image.h>

/* A channel becomes (byte * scale - mean) / deviation. */
typedef struct proa_normalization {
    double scale, mean[3], deviation[3];
} proa_normalization;

#define PROA_IMAGENET                                                                              \
    ((proa_normalization){1 / 255.0, {0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}})
#define PROA_CENTRED ((proa_normalization){1 / 255.0, {0.5, 0.5, 0.5}, {0.5, 0.5, 0.5}})

/* Takes what a NormalizeImage step gives, and leaves the rest. `step` may be NULL. */
proa_code proa_normalization_read(const proa_yaml *step, proa_normalization *normalization,
                                  proa_error *error);

/* The same as byte * factor + shift. */
typedef struct proa_channel_maps {
    float factors[3], shifts[3];
} proa_channel_maps;

proa_channel_maps proa_channel_maps_of(const proa_normalization *normalization);

/* The first result of an op on x and one more argument. */
static inline proa_value *proa_add_op(proa_builder *builder, const char *op, proa_value *x,
                                      proa_arg other) {
    return proa_builder_op(builder, op, (proa_arg[]){{.count = 1, .values = &x}, other}, 2)
        .items[0];
}

static inline proa_value *proa_add_binary(proa_builder *builder, const char *op, proa_value *x,
                                          proa_value *y) {
    return proa_add_op(builder, op, x, (proa_arg){.count = 1, .values = &y});
}

/* From batch x height x width x 3 whole numbers to batch x 3 x height x width floats. */
proa_value *proa_add_normalization(proa_builder *builder, proa_value *x,
                                   const proa_normalization *normalization);

#endif
