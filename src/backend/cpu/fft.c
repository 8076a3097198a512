/* Fourier transforms of any length, a line at a time. All are made of one forward complex transform
 * whose length has only small factors: another length is a convolution (Bluestein's), an even real
 * one is a complex one of half the length, and an inverse conjugates before and after.
 *
 * KISS FFT does that transform in float32, if no factor is above 5. It is slow with larger ones,
 * and is not packaged for float64, so all else is done here in float64. */
#include "backend/cpu/kernels.h"
#include "backend/cpu/work.h"
#include "ops/array.h"

#include <kiss_fft.h>
#include <stdlib.h>

enum { LONGEST_KEPT = 1 << 20 }; /* a longer transform's tables are not made at load */

#define RADICES(X) X(4) X(2) X(3) X(5) X(7) X(11) X(13)
enum { LARGEST_RADIX = 13 };

enum { RE, IM };
typedef double number __attribute__((vector_size(2 * sizeof(double))));

PROA_INLINE number times_i(number a) {
    return (number){a[IM], a[RE]} * (number){-1, 1};
}

PROA_INLINE number times(number a, number b) {
    return a * b[RE] + (number){a[IM], a[RE]} * ((number){-1, 1} * b[IM]);
}

PROA_INLINE number conjugate(number a) {
    return a * (number){1, -1};
}

/* exp(-2 pi i k / n) */
static number root(int64_t k, int64_t n) {
    double angle = -2 * M_PI * (double)(2 * k > n ? k - n : k) / (double)n;
    return (number){cos(angle), sin(angle)};
}

PROA_INLINE number get(proa_dtype part, const void *pairs, int64_t i) {
    return (number){proa_real_at(part, pairs, 2 * i), proa_real_at(part, pairs, 2 * i + 1)};
}

PROA_INLINE void put(proa_dtype part, void *pairs, int64_t i, number z) {
    proa_set_real(part, pairs, 2 * i, z[RE]);
    proa_set_real(part, pairs, 2 * i + 1, z[IM]);
}

/* ---- Smooth lengths in float64, by Stockham's algorithm ---- */

/* An odd one's roots come in conjugate pairs, which share their products. */
PROA_INLINE void butterfly(int radix, const number *roots, const number *in, number *out) {
    if (radix == 2) {
        out[0] = in[0] + in[1], out[1] = in[0] - in[1];
    } else if (radix == 4) {
        number a = in[0] + in[2], b = in[0] - in[2], c = in[1] + in[3], d = times_i(in[1] - in[3]);
        out[0] = a + c, out[1] = b - d, out[2] = a - c, out[3] = b + d;
    } else {
        out[0] = in[0];
        for (int k = 1; k <= radix / 2; k++) out[0] += in[k] + in[radix - k];
        for (int j = 1; j <= radix / 2; j++) {
            number even = in[0], odd = {-0.0, -0.0};
            for (int k = 1; k <= radix / 2; k++) {
                even += (in[k] + in[radix - k]) * roots[j * k % radix][RE];
                odd += (in[k] - in[radix - k]) * roots[j * k % radix][IM];
            }
            out[j] = even + times_i(odd), out[radix - j] = even - times_i(odd);
        }
    }
}

/* `stride` transforms, which are interleaved, each become `radix` of length `left`. */
PROA_INLINE void pass(int radix, int64_t left, int64_t stride, const number *restrict roots,
                      const number *restrict from, number *restrict to) {
    number own[LARGEST_RADIX], twists[LARGEST_RADIX], in[LARGEST_RADIX], out[LARGEST_RADIX];
    for (int k = 0; k < radix; k++) own[k] = roots[k * left * stride];
    for (int64_t p = 0; p < left; p++) {
        for (int k = 1; k < radix; k++) twists[k] = roots[p * k * stride];
        for (int64_t q = 0; q < stride; q++) {
            for (int k = 0; k < radix; k++) in[k] = from[q + stride * (p + k * left)];
            butterfly(radix, own, in, out);
            for (int k = 1; p && k < radix; k++) out[k] = times(out[k], twists[k]);
            for (int k = 0; k < radix; k++) to[q + stride * (radix * p + k)] = out[k];
        }
    }
}

static bool is_smooth(int64_t length) {
    for (int radix = 2; radix <= LARGEST_RADIX; radix++)
        while (length > 1 && length % radix == 0) length /= radix;
    return length == 1;
}

