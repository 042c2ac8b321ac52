/*
 * hash: uthash, set up for keys that peers choose. Include this, never <uthash.h>.
 *
 * uthash's own function has a fixed seed, so a client could pick names that all collide.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/mem.h"

/* SipHash-2-4. */
uint64_t hash_keyed(const uint8_t key[16], const void *data, size_t size);

/* The same under a key that is random for each process. */
uint64_t hash_bytes(const void *data, size_t size);

#define HASH_FUNCTION(key, size, result) ((result) = (unsigned)hash_bytes(key, size))
#define uthash_malloc(size) mem_alloc(size)

#include <uthash.h>

/* HASH_DEL, with a fact about the head that the static analyser cannot see for itself. */
#define HASH_REMOVE(head, item)                                 \
    do {                                                        \
        CHECK(((item) == (head)) == ((item)->hh.prev == NULL)); \
        HASH_DEL(head, item);                                   \
    } while (0)
