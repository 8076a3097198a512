#include "backend/cpu/product.h"

#include "backend/cpu/slabs.h"

#include <string.h>

/* A deeper product is done in slabs, so that the rows of a stay in the second-level cache. */
enum { DEEPEST_SLAB = 768 };

const proa_epilogue proa_no_epilogue = {0};

int64_t proa_packed_size(const proa_isa *isa, int64_t depth, int64_t columns) {
    return (depth + 1) * proa_round_up(columns, isa->lanes);
}

proa_packed proa_packed_at(const proa_isa *isa, int64_t depth, int64_t columns, float *memory) {
    return (proa_packed){isa, depth, columns, memory,
                         .bias = memory + proa_packed_size(isa, depth - 1, columns)};
}

proa_packed proa_packed_in_store(proa_preparation *preparation, int64_t depth, int64_t columns) {
    const proa_isa *isa = proa_isa_of(preparation->node);
    float *memory = proa_store_allocate(
        preparation->store, (size_t)proa_packed_size(isa, depth, columns) * sizeof(float));
    return memory ? proa_packed_at(isa, depth, columns, memory) : (proa_packed){0};
}

/* A narrow remainder joins the panel before it, if the two fit the registers. */
int64_t proa_panel_count(const proa_packed *b) {
    return 1 + proa_ceil_div(proa_max(b->columns - b->isa->widest_panel, 0), b->isa->panel);
}

proa_range proa_panel_columns(const proa_packed *b, proa_range panels) {
    int64_t first = panels.first * b->isa->panel, end = first + panels.count * b->isa->panel;
    bool has_last = b->columns - (end - b->isa->panel) <= b->isa->widest_panel;
    return (proa_range){first, (has_last ? b->columns : end) - first};
}

static proa_range one_panel(const proa_packed *b, int64_t panel, int64_t *out_width) {
    proa_range columns = proa_panel_columns(b, (proa_range){panel, 1});
    *out_width = (columns.count + b->isa->lanes - 1) & -b->isa->lanes;
    return columns;
}

float *proa_packed_column(const proa_packed *b, int64_t column, int64_t *out_step) {
    int64_t panel = proa_min(column / b->isa->panel, proa_panel_count(b) - 1);
    int64_t first = one_panel(b, panel, out_step).first;
    return b->panels + first * b->depth + column - first;
}

void proa_pack_rows(const proa_packed *b, proa_range rows, const float *from,
                    const int64_t strides[2]) {
    for (int64_t panel = 0, count = proa_panel_count(b), width; panel < count; panel++) {
        proa_range columns = one_panel(b, panel, &width);
        proa_copy_matrix(b->isa, rows.count, columns.count, from + columns.first * strides[1],
                         strides, b->panels + columns.first * b->depth + rows.first * width,
                         (int64_t[]){width, 1});
    }
}

void proa_pack_all(const proa_packed *b, const float *from, const int64_t strides[2]) {
    int64_t width, first = one_panel(b, proa_panel_count(b) - 1, &width).first;
    float *last_panel = b->panels + first * b->depth, *end = b->bias + first + width;
    memset(last_panel, 0, (size_t)(end - last_panel) * sizeof(float));
    proa_pack_rows(b, (proa_range){0, b->depth}, from, strides);
}

void proa_add_product_rows(proa_product *p, const proa_grid *grid, proa_range rows) {
    const proa_epilogue *e = p->epilogue;
    proa_grid_row_pointers(grid, 0, rows, p->c + p->rows);
    if (e->factor) proa_grid_row_pointers(grid, e->factor, rows, p->factor + p->rows);
    if (e->addend_before)
        proa_grid_row_pointers(grid, e->addend_before, rows, p->addend_before + p->rows);
    if (e->addend_after)
        proa_grid_row_pointers(grid, e->addend_after, rows, p->addend_after + p->rows);
    p->rows += rows.count;
}

proa_gemm proa_gemm_of(const proa_product *p, proa_range rows, bool is_last_slab) {
    const proa_epilogue *e = is_last_slab ? p->epilogue : &proa_no_epilogue;
    const float *const *factor = (const float *const *)p->factor + rows.first;
    const float *const *before = (const float *const *)p->addend_before + rows.first;
    const float *const *after = (const float *const *)p->addend_after + rows.first;
    return (proa_gemm){.rows = rows.count,
                       .a = (const float *const *)p->a + rows.first,
                       .c = p->c + rows.first,
                       .factor = e->factor ? factor : NULL,
                       .addend_before = e->addend_before ? before : NULL,
                       .addend_after = e->addend_after ? after : NULL,
                       .activation = &e->activation};
}

void proa_fetch_after_row(proa_gemm *g, const float *last, int64_t elements_per_word, int64_t panel,
                          int64_t panels) {
    g->ahead_share = (uintptr_t)proa_ceil_div(elements_per_word * (int64_t)sizeof(float), panels);
    g->ahead = (uintptr_t)(last + 1) + g->ahead_share * (uintptr_t)(panel * g->rows * g->depth);
}

