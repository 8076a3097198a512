/* ONNX's branches, loops and sequences. A sequence is an array of tensors. */
#include "import/onnx/rules.h"

/* NULL unless the block has so many arguments, and at least so many results. */
static const proa_program_block *read_block(proa_call *call, size_t index, size_t arguments,
                                            size_t fewest_results) {
    const proa_program_block *block = proa_call_block_at(call, index);
    if (call->shared_count)
        return PROA_INVALID(call, "a subgraph sets a value that is not its own");
    if (!block || (block->arguments.count == arguments && block->results.count >= fewest_results))
        return block;
    return PROA_INVALID(call, "a subgraph has the wrong number of inputs or outputs");
}

/* ---- Branches ---- */

proa_value *proa_onnx_if(proa_call *call) {
    return read_block(call, 0, 0, 1) && read_block(call, 1, 0, 1) ? proa_call_if(call) : NULL;
}

/* ---- Loops ---- */

typedef struct counted_loop {
    proa_call *call;
    proa_onnx_loop_plan plan;
    int count;
} counted_loop;

static proa_value *goes_on(const counted_loop *l, proa_value *index, proa_value *condition) {
    if (!l->plan.limit) return condition ? condition : proa_scalar(l->call->graph, PROA_BOOL, 1);
    return proa_onnx_apply_optional(l->call, PROA_AND, is_less(l->call, index, l->plan.limit),
                                    condition);
}

/* The index is carried last. */
static void build_turn(proa_graph *graph, proa_value *const *arguments, proa_value **results,
                       void *user) {
    const counted_loop *l = user;
    proa_value *index = arguments[l->count], **carried = results + 1;
    for (int i = 0; i < l->count; i++) carried[i] = arguments[i];
    proa_value *condition = l->plan.turn(l->call, index, carried, l->plan.user);
    carried[l->count] = proa_with_number(graph, PROA_ADD, index, 1);
    results[0] = goes_on(l, carried[l->count], condition);
}

void proa_onnx_repeat(proa_call *call, proa_onnx_loop_plan plan, proa_value **carried, int count) {
    counted_loop l = {call, plan, count};
    proa_value **all = proa_call_values(call, (size_t)count + 1);
    if (!all) return;
    for (int i = 0; i < count; i++) all[i] = carried[i];
    all[count] = proa_scalar(call->graph, PROA_I64, 0);
    proa_build_while(call->graph, goes_on(&l, all[count], plan.condition), build_turn, &l, all,
                     count + 1);
    for (int i = 0; i < count; i++) carried[i] = all[i];
}

/* The results of a Loop or a Scan start as its states, and then an array for each scan output. */
static proa_value **start_results(proa_call *call, proa_value *const *states, int state_count,
                                  size_t count) {
    proa_value **results = proa_call_results(call, (int64_t)count);
    for (int i = 0; results && i < call->results.count; i++)
        results[i] = i < state_count ? states[i] : proa_array_create(call->graph);
    return results;
}

static void carry(proa_call *call, proa_value *index, proa_value **carried, proa_value *const *next,
                  int state_count) {
    for (int i = 0; i < call->results.count; i++)
        carried[i] =
            i < state_count ? next[i] : proa_array_write(call->graph, carried[i], index, next[i]);
}

static proa_value *turn_loop(proa_call *call, proa_value *index, proa_value **carried,
                             const void *user) {
    int state_count = *(const int *)user;
    proa_value **arguments = proa_call_values(call, (size_t)state_count + 2);
    proa_value **next = proa_call_values(call, (size_t)call->results.count + 1);
    if (!arguments || !next) return NULL;
    arguments[0] = index;
    arguments[1] = proa_scalar(call->graph, PROA_BOOL, 1);
    for (int i = 0; i < 2; i++)
        if (proa_call_block_at(call, 0)->vector_arguments >> i & 1)
            arguments[i] = flat(call, arguments[i]);
    for (int i = 0; i < state_count; i++) arguments[2 + i] = carried[i];
    proa_call_block(call, 0, arguments, next);
    carry(call, index, carried, next + 1, state_count);
    return proa_arg_given(call, "condition") ? next[0] : NULL;
}

proa_value *proa_onnx_loop(proa_call *call) {
    proa_list states =
        proa_arg_given(call, "inputs") ? proa_arg_tensors(call, "inputs") : (proa_list){0};
    const proa_program_block *body =
        read_block(call, 0, (size_t)states.count + 2, (size_t)states.count + 1);
    proa_value **results =
        body ? start_results(call, states.items, states.count, body->results.count - 1) : NULL;
    if (!results) return NULL;
    proa_onnx_loop_plan plan = {turn_loop, &states.count, proa_arg_optional_tensor(call, "limit"),
                                proa_arg_optional_tensor(call, "condition")};
    proa_onnx_repeat(call, plan, results, call->results.count);
    for (int i = states.count; i < call->results.count; i++)
        results[i] = proa_array_join(call->graph, results[i], 0, true);
    return NULL;
}

