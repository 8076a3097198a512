/* A quick hash, for what nobody forges. */
#ifndef PROA_BASE_FNV_H
#define PROA_BASE_FNV_H

#include <stddef.h>
#include <stdint.h>

/* FNV-1a, continued from `hash`, which starts as 0. */
static inline uint64_t proa_fnv(uint64_t hash, const void *data, size_t size) {
    const uint64_t basis = 0xcbf29ce484222325, prime = 0x100000001b3;
    hash ^= basis;
    for (size_t i = 0; i < size; i++) hash = (hash ^ ((const uint8_t *)data)[i]) * prime;
    return hash ^ basis;
}

#endif
