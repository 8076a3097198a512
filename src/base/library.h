/* Shared libraries that are opened at run time. They stay open until the process ends. */
#ifndef PROA_BASE_LIBRARY_H
#define PROA_BASE_LIBRARY_H

#include "base/error.h"

/* The errors are PROA_DEVICE_ERROR, and name the library. */
proa_code proa_library_open(const char *name, void **out_library, proa_error *error);
proa_code proa_library_symbol(void *library, const char *name, void **out_symbol,
                              proa_error *error);

/* The library of this name that the process has loaded already, from any folder; or NULL. */
void *proa_library_find(const char *name);

/* A function of a library, and where a table keeps it. A NULL name ends a list. */
typedef struct proa_symbol {
    const char *name;
    size_t offset;
} proa_symbol;

proa_code proa_library_bind(void *library, const proa_symbol *symbols, void *table,
                            proa_error *error);

/* Opens a library, and binds it. */
proa_code proa_library_load(const char *name, const proa_symbol *symbols, void *table,
                            proa_error *error);

/* Of the file that a symbol came from; 0 if that is not known. */
size_t proa_library_size(const void *symbol);

/* The absolute path of the folder that holds libproa. */
const char *proa_library_folder(void);

#endif
