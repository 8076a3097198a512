/* Changes a program as a tree, so that it still parses and the change reaches the ops. A value is
 * given an odd number, or makes way for one that has the same key, here or in a second program.
 * The seeds all name their tensors alike, so an op that is brought over often finds its operands.
 */
#include "wire.h"

#include "import/format.h"

#include "onnx.pb-c.h"
#include "schema.pb-c.h"

#include <stdlib.h>
#include <string.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *other,
                                 size_t other_size, uint8_t *out, size_t room, unsigned seed);

static unsigned state;

static size_t below(size_t limit) {
    return (size_t)rand_r(&state) % limit;
}

/* ---- Places ---- */

typedef struct place {
    json_t *parent, *value;
    const char *key; /* in the nearest object above it */
    size_t index;    /* if the parent is a list */
} place;

/* Picks evenly among the values of some kinds, that have a key and lie in a list if so wanted. */
typedef struct search {
    unsigned kinds;
    const char *key;
    bool in_list;
    size_t seen;
    place found;
} search;

enum {
    NUMBERS = 1 << JSON_INTEGER | 1 << JSON_REAL | 1 << JSON_TRUE | 1 << JSON_FALSE,
    TEXTS = 1 << JSON_STRING,
    OBJECTS = 1 << JSON_OBJECT,
    ANYTHING = NUMBERS | TEXTS | OBJECTS | 1 << JSON_ARRAY
};

static void visit(search *s, place here) {
    if (here.parent && s->kinds >> json_typeof(here.value) & 1 &&
        (!s->key || !strcmp(s->key, here.key)) && (!s->in_list || json_is_array(here.parent)) &&
        !below(++s->seen))
        s->found = here;
    const char *key;
    json_t *value;
    json_object_foreach(here.value, key, value) {
        if (strcmp(key, "base_code") != 0) visit(s, (place){here.value, value, key});
    }
    for (size_t i = 0; i < json_array_size(here.value); i++)
        visit(s, (place){here.value, json_array_get(here.value, i), here.key, i});
}

static place pick(json_t *tree, search s) {
    visit(&s, (place){NULL, tree, ""});
    return s.found;
}

static void replace(place p, json_t *value) {
    if (json_is_array(p.parent))
        json_array_set_new(p.parent, p.index, value);
    else
        json_object_set_new(p.parent, p.key, value);
}

/* ---- Changes ---- */

static json_t *odd_number(const json_t *old) {
    static const int64_t large[] = {
        31,        64,        257,      4096, 65536, 1 << 20, INT32_MAX, 1LL << 31, (1LL << 32) + 1,
        1LL << 40, 1LL << 62, INT64_MAX};
    static const double reals[] = {0,     0.5, 1,   1.5,  2,    3,     1e-9,
                                   1e-40, 99,  3e9, 1e19, 1e38, 1e306, 1e308};
    if (json_is_boolean(old)) return json_boolean(json_is_false(old));
    if (json_is_real(old)) return json_real(reals[below(PROA_COUNT(reals))] * (below(4) ? 1 : -1));
    int64_t number = large[below(PROA_COUNT(large))];
    switch (below(8)) {
    case 0: return json_integer(-number - (int64_t)below(2));
    case 1:
    case 2: return json_integer(number);
    case 3: return json_integer((int64_t)((uint64_t)json_integer_value(old) + 2 * below(2) - 1));
    case 4: return json_integer((int64_t)below(22) - 4);
    default: return json_integer((int64_t)below(5) - 1);
    }
}

/* PIR has one key for the names of ops and those of types. */
static bool names_type(const json_t *value) {
    return json_is_string(value) && strstr(json_string_value(value), ".t_");
}

static json_t *copy_of_like(json_t *donor, place p) {
    json_t *like = NULL;
    for (int tries = 0; tries < 8 && (!like || names_type(like) != names_type(p.value)); tries++)
        like = pick(donor, (search){1U << json_typeof(p.value), p.key}).value;
    return json_deep_copy(like);
}

