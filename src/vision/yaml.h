/* A model's inference.yml, as a tree. Every function takes NULL for a node that is not there, so
 * look-ups can be chained. */
#ifndef PROA_VISION_YAML_H
#define PROA_VISION_YAML_H

#include "base/error.h"
#include "base/heap.h"

typedef struct proa_yaml {
    const char *key;               /* if it lies in a map; else NULL */
    const char *text;              /* of a scalar, as it is written; NULL for a list or a map */
    const struct proa_yaml *items; /* of a list or a map */
    size_t count;
    bool is_null;
} proa_yaml;

/* The folder of the model at `model`, which is a path as proa_model_load takes it. NULL if memory
 * runs out. */
const char *proa_model_folder(const char *model, proa_heap *heap);

/* Reads the inference.yml in a model's folder. With none, the root is NULL. The root's key is the
 * file's path, for messages. The tree lives in `heap`, and errors name the file. */
proa_code proa_yaml_read_beside(const char *model, proa_heap *heap, const proa_yaml **out_root,
                                proa_error *error);

/* Follows keys that are joined by dots, as in "PostProcess.Topk.topk". In a list, a key is sought
 * in each of its maps, so "PreProcess.transform_ops.NormalizeImage" finds that step. */
const proa_yaml *proa_yaml_find(const proa_yaml *node, const char *keys);

/* These give `otherwise` for a node that is missing or null. */
const char *proa_yaml_text(const proa_yaml *node, const char *otherwise);
bool proa_yaml_flag(const proa_yaml *node, bool otherwise);

/* Reads `count` finite numbers from a list of that many, or from one number that stands for all.
 * A number may be a quotient, as in "1./255.". A missing or null node leaves them as they were. */
proa_code proa_yaml_numbers(const proa_yaml *node, double *numbers, size_t count,
                            proa_error *error);

#endif
