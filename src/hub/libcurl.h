/* libcurl, opened when it is first needed. It brings some thirty libraries with it, which every
 * command and every `import proa` would otherwise wait for and hold. */
#ifndef PROA_HUB_LIBCURL_H
#define PROA_HUB_LIBCURL_H

#include "base/error.h"

#include <curl/curl.h>

#define PROA_CURL_FUNCTIONS(X)                                                                     \
    X(global_init)                                                                                 \
    X(easy_init)                                                                                   \
    X(easy_setopt)                                                                                 \
    X(easy_perform)                                                                                \
    X(easy_getinfo)                                                                                \
    X(easy_escape)                                                                                 \
    X(easy_strerror)                                                                               \
    X(easy_cleanup)                                                                                \
    X(free)

typedef struct proa_libcurl {
#define PROA_CURL_FIELD(name) __typeof__(curl_##name) *name;
    PROA_CURL_FUNCTIONS(PROA_CURL_FIELD)
} proa_libcurl;

/* Returns NULL after an error. The library stays open. */
const proa_libcurl *proa_libcurl_open(proa_error *error);

#endif
