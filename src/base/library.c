#include "base/library.h"

#include "base/file.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

proa_code proa_library_open(const char *name, void **out_library, proa_error *error) {
    errno = 0;
    if ((*out_library = dlopen(name, RTLD_NOW | RTLD_LOCAL))) return PROA_OK;
    if (errno == ENOMEM) return proa_fail_errno(name, error); /* dlerror may give another cause */
    const char *cause = dlerror(); /* it may be about another library, which this one needs */
    proa_fail(error, PROA_DEVICE_ERROR, "%s", cause);
    return strstr(cause, name) ? error->code : proa_wrap(error, "%s", name);
}

void *proa_library_find(const char *name) {
    return dlopen(name, RTLD_NOW | RTLD_LOCAL | RTLD_NOLOAD);
}

proa_code proa_library_symbol(void *library, const char *name, void **out_symbol,
                              proa_error *error) {
    if ((*out_symbol = dlsym(library, name))) return PROA_OK;
    const char *cause = dlerror();
    return proa_fail(error, PROA_DEVICE_ERROR, "%s", cause ? cause : name);
}

proa_code proa_library_bind(void *library, const proa_symbol *symbols, void *table,
                            proa_error *error) {
    for (void *symbol; symbols->name; symbols++) {
        PROA_TRY(proa_library_symbol(library, symbols->name, &symbol, error));
        memcpy((char *)table + symbols->offset, &symbol, sizeof symbol);
    }
    return PROA_OK;
}

proa_code proa_library_load(const char *name, const proa_symbol *symbols, void *table,
                            proa_error *error) {
    void *library;
    PROA_TRY(proa_library_open(name, &library, error));
    return proa_library_bind(library, symbols, table, error);
}

size_t proa_library_size(const void *symbol) {
    Dl_info info;
    struct stat status;
    return dladdr(symbol, &info) && !stat(info.dli_fname, &status) ? (size_t)status.st_size : 0;
}

static char folder[PATH_MAX] = "/";

/* The loader's name for this library may be relative, so it is read before any chdir. */
__attribute__((constructor)) static void find_folder(void) {
    Dl_info info;
    char path[PATH_MAX];
    if (!dladdr(folder, &info) || !realpath(info.dli_fname, path)) return;
    *strrchr(path, '/') = '\0';
    memcpy(folder, path, sizeof folder);
}

const char *proa_library_folder(void) {
    return folder;
}
