/* key_store: Java's key stores and trust stores, as PEM text that OpenSSL reads. No I/O. */
#pragma once

#include "base/arena.h"
#include "base/failure.h"

struct key_store {
    const char *certificates; /* the key's own comes first */
    const char *key;          /* not encrypted; NULL when the store has none */
};

/* A store's kind is told from its bytes: Java, too, reads PKCS #12 under the type JKS. */
bool key_store_is_pem(struct slice bytes);

/* Reads PKCS #12. For JKS, the failure has the command that converts the file at `path`. */
MUST_USE bool key_store_read(struct slice bytes, const char *path, const char *password,
                             struct key_store *store, struct arena *arena, struct failure *failure);

/* PEM that was written into a property has lost its line breaks. This puts them back. */
const char *key_store_mend_pem(const char *text, struct arena *arena);
