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
    TOPIC_BASELINE_PARTITIONS_MAX = 1000 * 1000,
};

struct topic_baseline {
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

void topic_baseline_fini(struct topic_baseline *r);
struct topic_baseline topic_baseline_copy(const struct topic_baseline *r);

/* For qsort and bsearch. */
int topic_baseline_compare_names(const void *a, const void *b);

/* Replaces facts that own their name and partitions with a copy of `from`, which may share them. */
void topic_baseline_assign_facts(struct topic_facts *owned, const struct topic_facts *from);
void topic_baseline_free_facts(struct topic_facts *owned);

/* A copy whose name and partitions live in the arena. */
struct topic_facts topic_baseline_lend_facts(const struct topic_facts *facts, struct arena *arena);

/* Whether the shape and the settings are the same. Ids, replicas, offsets and values
 * that either does not know do not count. */
bool topic_baseline_same_settings(const struct topic_facts *a, const struct topic_facts *b);

/* Gives the record other facts. Their offsets are ignored: its own stay if it is the same log. */
void topic_baseline_revise(struct topic_baseline *r, const struct topic_facts *facts,
                           bool is_same_log);

/* The facts to look for drift against. They have no offsets: a log that was empty at the last look
 * may have been written to since, so its loss is never known to be harmless. */
struct topic_facts topic_baseline_baseline(const struct topic_baseline *r);

/* Takes in offsets seen of the same log, and returns whether any moved. Offsets never go back:
 * a log that ends before its recorded end has lost records, and the record is the proof. */
bool topic_baseline_take_offsets(struct topic_baseline *r, const struct topic_facts *live,
                                 int64_t unix_ms);

/* The next value of one of a record's stamps. It follows the clock, but never back. */
static inline int64_t topic_baseline_stamp(int64_t last_ms, int64_t unix_ms)
{
    return unix_ms > last_ms ? unix_ms : last_ms + 1;
}

enum topic_baseline_form {
    TOPIC_BASELINE_PORTABLE,
    TOPIC_BASELINE_STORED,
};

MUST_USE json_t *topic_baseline_write(const struct topic_baseline *r,
                                      enum topic_baseline_form form);

/* Whether their portable forms are the same. */
bool topic_baseline_same_portable(const struct topic_baseline *a, const struct topic_baseline *b);

/* In place of an inherited value that the cluster does not report. */
#define TOPIC_BASELINE_UNKNOWN "unknown"

/* A list of the keys of some settings, and the marking of those listed as unknown. */
MUST_USE json_t *topic_baseline_write_keys(uint64_t settings);
void topic_baseline_read_unknown(const json_t *keys, struct config *config);

struct topic_baseline_mistake {
    struct failure failure;
    const json_t *where; /* the value at fault, inside what was being read */
};

/* Scalars may all be strings, as they are when they come from YAML. */
MUST_USE bool topic_baseline_read(json_t *object, enum topic_baseline_form form,
                                  struct topic_baseline *r, struct topic_baseline_mistake *mistake);

/* A whole portable document: {"format": 2, "cluster_id": ..., "topics": [...]}. */
struct topic_baseline_list {
    const char *cluster_id; /* borrowed from the document; may be empty */
    struct topic_baseline *records;
    size_t count;
};

enum {
    TOPIC_BASELINE_LIST_FORMAT = 2, /* of one stored record too; for 1, see catalog_inherited.c */
    TOPIC_BASELINE_LIST_MAX = 200 * 1000,
    LEDGER_CLUSTER_ID_MAX = 255,
};

MUST_USE bool topic_baseline_list_read(json_t *document, struct topic_baseline_list *list,
                                       struct topic_baseline_mistake *mistake);
void topic_baseline_list_fini(struct topic_baseline_list *list);
