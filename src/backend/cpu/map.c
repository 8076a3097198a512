#include "backend/cpu/map.h"

#include "backend/cpu/kernels.h"
#include "ops/loops.h"

#include <math.h>
#include <string.h>

enum {
    BLOCK = 1024, /* elements that an instruction handles at once, if none is wider than a float */
    BLOCK_BYTES = BLOCK * sizeof(float),
    STRIDED_WIDTH = 32, /* columns in a block that has to be gathered, so that lines are reused */
    TASK = 16 << 10,    /* elements */
    FEWEST_STREAMED = 2 << 20 /* elements in a row that is unlikely to be in a cache */
};

typedef struct block {
    proa_run_of_rows rows;
    proa_range columns;
} block;

/* An input's elements, when they are not side by side in the input itself. */
typedef struct gathered {
    _Alignas(PROA_CACHE_LINE) char elements[BLOCK_BYTES];
    const char *source; /* they are `rows` copies of the row here, or this is NULL */
    int64_t rows, columns;
} gathered;

static bool is_dense(const struct proa_grid_array *a, const block *b) {
    return (b->columns.count == 1 || (a->strides[0] == 1 && !a->stretch[0])) &&
           (b->rows.count == 1 || (a->strides[1] == b->columns.count && !a->stretch[1]));
}

static char *corner(const proa_grid *grid, int array, const block *b, int64_t row) {
    const struct proa_grid_array *a = &grid->arrays[array];
    return (char *)proa_grid_row(grid, array, &b->rows, row) +
           (b->columns.first >> a->stretch[0]) * a->strides[0] * a->size;
}

static const void *fetch(const proa_isa *isa, const proa_grid *grid, int array, const block *b,
                         gathered *g) {
    const struct proa_grid_array *a = &grid->arrays[array];
    const char *source = corner(grid, array, b, 0);
    int64_t rows = b->rows.count, columns = b->columns.count;
    if (is_dense(a, b)) return source;
    bool repeats = (a->strides[1] == 0 || rows == 1) && !a->stretch[0];
    if (repeats && g->source == source && g->columns == columns && g->rows >= rows)
        return g->elements;
    g->source = repeats ? source : NULL;
    g->rows = rows;
    g->columns = columns;

    int64_t strides[2] = {a->strides[1], a->strides[0]}, packed[2] = {columns, 1};
    if (!a->stretch[0] && !a->stretch[1]) {
        proa_copy_elements(isa, a->size, rows, columns, source, strides, g->elements, packed);
        return g->elements;
    }
    strides[0] = 0;
    for (int64_t row = 0, copies; row < rows; row += copies) {
        char *to = g->elements + row * columns * a->size;
        int64_t period = 1 << a->stretch[1];
        copies = proa_min(rows - row, period - ((b->rows.at[1] + row) & (period - 1)));
        source = proa_grid_row(grid, array, &b->rows, row);
        if (!a->stretch[0]) {
            proa_copy_elements(isa, a->size, copies, columns,
                               source + b->columns.first * strides[1] * a->size, strides, to,
                               packed);
            continue;
        }
        /* Columns that are a period apart come from neighbours. */
        period = 1 << a->stretch[0];
        for (int64_t i = 0; i < proa_min(period, columns); i++)
            proa_copy_elements(isa, a->size, copies, proa_ceil_div(columns - i, period),
                               source +
                                   ((b->columns.first + i) >> a->stretch[0]) * strides[1] * a->size,
                               strides, to + i * a->size, (int64_t[]){columns, period});
    }
    return g->elements;
}

typedef struct interpreter {
    const proa_isa *isa;
    const proa_chain *chain;
    const proa_grid *grid;
    int first;
    unsigned inputs_read;
    unsigned streams; /* the inputs that are worth fetching ahead */
    int64_t share;    /* of a block's elements, for each instruction */
    /* For each instruction, how many from there are one rounding, as in quantised models; or 0. */
    int joined[PROA_MAX_CHAIN_LENGTH];
    proa_rounding roundings[PROA_MAX_CHAIN_LENGTH];
    const void *registers[PROA_CHAIN_REGISTERS];
    gathered inputs[PROA_MAX_CHAIN_INPUTS];
    _Alignas(PROA_CACHE_LINE) char results[PROA_MAX_CHAIN_LENGTH][BLOCK_BYTES];
} interpreter;

static bool is_sign_change(const proa_instruction *code) {
    return code->primitive == PROA_ABS || code->primitive == PROA_NEGATE;
}

