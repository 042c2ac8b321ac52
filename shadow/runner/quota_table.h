/*
 * quota_table: the cluster's `consumer_byte_rate` quotas, and what workers have used of each. Pure.
 *
 * A worker is under the first quota that fits, in Kafka's order: its user and client id, its user
 * and the default client id, its user; then the same three for the default user; then its client
 * id, and the default client id. Workers share an allowance as they would at a broker: by the names
 * of the kinds that their quota has.
 *
 * Limits  An allowance saves up one second's worth. One that is full is forgotten.
 */
#pragma once

#include "base/wire/describe_client_quotas.h"

struct quota_client {
    const char *user; /* NULL for one that has not logged in */
    struct slice client_id;
};

/* Zeroed, it has no quota. */
struct quota_table {
    struct byte_rate *rates;
    struct byte_allowance *allowances;
};

void quota_table_fini(struct quota_table *table);
/* Replaces the quotas, and keeps what has been used. */
void quota_table_set(struct quota_table *table, const struct describe_client_quotas_response *all,
                     uint64_t now_ms);

/* The bytes that the client may be sent now. SIZE_MAX if it has no quota. */
size_t quota_table_room(struct quota_table *table, struct quota_client client, uint64_t now_ms);
/* It may be more than the room, and is then paid off first. */
void quota_table_charge(struct quota_table *table, struct quota_client client, size_t bytes,
                        uint64_t now_ms);
