/* The kernels that pick, place, sort and sample, against the reference; and bad indices. */
#include "backend/cpu/kernels.h"
#include "ops/indexing.h"
#include "ops/math.h"
#include "ops/vision.h"
#include "support/trial.h"

typedef struct row {
    const char *name;
    shape x;
    int axis;
    shape other;
    int64_t setting; /* what it means depends on the op */
} row;

typedef proa_value *op_builder(net *n, proa_value *x, const row *r, int variant);

typedef struct job {
    op_builder *build;
    const row *r;
} job;

static proa_value *any_of_shape(net *n, shape s) {
    return net_any_operand(n, net_type(n, s, 0));
}

static void build(net *n, const void *user, int variant) {
    const job *j = user;
    proa_value *x = net_operand(n, net_type(n, j->r->x, 0), (form)(variant % FORM_COUNT));
    proa_value *y = proa_cast(n->graph, j->build(n, x, j->r, variant), PROA_F32);
    if (y && y->type.rank && one_in(&n->rng, 3))
        net_nested_output(n, y, (int)random_int(&n->rng, 0, y->type.rank - 1));
    else
        net_output(n, y);
}

static void try_rows(const row *rows, int count, op_builder *builder, const proa_kernel *kernel,
                     double tolerance) {
    for (int i = 0; i < count; i++)
        for (int variant = 0; variant < 2 * FORM_COUNT; variant++) {
            recipe r = {build, &(job){builder, &rows[i]}, i * 2 * FORM_COUNT + variant,
                        .is_dynamic = variant >= FORM_COUNT, .has_reals = true};
            set_case("%s, variant %d", rows[i].name, variant);
            expect_kernel_agrees(&r, kernel, tolerance);
        }
}

#define TRY_ROWS(rows, ...) try_rows(rows, PROA_COUNT(rows), __VA_ARGS__)

/* Whole numbers, in a dtype of some width. */
static proa_value *in_some_dtype(net *n, proa_value *x, int variant) {
    static const proa_dtype dtypes[] = {PROA_F32, PROA_I8,  PROA_F32, PROA_I16,
                                        PROA_F64, PROA_F16, PROA_I64};
    x = proa_unary(n->graph, PROA_FLOOR, proa_affine(n->graph, x, 64, 0));
    return proa_cast(n->graph, x, dtypes[variant % PROA_COUNT(dtypes)]);
}

static proa_value *any_indices(net *n, shape s, int64_t length) {
    proa_value *reals = proa_affine(n->graph, any_of_shape(n, s), (double)length - 0.5, 0);
    return proa_cast(n->graph, reals, one_in(&n->rng, 2) ? PROA_I32 : PROA_I64);
}

/* ---- Gathering and scattering ---- */

enum { BY_SLICES, BY_ELEMENTS, BY_POINTS };

static const row picks[] = {
    {"an embedding", SIZES(50, 70), 0, SIZES(3, 400), BY_SLICES},
    {"long rows", SIZES(3, 20000), 0, SIZES(4), BY_SLICES},
    {"columns", SIZES(2, 3, 40), 2, SIZES(700), BY_SLICES},
    {"rows of an image", SIZES(2, 5, 6, 7), 2, SIZES(3, 3), BY_SLICES},
    {"one index", SIZES(4, 5), 1, {0}, BY_SLICES},
    {"no indices", SIZES(4, 5), 0, SIZES(0), BY_SLICES},
    {"elements", SIZES(3, 9, 20), 1, SIZES(2, 30, 17), BY_ELEMENTS},
    {"elements of long rows", SIZES(2, 9), 1, SIZES(2, 9000), BY_ELEMENTS},
    {"points", SIZES(6, 6, 4), 0, SIZES(5, 120, 2), BY_POINTS},
};

static proa_value *gathered(net *n, proa_value *x, const row *r, proa_value *indices) {
    if (r->setting == BY_POINTS) return proa_gather_nd(n->graph, x, indices, 0);
    return (r->setting == BY_SLICES ? proa_gather : proa_gather_elements)(n->graph, x, indices,
                                                                          r->axis);
}

