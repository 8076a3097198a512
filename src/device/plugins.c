#include "device/plugins.h"

#include "base/file.h"
#include "base/library.h"
#include "base/system.h"

#include <string.h>

/* ---- Loading ---- */

/* Drivers, engines and collectives all start with their size and name. */
typedef struct table_head {
    size_t size;
    const char *name;
} table_head;

static const table_head *head_of(const proa_plugin *plugin, bool is_engine, int index) {
    if (is_engine) return plugin->engines ? (const void *)plugin->engines[index] : NULL;
    return plugin->drivers ? (const void *)plugin->drivers[index] : NULL;
}

static proa_code load(const char *path, proa_plugin *plugin, proa_error *error) {
    void *library, *symbol;
    PROA_TRY(proa_library_open(path, &library, error));
    PROA_TRY(proa_library_symbol(library, "proa_plugin_entry", &symbol, error));
    const proa_plugin *theirs = ((const proa_plugin *(*)(const proa_host *))symbol)(&proa_the_host);
    if (!theirs) return proa_fail(error, PROA_DEVICE_ERROR, "%s: the plug-in gave no table", path);
    if (theirs->abi != PROA_ABI)
        return proa_fail(error, PROA_DEVICE_ERROR,
                         "%s: it is built for ABI %d, and proa has ABI %d", path, theirs->abi,
                         PROA_ABI);
    bool is_whole =
        proa_adopt_table(plugin, sizeof *plugin, theirs, offsetof(proa_plugin, engines));
    const table_head *head;
    for (int is_engine = 0; is_engine < 2; is_engine++)
        for (int i = 0; (head = head_of(plugin, is_engine, i)); i++)
            is_whole = is_whole && head->size >= sizeof *head && head->name;
    if ((head = (const void *)plugin->collectives))
        is_whole = is_whole && head->size >= sizeof *head && head->name;
    if (is_whole) return PROA_OK;
    return proa_fail(error, PROA_DEVICE_ERROR, "%s: a table lacks its size or its name", path);
}

/* ---- Where plug-ins lie ---- */

typedef struct path_list {
    proa_heap heap;
    const char **paths;
    size_t count;
} path_list;

static proa_code add_path(path_list *list, const char *path, proa_error *error) {
    const char **paths =
        path ? proa_heap_grow(&list->heap, list->paths, list->count, sizeof path) : NULL;
    if (paths) (list->paths = paths)[list->count++] = path;
    return paths ? PROA_OK : proa_fail_memory(error);
}

/* What is no folder that can be read is taken for a file, and loading it will say what is wrong. */
static proa_code add_place(path_list *list, const char *place, proa_error *error) {
    proa_listing listing;
    PROA_TRY(proa_folder_try_list(place, &list->heap, &listing, error));
    if (!listing.names) return add_path(list, proa_path_absolute(&list->heap, place), error);
    for (size_t i = 0; i < listing.count; i++) {
        const char *suffix = strrchr(listing.names[i], '.');
        if (!suffix || strcmp(suffix, ".so") != 0) continue;
        const char *path = proa_heap_printf(&list->heap, "%s/%s", place, listing.names[i]);
        PROA_TRY(add_path(list, path, error));
    }
    return PROA_OK;
}

static proa_code list_plugins(path_list *list, proa_error *error) {
    const char *given = proa_environment("PROA_PLUGIN_PATH");
    char *places = proa_heap_printf(&list->heap, "%s", given ? given : "");
    if (!places) return proa_fail_memory(error);
    for (const char *place; (place = strsep(&places, ":"));)
        if (*place) PROA_TRY(add_place(list, place, error));
    const char *own = proa_heap_printf(&list->heap, "%s/proa-plugins", proa_library_folder());
    if (!own) return proa_fail_memory(error);
    return proa_path_kind_of(own) == PROA_PATH_FOLDER ? add_place(list, own, error) : PROA_OK;
}

proa_code proa_each_plugin(const proa_plugin *built_in, const char *likely,
                           proa_plugin_visitor *visit, void *user, proa_error *error) {
    if (visit(user, NULL, built_in, NULL)) return PROA_OK;
    path_list list = {0};
    proa_code code = list_plugins(&list, error);
    bool is_done = false;
    for (int round = 0; round < 2; round++)
        for (size_t i = 0; i < list.count && !code && !is_done; i++) {
            const char *path = list.paths[i];
            bool is_likely = likely && strstr(basename(path), likely);
            if (is_likely != (round == 0)) continue;
            proa_plugin plugin = {0};
            proa_error fault;
            bool loads = !load(path, &plugin, &fault);
            if (!loads && fault.code == PROA_NO_MEMORY)
                code = (*error = fault).code;
            else
                is_done = visit(user, path, loads ? &plugin : NULL, loads ? NULL : &fault);
        }
    proa_heap_free(&list.heap);
    return code;
}

/* ---- Finding by name ---- */

typedef struct search {
    const char *name;
    bool is_engine;
    const void *found;
    proa_error others, faults;
} search;

static bool look(void *user, const char *path, const proa_plugin *plugin, const proa_error *fault) {
    (void)path;
    search *s = user;
    if (!plugin) proa_append(&s->faults, "; a plug-in does not load: %s", fault->message);
    const table_head *head;
    for (int i = 0; plugin && !s->found && (head = head_of(plugin, s->is_engine, i)); i++)
        if (strcmp(head->name, s->name) == 0)
            s->found = head;
        else
            proa_append(&s->others, "%s%s", s->others.message[0] ? ", " : "", head->name);
    return s->found;
}

static proa_code find(const proa_plugin *built_in, search *s, proa_error *error) {
    PROA_TRY(proa_each_plugin(built_in, s->name, look, s, error));
    if (s->found) return PROA_OK;
    const char *kind = s->is_engine ? "engine" : "device";
    return proa_fail(error, s->faults.message[0] ? PROA_DEVICE_ERROR : PROA_BAD_ARGUMENT,
                     "there is no %s '%s'; the %ss are: %s%s", kind, s->name, kind,
                     s->others.message[0] ? s->others.message : "none", s->faults.message);
}

proa_code proa_find_driver(const proa_plugin *built_in, const char *name,
                           const proa_driver **out_driver, proa_error *error) {
    search s = {name, .is_engine = false};
    proa_code code = find(built_in, &s, error);
    *out_driver = s.found;
    return code;
}

proa_code proa_find_engine(const proa_plugin *built_in, const char *name,
                           const proa_engine **out_engine, proa_error *error) {
    search s = {name, .is_engine = true};
    proa_code code = find(built_in, &s, error);
    *out_engine = s.found;
    return code;
}
