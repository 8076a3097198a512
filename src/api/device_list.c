/* Lists the devices and the engines, and the plug-ins that do not load. The list is made as JSON,
 * and the text is printed from that. */
#include "api/devices.h"
#include "base/json.h"
#include "base/text.h"

#include <string.h>

enum { MOST_DEVICES = 1024 /* of one kind */ };

typedef struct inventory {
    json_t *devices, *engines, *collectives, *faults, *absent;
    json_t *seen; /* the names of drivers so far */
    proa_error failure;
} inventory;

/* ---- Traits ---- */

static json_t *dtypes_json(proa_dtypes dtypes) {
    json_t *names = json_array();
    for (proa_dtype dtype = 0; dtype < PROA_DTYPE_COUNT; dtype++)
        if (dtypes & PROA_DTYPE(dtype))
            names = proa_json_appended(names, json_string(proa_dtype_name(dtype)));
    return names;
}

/* Null if there is no list, and the kernels alone decide. */
static json_t *ops_json(const proa_listed_op *rows) {
    json_t *ops = rows ? json_object() : json_null();
    for (const proa_listed_op *row = rows; row && row->name; row++) {
        proa_dtypes dtypes = 0;
        for (const proa_listed_op *other = rows; other->name; other++)
            if (strcmp(other->name, row->name) == 0) dtypes |= other->dtypes;
        ops = proa_json_with(ops, row->name, dtypes_json(dtypes));
    }
    return ops;
}

static json_t *kernels_json(const proa_kernel *const *rows) {
    static const char *const layouts[] = {[PROA_LAYOUT_ROWS] = "rows",
                                          [PROA_LAYOUT_CHANNELS_LAST] = "channels_last",
                                          [PROA_LAYOUT_ANY] = "any",
                                          [PROA_LAYOUT_NCHW8C] = "nchw8c"};
    json_t *kernels = json_array();
    for (; *rows; rows++)
        kernels = proa_json_appended(
            kernels, json_pack("{s:o, s:o, s:s, s:o}", "op", proa_json_text((*rows)->op), "name",
                               proa_json_text((*rows)->name), "layout", layouts[(*rows)->layout],
                               "dtypes", dtypes_json((*rows)->dtypes)));
    return kernels;
}

static json_t *borrowed_json(const proa_traits *traits) {
    json_t *borrowed = json_object();
    for (size_t i = 0; i < traits->borrowed_count; i++)
        borrowed = proa_json_with(borrowed, proa_dtype_name(traits->borrowed[i].dtype),
                                  json_string(proa_dtype_name(traits->borrowed[i].as)));
    return borrowed;
}

static json_t *device_json(const char *name, const char *path, const proa_traits *t) {
    return json_pack("{s:o, s:o, s:o, s:b, s:b, s:b, s:o, s:o, s:o}", "name", proa_json_text(name),
                     "chip", proa_json_text(t->chip), "plugin", proa_json_text(path),
                     "asynchronous", t->is_asynchronous, "static_shapes", t->needs_static_shapes,
                     "fused_nodes", t->takes_fused_nodes, "borrowed", borrowed_json(t), "ops",
                     ops_json(t->ops), "kernels", kernels_json(t->kernels));
}

/* ---- Plug-ins ---- */

/* What the system fails to do says nothing of a device, so it fails the whole listing. */
static bool succeeds(inventory *list, proa_code code, const proa_error *why) {
    if (code == PROA_NO_MEMORY || code == PROA_IO_ERROR) list->failure = *why;
    return !code;
}

static void add_fault(inventory *list, const char *path, const proa_error *fault) {
    list->faults =
        proa_json_appended(list->faults, json_pack("{s:o, s:o}", "plugin", proa_json_text(path),
                                                   "error", proa_json_text(fault->message)));
}

static void add_device(inventory *list, const char *path, const proa_driver *driver, int index,
                       int count) {
    proa_device device;
    proa_error fault;
    if (proa_device_start(&device, driver, &(proa_open_request){index}, &fault)) {
        add_fault(list, path, &fault);
        return;
    }
    char name[sizeof device.name];
    snprintf(name, sizeof name, count > 1 ? "%s:%d" : "%s", driver->name, index);
    list->devices = proa_json_appended(list->devices, device_json(name, path, &device.traits));
    proa_device_stop(&device);
}

/* A plug-in that cannot count its devices says why when the first is opened. One of proa's own
 * drivers is then no fault, as most machines lack most GPUs. */
static void add_driver(inventory *list, const char *path, const proa_driver *theirs) {
    proa_driver driver;
    proa_adopt_table(&driver, sizeof driver, theirs, 0);
    int count = 1;
    proa_error why = {PROA_OK};
    if (driver.count && !succeeds(list, driver.count(&count, &why), &why)) count = path ? 1 : 0;
    if (!count && !path)
        list->absent =
            proa_json_appended(list->absent, json_pack("{s:s, s:o}", "name", driver.name, "reason",
                                                       proa_json_text(why.message)));
    for (int index = 0; index < proa_min(count, MOST_DEVICES); index++)
        add_device(list, path, theirs, index, count);
}

static void add_engine(inventory *list, const char *path, const proa_engine *theirs) {
    proa_engine engine;
    proa_adopt_table(&engine, sizeof engine, theirs, 0);
    list->engines = proa_json_appended(
        list->engines,
        json_pack("{s:o, s:o, s:o, s:b}", "name", proa_json_text(engine.name), "device",
                  proa_json_text(engine.driver ? engine.driver : "cpu"), "plugin",
                  proa_json_text(path), "static_shapes", engine.needs_static_shapes));
}

