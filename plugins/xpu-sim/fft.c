/* The Fourier transform along an axis. As on XPU, proa's complex types are mapped to the device's
 * own, which here are C's. They have the same bytes, so nothing is converted on the way over. */
#include "xpu.h"

#include <complex.h>
#include <math.h>

typedef float complex xpu_complex64;
typedef double complex xpu_complex128;

enum { ALL_BINS, HALF_BINS, REALS }; /* the attribute "output" */

static xpu_complex128 load(const proa_array *x, int64_t at) {
    switch (x->dtype) {
    case PROA_F32: return ((const float *)x->data)[at];
    case PROA_F64: return ((const double *)x->data)[at];
    case PROA_C64: return ((const xpu_complex64 *)x->data)[at];
    default: return ((const xpu_complex128 *)x->data)[at];
    }
}

static void store(const proa_array *y, int64_t at, xpu_complex128 value) {
    switch (y->dtype) {
    case PROA_F32: ((float *)y->data)[at] = (float)creal(value); break;
    case PROA_F64: ((double *)y->data)[at] = creal(value); break;
    case PROA_C64: ((xpu_complex64 *)y->data)[at] = (xpu_complex64)value; break;
    default: ((xpu_complex128 *)y->data)[at] = value;
    }
}

/* Cooley and Tukey's, of every `step`th term. `roots` are those of unity, for count * step. */
static void transform(const xpu_complex128 *terms, int64_t count, int64_t step,
                      const xpu_complex128 *roots, xpu_complex128 *bins, xpu_complex128 *spare) {
    if (count == 1) {
        *bins = *terms;
        return;
    }
    int64_t parts = 2;
    while (count % parts) parts++;
    int64_t each = count / parts;
    for (int64_t p = 0; p < parts; p++)
        transform(terms + p * step, each, step * parts, roots, spare + p * each, bins + p * each);
    for (int64_t k = 0; k < count; k++) {
        bins[k] = spare[k % each];
        for (int64_t p = 1; p < parts; p++)
            bins[k] += spare[p * each + k % each] * roots[p * k % count * step];
    }
}

/* The length may change from run to run, so it is read with the launch's dims. */
static size_t scratch_size(const proa_launch *launch) {
    int64_t length = xpu_attribute(launch->node, "length", launch->dims);
    return xpu_entry_size(launch) + 4 * (size_t)length * sizeof(xpu_complex128);
}

static void run(const proa_launch *launch) {
    proa_launch inside;
    if (!xpu_enter(launch, &inside)) return;
    const proa_node *node = launch->node;
    const proa_array *x = inside.operands, *y = inside.results;
    int64_t length = xpu_attribute(node, "length", launch->dims);
    int64_t axis = xpu_attribute(node, "axis", NULL);
    bool is_from_half = xpu_attribute(node, "output", NULL) == REALS;
    double turn = (xpu_attribute(node, "inverse", NULL) ? 2 : -2) * M_PI / (double)length;
    double power[PROA_MAX_RANK];
    proa->reals(node, "power", power);
    double scale = pow((double)length, -power[0]);

    xpu_complex128 *roots = inside.scratch, *terms = roots + length, *bins = terms + length;
    for (int64_t k = 0; k < length; k++) roots[k] = cexp(I * turn * (double)k);

    int64_t given = x->shape[axis], wanted = y->shape[axis], gap = 1;
    for (int64_t after = axis + 1; after < y->rank; after++) gap *= y->shape[after];
    for (int64_t line = 0; line < xpu_count(y) / wanted; line++) {
        int64_t outer = line / gap, inner = line % gap;
        for (int64_t k = 0; k < length; k++)
            if (is_from_half && 2 * k > length)
                terms[k] = conj(terms[length - k]);
            else
                terms[k] = k < given ? load(x, (outer * given + k) * gap + inner) : 0;
        transform(terms, length, 1, roots, bins, bins + length);
        for (int64_t k = 0; k < wanted; k++)
            store(y, (outer * wanted + k) * gap + inner, bins[k] * scale);
    }
}

const proa_kernel xpu_fft = {.op = "fft",
                             .layout = PROA_LAYOUT_ROWS,
                             .dtypes = F32 | F64 | C64 | C128,
                             .name = "mixed radix",
                             .scratch_size = scratch_size,
                             .run = run};
