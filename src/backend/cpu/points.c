#include "backend/cpu/points.h"

#include <string.h>

bool proa_suits_points(const proa_node *node, int64_t fewest_channels, int64_t most_filters) {
    if (!proa_is_plain_conv(node) || !proa_has_constant_weights(node)) return false;
    proa_dim *const *filter = node->operands[1]->type.dims;
    return node->attrs.conv.groups == 1 &&
           proa_min(filter[0]->number, filter[1]->number) >= fewest_channels &&
           filter[0]->number * filter[1]->number <= most_filters &&
           proa_has_adjacent_channels(node->operands[0]);
}

proa_point_filters *proa_prepare_points(proa_preparation *p, int count, const int64_t *depths) {
    int64_t outputs = p->node->results[0]->type.dims[1]->number;
    const proa_isa *isa = proa_isa_of(p->node);
    /* Whole vectors of outputs, which need no partial stores, unless twins save more. */
    int64_t padded = proa_round_up(outputs, isa->lanes),
            twins = proa_round_up(outputs, isa->lanes / 2);
    int64_t columns = twins > isa->lanes && proa_is_worth_twinning(isa, twins, 2) ? twins : padded;
    proa_point_filters *f = proa_store_allocate(p->store, sizeof *f);
    if (!(p->state = f)) return NULL;
    for (int point = 0; point < count; point++) f->depth = proa_max(f->depth, depths[point]);
    if (!(f->zeros =
              proa_store_allocate(p->store, (size_t)proa_max(f->depth, padded) * sizeof(float))) ||
        !(f->bias = proa_store_allocate(p->store, (size_t)padded * sizeof(float))))
        return NULL;
    bool is_constant = p->node->operands[1]->data;
    for (; f->count < count; f->count++) {
        proa_packed *b = &f->at[f->count];
        *b = (proa_packed){isa, depths[f->count], columns};
        b->is_twinned = proa_is_worth_twinning(isa, columns, b->depth);
        if (is_constant && !(*b = proa_start_weights(p, b->depth, columns, b->depth)).panels)
            return NULL;
    }
    f->epilogue = proa_split_epilogue(p->node);
    proa_copy_bias(p->node, NULL, (proa_range){0, outputs}, f->bias);
    if (is_constant) proa_absorb_weights(p);
    return f;
}

int64_t proa_points_size(const proa_point_filters *f) {
    int64_t size = 0;
    for (const proa_packed *b = f->at; b < f->at + f->count; b++)
        size += proa_packed_size(b->isa, b->depth, b->columns);
    return size;
}

void proa_place_points(proa_point_filters *f, float *memory) {
    memset(memory, 0, (size_t)proa_points_size(f) * sizeof(float));
    for (proa_packed *b = f->at; b < f->at + f->count; b++) {
        b->panels = memory;
        b->bias = proa_packed_at(b->isa, b->depth, b->columns, memory).bias;
        memory += proa_packed_size(b->isa, b->depth, b->columns);
    }
}

void proa_load_taps(const proa_array *filter, int64_t first, int64_t input, proa_range taps,
                    proa_taps *to) {
    const float *from = (const float *)filter->data + input * filter->strides[1] + taps.first;
    for (int64_t i = 0; i < taps.count; i++)
        for (int64_t out = first; out < first + PROA_AT_ONCE; out++)
            to[i][out - first] = out < filter->shape[0] ? from[out * filter->strides[0] + i] : 0;
}

void proa_set_points(proa_point_filters *f, int64_t row, int64_t first, const proa_taps *points) {
    int64_t step = 0, at = 0, depth = 0;
    for (int point = 0; point < f->count; point++) {
        const proa_packed *b = &f->at[point];
        if (row >= b->depth) continue;
        bool is_twinned = b->is_twinned && !b->is_draft;
        if (b->depth != depth) {
            at = proa_packed_column(b, first, &step) - b->panels;
            at = is_twinned ? proa_twin_at(b, row, first) : at + row * step;
        }
        depth = b->depth;
        for (int i = 0; i < PROA_AT_ONCE; i++)
            b->panels[at + (i << is_twinned)] = (float)points[point][i];
    }
}

bool proa_finish_points(proa_preparation *p, proa_point_filters *f) {
    for (int point = 0; point < f->count; point++) {
        f->at[point].keeps_integers = p->node->attrs.conv.is_exact;
        if (!proa_finish_weights(p, &f->at[point])) return false;
    }
    return true;
}

proa_point_memory proa_plan_points(const proa_launch *launch, int threads, int64_t channels,
                                   const int64_t patches[2]) {
    const proa_point_filters *f = launch->state;
    proa_point_memory m = {f, .scratch.threads = threads};
    proa_reserve(&m.scratch.shared, f->depth, sizeof(int64_t));
    for (int side = 0; side < 2; side++) {
        m.widths[side] =
            proa_round_up(side ? launch->results->shape[1] : channels, f->at->isa->lanes);
        /* An odd number of cache lines, so that the points do not compete for one set. */
        m.strides[side] = proa_round_up(patches[side] * m.widths[side], 32) + 16;
        m.starts[side] =
            proa_reserve(&m.scratch.per_seat, f->count * m.strides[side], sizeof(float));
    }
    m.discard_at = proa_reserve(&m.scratch.per_seat, m.widths[1], sizeof(float));
    return m;
}

proa_points proa_points_of(const proa_launch *launch, const proa_point_memory *m, int seat) {
    return (proa_points){proa_seat_scratch(launch, &m->scratch, seat, m->starts[0]),
                         proa_seat_scratch(launch, &m->scratch, seat, m->starts[1]),
                         proa_seat_scratch(launch, &m->scratch, seat, m->discard_at)};
}

/* Were this not inlined, GCC would drop the call as having no effect. */
PROA_INLINE void fetch_share(const struct proa_wanted *wanted, int64_t share, int64_t shares) {
    enum { LINE = PROA_CACHE_LINE / sizeof(float) };
    int64_t each = proa_ceil_div(wanted->count, shares * LINE) * LINE;
    for (int64_t at = share * each; at < proa_min(wanted->count, (share + 1) * each); at += LINE)
        __builtin_prefetch(wanted->first + at, 0, 2);
}

void proa_multiply_points(const proa_launch *launch, const proa_point_memory *m,
                          const proa_points *points, const int64_t patches[2], int64_t pitch,
                          proa_range panels) {
    const proa_point_filters *f = m->filters;
    proa_product product;
    proa_start_product(&product, launch->scratch, NULL);
    for (int64_t row = 0; row < patches[0]; row++)
        for (int64_t column = 0; column < patches[1]; column++, product.rows++) {
            product.a[product.rows] = points->image + (row * pitch + column) * m->widths[0];
            product.c[product.rows] = points->products + product.rows * m->widths[1];
        }
    for (int point = 0; point < f->count; point++) {
        for (int64_t i = 0; point && i < product.rows; i++)
            product.a[i] += m->strides[0], product.c[i] += m->strides[1];
        for (int i = 0; i < points->wanted_count; i++)
            fetch_share(&points->wanted[i], point, f->count);
        proa_multiply(&product, &f->at[point], panels);
    }
}
