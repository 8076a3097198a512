#include "hub/hash.h"

#include <errno.h>
#include <inttypes.h>
#include <nettle/base16.h>
#include <nettle/nettle-meta.h>
#include <nettle/sha1.h>
#include <nettle/sha2.h>
#include <stdio.h>
#include <string.h>

typedef union state {
    struct sha1_ctx sha1;
    struct sha256_ctx sha256;
} state;

static proa_hash finish(const struct nettle_hash *kind, state *so_far) {
    uint8_t digest[SHA256_DIGEST_SIZE];
    proa_hash hash = {""};
    kind->digest(so_far, kind->digest_size, digest);
    base16_encode_update(hash.hex, kind->digest_size, digest);
    return hash;
}

proa_hash proa_hash_bytes(const void *data, size_t size) {
    state so_far;
    nettle_sha256.init(&so_far);
    nettle_sha256.update(&so_far, size, data);
    return finish(&nettle_sha256, &so_far);
}

proa_hash proa_hash_text(const char *text) {
    return proa_hash_bytes(text, strlen(text));
}

static proa_code check_stream(proa_pull *pull, const proa_hub_file *file, FILE *stream) {
    const struct nettle_hash *kind =
        strlen(file->hash) == 2 * SHA1_DIGEST_SIZE ? &nettle_sha1 : &nettle_sha256;
    state so_far;
    uint8_t block[1 << 15];
    kind->init(&so_far);
    if (!file->is_lfs) /* git hashes this header first, with its NUL */
        kind->update(&so_far, (size_t)sprintf((char *)block, "blob %" PRId64, file->size) + 1,
                     block);
    int64_t size = 0;
    for (size_t count; (count = fread(block, 1, sizeof block, stream)); size += (int64_t)count) {
        kind->update(&so_far, count, block);
        PROA_TRY(proa_pull_pause(pull, 0));
    }
    if (ferror(stream)) return proa_fail(pull->error, PROA_IO_ERROR, "%s", strerror(errno));
    if (size != file->size)
        return proa_fail(pull->error, PROA_BAD_MODEL,
                         "%" PRId64 " bytes came, but the hub lists %" PRId64, size, file->size);
    proa_hash hash = finish(kind, &so_far);
    if (!strcmp(hash.hex, file->hash)) return PROA_OK;
    return proa_fail(pull->error, PROA_BAD_MODEL, "its %s hash is %s, but the hub lists %s",
                     kind->name, hash.hex, file->hash);
}

proa_code proa_check_copy(proa_pull *pull, const proa_hub_file *file, const char *path) {
    FILE *stream = fopen(path, "rbe");
    if (!stream) return proa_fail_errno(path, pull->error);
    proa_code code = check_stream(pull, file, stream);
    fclose(stream);
    return code;
}