typedef struct scan {
    proa_list inputs; /* the states, and then what is scanned along its first axis */
    int state_count;
} scan;

static proa_value *turn_scan(proa_call *call, proa_value *index, proa_value **carried,
                             const void *user) {
    const scan *s = user;
    proa_value **arguments = proa_call_values(call, (size_t)s->inputs.count);
    proa_value **next = proa_call_values(call, (size_t)call->results.count);
    if (!arguments || !next) return NULL;
    for (int i = 0; i < s->inputs.count; i++)
        arguments[i] = i < s->state_count ? carried[i]
                                          : proa_gather(call->graph, s->inputs.items[i], index, 0);
    proa_call_block(call, 0, arguments, next);
    carry(call, index, carried, next, s->state_count);
    return NULL;
}

static int64_t listed_or_zero(proa_call *call, const char *name, int index) {
    const proa_attribute *list = proa_arg_attribute(call, name);
    return list && (size_t)index < list->count ? list->numbers[index].integer : 0;
}

static proa_value *scanned_input(proa_call *call, proa_value *x, int index) {
    int axis = proa_call_axis(call, listed_or_zero(call, "scan_input_axes", index), x->type.rank);
    x = proa_move_axis(call->graph, x, axis, 0);
    return listed_or_zero(call, "scan_input_directions", index) ? proa_flip(call->graph, x, 0) : x;
}

static proa_value *scanned_output(proa_call *call, proa_value *array, int index) {
    proa_value *y = proa_array_join(call->graph, array, 0, true);
    if (!y) return NULL;
    int axis = proa_call_axis(call, listed_or_zero(call, "scan_output_axes", index), y->type.rank);
    if (listed_or_zero(call, "scan_output_directions", index)) y = proa_flip(call->graph, y, 0);
    return proa_move_axis(call->graph, y, 0, axis);
}

proa_value *proa_onnx_scan(proa_call *call) {
    proa_list given = proa_arg_tensors(call, "inputs");
    int64_t scanned = proa_arg_int(call, "num_scan_inputs", 0);
    if (scanned < 1 || scanned > given.count)
        return PROA_INVALID(call, "'num_scan_inputs' is out of range");
    scan s = {{proa_call_values(call, (size_t)given.count), given.count},
              given.count - (int)scanned};
    const proa_program_block *body =
        read_block(call, 0, (size_t)given.count, (size_t)s.state_count);
    proa_value **results =
        body ? start_results(call, given.items, s.state_count, body->results.count) : NULL;
    proa_dim *length = NULL;
    for (int i = s.state_count; results && i < given.count; i++) {
        if (!(s.inputs.items[i] = scanned_input(call, given.items[i], i - s.state_count)))
            return NULL;
        if (!length) length = s.inputs.items[i]->type.dims[0];
        proa_require(call->graph, s.inputs.items[i]->type.dims[0], PROA_EQUAL, length,
                     "the scanned inputs differ in length");
    }
    if (!results) return NULL;
    proa_onnx_loop_plan plan = {turn_scan, &s, dim_as(call, PROA_I64, length), NULL};
    proa_onnx_repeat(call, plan, results, call->results.count);
    for (int i = s.state_count; i < call->results.count; i++)
        results[i] = scanned_output(call, results[i], i - s.state_count);
    return NULL;
}

/* ---- Sequences ---- */

static proa_value *appended(proa_graph *graph, proa_value *array, proa_value *x) {
    return proa_array_write(graph, array, proa_array_length(graph, array), x);
}

proa_value *proa_onnx_sequence_empty(proa_call *call) {
    return proa_array_create(call->graph);
}

proa_value *proa_onnx_sequence_construct(proa_call *call) {
    proa_list list = proa_arg_tensors(call, "inputs");
    proa_value *array = proa_array_create(call->graph);
    for (int i = 0; i < list.count; i++) array = appended(call->graph, array, list.items[i]);
    return array;
}

static proa_value *copy_item(proa_call *call, proa_value *index, proa_value **carried,
                             const void *start) {
    proa_value *item =
        proa_array_read(call->graph, call->x, plus(call, index, (proa_value *)start));
    *carried = appended(call->graph, *carried, item);
    return NULL;
}