/* A change to one of these mostly gets a program refused before any op sees it. */
static bool is_dull(const char *key) {
    static const char *const keys[] = {"%", "N", "kind", "name", "ir_version", "index", "parent"};
    for (int i = 0; key && i < PROA_COUNT(keys); i++)
        if (!strcmp(key, keys[i])) return true;
    return false;
}

static void change(json_t *tree, json_t *donor) {
    enum { RENUMBER, REPLACE, INSERT, REMOVE, MERGE };
    static const struct {
        int action;
        search where;
    } own[] = {{RENUMBER, {NUMBERS}},         {RENUMBER, {NUMBERS}},        {RENUMBER, {NUMBERS}},
               {RENUMBER, {NUMBERS}},         {RENUMBER, {NUMBERS}},        {REPLACE, {ANYTHING}},
               {INSERT, {ANYTHING, 0, true}}, {REMOVE, {ANYTHING, 0, true}}},
      borrowed[] = {{REPLACE, {TEXTS}},           {REPLACE, {TEXTS}},
                    {REPLACE, {OBJECTS}},         {REPLACE, {ANYTHING}},
                    {INSERT, {OBJECTS, 0, true}}, {INSERT, {OBJECTS, 0, true}},
                    {INSERT, {OBJECTS, 0, true}}, {MERGE, {OBJECTS}}};
    size_t choice = below(PROA_COUNT(own));
    int action = (tree == donor ? own : borrowed)[choice].action;
    search where = (tree == donor ? own : borrowed)[choice].where;
    place p = pick(tree, where);
    for (int tries = 0; tries < 3 && is_dull(p.key); tries++) p = pick(tree, where);
    if (!p.value) return;
    json_t *value = action == RENUMBER ? odd_number(p.value)
                    : action == REMOVE ? NULL
                                       : copy_of_like(donor, p);
    if (action == REMOVE) json_array_remove(p.parent, p.index);
    if (!value) return;
    if (action == INSERT)
        json_array_insert_new(p.parent, p.index + below(2), value);
    else if (action == MERGE)
        json_object_update_missing(p.value, value), json_decref(value);
    else
        replace(p, value);
}

/* ---- Files ---- */

static proa_format format_of(const uint8_t *data, size_t size) {
    return proa_format_of(&(proa_file){.data = data, .size = size});
}

static const ProtobufCMessageDescriptor *schema_of(proa_format format) {
    return format == PROA_FORMAT_ONNX ? &onnx__model__descriptor : &proa__program__descriptor;
}

static json_t *read_tree(const uint8_t *data, size_t size) {
    proa_format format = format_of(data, size);
    return format == PROA_FORMAT_JSON ? json_loadb((const char *)data, size, 0, NULL)
                                      : wire_read(schema_of(format), data, size);
}

/* Takes both trees. Returns 0 if there is nothing to write, or no room. */
static size_t write_changed(json_t *tree, json_t *donor, proa_format format, uint8_t *out,
                            size_t room) {
    char *bytes;
    size_t size;
    FILE *stream = open_memstream(&bytes, &size);
    if (tree && donor) {
        change(tree, donor);
        if (format == PROA_FORMAT_JSON)
            json_dumpf(tree, stream, JSON_COMPACT);
        else
            wire_write(schema_of(format), tree, stream);
    }
    fclose(stream);
    if (size <= room) memcpy(out, bytes, size);
    free(bytes);
    json_decref(tree);
    json_decref(donor);
    return size <= room ? size : 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    state = seed;
    proa_format format = format_of(data, size);
    const uint8_t *end = format == PROA_FORMAT_JSON ? memchr(data, 0, size) : NULL;
    size_t program = end ? (size_t)(end + 1 - data) : 0;
    if (end && program < room) /* only its weights change */
        return program + LLVMFuzzerMutate(data + program, size - program, room - program);
    json_t *tree = below(16) ? read_tree(data, size) : NULL;
    size_t written = write_changed(tree, json_incref(tree), format, data, room);
    return written ? written : LLVMFuzzerMutate(data, size, room);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *other,
                                 size_t other_size, uint8_t *out, size_t room, unsigned seed) {
    state = seed;
    return write_changed(read_tree(data, size), read_tree(other, other_size), format_of(data, size),
                         out, room);
}
