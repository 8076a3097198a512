/* A task makes a band of rows of the cascade's result. It works back to the rows that each layer
 * must have, and then forwards, showing each kernel its part of the images as if that were all.
 *
 * A seat holds a window of rows of each inner image, and slides it down from band to band. Rows are
 * made twice only where a seat starts, and have the same bits both times. */
#include "exec/bands.h"

#include "base/system.h"

#include <string.h>

enum {
    FEWEST_BANDS = 8,     /* An image with fewer is in cache as it is. */
    BANDS_PER_THREAD = 4, /* so that the threads end together */
    ROWS_PER_REPEAT = 8   /* that a thread must make, for each that another makes too */
};

/* Planning comes before memory is asked for, so it must be quick and not overflow at any size. */
enum { HIGHEST = 1 << 20, HIGHEST_BAND = 256, WIDEST_BYTES = 1 << 30 };

typedef struct rows {
    int64_t first, end;
} rows;

typedef struct layer {
    const proa_link *link;
    const proa_step *step;
    proa_launch launch;
    proa_array arrays[PROA_MOST_LINK_OPERANDS + 1];
    const proa_window *window; /* or NULL */
    int64_t before;
    int64_t height, row_bytes;    /* of its result */
    int64_t most_rows, window_at; /* in a seat's memory. A concat's keeper has its window. */
} layer;

typedef struct job {
    proa_context *context;
    int length, first_step;
    layer layers[PROA_LONGEST_CASCADE];
    int64_t batch, granule, band_height, bands; /* in one image */
    char *scratch;
    int64_t scratch_at, seat_bytes;
} job;

/* The start of a seat's memory. */
typedef struct progress {
    int64_t next_task;
    rows made[PROA_LONGEST_CASCADE];
    int64_t tops[PROA_LONGEST_CASCADE]; /* the first row in each window */
} progress;

/* ---- Rows ---- */

static int64_t count_of(rows r) {
    return r.end - r.first;
}

static rows span_of(rows a, rows b) {
    if (!count_of(a) || !count_of(b)) return count_of(a) ? a : b;
    return (rows){proa_min(a.first, b.first), proa_max(a.end, b.end)};
}

static rows divided(rows r, int64_t divisor) {
    return (rows){r.first / divisor, proa_ceil_div(r.end, divisor)};
}

static bool is_weight(const layer *l, int index) {
    const proa_node *node = l->step->node;
    return node->op != &proa_op_map && index > 0 &&
           index < proa_min(proa_own_operands(node), PROA_FIRST_LEVEL);
}

/* The rows of an operand, or of the result, that some of the result's involve. */
static rows rows_of(const layer *l, int index, rows r) {
    const proa_node *node = l->step->node;
    const proa_array *x = &l->arrays[index];
    if (index == node->operand_count) return r;
    if (x->shape[x->rank - 2] == 1) return (rows){0, 1};
    if (index >= proa_own_operands(node) || node->op == &proa_op_map) {
        int input = index - (node->operand_count - node->chain->input_count);
        return divided(r, 1 << node->chain->stretch[input][x->rank - 2]);
    }
    const proa_window *w = l->window;
    if (!w) return divided(r, l->link->growth);
    if (index) r = divided(r, proa_level_stretch(node, index));
    int64_t last = (r.end - 1) * w->stride[0] + (w->size[0] - 1) * w->dilation[0];
    return (rows){proa_max(r.first * w->stride[0] - l->before, 0),
                  proa_min(last + 1 - l->before, x->shape[2])};
}

/* For a band: the rows that each window must hold, and those that each layer has yet to make. */
static void work_back(const job *j, int64_t band, const rows *made, rows *held, rows *due) {
    memset(held, 0, (size_t)j->length * sizeof *held);
    memset(due, 0, (size_t)j->length * sizeof *due);
    due[j->length - 1] = (rows){band * j->band_height, (band + 1) * j->band_height};
    for (int s = j->length - 1; s >= 0; s--) {
        const layer *l = &j->layers[s];
        int64_t granule = l->link->granule;
        rows r = divided(due[s], granule);
        r = (rows){r.first * granule, proa_min(r.end * granule, l->height)};
        held[l->link->keeper] = span_of(held[l->link->keeper], r);
        if (made[s].first <= due[s].first) r.first = proa_limit(made[s].end, r.first, r.end);
        due[s] = r;
        for (int i = 0; count_of(r) && i < l->launch.operand_count; i++)
            for (unsigned left = l->link->makers[i]; left; left &= left - 1)
                due[__builtin_ctz(left)] = span_of(due[__builtin_ctz(left)], rows_of(l, i, r));
    }
}

/* ---- A layer's part of a band ---- */

typedef struct part {
    proa_launch launch;
    proa_node node; /* with the padding that is above this band */
    proa_dim before;
    proa_array arrays[PROA_MOST_LINK_OPERANDS + 1];
} part;