/* `array`, followed by the items of x from `start` up to `end`. */
static proa_value *extended(proa_call *call, proa_value *array, proa_value *start,
                            proa_value *end) {
    proa_onnx_loop_plan plan = {copy_item, start, minus(call, end, start), NULL};
    proa_onnx_repeat(call, plan, &array, 1);
    return array;
}

/* x with `item` put in at a position, or if that is NULL, with the item there taken out. */
static proa_value *splice(proa_call *call, proa_value *item) {
    proa_graph *graph = call->graph;
    proa_value *length = proa_array_length(graph, call->x);
    proa_value *at = proa_onnx_number(call, "position", PROA_I64, -1);
    at = choose(call, with(call, PROA_LESS, at, 0), plus(call, at, length), at);
    proa_value *rest = item ? at : with(call, PROA_ADD, at, 1);
    const char *what = "the position is outside the sequence";
    proa_require(graph, proa_dim_of(graph, at), PROA_AT_LEAST, call->dims->zero, what);
    proa_require(graph, proa_dim_of(graph, minus(call, length, rest)), PROA_AT_LEAST,
                 call->dims->zero, what);
    proa_value *array =
        extended(call, proa_array_create(graph), proa_scalar(graph, PROA_I64, 0), at);
    return extended(call, item ? appended(graph, array, item) : array, rest, length);
}

proa_value *proa_onnx_sequence_insert(proa_call *call) {
    proa_value *item = proa_arg_tensor(call, "item");
    if (item && proa_arg_given(call, "position") && call->x->type.elements)
        return splice(call, item);
    return appended(call->graph, call->x, item);
}

proa_value *proa_onnx_sequence_erase(proa_call *call) {
    return splice(call, NULL);
}

proa_value *proa_onnx_sequence_at(proa_call *call) {
    return proa_array_read(call->graph, call->x, proa_arg_tensor(call, "position"));
}

proa_value *proa_onnx_sequence_length(proa_call *call) {
    return proa_array_length(call->graph, call->x);
}

typedef struct cuts {
    int axis;
    proa_value *starts, *sizes; /* vectors, or NULL for single places */
} cuts;

static proa_value *cut_part(proa_call *call, proa_value *index, proa_value **carried,
                            const void *user) {
    const cuts *c = user;
    proa_graph *graph = call->graph;
    proa_value *part;
    if (c->sizes) {
        proa_dim *start = proa_dim_of(graph, proa_gather(graph, c->starts, index, 0));
        proa_dim *size = proa_dim_of(graph, proa_gather(graph, c->sizes, index, 0));
        part = proa_slice(graph, call->x, c->axis, start, size, 1);
    } else {
        bool keeps_axis = proa_arg_int(call, "keepdims", 1);
        part = proa_gather(graph, call->x, keeps_axis ? flat(call, index) : index, c->axis);
    }
    *carried = proa_array_write(graph, *carried, index, part);
    return NULL;
}

/* `split` is the size of each part, or one size for all but the last. */
proa_value *proa_onnx_split_to_sequence(proa_call *call) {
    proa_graph *graph = call->graph;
    cuts c = {.axis = proa_arg_axis(call, "axis", 0)};
    if (proa_call_failed(call)) return NULL;
    proa_dim *count = call->x->type.dims[c.axis];
    if (proa_arg_given(call, "split")) {
        proa_value *length = dim_as(call, PROA_I64, count);
        if (!(c.sizes = cast(call, proa_onnx_ranked(call, "split", 0, 1), PROA_I64))) return NULL;
        if (c.sizes->type.rank) {
            c.starts = proa_accumulate(graph, c.sizes, 0, PROA_REDUCE_SUM, true, false);
            proa_require(graph, proa_dim_of(graph, proa_reduce(graph, c.sizes, 1, PROA_REDUCE_SUM)),
                         PROA_EQUAL, count, "the parts do not add up to the whole");
        } else {
            proa_require(graph, proa_dim_of(graph, c.sizes), PROA_AT_LEAST, call->dims->one,
                         "the size of the parts is not positive");
            c.starts = proa_arange(graph, proa_scalar(graph, PROA_I64, 0), length, c.sizes);
            c.sizes = smaller(call, minus(call, length, c.starts), c.sizes);
        }
        if (!c.sizes) return NULL;
        count = c.sizes->type.dims[0];
    }
    proa_value *array = proa_array_create(graph);
    proa_onnx_loop_plan plan = {cut_part, &c, dim_as(call, PROA_I64, count), NULL};
    proa_onnx_repeat(call, plan, &array, 1);
    return array;
}
