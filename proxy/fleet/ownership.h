/*
 * ownership: which instances there are, and what each owns, as read from the store. Pure.
 *
 * An instance that may own queues holds one lease, whose note describes the instance. Its id is new
 * whenever it has been without that lease, so an id that has lapsed never comes back. One namespace
 * of the store, the ownership table, has an owner row for each group, which names an id, and a lane
 * block for each instance's lanes of a topic. Both count only while that id has its lease.
 *
 *     lease       fleet/instance/ID  OLDEST NEWEST TOKEN ADDRESS LEAVING, and the statistics
 *     owner row   "g" group          id
 *     lane block  "l" topic id, id   topic name, NUL, one bit for each lane
 *
 * Invariants  What a later release adds is skipped: other rows, and more of a note or an owner row.
 * Limits      10,000 groups.
 */
#pragma once

#include "base/buffer.h"
#include "base/uuid.h"
#include "shadow/store/store_txn.h"

#define OWNERSHIP_NAMESPACE "fleet/chart"
#define INSTANCE_PREFIX "fleet/instance/"

enum {
    OWNERSHIP_GROUPS_MAX = 10000
};

/* Of all the queues that an instance runs. */
struct instance_stats {
    uint64_t queues;
    uint64_t workers;
    uint64_t unfinished;
    uint64_t warnings;
    uint64_t abandoned; /* or retired */
    uint64_t notes;
};

struct instance {
    struct uuid id;
    char name[INSTANCE_ID_SIZE]; /* of its process */
    struct address address;
    struct uuid peer_token;
    int16_t oldest_version; /* of the peer protocol */
    int16_t newest_version;
    bool is_leaving;
    struct instance_stats stats;

    size_t group_count; /* by ownership_count */
    uint64_t seen_ms;   /* when the reader first saw it */
};

void instance_format(const struct instance *instance, char note[STORE_NOTE_SIZE]);
MUST_USE bool instance_parse(struct slice lease_name, const struct store_lease *lease,
                             struct instance *instance);

/* A zeroed one is empty. */
struct instances {
    struct instance *items;
    size_t count;
};

struct instance *instances_find(const struct instances *instances, struct uuid id);

struct group_owner {
    struct slice group;
    struct uuid owner;
};

struct lane_block {
    struct uuid topic;
    struct uuid owner;
    struct slice name; /* of the queue topic */
    struct slice bits;
};

/* A zeroed one is empty. */
struct ownership {
    struct store_version version;
    struct group_owner *group_owners;
    size_t group_owner_count;
    struct lane_block *lane_blocks;
    size_t lane_block_count;
    struct arena arena;
};

/* A store_visit_fn: takes the rows in key order. */
bool ownership_add_row(void *ownership, struct slice key, struct slice value);
void ownership_fini(struct ownership *ownership);

/* Fills in each instance's count of groups. */
void ownership_count(const struct ownership *ownership, struct instances *instances);

const struct group_owner *ownership_find_group(const struct ownership *ownership,
                                               struct slice group);

/* The first of a topic's lane blocks, which follow each other. */
const struct lane_block *ownership_lane_blocks(const struct ownership *ownership, struct uuid topic,
                                               size_t *count);
bool lane_block_has(const struct lane_block *block, int32_t lane);

/* The instance with a lease that has this lane, or NULL. */
const struct instance *ownership_lane_owner(const struct ownership *ownership,
                                            const struct instances *instances, struct uuid topic,
                                            int32_t lane);

/* A zero `owner` deletes the group's row. */
void ownership_set_owner(struct store_txn *txn, struct slice group, struct uuid owner);
/* A lane block with null bits is taken away. */
void ownership_set_lanes(struct store_txn *txn, const struct lane_block *block);

/* Who should be given a group: the instance with the fewest of those that are not leaving, were
 * first seen by `seen_by_ms`, and are not `except`. `preferred` wins a tie. NULL if there is none.
 */
struct instance *instances_least_loaded(const struct instances *instances, uint64_t seen_by_ms,
                                        struct uuid except, struct uuid preferred);

/* How many groups this instance should give up now. Only the one with most does, and only to one
 * with at least two fewer. So each move evens the fleet out, and none is ever undone. */
size_t instances_surplus(const struct instances *instances, uint64_t seen_by_ms, struct uuid id);
