/*
 * ownership: which instances there are, and what each owns, as read from the store. Pure.
 *
 * An instance that may own queues holds one lease, whose note is its badge. Its id is new whenever
 * it has been without that lease, so an id that has lapsed never comes back. One space of the store
 * has a deed for each group, which names an id, and a plot for each instance's lanes of a topic.
 * Both count only while that id has its lease.
 *
 *     lease  fleet/instance/ID   OLDEST NEWEST PASS ADDRESS LEAVING, and the figures
 *     deed   "g" group           id
 *     plot   "l" topic id, id    topic name, NUL, one bit for each lane
 *
 * Invariants  What a later release adds is skipped: other rows, and more of a badge or a deed.
 * Limits      10,000 groups.
 */
#pragma once

#include "base/buffer.h"
#include "base/uuid.h"
#include "shadow/store/store.h"

#define CHART_SPACE "fleet/chart"
#define BADGE_PREFIX "fleet/instance/"

enum {
    CHART_GROUPS_MAX = 10000
};

/* Of all the queues that an instance runs. */
struct figures {
    uint64_t queues;
    uint64_t workers;
    uint64_t unfinished;
    uint64_t warnings;
};

struct badge {
    struct uuid id;
    char name[INSTANCE_ID_SIZE]; /* of its process */
    struct address address;
    struct uuid pass;
    int16_t oldest_version; /* of the peer protocol */
    int16_t newest_version;
    bool is_leaving;
    struct figures figures;

    size_t group_count; /* by chart_count */
    uint64_t seen_ms;   /* when the reader first saw it */
};

void badge_format(const struct badge *badge, char note[STORE_NOTE_SIZE]);
MUST_USE bool badge_parse(struct slice lease_name, const struct store_lease *lease,
                          struct badge *badge);

/* A zeroed one is empty. */
struct badges {
    struct badge *items;
    size_t count;
};

struct badge *badges_find(const struct badges *badges, struct uuid id);

struct deed {
    struct slice group;
    struct uuid owner;
};

struct plot {
    struct uuid topic;
    struct uuid owner;
    struct slice name; /* of the queue topic */
    struct slice bits;
};

/* A zeroed one is empty. */
struct chart {
    struct store_claim claim;
    struct deed *deeds;
    size_t deed_count;
    struct plot *plots;
    size_t plot_count;
    struct arena arena;
};

/* A store_visit_fn: takes the rows in key order. */
bool chart_add_row(void *chart, struct slice key, struct slice value);
void chart_fini(struct chart *chart);

/* Fills in each badge's count of groups. */
void chart_count(const struct chart *chart, struct badges *badges);

const struct deed *chart_deed(const struct chart *chart, struct slice group);

/* The first of a topic's plots, which follow each other. */
const struct plot *chart_plots(const struct chart *chart, struct uuid topic, size_t *count);
bool plot_has(const struct plot *plot, int32_t lane);

/* The instance with a lease that has this lane, or NULL. */
const struct badge *chart_lane_owner(const struct chart *chart, const struct badges *badges,
                                     struct uuid topic, int32_t lane);

/* Changes for one commit. A zeroed one is empty. */
struct amendment {
    struct store_change *changes;
    size_t count;
    struct arena arena;
};

/* A zero `owner` takes the deed away. */
void amend_deed(struct amendment *a, struct slice group, struct uuid owner);
/* A plot with null bits is taken away. */
void amend_plot(struct amendment *a, const struct plot *plot);
void amendment_fini(struct amendment *a);

/* Who should be given a group: the instance with the fewest of those that are not leaving, were
 * first seen by `seen_by_ms`, and are not `except`. `favourite` wins a tie. NULL if there is none.
 */
struct badge *badges_heir(const struct badges *badges, uint64_t seen_by_ms, struct uuid except,
                          struct uuid favourite);

/* How many groups this instance should give up now. Only the one with most does, and only to one
 * with at least two fewer. So each move evens the fleet out, and none is ever undone. */
size_t badges_surplus(const struct badges *badges, uint64_t seen_by_ms, struct uuid id);
