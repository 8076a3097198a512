/* Errors gather context on their way up: "det.pdiparams: weight 'conv3.w': the file ends early". */
#ifndef PROA_BASE_ERROR_H
#define PROA_BASE_ERROR_H

#include "base/common.h"

#include <stdarg.h>

/* Each returns the error's code. A message that does not fit ends in "...". */
proa_code proa_fail(proa_error *error, proa_code code, const char *format, ...) PROA_PRINTF(3, 4);
proa_code proa_vfail(proa_error *error, proa_code code, const char *format, va_list arguments)
    PROA_PRINTF(3, 0);
proa_code proa_fail_memory(proa_error *error);

/* Puts "<text>: " before the message. */
proa_code proa_wrap(proa_error *error, const char *format, ...) PROA_PRINTF(2, 3);

/* Adds text to the end of the message. */
proa_code proa_append(proa_error *error, const char *format, ...) PROA_PRINTF(2, 3);

#define PROA_TRY(call)                                                                             \
    do {                                                                                           \
        proa_code failure = (call);                                                                \
        if (failure) return failure;                                                               \
    } while (0)

/* Public functions take a NULL error; this gives them one that lasts until their block ends. */
#define PROA_ERROR_OR_SPARE(error) ((error) ? (error) : &(proa_error){.code = PROA_OK})

#endif
