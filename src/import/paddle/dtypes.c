/* Paddle's spellings of types and of the numbers that JSON lacks. */
#include "import/paddle/paddle.h"

#include <math.h>
#include <string.h>
#include <strings.h>

static const proa_paddle_dtype dtypes[] = {
    {"float32", "0.t_f32", 5, PROA_F32},
    {"int64", "0.t_i64", 3, PROA_I64},
    {"int32", "0.t_i32", 2, PROA_I32},
    {"bool", "0.t_bool", 0, PROA_BOOL},
    {"int16", "0.t_i16", 1, PROA_I16},
    {"float16", "0.t_f16", 4, PROA_F16},
    {"float64", "0.t_f64", 6, PROA_F64},
    {"uint8", "0.t_ui8", 20, PROA_U8},
    {"int8", "0.t_i8", 21, PROA_I8},
    {"bfloat16", "0.t_bf16", 22, PROA_BF16},
    {"complex64", "0.t_c64", 23, PROA_C64},
    {"complex128", "0.t_c128", 24, PROA_C128},
    {"float8_e4m3fn", "0.t_f8e4m3fn", 32, PROA_NO_DTYPE},
    {"float8_e5m2", "0.t_f8e5m2", 33, PROA_NO_DTYPE},
    {"uint16", "0.t_ui16", 36, PROA_U16},
    {"uint32", "0.t_ui32", 37, PROA_U32},
    {"uint64", "0.t_ui64", 38, PROA_U64},
};

static const proa_paddle_dtype unknown = {"unknown", "", -1, PROA_NO_DTYPE};

const proa_paddle_dtype *proa_paddle_dtype_named(const char *name_or_pir_type) {
    for (const proa_paddle_dtype *row = dtypes; row < dtypes + PROA_COUNT(dtypes); row++)
        if (!strcmp(name_or_pir_type, row->name) || !strcmp(name_or_pir_type, row->pir_type))
            return row;
    return &unknown;
}

const proa_paddle_dtype *proa_paddle_dtype_coded(int64_t code) {
    for (const proa_paddle_dtype *row = dtypes; row < dtypes + PROA_COUNT(dtypes); row++)
        if (code == row->code) return row;
    return &unknown;
}

proa_code proa_paddle_set_type(proa_declaration *declaration, const proa_paddle_dtype *dtype,
                               const int64_t *dims, size_t rank, proa_error *error) {
    return proa_set_declared_type(declaration, dtype->name, dtype->dtype, dims, rank, error);
}

bool proa_paddle_nonfinite(const char *text, double *out_number) {
    static const struct {
        const char *text;
        double number;
    } spellings[] = {{"inf", INFINITY}, {"-inf", -INFINITY}, {"nan", NAN}};
    for (int i = 0; i < PROA_COUNT(spellings); i++) {
        if (strcasecmp(text, spellings[i].text) != 0) continue;
        *out_number = spellings[i].number;
        return true;
    }
    return false;
}
