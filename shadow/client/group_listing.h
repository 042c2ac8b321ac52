/*
 * group_listing: the committed offsets of all consumer groups, read from the brokers that list
 * them.
 *
 * Limits   20,000 groups and 500,000 offsets, which take 32 bytes each. It costs a ListGroups for
 *          each broker, and an OffsetFetch for each 100 groups; before Kafka 3.0, for each group.
 * Threads  Any but a relay loop. Several may read one listing.
 */
#pragma once

#include "base/name_map.h"
#include "shadow/client/client.h"

enum {
    GROUP_LISTING_GROUPS_MAX = 20 * 1000,
    GROUP_LISTING_OFFSETS_MAX = 500 * 1000,
};

struct listed_offset {
    const char *topic; /* equal names are equal pointers, here and in the next */
    const char *group;
    int32_t partition;
    int64_t offset;
};

struct group_listing {
    struct buffer offsets;  /* of struct listed_offset, by topic and then by group */
    struct name_map groups; /* whose offsets were read, even if they have none */
    struct name_map topics;
    size_t forbidden_count; /* of groups that holdfast may not describe */
    bool is_full;           /* a limit left groups out */
    struct failure trouble; /* the first other cause that did; or empty */
};

struct group_filter {
    bool (*wants)(const void *context, struct slice group);
    const void *context;
};

/* Reads what it can within `timeout_ms`. Share groups are left out. */
void group_listing_init(struct group_listing *listing, const struct client *client,
                        struct group_filter filter, uint64_t timeout_ms);
void group_listing_fini(struct group_listing *listing);

/* Removes each offset that the group named `prefix` + its group has reached too, in `other`. */
void group_listing_remove_reached(struct group_listing *listing, const struct group_listing *other,
                                  const char *prefix);

static inline bool group_listing_is_complete(const struct group_listing *listing)
{
    return listing->forbidden_count == 0 && !listing->is_full && listing->trouble.cause[0] == '\0';
}

struct listed_offsets {
    const struct listed_offset *items;
    size_t count;
};

/* All groups' offsets in one topic. */
struct listed_offsets group_listing_find(const struct group_listing *listing, const char *topic);

/* Takes the first group's offsets off those of a topic, which are not empty. */
struct listed_offsets listed_offsets_take_group(struct listed_offsets *rest);
