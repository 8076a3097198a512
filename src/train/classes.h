/* The classes of the model that is being made, and labels as their numbers. */
#ifndef PROA_TRAIN_CLASSES_H
#define PROA_TRAIN_CLASSES_H

#include "train/rows.h"

typedef struct proa_class {
    const char *name;
    int64_t source; /* its number in the model as it came, or -1 if it is new */
} proa_class;

/* A recognizer's start with CTC's blank, which has an empty name, and end with the space. */
typedef struct proa_classes {
    proa_heap heap;
    bool is_text;
    bool may_add;
    proa_class *items;
    int32_t *by_name; /* their numbers */
    size_t count;
    size_t longest; /* name, in bytes */
} proa_classes;

/* The name is copied. A recognizer's class goes before the space, if that is there. */
proa_code proa_classes_add(proa_classes *classes, const char *name, int64_t source,
                           proa_error *error);

/* Replaces them by those in a file. One with the name of an old one takes over its source. */
proa_code proa_classes_replace(proa_classes *classes, const char *path, proa_error *error);

int64_t proa_count_new_classes(const proa_classes *classes);

typedef struct proa_label {
    int32_t *classes;
    int32_t length;
} proa_label;

/* The label lives in `heap`. What is unknown is added, or else fails with PROA_BAD_INPUT. */
proa_code proa_label_encode(proa_classes *classes, const proa_row *row, proa_heap *heap,
                            proa_label *label, proa_error *error);

#endif
