/* The Fourier kernel against the reference, on every kind of view. */
#include "backend/cpu/kernels.h"
#include "ops/complex.h"
#include "ops/math.h"
#include "support/trial.h"

typedef struct row {
    shape x;
    int axis;
    int64_t length;
} row;

enum { KINDS = 5, VARIANTS = KINDS * FORM_COUNT * 2 };

static void build(net *n, const void *user, int variant) {
    static const struct {
        bool is_complex;
        int output;
    } kinds[KINDS] = {{true, PROA_FFT_ALL_BINS},
                      {true, PROA_FFT_HALF_BINS},
                      {true, PROA_FFT_REALS},
                      {false, PROA_FFT_ALL_BINS},
                      {false, PROA_FFT_HALF_BINS}};
    const row *r = user;
    proa_graph *graph = n->graph;
    proa_dtype dtype = variant < VARIANTS / 2 ? PROA_F32 : PROA_F64;
    proa_type type = net_type(n, r->x, 0);
    proa_value *x = proa_cast(graph, net_operand(n, type, (form)(variant % FORM_COUNT)), dtype);
    if (kinds[variant % KINDS].is_complex)
        x = proa_complex(graph, x, proa_cast(graph, net_operand(n, type, PLANAR), dtype));
    proa_attrs attrs = {.fft = {net_dim(n, r->length), r->axis, kinds[variant % KINDS].output,
                                .is_inverse = one_in(&n->rng, 2), .power = 0.5}};
    x = proa_fft(graph, x, &attrs);
    net_output(n, proa_cast(graph, proa_real_part(graph, x), PROA_F32));
    net_output(n, proa_cast(graph, proa_imaginary_part(graph, x), PROA_F32));
}

TEST(fft) {
    static const row rows[] = {
        {SIZES(2, 3, 1), 2, 1},   {SIZES(2, 3, 2), 2, 2},   {SIZES(2, 14, 3), 1, 14},
        {SIZES(15, 2, 2), 0, 15}, {SIZES(2, 2, 9), 2, 23},  {SIZES(1, 2, 70), 2, 60},
        {SIZES(2, 0, 3), 1, 4},   {SIZES(40, 9, 3), 2, 17},
    };
    EACH_ROW (r, rows)
        for (int variant = 0; variant < VARIANTS; variant++) {
            set_case("length %" PRId64 ", variant %d", r->length, variant);
            recipe made = {build, r, variant, .is_dynamic = variant / 3 % 2, .has_reals = true};
            expect_kernel_agrees(&made, &proa_cpu_fft, 1e-5);
        }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(fft)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