static proa_value *indices_for(net *n, const row *r) {
    n->is_dynamic &= r->setting != BY_POINTS;
    return any_indices(n, r->other, r->x.sizes[r->axis]);
}

static proa_value *build_gather(net *n, proa_value *x, const row *r, int variant) {
    return gathered(n, in_some_dtype(n, x, variant), r, indices_for(n, r));
}

static proa_value *build_scatter(net *n, proa_value *x, const row *r, int variant) {
    proa_value *indices = indices_for(n, r);
    proa_value *updates =
        in_some_dtype(n, net_any_operand(n, gathered(n, x, r, indices)->type), variant);
    x = in_some_dtype(n, x, variant);
    proa_update update =
        x->type.dtype == PROA_F32 && one_in(&n->rng, 2) ? PROA_UPDATE_ADD : PROA_UPDATE_SET;
    if (r->setting == BY_POINTS) return proa_scatter_nd(n->graph, x, indices, updates, update);
    return (r->setting == BY_SLICES ? proa_scatter : proa_scatter_elements)(
        n->graph, x, indices, updates, r->axis, update);
}

TEST(gather) {
    TRY_ROWS(picks, build_gather, &proa_cpu_gather, 0);
}

TEST(scatter) {
    TRY_ROWS(picks, build_scatter, &proa_cpu_scatter, 0);
}

static proa_value *build_pad(net *n, proa_value *x, const row *r, int variant) {
    proa_dim *before[PROA_MAX_RANK], *after[PROA_MAX_RANK];
    for (int axis = 0; axis < r->x.rank; axis++) {
        before[axis] = net_fixed_dim(n, r->other.sizes[axis]);
        after[axis] = net_dim(n, random_int(&n->rng, 1, 4));
    }
    if (r->x.sizes[0]) x = in_some_dtype(n, x, variant); /* empty integers would be folded */
    return proa_pad(n->graph, x, before, after, (proa_padding)r->setting,
                    proa_scalar(n->graph, x->type.dtype, 7));
}

TEST(pad) {
    static const row rows[] = {
        {"a constant", SIZES(1, 9, 30, 40), 0, SIZES(0, 0, 2, -3), PROA_PAD_CONSTANT},
        {"around nothing", SIZES(0, 3), 0, SIZES(2, 1), PROA_PAD_CONSTANT},
        {"edges", SIZES(2, 5, 1, 6), 0, SIZES(0, 1, 2, 3), PROA_PAD_EDGE},
        {"many reflections", SIZES(2, 1, 3), 0, SIZES(1, 2, 9), PROA_PAD_REFLECT},
        {"many turns", SIZES(3, 2), 0, SIZES(-1, 7), PROA_PAD_WRAP},
    };
    TRY_ROWS(rows, build_pad, &proa_cpu_pad, 0);
}

/* The values are x's own, if the setting says so, and then x cannot be changed in place. */
static proa_value *build_put(net *n, proa_value *x, const row *r, int variant) {
    proa_span spans[PROA_MAX_RANK];
    proa_type part = x->type;
    for (int axis = 0; axis < r->x.rank; axis++) {
        int64_t step = r->other.sizes[axis], end = step > 0 ? INT64_MAX : INT64_MIN;
        spans[axis] = proa_python_span(n->graph, x->type.dims[axis], net_fixed_dim(n, -(step < 0)),
                                       net_fixed_dim(n, end),
                                       step > 0 ? net_dim(n, step) : net_fixed_dim(n, step));
        part.dims[axis] = spans[axis].count;
    }
    x = in_some_dtype(n, x, variant);
    return proa_put_spans(n->graph, x, spans,
                          r->setting ? x : in_some_dtype(n, net_any_operand(n, part), variant));
}

TEST(put_spans) {
    static const row rows[] = {
        {"steps", SIZES(2, 7, 9, 40), 0, SIZES(1, 3, -2, 1), false},
        {"x reversed over itself", SIZES(5, 3000), 0, SIZES(-1, -1), true},
    };
    TRY_ROWS(rows, build_put, &proa_cpu_put_spans, 0);
}

