/* Requests to the hub, with its token, redirects and retries. */
#ifndef PROA_HUB_HTTP_H
#define PROA_HUB_HTTP_H

#include "hub/pull.h"

/* Where an answer's body goes. */
typedef struct proa_body proa_body;
struct proa_body {
    int64_t size;    /* how much of it is there already */
    bool can_resume; /* or else a second try asks for all of it again */

    /* Takes the bytes that belong at `size`, which falls back to 0 if the answer starts over. */
    proa_code (*take)(proa_body *body, const char *bytes, size_t count);

    const char *next_page; /* the URL that the answer gave for one, or NULL */
};

/* Closing is harmless if opening failed or never happened. */
proa_code proa_http_open(proa_pull *pull);
void proa_http_close(proa_pull *pull);

/* `url` is a whole one, or starts with a slash for a path at the hub. */
proa_code proa_http_get(proa_pull *pull, const char *url, proa_body *body);

/* Percent-encodes all but the slashes. */
proa_code proa_http_escape(proa_pull *pull, const char *path, const char **out);

#endif