static bool is_new(inventory *list, const char *kind, const char *name) {
    char key[256];
    snprintf(key, sizeof key, "%s %s", kind, name);
    if (json_object_get(list->seen, key)) return false;
    list->seen = proa_json_with(list->seen, key, json_true());
    return true;
}

/* Of tables with one name, only the one that a model would get is listed. */
static bool add_plugin(void *user, const char *path, const proa_plugin *plugin,
                       const proa_error *fault) {
    inventory *list = user;
    if (!plugin) {
        add_fault(list, path, fault);
        return false;
    }
    proa_error why;
    for (const proa_driver *const *row = plugin->drivers, *found; row && *row; row++)
        if (succeeds(list, proa_find_driver(&proa_built_in, (*row)->name, &found, &why), &why) &&
            found == *row && is_new(list, "device", found->name))
            add_driver(list, path, found);
    for (const proa_engine *const *row = plugin->engines, *found; row && *row; row++)
        if (succeeds(list, proa_find_engine(&proa_built_in, (*row)->name, &found, &why), &why) &&
            found == *row && is_new(list, "engine", found->name))
            add_engine(list, path, found);
    if (plugin->collectives && is_new(list, "collectives", ""))
        list->collectives = proa_json_appended(list->collectives,
                                               json_pack("{s:o, s:o}", "name",
                                                         proa_json_text(plugin->collectives->name),
                                                         "plugin", proa_json_text(path)));
    return false;
}

/* ---- Text ---- */

static const char *text_at(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

static bool holds(const json_t *object, const char *key) {
    return json_is_true(json_object_get(object, key));
}

static bool has_layout(const json_t *kernels, const char *layout) {
    for (size_t i = 0; i < json_array_size(kernels); i++)
        if (strcmp(text_at(json_array_get(kernels, i), "layout"), layout) == 0) return true;
    return false;
}

static void print_traits(FILE *out, const json_t *device) {
    json_t *ops = json_object_get(device, "ops"), *kernels = json_object_get(device, "kernels");
    if (json_is_object(ops)) fprintf(out, "%zu listed ops, ", json_object_size(ops));
    fprintf(out, "%zu kernels, %s", json_array_size(kernels),
            holds(device, "asynchronous") ? "asynchronous" : "synchronous");
    if (has_layout(kernels, "nchw8c")) fputs(", NCHW8c", out);
    if (holds(device, "fused_nodes")) fputs(", fuses ops", out);
    if (holds(device, "static_shapes")) fputs(", needs static shapes", out);
    const char *dtype, *lead = "\n                borrows";
    json_t *as;
    json_object_foreach(json_object_get(device, "borrowed"), dtype, as) {
        fprintf(out, "%s %s for %s", lead, json_string_value(as), dtype);
        lead = ",";
    }
}

static void print_plugin(FILE *out, const json_t *entry) {
    if (text_at(entry, "plugin")) fprintf(out, "\n%16sfrom %s", "", text_at(entry, "plugin"));
    fputc('\n', out);
}

static void print_inventory(FILE *out, const inventory *list) {
    size_t i;
    json_t *entry;
    fputs("devices\n", out);
    json_array_foreach(list->devices, i, entry) {
        const char *chip = text_at(entry, "chip");
        fprintf(out, "  %-13s %s%s", text_at(entry, "name"), chip ? chip : "", chip ? ": " : "");
        print_traits(out, entry);
        print_plugin(out, entry);
    }
    json_array_foreach(list->engines, i, entry) {
        fprintf(out, "%s  %-13s on %s%s", i ? "" : "\nengines\n", text_at(entry, "name"),
                text_at(entry, "device"),
                holds(entry, "static_shapes") ? ", built for each shape" : "");
        print_plugin(out, entry);
    }
    json_array_foreach(list->collectives, i, entry) {
        fprintf(out, "\ncollectives\n  %-13s for the ranks of a job", text_at(entry, "name"));
        print_plugin(out, entry);
    }
    json_array_foreach(list->absent, i, entry) {
        fprintf(out, "%s  %-13s %s\n", i ? "" : "\nnot on this machine\n", text_at(entry, "name"),
                text_at(entry, "reason"));
    }
    json_array_foreach(list->faults, i, entry) {
        fprintf(out, "%s  %s\n", i ? "" : "\nnot usable\n", text_at(entry, "error"));
    }
}

proa_code proa_list_devices(bool as_json, char **out_text, proa_error *error) {
    error = PROA_ERROR_OR_SPARE(error);
    inventory list = {json_array(), json_array(), json_array(),
                      json_array(), json_array(), json_object()};
    proa_code code = proa_each_plugin(&proa_built_in, NULL, add_plugin, &list, error);
    if (!code && list.failure.code) code = (*error = list.failure).code;
    if (!code && !list.seen) code = proa_fail_memory(error);
    json_decref(list.seen);
    json_t *root =
        json_pack("{s:o, s:o, s:o, s:o, s:o}", "devices", list.devices, "engines", list.engines,
                  "collectives", list.collectives, "absent", list.absent, "faults", list.faults);
    proa_text text = {0};
    if (!code) code = root ? proa_text_start(&text, error) : proa_fail_memory(error);
    if (!code && !as_json) print_inventory(text.out, &list);
    if (!code && as_json) code = proa_json_print(text.out, json_incref(root), error);
    json_decref(root);
    return proa_text_finish(&text, code, out_text, error);
}
