/* The official OCR models, which the command and the Python package use when given no others. */
#ifndef PROA_HUB_OCR_H
#define PROA_HUB_OCR_H

#include "hub/hub.h"

#include <proa/ocr.h>

/* Which of the official models are meant. NULL stands for the default. */
typedef struct proa_ocr_family {
    const char *size; /* "tiny", "small" or "medium" */
    const char *language;
} proa_ocr_family;

/* As proa_ocr_create, but a model may also be an "hf:" name, "default" for the official one, or
 * "none". One left NULL is "default", unless it is the unwarper, or the user has a detector or a
 * recognizer of their own. A model is pulled only if it never has been. Afterwards, a model in
 * `options` is NULL just if its stage does not run. */
PROA_NODISCARD proa_code proa_hub_create_ocr(proa_ocr_options *options, proa_ocr_family family,
                                             proa_hub_interrupt interrupt, proa_ocr **out_ocr,
                                             proa_error *error);

#endif
