/*
 * addresses: replaces every broker address in a response. All other bytes are kept as they came.
 *
 * A broker that has no address at holdfast is left out of lists, and a coordinator there becomes
 * COORDINATOR_NOT_AVAILABLE, so that clients retry rather than dial it. Controllers cannot be
 * reached through holdfast, so their addresses are dropped.
 */
#pragma once

#include "base/address.h"
#include "base/wire/metadata.h"

struct address_map {
    void *context;

    /* Gives the address that clients dial for this broker, or returns false. */
    bool (*advertise)(void *context, const struct broker_entry *broker, struct address *address);
};

enum rewrite_result {
    REWRITE_UNCHANGED, /* nothing was appended */
    REWRITE_CHANGED,
    REWRITE_MALFORMED,
};

/* Whether a response of this API and version can hold an address. */
bool addresses_possible(enum api_key key, int16_t version);

/* Reads such a response's body from `r`, and appends the new body to `out`. */
MUST_USE enum rewrite_result addresses_rewrite(struct reader *r, enum api_key key, int16_t version,
                                               const struct address_map *map, struct buffer *out);