bool proa_run_typed(const proa_isa *isa, const proa_instruction *code, int64_t count, const void *x,
                    const void *y, const void *z, void *out) {
    bool is_cast = code->primitive == PROA_CAST || code->primitive == PROA_NARROW;
    if (is_cast && isa->cast(code->from, code->to, count, x, out)) return true;
    if (is_sign_change(code) && proa_is_half(code->from)) {
        isa->change_signs(count, x, code->primitive == PROA_ABS, out);
        return true;
    }
    proa_loop *typed =
        isa->typed_loops ? isa->typed_loops(code->primitive)->loops[code->from] : NULL;
    return (typed ? typed : proa_find_loop(code))(code, count, x, y, z, out);
}

/* Each instruction fetches its share of a later block, or memory would be idle while all but the
 * first run. Were this not inlined, GCC would drop the call as having no effect. */
PROA_INLINE void fetch_ahead(const interpreter *in, int instruction) {
    for (unsigned left = in->streams; left; left &= left - 1) {
        int input = __builtin_ctz(left);
        int64_t share = in->share * in->grid->arrays[1 + input].size;
        uintptr_t later =
            (uintptr_t)in->registers[input] + BLOCK_BYTES + (uintptr_t)(instruction * share);
        for (int64_t at = 0; at < share; at += PROA_CACHE_LINE)
            __builtin_prefetch((const void *)(later + (uintptr_t)at));
    }
}

/* Whether an instruction is this primitive of floats, and the next is all that reads it. */
static bool leads_on(const proa_chain *chain, int i, proa_primitive primitive) {
    int result = chain->input_count + i, readers = 0;
    for (int later = i + 1; later < chain->length; later++)
        readers += proa_reads_register(&chain->code[later], result);
    return chain->code[i].primitive == primitive && readers == 1 && chain->code[i + 1].x == result;
}

static void join_roundings(interpreter *in) {
    const proa_chain *chain = in->chain;
    const proa_instruction *code = chain->code;
    memset(in->joined, 0, sizeof in->joined);
    for (int i = in->first, free = i; i < chain->length; i++) {
        if (code[i].primitive != PROA_ROUND || code[i].from != PROA_F32) continue;
        proa_rounding r = {{1, -0.0f}, -INFINITY, INFINITY, {1, -0.0f}};
        int first = i;
        if (first > free && leads_on(chain, first - 1, PROA_CLAMP))
            first--, r.least = (float)code[first].alpha, r.most = (float)code[first].beta;
        if (first > free && leads_on(chain, first - 1, PROA_AFFINE))
            first--, r.before[0] = (float)code[first].alpha, r.before[1] = (float)code[first].beta;
        if (leads_on(chain, i, PROA_ROUND) && code[i + 1].primitive == PROA_AFFINE)
            i++, r.after[0] = (float)code[i].alpha, r.after[1] = (float)code[i].beta;
        free = i + 1;
        if (first < i) in->joined[first] = free - first, in->roundings[first] = r;
    }
}

static void run_block(interpreter *in, const block *b) {
    const proa_chain *chain = in->chain;
    const void **registers = in->registers;
    for (int i = 0; i < chain->input_count; i++)
        if (in->inputs_read >> i & 1)
            registers[i] = fetch(in->isa, in->grid, 1 + i, b, &in->inputs[i]);
    if (in->first) registers[chain->input_count + in->first - 1] = registers[0];

    const struct proa_grid_array *result = &in->grid->arrays[0];
    char *target = corner(in->grid, 0, b, 0);
    const char *last = registers[0];
    int direct = is_dense(result, b) ? chain->length - 1 : -1;
    for (int i = in->first; i < chain->length; i++) {
        const proa_instruction *code = &chain->code[i];
        const proa_rounding *rounding = in->joined[i] ? &in->roundings[i] : NULL;
        fetch_ahead(in, i - in->first);
        if (rounding) i += in->joined[i] - 1;
        void *out = i == direct ? target : in->results[i];
        int64_t count = b->rows.count * b->columns.count;
        if (rounding) {
            in->isa->round_between(count, registers[code->x], rounding, out);
        } else if (!proa_run_instruction(in->isa, code, count, registers[code->x],
                                         registers[code->y], registers[code->z], out)) {
            proa_fail_loop(in->grid->launch);
            return;
        }
        last = registers[chain->input_count + i] = out;
    }
    if (last != target)
        proa_copy_elements(in->isa, result->size, b->rows.count, b->columns.count, last,
                           (int64_t[]){b->columns.count, 1}, target,
                           (int64_t[]){result->strides[1], result->strides[0]});
}

static int64_t block_size(const proa_chain *chain, const proa_grid *grid) {
    int64_t widest = sizeof(float);
    for (int i = 0; i < grid->array_count; i++) widest = proa_max(widest, grid->arrays[i].size);
    for (int i = 0; i < chain->length; i++)
        widest = proa_max(widest, (int64_t)proa_dtype_size(chain->code[i].to));
    return BLOCK_BYTES / widest;
}

static int64_t block_width(const proa_grid *grid) {
    for (int i = 0; i < grid->array_count && grid->sizes[1] > 1; i++)
        if (grid->arrays[i].strides[0] > 1) return STRIDED_WIDTH;
    return BLOCK;
}

