/* What the parts of the reader share. */
#ifndef PROA_IMPORT_ONNX_MESSAGES_H
#define PROA_IMPORT_ONNX_MESSAGES_H

#include "import/onnx/onnx.h"

#include "onnx.pb-c.h"

/* What the `raw` field of a parsed tensor holds: the place of its data in the file. */
typedef struct proa_onnx_extent {
    size_t start, size;
} proa_onnx_extent;

/* The model lives in the heap. */
proa_code proa_onnx_parse(const proa_file *file, proa_heap *heap, Onnx__Model **out_model,
                          proa_error *error);

typedef struct proa_onnx_reader {
    const proa_file *file;
    proa_program *program;
    proa_heap *heap;
    proa_error *error;
    const Onnx__Model *model; /* its functions sorted */
    size_t budget;            /* in bytes; functions and sparse tensors grow as they are read */
    int suffix_count;         /* of those that have kept names apart */
} proa_onnx_reader;

proa_code proa_onnx_spend(proa_onnx_reader *r, size_t bytes);

/* `dims` is read only if the rank is within the limit. */
proa_code proa_onnx_set_type(proa_declaration *declaration, int64_t dtype, const int64_t *dims,
                             size_t rank, proa_error *error);

/* Declares a weight from one of the two tensors; the other is NULL. */
proa_code proa_onnx_add_weight(proa_onnx_reader *r, const char *name, const Onnx__Tensor *dense,
                               const Onnx__SparseTensor *sparse);

/* Moves each op that comes too late to before the first that needs it. */
proa_code proa_onnx_order_ops(proa_program *program, proa_error *error);

#endif