static void cut_part(const layer *l, rows r, part *p) {
    p->launch = l->launch;
    p->launch.operands = p->arrays;
    p->launch.results = p->arrays + l->launch.operand_count;
    p->launch.threads = 1;
    for (int i = 0; i <= l->launch.operand_count; i++) {
        proa_array *x = &p->arrays[i];
        *x = l->arrays[i];
        if (x->rank < 2 || is_weight(l, i)) continue;
        if (x->rank == 4) x->shape[0] = 1;
        x->shape[x->rank - 2] = count_of(rows_of(l, i, r));
    }
    if (!l->window) return;
    p->node = *l->step->node;
    p->launch.node = &p->node;
    p->before = (proa_dim){.number = proa_max(l->before - r.first * l->window->stride[0], 0)};
    (p->node.op == &proa_op_pool ? &p->node.attrs.pool.window : &p->node.attrs.conv.window)
        ->before[0] = &p->before;
}

static int64_t offset_of(const job *j, const proa_value *value) {
    return j->context->dims[j->context->plan->locations[value->id].offset->index];
}

static char *locate(const job *j, int s, int index, int64_t n, rows r, progress *seat) {
    const layer *l = &j->layers[s];
    const proa_array *x = &l->arrays[index];
    if (x->rank < 2 || is_weight(l, index)) return x->data;
    int64_t row = rows_of(l, index, r).first;
    unsigned makers = index < l->launch.operand_count ? l->link->makers[index]
                                                      : (unsigned)(s < j->length - 1) << s;
    if (!makers) {
        int64_t offset = row * x->strides[x->rank - 2];
        if (x->rank == 4 && x->shape[0] > 1) offset += n * x->strides[0];
        return (char *)x->data + offset * (int64_t)proa_dtype_size(x->dtype);
    }
    const proa_link *link = j->layers[__builtin_ctz(makers)].link;
    const layer *keeper = &j->layers[link->keeper];
    return (char *)seat + keeper->window_at + (row - seat->tops[link->keeper]) * keeper->row_bytes +
           offset_of(j, proa_node_value(l->step->node, index)) - offset_of(j, link->whole);
}

/* ---- Planning ---- */

static void bind_layers(job *j, const proa_context *context, int first_step) {
    const proa_cascade *cascade = context->plan->steps[first_step].cascade;
    j->first_step = first_step;
    j->length = cascade->length;
    j->granule = cascade->links[j->length - 1].granule;
    for (int s = 0; s < j->length; s++) {
        layer *l = &j->layers[s];
        l->link = &cascade->links[s];
        l->step = &context->plan->steps[first_step + s];
        l->launch = proa_bind_step(context, l->step);
        memcpy(l->arrays, l->launch.operands,
               (size_t)(l->launch.operand_count + 1) * sizeof(proa_array));
        const proa_node *node = l->step->node;
        l->window = node->op == &proa_op_conv || node->op == &proa_op_pyramid
                        ? &node->attrs.conv.window
                    : node->op == &proa_op_pool ? &node->attrs.pool.window
                                                : NULL;
        l->before = l->window ? proa_dim_value(&l->launch, l->window->before[0]) : 0;
        j->batch = l->launch.results->shape[0];
        l->height = l->launch.results->shape[2];
        l->row_bytes = l->launch.results->strides[2] * (int64_t)sizeof(float);
    }
}

/* Returns false if the images are small, or if one is empty or absurd. */
static bool choose_height(job *j, int64_t band_bytes) {
    const layer *last = &j->layers[j->length - 1];
    int64_t largest = 0;
    for (const layer *l = j->layers; l <= last; l++) {
        for (int i = 0; i <= l->launch.operand_count; i++)
            if (!proa_array_count(&l->arrays[i])) return false;
        if (l->height > HIGHEST || l->row_bytes > WIDEST_BYTES) return false;
        if (l < last) largest = proa_max(largest, l->height * l->row_bytes);
    }
    if ((double)largest * (double)j->batch < (double)(FEWEST_BANDS * band_bytes)) return false;
    int64_t height = proa_ceil_div(last->height, proa_ceil_div(largest, band_bytes));
    j->band_height = proa_round_up(proa_min(height, HIGHEST_BAND), j->granule);
    j->bands = proa_ceil_div(last->height, j->band_height);
    return true;
}

/* A window is fullest in a band that has nothing to start from. */
static void measure_windows(job *j) {
    for (int64_t band = 0; band < j->bands; band++) {
        rows nothing[PROA_LONGEST_CASCADE] = {{0}}, held[PROA_LONGEST_CASCADE],
             due[PROA_LONGEST_CASCADE];
        work_back(j, band, nothing, held, due);
        for (int s = 0; s < j->length; s++)
            j->layers[s].most_rows = proa_max(j->layers[s].most_rows, count_of(held[s]));
    }
}