/* ---- Sorting ---- */

static proa_value *build_argsort(net *n, proa_value *x, const row *r, int variant) {
    if (variant % 5 == 1) x = in_some_dtype(n, x, variant); /* many ties */
    if (variant % 5 == 2)
        x = proa_unary(n->graph, PROA_SQRT, proa_affine(n->graph, x, 1, 0.99)); /* some NaNs */
    return proa_argsort(n->graph, x, r->axis, net_dim(n, r->setting), one_in(&n->rng, 2));
}

TEST(argsort) {
    static const row rows[] = {
        {"the best", SIZES(3, 700), 1, .setting = 1},
        {"a few of many", SIZES(2, 9000), 1, .setting = 100},
        {"enough to guess a bar for", SIZES(2, 1500), 1, .setting = 300},
        {"short lines", SIZES(3, 7, 50), 1, .setting = 7},
        {"all of long lines", SIZES(600, 3), 0, .setting = 600},
        {"all but one", SIZES(65), 0, .setting = 64},
    };
    TRY_ROWS(rows, build_argsort, &proa_cpu_argsort, 0);
}

static proa_value *build_sort(net *n, proa_value *x, const row *r, int variant) {
    if (variant % 3 == 1) x = in_some_dtype(n, x, variant);
    if (variant % 3 == 2) x = proa_unary(n->graph, PROA_SQRT, x); /* half are NaN */
    return proa_sort(n->graph, x, r->axis, one_in(&n->rng, 2));
}

TEST(sort) {
    static const row rows[] = {
        {"many short lines", SIZES(3, 15, 11), 2},
        {"columns", SIZES(70, 19), 0},
        {"a line that is partitioned", SIZES(2500), 0},
        {"nothing to do", SIZES(20, 1), 1},
    };
    TRY_ROWS(rows, build_sort, &proa_cpu_sort, 0);
}

/* ---- Sampling ---- */

static proa_value *build_resample(net *n, proa_value *x, const row *r, int variant) {
    double length = (double)r->x.sizes[r->axis];
    proa_value *positions = proa_unary(
        n->graph, PROA_FLOOR, proa_affine(n->graph, any_of_shape(n, r->other), 32 * length, 0));
    proa_resampling how = {(proa_filter)r->setting, -0.75,
                           .widening = variant % 5 ? NULL : proa_scalar(n->graph, PROA_F32, 2.5)};
    return proa_resample(n->graph, x, r->axis,
                         proa_affine(n->graph, positions, 1.0 / 32, (length - 1) / 2), &how);
}

TEST(resample) {
    static const row rows[] = {
        {"rows", SIZES(2, 19, 9, 30), 2, SIZES(21), PROA_LINEAR},
        {"columns", SIZES(1, 70, 3, 8), 3, SIZES(37), PROA_LINEAR},
        {"many outputs", SIZES(2, 3, 5), 2, SIZES(1100), PROA_CUBIC},
        {"one output", SIZES(2, 3, 4, 5), 1, SIZES(1), PROA_CUBIC},
    };
    TRY_ROWS(rows, build_resample, &proa_cpu_resample, 1e-5);
}

static proa_value *build_sample(net *n, proa_value *x, const row *r, int variant) {
    proa_value *grid = proa_affine(n->graph, any_of_shape(n, r->other), 2, 0);
    return proa_grid_sample(n->graph, x, grid, (proa_filter)r->setting,
                            (proa_border)(variant / 4 % 3), one_in(&n->rng, 2));
}

TEST(sample) {
    static const row rows[] = {
        {"many channels", SIZES(3, 70, 5, 7), 0, SIZES(3, 9, 4, 2), PROA_LINEAR},
        {"many points", SIZES(1, 3, 9, 14), 0, SIZES(1, 3, 530, 2), PROA_LINEAR},
        {"one of each", SIZES(5, 2, 1, 1), 0, SIZES(5, 1, 1, 2), PROA_LINEAR},
        {"the nearest", SIZES(2, 3, 6, 5), 0, SIZES(2, 4, 7, 2), PROA_NEAREST},
        {"a cubic volume", SIZES(1, 5, 3, 4, 5), 0, SIZES(1, 2, 3, 7, 3), PROA_CUBIC},
    };
    TRY_ROWS(rows, build_sample, &proa_cpu_sample, 1e-5);
}

