/*
 * catalog: the records in memory, each beside what the cluster last showed of its topic.
 *
 * A record follows its topic when that gets stronger, and when a change passes the guard. Any other
 * weakening is drift, and leaves the record as it was.
 *
 * Brokers learn of a change one by one. So for CATALOG_SETTLE_MS after a change that passed the
 * guard, an observation that contradicts it is taken for a lagging broker's, and ignored.
 *
 * Invariants  Every change to a record puts its name in `unsaved`. With `shares_observations` so
 *             does every change to what was seen, but for its offsets.
 *             While the cluster's id is not the recorded one, or the recovery gate is held, no
 *             observation changes a record.
 * Limits      CATALOG_GONE_MAX records of topics that are gone; the oldest make room.
 * Threads     One at a time. It does no I/O, and is told the time.
 */
#pragma once

#include "base/name_map.h"
#include "policy/protection.h"
#include "shadow/client/topic_facts.h"
#include "shadow/ledger/ledger.h"
#include "shadow/ledger/topic_baseline.h"

enum {
    CATALOG_SETTLE_MS = 10 * 1000,
    CATALOG_GONE_MAX = 100 * 1000,
};

/* What a step of the catalog is told. */
struct moment {
    const struct policy_settings *policy;
    uint64_t now_ms; /* monotonic, above 0; for an observation, when its look-up began */
    int64_t unix_ms;
};

enum catalog_entry_state {
    CATALOG_ENTRY_UNSEEN, /* since holdfast started */
    CATALOG_ENTRY_LIVE,
    CATALOG_ENTRY_ABSENT,
};

struct catalog_entry {
    char *name;
    struct topic_baseline record; /* see catalog_entry_has_record */
    enum catalog_entry_state state;
    struct topic_facts seen; /* while live: the last observation, and the guard's changes since */
    json_t *seen_others;
    struct log_marker seen_marker;
    bool is_unreadable; /* at the last look */
    bool is_predicted;  /* it was created through the guard, and has not been seen yet */
    enum protection_level level;

    uint64_t changed_at_ms; /* by the guard; 0 if never */
    struct uuid deleted_id; /* of the topic that such a change deleted */
    uint64_t looked_at_ms;
    uint64_t listed_at_ms; /* the last quick scan that showed it */
    uint64_t look_due_ms;  /* a look that begins from then on is wanted; or 0 */

    int64_t revision; /* under which the store has it; or 0 */
    struct uuid indexed_id;
    UT_hash_handle by_name;
    UT_hash_handle by_id;
};

/* A topic whose configuration has never been readable has an entry, but no record. */
static inline bool catalog_entry_has_record(const struct catalog_entry *e)
{
    return e->record.facts.partition_count > 0;
}

static inline bool catalog_entry_differs_in_shape(const struct catalog_entry *e)
{
    return e->state == CATALOG_ENTRY_LIVE && catalog_entry_has_record(e) &&
           e->seen.partition_count != e->record.facts.partition_count;
}

static inline struct catalog_entry *catalog_entry_next(const struct catalog_entry *e)
{
    return e->by_name.next;
}

struct catalog {
    struct catalog_entry *entries;
    struct catalog_entry *entries_by_id;
    struct name_map unsaved;
    struct name_map dropped;   /* removed entries that the store still has; number: revision */
    struct name_map deletions; /* topics that have gone or were forgotten */
    bool shares_observations;  /* with other instances, which do not look for themselves */

    char *cluster_id;             /* as recorded; NULL before the first observation */
    char *live_cluster_id;        /* NULL before the first observation since holdfast started */
    int64_t metadata_offset;      /* of the cluster, no older than its newest record; or 0 */
    bool was_scanned;             /* every topic has been looked at, at some time */
    bool is_frozen;               /* by the recovery gate */
    bool head_is_unsaved;         /* `cluster_id` or `was_scanned` */
    int64_t cluster_id_set_at_ms; /* by an operator, as a record's stamp; or 0 */
    bool may_be_misshapen;        /* false only while no entry differs in shape */
    bool has_completed_gone;      /* see catalog_complete_gone */

    struct cluster_facts cluster; /* with the brokers that were seen in the last day */
    uint64_t cluster_changed_at_ms;
    uint64_t cluster_looked_at_ms;
    int64_t cluster_stamp_ms; /* of the last change to the brokers that passed the guard */
    bool cluster_is_unsaved;  /* `cluster` or `live_cluster_id` */

    /* Told of drift that has not been reported yet. */
    void (*report_drift)(void *context, struct resource resource, struct findings findings);
    void *context;
};

/* catalog.c: the table. A zeroed catalog is empty. */

void catalog_entry_fini(struct catalog_entry *e);
void catalog_fini(struct catalog *c);
struct catalog_entry *catalog_find(const struct catalog *c, struct slice name);
struct catalog_entry *catalog_find_id(const struct catalog *c, struct uuid id);
struct catalog_entry *catalog_find_or_add(struct catalog *c, const char *name);
void catalog_remove(struct catalog *c, struct catalog_entry *e);
void catalog_mark_unsaved(struct catalog *c, const struct catalog_entry *e);