/* A bit for the result and for each input, if its columns are side by side. */
static unsigned packed_arrays(const proa_grid *grid, const proa_chain *chain) {
    unsigned packed = 0;
    for (int i = 0; i <= chain->input_count; i++)
        packed |= (unsigned)(grid->arrays[i].strides[0] == 1 && !grid->arrays[i].stretch[0]) << i;
    return packed;
}

void proa_interpret(const proa_isa *isa, const proa_chain *chain, int first, const proa_grid *grid,
                    proa_range rows, proa_range columns) {
    interpreter in; /* too large to clear */
    in.isa = isa;
    in.chain = chain;
    in.grid = grid;
    in.first = first;
    in.inputs_read = 1;
    for (int i = first; i < chain->length; i++)
        in.inputs_read |= 1U << chain->code[i].x | 1U << chain->code[i].y | 1U << chain->code[i].z;
    for (int i = 0; i < chain->input_count; i++) in.inputs[i].source = NULL;
    memset(in.registers, 0, sizeof in.registers);
    join_roundings(&in);

    int64_t size = block_size(chain, grid);
    int64_t width = proa_min(proa_min(block_width(grid), size), columns.count),
            height = size / width;
    unsigned packed = columns.count > size ? packed_arrays(grid, chain) : 0;
    in.streams = 0;
    if (chain->length - first == 1 && packed == (2U << chain->input_count) - 1) {
        width = columns.count; /* nothing passes through a buffer */
    } else if (packed >> 1 && width == size && grid->sizes[0] >= FEWEST_STREAMED) {
        in.streams = packed >> 1;
        width /= 4; /* so that the fetches are spread evenly */
        in.share = proa_ceil_div(width, proa_max(chain->length - first, 1));
    }
    int64_t end_row = rows.first + rows.count, end_column = columns.first + columns.count;
    for (int64_t row = rows.first; row < end_row;) {
        block b = {.rows = proa_grid_run(grid, row, proa_min(row + height, end_row))};
        for (int64_t column = columns.first; column < end_column; column += width) {
            b.columns = (proa_range){column, proa_min(width, end_column - column)};
            run_block(&in, &b);
        }
        row += b.rows.count;
    }
}

/* ---- Kernels ---- */

typedef struct map_job {
    const proa_isa *isa;
    const proa_chain *chain;
    proa_grid grid;
    proa_cut rows, columns;
} map_job;

static void map_task(void *user, int64_t index, int seat) {
    (void)seat;
    const map_job *job = user;
    proa_interpret(job->isa, job->chain, 0, &job->grid,
                   proa_piece(&job->rows, index / job->columns.pieces),
                   proa_piece(&job->columns, index % job->columns.pieces));
}

/* A 16-bit float's sign can change without its being widened. */
static bool changes_signs_of_halves(const proa_chain *chain) {
    const proa_instruction *code = chain->code;
    return chain->input_count == 1 && chain->length == 3 && code[0].primitive == PROA_CAST &&
           proa_is_half(code[0].from) && code[0].to == PROA_F32 && is_sign_change(&code[1]) &&
           code[1].x == 1 && code[2].x == 2 && code[2].to == code[0].from;
}

static void run_map(const proa_launch *launch) {
    map_job job; /* too large to clear */
    job.chain = launch->node->chain;
    proa_chain shorter;
    if (changes_signs_of_halves(job.chain)) {
        proa_dtype dtype = launch->results->dtype;
        shorter = (proa_chain){1, 1, {{job.chain->code[1].primitive, .from = dtype, .to = dtype}}};
        job.chain = &shorter;
    }
    proa_grid *grid = &job.grid;
    proa_grid_start(grid, launch->results, launch->node->results[0]->type.layout);
    proa_grid_add_inputs(grid, launch);
    proa_grid_finish(grid, true);
    double count = (double)grid->rows * (double)grid->sizes[0];
    int threads = proa_threads_for(launch, count * (2 + job.chain->length) / 8);
    job.isa = proa_isa_of(launch->node);
    int64_t longest = block_width(grid) < BLOCK ? BLOCK : threads > 1 ? TASK : grid->sizes[0];
    job.columns = proa_cut_at_most(grid->sizes[0], BLOCK, longest);
    job.rows = proa_cut_at_most(grid->rows, 1, TASK / proa_longest_piece(&job.columns));
    proa_cut_for_threads(&job.rows, job.columns.pieces, threads);
    proa_cut_for_threads(&job.columns, job.rows.pieces, threads);
    proa_parallel_for(threads, job.rows.pieces * job.columns.pieces, map_task, &job);
}

const proa_kernel proa_cpu_map = {"map", PROA_LAYOUT_ANY, PROA_ANY_DTYPE, .name = "map",
                                  .run = run_map};
