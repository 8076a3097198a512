/* Readers for Paddle's files, and what they share. Their errors do not name the file. */
#ifndef PROA_IMPORT_PADDLE_PADDLE_H
#define PROA_IMPORT_PADDLE_PADDLE_H

#include "base/file.h"
#include "import/program.h"

#include <stdio.h>

proa_code proa_read_pir(const proa_file *file, proa_program *program, proa_error *error);
proa_code proa_read_legacy(const proa_file *file, proa_program *program, proa_error *error);

/* Checks a .pdiparams file against the program, and points each weight's data into it. */
proa_code proa_read_weights(const proa_file *file, proa_program *program, proa_error *error);

/* Writes what that reads. A failure is the stream's. */
void proa_write_weights(const proa_program *program, FILE *out);

/* The variables of a program whose last axis of `from` elements is to have `to`. A weight among
 * them takes its whole shape from its declaration. */
typedef struct proa_resized {
    const char **variables;
    size_t count;
    int64_t from, to;
} proa_resized;

/* Copies the file that a program was read from, with those shapes changed. */
proa_code proa_write_resized(const proa_file *file, const proa_program *program,
                             const proa_resized *resized, FILE *out, proa_error *error);

/* The two forms use some names for different ops. NULL if the op is unsupported. */
typedef enum proa_paddle_form { PROA_PIR, PROA_LEGACY } proa_paddle_form;
const struct proa_rule *proa_paddle_rule(proa_paddle_form form, const char *type);

/* Paddle spells a dtype in three ways. Each lookup gives a row named "unknown" if it finds none. */
typedef struct proa_paddle_dtype {
    const char *name, *pir_type;
    int64_t code;
    proa_dtype dtype; /* may be PROA_NO_DTYPE */
} proa_paddle_dtype;

const proa_paddle_dtype *proa_paddle_dtype_named(const char *name_or_pir_type);
const proa_paddle_dtype *proa_paddle_dtype_coded(int64_t code);

/* Sets a declaration's type. `dims` is read only if the rank is within the limit. */
proa_code proa_paddle_set_type(proa_declaration *declaration, const proa_paddle_dtype *dtype,
                               const int64_t *dims, size_t rank, proa_error *error);

/* Reads "inf", "-inf" and "nan", in any letter case. */
bool proa_paddle_nonfinite(const char *text, double *out_number);

#endif