static bool suits_threads(const job *j, int threads) {
    if (threads == 1) return true;
    double repeated = 0, all = 0; /* bytes, which stand for the work */
    for (const layer *l = j->layers; l < j->layers + j->length; l++) {
        int64_t extra = j->layers[l->link->keeper].most_rows - l->height / j->bands;
        repeated += (double)(extra * l->row_bytes);
        all += (double)(l->height * l->row_bytes) * (double)j->batch;
    }
    return repeated * ROWS_PER_REPEAT * threads <= all &&
           j->batch * j->bands >= (int64_t)BANDS_PER_THREAD * threads;
}

static int64_t largest_scratch(const job *j, const layer *l) {
    int64_t largest = 0, most = j->layers[l->link->keeper].most_rows;
    for (int64_t count = 1; l->step->kernel->scratch_size && count <= most; count++) {
        part p;
        cut_part(l, (rows){0, count}, &p);
        largest = proa_max(largest, (int64_t)l->step->kernel->scratch_size(&p.launch));
    }
    return largest;
}

/* A seat's memory is its progress, its windows, and then the kernels' scratch. */
static bool plan(job *j, const proa_context *context, int first_step) {
    bind_layers(j, context, first_step);
    if (!choose_height(j, context->plan->band_bytes)) return false;
    measure_windows(j);
    j->scratch_at = proa_round_up(sizeof(progress), PROA_CACHE_LINE);
    for (layer *l = j->layers; l < j->layers + j->length - 1; l++) {
        l->window_at = j->scratch_at;
        j->scratch_at += proa_round_up(l->most_rows * l->row_bytes, PROA_CACHE_LINE);
    }
    return true;
}

int64_t proa_measure_bands(const proa_context *context, int first_step) {
    job j = {0};
    if (!plan(&j, context, first_step) || !suits_threads(&j, context->threads)) return 0;
    int64_t scratch = 0;
    for (const layer *l = j.layers; l < j.layers + j.length; l++)
        scratch = proa_max(scratch, largest_scratch(&j, l));
    return (j.scratch_at + proa_round_up(scratch, PROA_CACHE_LINE)) * context->threads;
}

/* ---- Running ---- */

static void slide_window(const job *j, int keeper, int64_t top, progress *seat) {
    const layer *l = &j->layers[keeper];
    rows kept = {0};
    for (int s = keeper; s < j->length - 1; s++) {
        rows *made = &seat->made[s];
        if (j->layers[s].link->keeper != keeper) continue;
        *made = made->end > top ? (rows){proa_max(made->first, top), made->end} : (rows){0};
        kept = span_of(kept, *made);
    }
    char *window = (char *)seat + l->window_at;
    if (count_of(kept) && top != seat->tops[keeper])
        memmove(window + (kept.first - top) * l->row_bytes,
                window + (kept.first - seat->tops[keeper]) * l->row_bytes,
                (size_t)(count_of(kept) * l->row_bytes));
    seat->tops[keeper] = top;
}

static void make_rows(const job *j, int s, int64_t n, rows r, progress *seat) {
    const layer *l = &j->layers[s];
    part p;
    cut_part(l, r, &p);
    for (int i = 0; i <= l->launch.operand_count; i++)
        p.arrays[i].data = locate(j, s, i, n, r, seat);
    p.launch.scratch = (char *)seat + j->scratch_at;
    l->step->kernel->run(&p.launch);
    rows *made = &seat->made[s];
    *made = r.first == made->end ? span_of(*made, r) : r;
}

static void make_band(void *user, int64_t task, int seat_index) {
    const job *j = user;
    progress *seat = (progress *)(j->scratch + seat_index * j->seat_bytes);
    int64_t band = task % j->bands;
    if (!band || task != seat->next_task) memset(seat->made, 0, sizeof seat->made);
    seat->next_task = task + 1;
    rows held[PROA_LONGEST_CASCADE], due[PROA_LONGEST_CASCADE];
    work_back(j, band, seat->made, held, due);
    bool is_timed = j->context->is_profiling && !seat_index; /* the caller stands for them all */
    for (int s = 0; s < j->length; s++) {
        int64_t start = is_timed ? proa_now_ns() : 0;
        if (s < j->length - 1 && count_of(held[s])) slide_window(j, s, held[s].first, seat);
        if (count_of(due[s])) make_rows(j, s, task / j->bands, due[s], seat);
        if (is_timed) j->context->timings[j->first_step + s].duration_ns += proa_now_ns() - start;
    }
}

void proa_run_bands(proa_context *context, int first_step) {
    char *scratch = context->arenas[PROA_HOST].memory + context->bands[first_step].offset;
    job j = {context, .scratch = scratch,
             .seat_bytes = context->bands[first_step].bytes / context->threads};
    plan(&j, context, first_step);
    for (layer *l = j.layers; l < j.layers + j.length; l++) {
        l->launch.run = &context->run;
        for (int i = 0; i <= l->launch.operand_count; i++)
            l->arrays[i].data = proa_address_of(context, proa_node_value(l->step->node, i));
    }
    for (int seat = 0; seat < context->threads; seat++)
        ((progress *)(scratch + seat * j.seat_bytes))->next_task = -1;
    proa_parallel_for(context->threads, j.batch * j.bands, make_band, &j);
}