/* The last element of many packed rows, if b is so small that those are what is worth fetching. */
static const float *end_of_streamed_rows(const proa_product *p, const proa_packed *b) {
    enum { MANY_ROWS = PROA_MOST_ROWS / 2, FEW_WEIGHTS = 16 << 10 };
    int64_t last = b->depth - 1;
    return p->rows >= MANY_ROWS && last >= 0 && b->depth * b->columns <= FEW_WEIGHTS &&
                   p->offsets[last] == last && p->a[1] - p->a[0] == b->depth
               ? p->a[p->rows - 1] + last
               : NULL;
}

static void multiply_twinned(const proa_product *p, const proa_packed *b) {
    proa_gemm g = proa_gemm_of(p, (proa_range){0, p->rows}, true);
    g.depth = b->depth, g.offsets = p->offsets;
    g.columns = b->columns, g.column = p->column;
    g.b = b->panels, g.bias = b->bias;
    const float *end = end_of_streamed_rows(p, b);
    if (end)
        proa_fetch_after_row(&g, end, 1, 0, 1);
    else
        proa_fetch_after_panel(&g, b->depth, b->columns);
    b->isa->gemm_twinned(&g);
}

static void multiply_plain(const proa_product *p, const proa_packed *b, proa_range panels) {
    int64_t slab = b->depth <= DEEPEST_SLAB
                       ? b->depth
                       : proa_ceil_div(b->depth, proa_ceil_div(b->depth, DEEPEST_SLAB));
    const proa_isa *isa = b->isa;
    int64_t k = 0, end = panels.first + panels.count;
    int64_t end_of_whole = proa_min(end, proa_panel_count(b) - (b->columns % isa->panel != 0));
    const float *streamed = end_of_streamed_rows(p, b);
    do {
        proa_gemm g = proa_gemm_of(p, (proa_range){0, p->rows}, k + slab >= b->depth);
        g.depth = proa_min(slab, b->depth - k);
        g.offsets = p->offsets + k;
        g.panel_stride = isa->panel * b->depth;
        for (int64_t panel = panels.first, width, count; panel < end; panel += count) {
            proa_range columns = one_panel(b, panel, &width);
            count = p->rows == 1 && panel + isa->row_panels <= end_of_whole ? isa->row_panels : 1;
            g.columns = columns.count * count;
            g.column = p->column + columns.first;
            g.b = b->panels + columns.first * b->depth + k * width;
            g.bias = k ? NULL : b->bias + columns.first;
            if (streamed)
                proa_fetch_after_row(&g, streamed, 1, panel - panels.first, panels.count);
            else
                proa_fetch_after_panel(&g, g.depth, width);
            (count > 1 ? isa->gemm_row : isa->gemm)(&g);
        }
    } while ((k += slab) < b->depth);
}

void proa_multiply(const proa_product *p, const proa_packed *b, proa_range panels) {
    if (b->slabs)
        proa_multiply_slabs(p, b, panels);
    else if (b->is_twinned)
        multiply_twinned(p, b);
    else
        multiply_plain(p, b, panels);
}

void proa_fill_offsets(int64_t *offsets, int64_t depth, int64_t stride) {
    for (int64_t k = 0; k < depth; k++) offsets[k] = k * stride;
}

bool proa_has_constant_weights(const proa_node *node) {
    for (int i = 1; i < proa_own_operands(node); i++)
        if (!node->operands[i]->data) return false;
    return true;
}

bool proa_has_weight_matrix(const proa_node *node) {
    const proa_type *b = &node->operands[1]->type;
    return proa_has_constant_weights(node) && b->rank == 2 && proa_static_count(b) > 0;
}

proa_array proa_weights_of(const proa_node *node, const proa_launch *launch, int index) {
    if (index >= proa_own_operands(node)) return (proa_array){0};
    if (launch) return launch->operands[index];
    const proa_value *constant = node->operands[index];
    proa_array array = {constant->data, PROA_F32, .rank = constant->type.rank};
    for (int axis = 0; axis < array.rank; axis++) {
        array.shape[axis] = constant->type.dims[axis]->number;
        array.strides[axis] = constant->storage.strides[axis]->number;
    }
    return array;
}

void proa_copy_bias(const proa_node *node, const proa_launch *launch, proa_range part, float *to) {
    proa_array bias = proa_weights_of(node, launch, 2);
    for (int64_t i = 0; bias.data && i < part.count; i++)
        to[i] = ((const float *)bias.data)[(part.first + i) * bias.strides[0]];
}

void proa_absorb_weights(proa_preparation *preparation) {
    preparation->absorbed = (1U << proa_min(proa_own_operands(preparation->node), 3)) - 2;
}
