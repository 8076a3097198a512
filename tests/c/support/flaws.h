#ifndef PROA_TESTS_FLAWS_H
#define PROA_TESTS_FLAWS_H

/* The device "flawed:N" has the Nth of these. */
typedef enum flaw {
    NO_FLAW,
    WRONG_KERNEL,
    WRONG_SPARE_KERNEL, /* another has a higher priority */
    ROUNDED_PRODUCT,    /* near enough, but for a quantised layer */
    RESULT_OVERRUN,
    SCRATCH_OVERRUN,
    EARLY_UPLOAD,
    EARLY_DOWNLOAD,
    FLAW_COUNT
} flaw;

#endif