/* ---- Plans ---- */

typedef struct plan {
    proa_dtype part; /* of the numbers that are worked on */
    int64_t length;
    int64_t size;   /* of the complex transform: the length, or half of it */
    int64_t smooth; /* the size, or that of its convolution */
    size_t engine, engine_bytes, chirp, spectrum, halves, bytes; /* in the tables */
    size_t buffer_bytes;
} plan;

static plan make_plan(const proa_node *node, int64_t length) {
    proa_dtype from = node->operands[0]->type.dtype, to = node->results[0]->type.dtype;
    plan p = {.part = proa_part_dtype(from), .length = length};
    p.size = from != to && length % 2 == 0 ? length / 2 : length;
    p.smooth = is_smooth(p.size) ? p.size : kiss_fft_next_fast_size((int)(2 * p.size - 1));
    if (kiss_fft_next_fast_size((int)p.size) != p.size) p.part = PROA_F64;
    size_t pair = 2 * proa_dtype_size(p.part);
    if (p.part == PROA_F32)
        kiss_fft_alloc((int)p.smooth, false, NULL, &p.engine_bytes); /* only asks for the size */
    else
        p.engine_bytes = (size_t)p.smooth * sizeof(number);
    p.engine = proa_reserve(&p.bytes, 1, p.engine_bytes);
    p.chirp = proa_reserve(&p.bytes, p.smooth == p.size ? 0 : p.size, sizeof(number));
    p.spectrum = proa_reserve(&p.bytes, p.smooth == p.size ? 0 : p.smooth, pair);
    p.halves = proa_reserve(&p.bytes, p.size == length ? 0 : p.size + 1, sizeof(number));
    proa_reserve(&p.buffer_bytes, p.smooth, pair);
    return p;
}

/* A transform takes the numbers in `full`, and leaves its results in what is then called so. */
typedef struct buffers {
    void *full, *spare;
} buffers;

static void swap(buffers *b) {
    *b = (buffers){b->spare, b->full};
}

static void transform_smooth(const plan *p, const char *tables, buffers *b) {
    const void *engine = tables + p->engine;
    if (p->part == PROA_F32 && p->smooth > 1) { /* for a length of 1, KISS would allocate */
        kiss_fft((kiss_fft_cfg)engine, b->full, b->spare);
        swap(b);
        return;
    }
    for (int64_t left = p->smooth; left > 1; swap(b)) {
        int64_t stride = p->smooth / left;
#define PASS_IF_IT_DIVIDES(radix)                                                                  \
    if (left % (radix) == 0) {                                                                     \
        pass(radix, left /= (radix), stride, engine, b->full, b->spare);                           \
        continue;                                                                                  \
    }
        RADICES(PASS_IF_IT_DIVIDES)
    }
}

static void fill_tables(const plan *p, char *tables, char *work) {
    number *roots = (void *)(tables + p->engine), *chirp = (void *)(tables + p->chirp);
    number *halves = (void *)(tables + p->halves);
    if (p->part == PROA_F32)
        kiss_fft_alloc((int)p->smooth, false, roots, &(size_t){p->engine_bytes});
    for (int64_t k = 0; p->part == PROA_F64 && k < p->smooth; k++) roots[k] = root(k, p->smooth);
    for (int64_t k = 0; p->size < p->length && k <= p->size; k++) halves[k] = root(k, p->length);
    if (p->smooth == p->size) return;

    buffers b = {memset(work, 0, p->buffer_bytes), work + p->buffer_bytes};
    number *taps = b.full;
    for (int64_t k = 0; k < p->size; k++) {
        chirp[k] = root(k * k % (2 * p->size), 2 * p->size);
        taps[k] = taps[k ? p->smooth - k : 0] = conjugate(chirp[k]) / (double)p->smooth;
    }
    transform_smooth(p, tables, &b);
    memcpy(tables + p->spectrum, b.full, p->buffer_bytes);
}

