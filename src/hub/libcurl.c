#include "hub/libcurl.h"

#include <dlfcn.h>
#include <pthread.h>

static proa_libcurl libcurl;
static proa_error failure;

static void *find(void *library, const char *name) {
    void *function = dlsym(library, name);
    if (!function) proa_fail(&failure, PROA_IO_ERROR, "libcurl lacks %s", name);
    return function;
}

static void open_once(void) {
    void *library = dlopen(PROA_LIBCURL, RTLD_LAZY);
    if (!library) {
        proa_fail(&failure, PROA_IO_ERROR, "downloads need libcurl: %s", dlerror());
        return;
    }
#define FIND(name) libcurl.name = find(library, "curl_" #name);
    PROA_CURL_FUNCTIONS(FIND)
    if (!failure.code && libcurl.global_init(CURL_GLOBAL_DEFAULT))
        proa_fail(&failure, PROA_IO_ERROR, "libcurl failed to start");
}

const proa_libcurl *proa_libcurl_open(proa_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_once);
    if (!failure.code) return &libcurl;
    *error = failure;
    return NULL;
}
