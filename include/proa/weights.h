/* A model's weights: to read them, to build the model around other values, and to save it with
 * changed ones. Training rests on this.
 *
 *     proa_weights_open("PP-LCNet_x1_0_doc_ori", &weights, &error);
 *     for (size_t i = 0; i < proa_weights_count(weights); i++)
 *         values[i] = proa_weights_at(weights, i)->is_trainable ? a_value_like_it : NULL;
 *     proa_value *y = proa_builder_import_weights(builder, weights, values, &x, 1).items[0];
 *
 * A proa_weights serves one thread at a time. */
#ifndef PROA_WEIGHTS_H
#define PROA_WEIGHTS_H

#include <proa/proa.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct proa_weights proa_weights;

typedef struct proa_weight {
    const char *name;
    proa_tensor tensor; /* a copy, whose elements the caller may change if it is trainable */
    /* A float32 or float64 that the model computes with. A batch norm's statistics are not, nor are
     * sizes and scales of shapes, masks that hold infinities, nor in ONNX single numbers, which
     * hold the ops' own constants. */
    bool is_trainable;
    int class_axis; /* in the last layer, the axis that has an entry for each class; else -1 */
} proa_weight;

/* `path` is as for proa_model_load. No file stays open. ONNX's external data is refused. */
PROA_API PROA_NODISCARD proa_code proa_weights_open(const char *path, proa_weights **out_weights,
                                                    proa_error *error);
PROA_API void proa_weights_free(proa_weights *weights); /* NULL is ignored */

/* They come in the order in which the model first computes with them, and then the rest. An index
 * out of range gives NULL. */
PROA_API size_t proa_weights_count(const proa_weights *weights);
PROA_API const proa_weight *proa_weights_at(const proa_weights *weights, size_t index);

/* As proa_builder_import, with values[i] in the place of weight i, whose dtype and shape it must
 * have. Where that is NULL, or `values` is, the weight is a constant with its present elements. */
PROA_API proa_values proa_builder_import_weights(proa_builder *builder, proa_weights *weights,
                                                 proa_value *const *values,
                                                 proa_value *const *inputs, size_t input_count);

/* Gives a Paddle model `count` classes, along the last axis of its one output. Class i takes over
 * the weights of class sources[i], or if that is -1 the mean of all classes'. The last layer's
 * tensors move. If the model cannot have that many, it is left as it was. */
PROA_API PROA_NODISCARD proa_code proa_weights_set_classes(proa_weights *weights,
                                                           const int64_t *sources, size_t count,
                                                           proa_error *error);

/* Writes the model into a folder that exists, in the format that it came in: inference.json or
 * inference.pdmodel with inference.pdiparams, or inference.onnx. Neither file appears until both
 * are written. It refuses to replace the files that it was opened from. */
PROA_API PROA_NODISCARD proa_code proa_weights_save(const proa_weights *weights, const char *folder,
                                                    proa_error *error);

#ifdef __cplusplus
}
#endif
#endif
