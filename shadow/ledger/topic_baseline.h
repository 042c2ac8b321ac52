/*
 * topic_baseline: what the ledger remembers of one topic, and its two written forms.
 *
 * The portable form, which is exported and imported, has what a topic could be rebuilt from and
 * nothing that changes by itself. The stored form adds log offsets and dates.
 *
 * Ownership  A record owns its name, its partitions and a reference to `others`.
 */
#pragma once

#include <jansson.h>

#include "base/arena.h"
#include "base/failure.h"
#include "shadow/client/topic_facts.h"

enum {
    RECORD_PARTITIONS_MAX = 1000 * 1000,
};

struct record {
    struct topic_facts facts; /* of `partitions`, only the offsets are kept up */
    bool is_internal;
    json_t *others; /* overrides that are not guarded, or NULL; shared, so never changed */

    /* On a cluster without topic ids. */
    struct log_marker marker;
    bool is_replaced; /* another log has been seen under its name */

    int64_t offsets_at_ms; /* Unix time at which the offsets were last seen to move */
    int64_t gone_at_ms;
    int64_t drift_since_ms; /* 0 without drift */
    int64_t drift_digest;   /* of the drift that has been reported */

    /* What decides between two instances' versions: see record_reconcile. */
    int64_t born_at_ms;    /* when the name was first recorded; 0 until that is saved */
    int64_t changed_at_ms; /* the last change that passed the guard */
    int64_t eased_at_ms;   /* the last such change, or operator's revision, that may be weaker */
};

void record_fini(struct record *r);
struct record record_copy(const struct record *r);

/* Replaces facts that own their name and partitions with a copy of `from`, which may share them. */
void record_assign_facts(struct topic_facts *owned, const struct topic_facts *from);
void record_free_facts(struct topic_facts *owned);

/* A copy whose name and partitions live in the arena. */
struct topic_facts record_lend_facts(const struct topic_facts *facts, struct arena *arena);

/* Whether the shape and the settings are the same. Ids, replicas, offsets and values
 * that either does not know do not count. */
bool record_same_settings(const struct topic_facts *a, const struct topic_facts *b);

/* Gives the record other facts. Their offsets are ignored: its own stay if it is the same log. */
void record_revise(struct record *r, const struct topic_facts *facts, bool is_same_log);

/* The facts to look for drift against. They have no offsets: a log that was empty at the last look
 * may have been written to since, so its loss is never known to be harmless. */
struct topic_facts record_baseline(const struct record *r);

/* Takes in offsets seen of the same log, and returns whether any moved. Offsets never go back:
 * a log that ends before its recorded end has lost records, and the record is the proof. */
bool record_take_offsets(struct record *r, const struct topic_facts *live, int64_t unix_ms);

/* The next value of one of a record's stamps. It follows the clock, but never back. */
static inline int64_t record_stamp(int64_t last_ms, int64_t unix_ms)
{
    return unix_ms > last_ms ? unix_ms : last_ms + 1;
}

enum record_form {
    RECORD_PORTABLE,
    RECORD_STORED,
};

MUST_USE json_t *record_write(const struct record *r, enum record_form form);

/* In place of an inherited value that the cluster does not report. */
#define RECORD_UNKNOWN "unknown"

/* A list of the keys of some settings, and the marking of those listed as unknown. */
MUST_USE json_t *record_write_keys(uint64_t settings);
void record_read_unknown(const json_t *keys, struct config *config);

struct record_mistake {
    struct failure failure;
    const json_t *where; /* the value at fault, inside what was being read */
};

/* Scalars may all be strings, as they are when they come from YAML. */
MUST_USE bool record_read(json_t *object, enum record_form form, struct record *r,
                          struct record_mistake *mistake);

/* A whole portable document: {"format": 2, "cluster_id": ..., "topics": [...]}. */
struct record_list {
    const char *cluster_id; /* borrowed from the document; may be empty */
    struct record *records;
    size_t count;
};

enum {
    RECORD_LIST_FORMAT = 2, /* also of one stored record; policy/misread.h says how 1 differs */
    RECORD_LIST_MAX = 200 * 1000,
};

MUST_USE bool record_list_read(json_t *document, struct record_list *list,
                               struct record_mistake *mistake);
void record_list_fini(struct record_list *list);