/* The images are the heads of x, which is [n, pixels, heads * channels]. */
static proa_value *build_sample_of_heads(net *n, proa_value *x, const row *r, int variant) {
    proa_dims *dims = &n->graph->dims;
    proa_dim *images[] = {proa_dim_linear(dims, x->type.dims[0], 3, 0), net_fixed_dim(n, 5),
                          net_fixed_dim(n, 4), net_fixed_dim(n, 6)};
    x = proa_reshape(n->graph, x,
                     (proa_dim *[]){x->type.dims[0], net_fixed_dim(n, 24), net_fixed_dim(n, 15)},
                     3);
    return build_sample(n, proa_reshape(n->graph, proa_swap_last_axes(n->graph, x), images, 4), r,
                        variant);
}

TEST(sample_of_heads) {
    static const row rows[] = {{"heads", SIZES(2, 24, 15), 0, SIZES(6, 7, 4, 2), PROA_LINEAR}};
    TRY_ROWS(rows, build_sample_of_heads, &proa_cpu_sample, 1e-5);
}

static proa_value *build_roi_align(net *n, proa_value *x, const row *r, int variant) {
    proa_value *images =
        proa_unary(n->graph, PROA_ABS, any_indices(n, SHAPE(r->other.sizes[0]), r->x.sizes[0]));
    proa_value *boxes = proa_affine(n->graph, any_of_shape(n, r->other), 1, 0.75);
    return proa_roi_align(n->graph, x, boxes, images,
                          &(proa_roi_alignment){{2, 3}, r->setting, 8, .half_pixel = variant % 2});
}

TEST(roi_align) {
    static const row rows[] = {
        {"samples by size", SIZES(2, 37, 9, 12), 0, SIZES(9, 4), 0},
        {"two samples", SIZES(3, 1, 12, 7), 0, SIZES(20, 4), 2},
    };
    TRY_ROWS(rows, build_roi_align, &proa_cpu_roi_align, 1e-5);
}

/* ---- Boxes. The coarse ones often coincide, touch, have no area or are inside out. ---- */

static proa_candidates any_candidates(net *n, proa_value *x, const row *r) {
    proa_value *scores = any_of_shape(n, SHAPE(r->x.sizes[0], r->x.sizes[1], r->x.sizes[2]));
    return (proa_candidates){
        .boxes = proa_unary(n->graph, PROA_FLOOR, proa_affine(n->graph, x, (double)r->setting, 0)),
        .scores = scores,
        .is_live = proa_with_number(n->graph, PROA_LESS, scores, 0.7)};
}

static proa_value *build_survivors(net *n, proa_value *x, const row *r, int variant) {
    proa_candidates all = any_candidates(n, x, r);
    proa_suppression how = {.overlap = proa_scalar(n->graph, PROA_F32, variant % 3 ? 0.2 : 0.75),
                            .most_kept = variant % 5 ? NULL : net_dim(n, 9),
                            .decay = 0.9375,
                            .counts_pixels = one_in(&n->rng, 2),
                            .points_overlap = one_in(&n->rng, 2)};
    return proa_survivors(n->graph, &all, &how);
}

static proa_value *build_faded(net *n, proa_value *x, const row *r, int variant) {
    proa_candidates all = any_candidates(n, x, r);
    return proa_faded_scores(n->graph, &all, one_in(&n->rng, 2), variant % 2, 2);
}

TEST(boxes) {
    static const row rows[] = {
        {"fine", SIZES(2, 3, 150, 4), .setting = 100},
        {"coarse", SIZES(1, 2, 40, 4), .setting = 2},
    };
    TRY_ROWS(rows, build_survivors, &proa_cpu_suppress, 0);
    TRY_ROWS(rows, build_faded, &proa_cpu_fade, 1e-6);
}

