/*
 * topic_aliases: replaces topic ids in place, so that a client goes on seeing the ids that topics
 * had before a failover.
 *
 * An API that has a version with topic names is offered only up to that version, so Produce and
 * Fetch are still streamed. The ids of the others are replaced. Responses that only describe groups
 * or partitions have the name beside each id, and are left as they are.
 */
#pragma once

#include "base/topic_alias.h"
#include "base/wire/api.h"

enum message_direction {
    MESSAGE_REQUEST,
    MESSAGE_RESPONSE,
};

bool topic_aliases_apply_to(enum api_key key, int16_t version, enum message_direction direction);

/* A malformed body is changed up to its fault, and left for its receiver to refuse. */
void topic_aliases_replace(struct topic_alias_table table, enum api_key key, int16_t version,
                           enum message_direction direction, uint8_t *body, size_t size);

/* Lowers the versions in an ApiVersions response. */
void topic_aliases_limit_versions(bool is_flexible, uint8_t *body, size_t size);