/* For deleted_topics.c, which takes the names. */
void catalog_note_deletion(struct catalog *c, const char *name);
void catalog_note_all_deletions(struct catalog *c);

/* Takes a deleted topic's record over, and returns true, unless that name has an entry. */
bool catalog_take_deleted(struct catalog *c, struct topic_baseline *r);

/* Brings an entry's index and level up to date. */
void catalog_classify(struct catalog *c, struct catalog_entry *e,
                      const struct policy_settings *policy);

/* Call after any change to an entry: classifies it, and brings its drift up to date. */
void catalog_review(struct catalog *c, struct catalog_entry *e, const struct moment *m);

struct findings catalog_drift(const struct catalog_entry *e, const struct policy_settings *policy,
                              struct arena *arena);

/* One finding if the cluster is not the recorded one. */
struct findings catalog_cluster_drift(const struct catalog *c, struct arena *arena);
bool catalog_is_foreign(const struct catalog *c);

static inline bool catalog_is_frozen(const struct catalog *c)
{
    return c->is_frozen || catalog_is_foreign(c);
}

/* A copy for the guard. A topic that has vanished is `gone` too. */
struct topic_facts catalog_lend_record(const struct catalog_entry *e, struct arena *arena);

struct catalog_counts {
    size_t live;
    size_t gone;
    size_t drifted;
    size_t missing; /* of those, the ones that the cluster no longer has */
    size_t unreadable;
    size_t by_level[PROTECTION_AT_RISK + 1];
};

struct catalog_counts catalog_count(const struct catalog *c);
void catalog_trim(struct catalog *c, size_t gone_max);

/* catalog_observe.c: what the cluster shows. */

/* `cluster` is NULL if the brokers' configuration was not looked up. */
void catalog_observe(struct catalog *c, const struct cluster_snapshot *snapshot,
                     const struct cluster_facts *cluster, const struct moment *m);

/* The same for the look that an operator adopts, which is believed even if it contradicts a change
 * that passed the guard moments before it began. */
void catalog_believe(struct catalog *c, const struct cluster_snapshot *snapshot,
                     const struct cluster_facts *cluster, const struct moment *m);

/* Whether some of that contradicts a change that passed the guard moments ago. */
bool catalog_contradicts(const struct catalog *c, const struct cluster_snapshot *snapshot,
                         const struct cluster_facts *cluster, uint64_t now_ms);

/* Takes leaders and ISR sizes from a snapshot of shapes, and makes a look due for each topic
 * that has changed shape or appeared. */
void catalog_quick_scan(struct catalog *c, const struct topic_snapshot *shape,
                        const struct moment *m);

/* After a quick scan of every topic. A pass looks once at all but those that are duly gone; with
 * `pass_began_ms` 0, only what cannot wait for one is wanted. */
bool catalog_wants_look(const struct catalog_entry *e, uint64_t quick_scan_at_ms,
                        uint64_t pass_began_ms);

/* The record that says of the topic just what was last seen, drift and all. */
struct topic_baseline catalog_as_seen(const struct catalog_entry *e, int64_t unix_ms);

/* catalog_inherited.c: inherited values that a record lacks, or has wrong. */

/* Takes those that were unknown from the observation, and corrects a record of format 1. */
void catalog_complete_inherited(struct catalog *c, struct catalog_entry *e, const struct moment *m);

/* The same for the topics that are gone, which no look reaches. Only the first call counts. */
void catalog_complete_gone(struct catalog *c, const struct moment *m);

/* The correction alone. `cluster` must have `first_listed`. `live` may be NULL. */
void catalog_correct_format1(const struct cluster_facts *cluster, const struct topic_facts *live,
                             struct topic_facts *recorded);

/* catalog_json.c: entries and the brokers, as the store has them. */

MUST_USE json_t *catalog_write_entry(const struct catalog_entry *e, bool with_observation);

/* Fills in `record`, `state`, `seen`, `seen_others` and `deleted_id`, for catalog_entry_fini. */
MUST_USE bool catalog_read_entry(json_t *object, struct catalog_entry *e, struct failure *failure);

MUST_USE json_t *catalog_write_cluster(const struct catalog *c);

/* Takes in what another instance saw of the brokers, unless what is known here is newer. */
void catalog_take_cluster(struct catalog *c, json_t *object, const struct moment *m);

/* catalog_merge.c: what other instances saved. */

/* Takes in a stored entry. It replaces the one here, unless that is unsaved or the store is
 * `in_doubt`: then the two are reconciled, and the result is unsaved if the store's falls short. */
MUST_USE bool catalog_take_entry(struct catalog *c, json_t *object, int64_t revision, bool in_doubt,
                                 const struct moment *m, struct failure *failure);

/* catalog_apply.c: what passed the guard. */

void catalog_apply(struct catalog *c, const struct change_outcome *done, const struct moment *m);
