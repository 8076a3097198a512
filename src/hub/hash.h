/* The hashes that the hub lists, in hex. */
#ifndef PROA_HUB_HASH_H
#define PROA_HUB_HASH_H

#include "hub/pull.h"

typedef struct proa_hash {
    char hex[64 + 1];
} proa_hash;

proa_hash proa_hash_bytes(const void *data, size_t size);
proa_hash proa_hash_text(const char *text);

/* Fails unless the file at `path` has the size and hash that the hub listed. */
proa_code proa_check_copy(proa_pull *pull, const proa_hub_file *file, const char *path);

#endif