static void transform(const plan *p, const char *tables, buffers *b) {
    if (p->smooth == p->size) {
        transform_smooth(p, tables, b);
        return;
    }
    const number *chirp = (const void *)(tables + p->chirp);
    const number *spectrum = (const void *)(tables + p->spectrum);
    number *z = b->full;
    for (int64_t k = 0; k < p->size; k++) z[k] = times(z[k], chirp[k]);
    memset(z + p->size, 0, (size_t)(p->smooth - p->size) * sizeof *z);
    transform_smooth(p, tables, b);
    z = b->full;
    for (int64_t k = 0; k < p->smooth; k++) z[k] = conjugate(times(z[k], spectrum[k]));
    transform_smooth(p, tables, b);
    z = b->full;
    for (int64_t k = 0; k < p->size; k++) z[k] = times(conjugate(z[k]), chirp[k]);
}

/* ---- Lines ---- */

typedef struct job {
    const proa_launch *launch;
    plan plan;
    const char *tables;
    int axis;
    int64_t lines;
    int64_t given, from_stride, wanted, to_stride; /* along the axis */
    double sign, scale;                            /* the first conjugates, for an inverse */
    proa_scratch scratch;
    proa_cut cut;
} job;

PROA_INLINE double real_in(proa_dtype part, const job *j, const void *x, int64_t k) {
    return k < j->given ? proa_real_at(part, x, k * j->from_stride) : 0;
}

PROA_INLINE number complex_in(proa_dtype part, const job *j, const void *x, int64_t k) {
    number z = k < j->given ? get(part, x, k * j->from_stride) : (number){0, 0};
    return z * (number){1, j->sign};
}

PROA_INLINE void complex_out(proa_dtype part, const job *j, void *y, int64_t k, number z) {
    put(part, y, k * j->to_stride, z * (number){j->scale, j->sign * j->scale});
}

/* Any bin of a spectrum of which half is given. */
PROA_INLINE number bin_in(proa_dtype part, const job *j, const void *x, int64_t k) {
    int64_t length = j->plan.length;
    if (2 * k > length) return conjugate(complex_in(part, j, x, length - k));
    number z = complex_in(part, j, x, k);
    return k == 0 || 2 * k == length ? (number){z[RE], 0} : z;
}

PROA_INLINE void complex_to_complex(proa_dtype part, proa_dtype work, const job *j, const void *x,
                                    void *y, buffers *b) {
    for (int64_t k = 0; k < j->plan.size; k++) put(work, b->full, k, complex_in(part, j, x, k));
    transform(&j->plan, j->tables, b);
    for (int64_t k = 0; k < j->wanted; k++) complex_out(part, j, y, k, get(work, b->full, k));
}

PROA_INLINE void real_to_complex(proa_dtype part, proa_dtype work, const job *j, const void *x,
                                 void *y, buffers *b) {
    const number *halves = (const void *)(j->tables + j->plan.halves);
    int64_t size = j->plan.size, length = j->plan.length;
    for (int64_t k = 0; k < size; k++)
        put(work, b->full, k,
            size == length ? (number){real_in(part, j, x, k), 0}
                           : (number){real_in(part, j, x, 2 * k), real_in(part, j, x, 2 * k + 1)});
    transform(&j->plan, j->tables, b);
    for (int64_t k = 0; k <= length / 2; k++) {
        number z = get(work, b->full, k < size ? k : 0);
        if (size < length) {
            number mirror = conjugate(get(work, b->full, k ? size - k : 0));
            z = (z + mirror - times_i(times(z - mirror, halves[k]))) / 2;
        }
        if (k == 0 || 2 * k == length) z[IM] = 0;
        if (k && length - k < j->wanted) complex_out(part, j, y, length - k, conjugate(z));
        complex_out(part, j, y, k, z);
    }
}

PROA_INLINE void complex_to_real(proa_dtype part, proa_dtype work, const job *j, const void *x,
                                 void *y, buffers *b) {
    const number *halves = (const void *)(j->tables + j->plan.halves);
    int64_t size = j->plan.size, length = j->plan.length, step = size == length ? 2 : 1;
    for (int64_t k = 0; k < size; k++) {
        number z = bin_in(part, j, x, k);
        if (size < length) {
            number opposite = bin_in(part, j, x, k + size);
            z = z + opposite + times_i(times(z - opposite, halves[k]));
        }
        put(work, b->full, k, z);
    }
    transform(&j->plan, j->tables, b);
    for (int64_t k = 0; k < length; k++)
        proa_set_real(part, y, k * j->to_stride, proa_real_at(work, b->full, k * step) * j->scale);
}

