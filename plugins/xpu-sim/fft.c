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

/* That takes quadratic time in each prime factor. So a length with a large one is done as
 * Bluestein's convolution with a chirp, whose size is a power of two. */
static int64_t size_for(int64_t length) {
    enum { LARGEST_FACTOR = 31 };
    int64_t rest = length, size = 1;
    for (int64_t factor = 2; factor <= LARGEST_FACTOR; factor++)
        while (rest > 1 && rest % factor == 0) rest /= factor;
    if (rest <= 1) return length;
    while (size < 2 * length) size *= 2;
    return size;
}

/* Each array has `size` elements. */
typedef struct plan {
    int64_t length, size;
    xpu_complex128 *roots, *terms, *bins, *spare, *chirp, *response;
} plan;

enum { PLAN_ARRAYS = 6 };

static plan make_plan(int64_t length, double sign, xpu_complex128 *memory) {
    int64_t n = size_for(length);
    plan p = {length,        n, memory, memory + n, memory + 2 * n, memory + 3 * n, memory + 4 * n,
              memory + 5 * n};
    for (int64_t k = 0; k < n; k++) p.roots[k] = cexp(I * sign * 2 * M_PI * (double)k / (double)n);
    if (n == length) return p;
    for (int64_t k = 0; k < n; k++) p.terms[k] = 0;
    for (int64_t k = 0, square = 0; k < length; square = (square + 2 * k++ + 1) % (2 * length)) {
        p.chirp[k] = cexp(I * sign * M_PI * (double)square / (double)length);
        p.terms[k] = p.terms[(n - k) % n] = conj(p.chirp[k]);
    }
    transform(p.terms, n, 1, p.roots, p.response, p.spare);
    return p;
}

/* From the terms to the bins. A second transform is the inverse of the first, but for its order. */
static void transform_line(const plan *p) {
    int64_t n = p->size;
    if (n != p->length)
        for (int64_t k = 0; k < n; k++) p->terms[k] = k < p->length ? p->terms[k] * p->chirp[k] : 0;
    transform(p->terms, n, 1, p->roots, p->bins, p->spare);
    if (n == p->length) return;
    for (int64_t k = 0; k < n; k++) p->bins[k] *= p->response[k] / (double)n;
    transform(p->bins, n, 1, p->roots, p->terms, p->spare);
    for (int64_t k = 0; k < p->length; k++) p->bins[k] = p->terms[(n - k) % n] * p->chirp[k];
}

/* The length may change from run to run, so it is read with the launch's dims. */
static size_t scratch_size(const proa_launch *launch) {
    int64_t size = size_for(xpu_attribute(launch->node, "length", launch->dims));
    return xpu_entry_size(launch) + PLAN_ARRAYS * (size_t)size * sizeof(xpu_complex128);
}

static void run(const proa_launch *launch) {
    proa_launch inside;
    if (!xpu_enter(launch, &inside)) return;
    const proa_node *node = launch->node;
    const proa_array *x = inside.operands, *y = inside.results;
    int64_t length = xpu_attribute(node, "length", launch->dims);
    int64_t axis = xpu_attribute(node, "axis", NULL);
    bool is_from_half = xpu_attribute(node, "output", NULL) == REALS;
    double power[PROA_MAX_RANK];
    proa->reals(node, "power", power);
    double scale = pow((double)length, -power[0]);

    plan p = make_plan(length, xpu_attribute(node, "inverse", NULL) ? 1 : -1, inside.scratch);
    xpu_complex128 *terms = p.terms, *bins = p.bins;

    int64_t given = x->shape[axis], wanted = y->shape[axis], gap = 1;
    for (int64_t after = axis + 1; after < y->rank; after++) gap *= y->shape[after];
    for (int64_t line = 0; line < xpu_count(y) / wanted; line++) {
        int64_t outer = line / gap, inner = line % gap;
        for (int64_t k = 0; k < length; k++)
            if (is_from_half && 2 * k > length)
                terms[k] = conj(terms[length - k]);
            else
                terms[k] = k < given ? load(x, (outer * given + k) * gap + inner) : 0;
        transform_line(&p);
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
