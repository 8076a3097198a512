/* Libraries that can do a node's work instead of a generated kernel.
 *
 * A library searches, plans or loads code whenever it meets a new size, so it is shown none after
 * the model has loaded. It takes a node only where the one size that can change is a count of like
 * items, and each run is cut into a few pieces whose counts were fixed at load. */
#ifndef PROA_BACKEND_GPU_LIBRARIES_LIBRARY_H
#define PROA_BACKEND_GPU_LIBRARIES_LIBRARY_H

#include "backend/gpu/host/cuda_api.h"
#include "backend/gpu/host/sources.h"
#include "backend/gpu/host/toolkits.h"
#include "backend/gpu/host/vendor.h"
#include "backend/gpu/libraries/api.h"
#include "device/store.h"

#include <pthread.h>

enum { PROA_MOST_LIBRARY_CHIPS = 64, PROA_WORKSPACE_ALIGNMENT = 256 };

/* A node, as items that are the rows of a product, images, or the lines of a transform. */
typedef struct proa_items {
    const proa_node *node;
    proa_dim *count;
    int64_t inputs, outputs; /* the columns or channels */
    int64_t x_step, y_step;  /* from one item to the next, in elements */
    int64_t work;            /* the multiplications for an item */
    bool is_transposed;      /* the weights are [output][tap][input], and not [input][output] */
    bool is_fast;
} proa_items;

/* So many items, and what the library has made for them. */
typedef struct proa_piece {
    int64_t count;
    size_t workspace_bytes;
    union {
        struct {
            void *x, *y, *filter, *window;
        } cudnn;
        int cufft;
    };
} proa_piece;

typedef struct proa_errand {
    proa_chip *chip;
    const proa_items *items;
    proa_piece *piece;
    const float *x, *weights;
    void *y, *workspace;

    /* proa_ask_library sets these. */
    void *handle, *stream;
    int status;
} proa_errand;

/* It is made with the chip current, by one thread at a time, and gives the library's status. */
typedef int proa_library_call(proa_errand *errand);

typedef struct proa_gpu_library {
    const char *name;
    const void *(*open)(int release); /* of CUDA. Gives one of its symbols, or NULL */
    proa_library_call *start;         /* optional: once for each chip, and sets the handle */
    proa_library_call *plan, *forget; /* optional: a piece. A plan that fails leaves nothing */
    proa_library_call *run;           /* queues a piece */

    pthread_mutex_t turn;
    const void *symbol;
    struct proa_library_seat {
        bool was_tried, is_ready;
        void *handle; /* it lasts as long as the process */
    } seats[PROA_MOST_LIBRARY_CHIPS];
} proa_gpu_library;

extern proa_gpu_library proa_cublas, proa_cudnn, proa_cufft, proa_clblast;
extern const proa_kernel proa_cublas_matmul, proa_cublas_conv, proa_cudnn_conv, proa_cufft_fft,
    proa_clblast_matmul, proa_clblast_conv;

/* One model's use of the libraries. */
typedef struct proa_library_use {
    proa_chip *chip;
    bool is_forced; /* they take all that they can, with no trial */
    struct proa_contest *contests;
} proa_library_use;

/* Adds their kernels to the device's, as PROA_GPU_LIBRARIES allows. It opens nothing. */
proa_code proa_offer_libraries(proa_sources *sources, proa_chip *chip, proa_error *error);

/* Settles which sizes of each node go to a library, once the generated kernels are loaded. */
proa_code proa_hold_trials(const proa_sources *sources, proa_error *error);

/* Opens it, the first time. A NULL chip is the CUDA device that was opened last. */
bool proa_library_is_ready(proa_gpu_library *library, proa_chip *chip);

/* The stream is a launch's, or NULL. If the failure is the library's, the errand has a status. */
proa_code proa_ask_library(proa_gpu_library *library, proa_library_call *call, void *stream,
                           proa_errand *errand, proa_error *error);

/* The scratch must have PROA_WORKSPACE_ALIGNMENT bytes to spare. */
static inline void *proa_align_workspace(char *scratch) {
    return scratch + (-(uintptr_t)scratch & (PROA_WORKSPACE_ALIGNMENT - 1));
}

#endif