PROA_INLINE void transform_line(proa_dtype part, proa_dtype work, const job *j, const void *x,
                                void *y, buffers *b) {
    if (j->launch->operands->dtype == part)
        real_to_complex(part, work, j, x, y, b);
    else if (j->launch->results->dtype == part)
        complex_to_real(part, work, j, x, y, b);
    else
        complex_to_complex(part, work, j, x, y, b);
}

static void transform_lines(void *user, int64_t piece, int seat) {
    const job copy = *(const job *)user, *j = &copy; /* which no store can change */
    const proa_array *x = j->launch->operands, *y = j->launch->results;
    char *work = proa_seat_scratch(j->launch, &j->scratch, seat, 0);
    buffers b = {work, work + j->plan.buffer_bytes};
    proa_range lines = proa_piece(&j->cut, piece);
    for (int64_t line = lines.first; line < lines.first + lines.count; line++) {
        int64_t at[PROA_MAX_RANK] = {0};
        for (int64_t axis = y->rank - 1, rest = line; axis >= 0; axis--)
            if (axis != j->axis) at[axis] = rest % y->shape[axis], rest /= y->shape[axis];
        const void *from = j->given ? proa_element(x, proa_offset(x, at)) : x->data;
        void *to = proa_element(y, proa_offset(y, at));
        if (j->plan.part == PROA_F32)
            transform_line(PROA_F32, PROA_F32, j, from, to, &b);
        else if (proa_part_dtype(x->dtype) == PROA_F32)
            transform_line(PROA_F32, PROA_F64, j, from, to, &b);
        else
            transform_line(PROA_F64, PROA_F64, j, from, to, &b);
    }
}

/* ---- The kernel. The tables of a length that changes are made anew in each run. ---- */

static job make_job(const proa_launch *launch) {
    const proa_attrs *attrs = &launch->node->attrs;
    const proa_array *x = launch->operands, *y = launch->results;
    int axis = (int)attrs->fft.axis;
    int64_t length = proa_dim_value(launch, attrs->fft.length);
    job j = {.launch = launch,
             .plan = make_plan(launch->node, length),
             .tables = launch->state,
             .axis = axis,
             .lines = proa_array_count(y) / y->shape[axis],
             .given = x->shape[axis],
             .from_stride = x->strides[axis],
             .wanted = y->shape[axis],
             .to_stride = y->strides[axis],
             .sign = attrs->fft.is_inverse ? -1 : 1,
             .scale = pow((double)length, -attrs->fft.power)};
    double cycles = 3 * (double)j.lines * (double)j.plan.smooth * log2((double)length);
    j.scratch.threads = (int)proa_min(proa_threads_for(launch, cycles), j.lines);
    j.scratch.shared = j.tables ? 0 : j.plan.bytes;
    j.scratch.per_seat = 2 * j.plan.buffer_bytes;
    return j;
}

static bool prepare(proa_preparation *preparation) {
    const proa_dim *length = preparation->node->attrs.fft.length;
    if (!proa_dim_is_constant(length) || length->number > LONGEST_KEPT) return true;
    plan p = make_plan(preparation->node, length->number);
    char *tables = proa_store_allocate(preparation->store, p.bytes);
    char *work = tables ? malloc(2 * p.buffer_bytes) : NULL;
    if (!work) return false;
    fill_tables(&p, tables, work);
    free(work);
    preparation->state = tables;
    return true;
}

static size_t scratch_size(const proa_launch *launch) {
    job j = make_job(launch);
    return proa_scratch_size(&j.scratch);
}

static void run(const proa_launch *launch) {
    job j = make_job(launch);
    if (!j.tables) {
        fill_tables(&j.plan, launch->scratch, proa_seat_scratch(launch, &j.scratch, 0, 0));
        j.tables = launch->scratch;
    }
    j.cut = proa_cut_at_most(j.lines, 1, proa_ceil_div(j.lines, 4 * j.scratch.threads));
    proa_parallel_for(j.scratch.threads, j.cut.pieces, transform_lines, &j);
}

const proa_kernel proa_cpu_fft = {"fft",         PROA_LAYOUT_ANY,    PROA_ANY_DTYPE,
                                  .name = "fft", .prepare = prepare, .scratch_size = scratch_size,
                                  .run = run};
