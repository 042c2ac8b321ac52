/*
 * topic_authz: a connection's cache of what the broker said about its client's rights on topics.
 * lanes/queue_topics.c and share/share_authz.c ask the broker, and fill it. Pure.
 *
 * Limits     256 topics. A right is cached for 20 s, so that, with a parked fetch on top, a revoked
 *            right still ends within 30 s.
 * Ownership  Zeroed, it is empty.
 */
#pragma once

#include <stdbool.h>

#include "base/uuid.h"

enum {
    TOPIC_AUTHZ_TOPICS_MAX = 256,
    TOPIC_AUTHZ_ALLOWED_MS = 20000,
};

struct topic_right {
    struct uuid id;
    uint64_t until_ms;
    int16_t error_code; /* why the client cannot read the topic */
    bool is_real;       /* for lanes: a real topic has this queue topic's name */
    char *name;         /* for share groups, whose requests have only ids; else NULL. Owned */
};

struct topic_authz {
    struct topic_right *rights;
    size_t count;
};

/* NULL if there is none, but an expired entry is found. Results last until the next add. */
struct topic_right *topic_authz_find(const struct topic_authz *cache, struct uuid id);
/* Adds an expired entry for an id that has none. NULL when the cache is full. */
struct topic_right *topic_authz_add(struct topic_authz *cache, struct uuid id);
void topic_authz_clear(struct topic_authz *cache);