/* ---- Bad indices, and known ones ---- */

typedef struct bad_point {
    int64_t coordinates[2];
    const char *message;
} bad_point;

static void build_bad_point(net *n, const void *user, int variant) {
    const bad_point *bad = user;
    proa_value *x = variant & 1 ? net_input(n, SHAPE(3, 4, 5)) : net_input(n, SHAPE(3, 4));
    int64_t points[] = {2, -4, bad->coordinates[0], bad->coordinates[1]};
    proa_value *indices = proa_add_constant(
        n->graph, NULL,
        &(proa_tensor){.dtype = PROA_I64, .rank = 2, .shape = {2, 2}, .data = points});
    net_output(n, variant & 2 ? proa_scatter_nd(n->graph, x, indices, proa_zero(n->graph, PROA_F32),
                                                PROA_UPDATE_SET)
                              : proa_gather_nd(n->graph, x, indices, 0));
}

TEST(each_index_is_checked_on_its_own_axis) {
    static const bad_point points[] = {
        {{0, 4}, "index 4 is out of range for axis 1, of size 4"},
        {{1, -5}, "index -5 is out of range for axis 1, of size 4"},
        {{3, 0}, "index 3 is out of range for axis 0, of size 3"},
        {{INT64_MIN, 0}, "index -9223372036854775808 is out of range for axis 0"},
        {{0, INT64_MAX}, "index 9223372036854775807 is out of range for axis 1"},
    };
    EACH_ROW (bad, points) {
        for (int variant = 0; variant < 8; variant++) {
            set_case("%s, variant %d", bad->message, variant);
            trial *t = trial_compile(&(recipe){build_bad_point, bad, .variant = variant},
                                     variant & 4 ? best_device() : reference_device(), NULL);
            proa_error error;
            assert_int_equal(proa_context_from_plan(&t->plan, 2, &t->context, &error), PROA_OK);
            assert_int_equal(proa_run(t->context, t->net.inputs, 1, &error), PROA_BAD_INPUT);
            expect_error(&error, PROA_BAD_INPUT, bad->message);
            trial_free(t);
        }
    }
}

TEST(what_is_known_of_shapes_stays_known) {
    proa_graph *graph = proa_graph_create();
    proa_value *x = proa_add_input(graph, "x", PROA_F32, 3, (int64_t[]){-1, 3, -1});
    proa_value *sizes = proa_dims_vector(graph, PROA_I64, x->type.dims, 3);
    proa_value *ends = proa_add_constant(
        graph, NULL,
        &(proa_tensor){.dtype = PROA_I32, .rank = 1, .shape = {2}, .data = (int32_t[]){-1, 0}});
    proa_dim *known[PROA_MAX_RANK];
    assert_int_equal(proa_known_dims(graph, proa_gather(graph, sizes, ends, 0), known), 2);
    assert_ptr_equal(known[0], x->type.dims[2]);
    assert_ptr_equal(known[1], x->type.dims[0]);

    proa_value *zero = proa_zero(graph, PROA_I64), *one = proa_scalar(graph, PROA_I64, 1);
    proa_value *range = proa_arange(graph, zero, proa_gather(graph, sizes, zero, 0), one);
    assert_ptr_equal(range->type.dims[0], x->type.dims[0]);
    const proa_node *view = proa_gather(graph, x, one, 2)->producer;
    assert_ptr_equal(view->operands[0]->producer->op, &proa_op_slice);
    proa_graph_free(graph);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gather),
        cmocka_unit_test(scatter),
        cmocka_unit_test(pad),
        cmocka_unit_test(put_spans),
        cmocka_unit_test(argsort),
        cmocka_unit_test(sort),
        cmocka_unit_test(resample),
        cmocka_unit_test(sample),
        cmocka_unit_test(sample_of_heads),
        cmocka_unit_test(roi_align),
        cmocka_unit_test(boxes),
        cmocka_unit_test(each_index_is_checked_on_its_own_axis),
        cmocka_unit_test(what_is_known_of_shapes_stays_known),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
