/* The reader of ONNX files. Its errors do not name the file. */
#ifndef PROA_IMPORT_ONNX_ONNX_H
#define PROA_IMPORT_ONNX_ONNX_H

#include "import/import.h"
#include "import/program.h"

enum { PROA_ONNX_NEWEST_OPSET = 29 };

/* The weights point into the file, save for those that are external. */
proa_code proa_read_onnx(const proa_file *file, proa_program *program, proa_error *error);

/* Points the external weights into their files, which stay open until the program is freed. */
proa_code proa_open_external_data(const proa_source *source, proa_program *program,
                                  proa_error *error);

/* `type` has its domain and a dot before it, unless that is the standard one. NULL if the op is
 * unsupported. */
const struct proa_rule *proa_onnx_rule(const char *type);

/* Whether the op meant something else in this opset, which its rule does not cover. */
bool proa_onnx_is_obsolete(const char *type, int opset);

typedef struct proa_onnx_dtype {
    const char *name;
    proa_dtype dtype; /* may be PROA_NO_DTYPE */
} proa_onnx_dtype;

proa_onnx_dtype proa_onnx_dtype_coded(int64_t code);

#endif
