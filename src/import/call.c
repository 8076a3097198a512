#include "import/call.h"

#include "ops/control.h"

#include <inttypes.h>
#include <string.h>

static proa_argument find(const proa_call *call, const char *name) {
    if (proa_call_failed(call)) return (proa_argument){.name = name};
    for (int i = 0; i < call->argument_count; i++)
        if (!strcmp(call->arguments[i].name, name)) return call->arguments[i];
    return (proa_argument){.name = name, .attribute = proa_find_attribute(call->op, name)};
}

bool proa_arg_given(proa_call *call, const char *name) {
    proa_argument argument = find(call, name);
    const proa_attribute *attribute = argument.attribute;
    if (!attribute) return argument.tensors;
    return attribute->text ? *attribute->text : !attribute->numbers || attribute->count;
}

const proa_attribute *proa_arg_attribute(proa_call *call, const char *name) {
    return find(call, name).attribute;
}

proa_list proa_arg_tensors(proa_call *call, const char *name) {
    const proa_list *tensors = find(call, name).tensors;
    if (tensors) return *tensors;
    PROA_INVALID(call, "the operand '%s' is %s", name,
                 find(call, name).attribute ? "not a tensor" : "missing");
    return (proa_list){0};
}

proa_value *proa_arg_tensor(proa_call *call, const char *name) {
    proa_list list = proa_arg_tensors(call, name);
    if (list.count == 1) return list.items[0];
    return PROA_INVALID(call, "'%s' must be one tensor, not a list of %d", name, list.count);
}

proa_value *proa_arg_optional_tensor(proa_call *call, const char *name) {
    return find(call, name).tensors ? proa_arg_tensor(call, name) : NULL;
}

static bool has_room(proa_call *call, const char *name, size_t count) {
    if (count > PROA_MAX_RANK)
        PROA_REFUSE(call, "'%s' has more than %d items", name, PROA_MAX_RANK);
    return !proa_call_failed(call);
}

static int count_numbers(proa_call *call, proa_argument argument) {
    if (!argument.attribute) return 0;
    if (!argument.attribute->numbers) PROA_INVALID(call, "'%s' must be numeric", argument.name);
    size_t count = argument.attribute->count;
    for (size_t i = 0; argument.attribute->numbers && i < count; i++)
        if (argument.attribute->numbers[i].imaginary != 0)
            PROA_REFUSE(call, "a complex '%s' is not supported", argument.name);
    return has_room(call, argument.name, count) ? (int)count : 0;
}

/* Whether the `count` elements that one tensor of a list yields can follow the `before` so far. */
static bool can_append(proa_call *call, const char *name, int before, int count) {
    if (count < 0)
        PROA_REFUSE(call, "'%s' must be a few numbers that do not depend on tensor data", name);
    return count >= 0 && has_room(call, name, (size_t)(before + count));
}

int proa_arg_dims(proa_call *call, const char *name, proa_dim *dims[PROA_MAX_RANK]) {
    proa_argument argument = find(call, name);
    int count = count_numbers(call, argument);
    for (int i = 0; i < count; i++) {
        proa_number number = argument.attribute->numbers[i];
        if (number.real != (double)number.integer)
            PROA_INVALID(call, "'%s' must be whole, not %g", name, number.real);
        dims[i] = proa_dim_constant(call->dims, number.integer);
    }
    for (int i = 0; argument.tensors && i < argument.tensors->count; i++) {
        proa_dim *more[PROA_MAX_RANK];
        int added = proa_dims_of(call->graph, argument.tensors->items[i], more);
        if (!can_append(call, name, count, added)) break;
        for (int j = 0; j < added; j++) dims[count++] = more[j];
    }
    return proa_call_failed(call) ? 0 : count;
}

int proa_arg_reals(proa_call *call, const char *name, double reals[PROA_MAX_RANK]) {
    proa_argument argument = find(call, name);
    int count = count_numbers(call, argument);
    for (int i = 0; i < count; i++) reals[i] = argument.attribute->numbers[i].real;
    for (int i = 0; argument.tensors && i < argument.tensors->count; i++) {
        int added =
            proa_known_numbers(argument.tensors->items[i], reals + count, PROA_MAX_RANK - count);
        if (!can_append(call, name, count, added)) return 0;
        count += added;
    }
    return count;
}

int proa_arg_ints(proa_call *call, const char *name, int64_t ints[PROA_MAX_RANK]) {
    proa_dim *dims[PROA_MAX_RANK];
    int count = proa_arg_dims(call, name, dims);
    for (int i = 0; i < count; i++) {
        if (!proa_dim_is_constant(dims[i]))
            PROA_REFUSE(call, "'%s' must be known before the model runs", name);
        ints[i] = dims[i]->number;
    }
    return proa_call_failed(call) ? 0 : count;
}

static bool is_single(proa_call *call, const char *name, int count) {
    if (count > 1) PROA_INVALID(call, "'%s' must be one number, not %d", name, count);
    return count == 1;
}

int64_t proa_arg_int(proa_call *call, const char *name, int64_t fallback) {
    int64_t ints[PROA_MAX_RANK];
    return is_single(call, name, proa_arg_ints(call, name, ints)) ? ints[0] : fallback;
}

double proa_arg_real(proa_call *call, const char *name, double fallback) {
    double reals[PROA_MAX_RANK];
    return is_single(call, name, proa_arg_reals(call, name, reals)) ? reals[0] : fallback;
}

int proa_arg_choice(proa_call *call, const char *name, const char *const *choices) {
    const proa_attribute *attribute = proa_arg_attribute(call, name);
    if (!attribute) return 0;
    if (!attribute->text) PROA_INVALID(call, "'%s' must be text", name);
    for (int i = 0; attribute->text && choices[i]; i++)
        if (!strcmp(attribute->text, choices[i])) return i;
    if (attribute->text) PROA_REFUSE(call, "%s '%s' is not supported", name, attribute->text);
    return 0;
}

int proa_call_axis(proa_call *call, int64_t axis, int rank) {
    if (axis >= -rank && axis < rank) return (int)(axis < 0 ? axis + rank : axis);
    PROA_INVALID(call, "there is no axis %" PRId64 " at rank %d", axis, rank);
    return 0;
}

int proa_arg_axis(proa_call *call, const char *name, int64_t fallback) {
    return proa_call_axis(call, proa_arg_int(call, name, fallback), call->x->type.rank);
}

bool proa_call_has_count(proa_call *call, const char *name, int count, int wanted) {
    if (count != wanted) PROA_INVALID(call, "'%s' has %d items, not %d", name, count, wanted);
    return !proa_call_failed(call);
}

proa_value **proa_call_values(proa_call *call, size_t count) {
    return proa_graph_alloc(call->graph, count, sizeof(proa_value *));
}

proa_value **proa_call_results(proa_call *call, int64_t count) {
    if (count < 1 || count > PROA_MAX_LIST)
        return PROA_REFUSE(call, "a list must have 1 to %d tensors, not %" PRId64, PROA_MAX_LIST,
                           count);
    call->results.items = proa_call_values(call, (size_t)count);
    call->results.count = (int)count;
    return proa_call_failed(call) ? NULL : call->results.items;
}

proa_value *proa_call_overwrite(proa_call *call, const char *name, proa_value *value) {
    call->overwritten = find(call, name).slot;
    return value;
}

void proa_call_alias(proa_call *call, proa_alias alias) {
    proa_alias *aliases =
        proa_graph_grow(call->graph, call->aliases, call->alias_count, sizeof alias);
    if (aliases) (call->aliases = aliases)[call->alias_count++] = alias;
}
