/* Finds drivers and engines: those that are built in, and then those of plug-ins. */
#ifndef PROA_DEVICE_PLUGINS_H
#define PROA_DEVICE_PLUGINS_H

#include "device/device.h"

extern const proa_host proa_the_host;

/* Gets a plug-in whose drivers and engines all have names, or else NULL and why its file does not
 * load. `path` is NULL for what is built in. Returns true to stop. */
typedef bool proa_plugin_visitor(void *user, const char *path, const proa_plugin *plugin,
                                 const proa_error *fault);

/* Files whose names hold `likely`, which may be NULL, come first, so that the others are seldom
 * loaded. Plug-ins stay loaded. Fails only if memory runs out. */
proa_code proa_each_plugin(const proa_plugin *built_in, const char *likely,
                           proa_plugin_visitor *visit, void *user, proa_error *error);

/* The errors list what there is, and each plug-in that does not load. */
proa_code proa_find_driver(const proa_plugin *built_in, const char *name,
                           const proa_driver **out_driver, proa_error *error);
proa_code proa_find_engine(const proa_plugin *built_in, const char *name,
                           const proa_engine **out_engine, proa_error *error);

#endif
