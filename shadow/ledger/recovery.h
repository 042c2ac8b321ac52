/*
 * recovery: what the recovery gate asks of the ledger, and what it tells the ledger.
 *
 * Threads  Any. Only the functions that say so wait for the store or the cluster. The ledger never
 *          calls the gate, so the gate may hold its own lock during the others.
 */
#pragma once

#include "base/command.h"
#include "base/name_map.h"
#include "shadow/ledger/ledger.h"
#include "shadow/ledger/topic_baseline.h"

struct gate_restrictions {
    bool is_held;   /* the gate lets nobody in, so no scan may change a record */
    bool is_closed; /* it is at any stage but the last */
    bool closes_by_itself;
    bool is_cluster_in_doubt; /* it may have gone back, and has yet to be compared */
    struct name_map topics;   /* that are held on their own */
};

/* Copies the restrictions. */
void ledger_set_gate(struct ledger *l, const struct gate_restrictions *gate);

/* What the last scan shows of a disaster. The caller clears the maps. */
struct disaster_signs {
    const char *recorded_cluster_id; /* "" if it is not known, like the next */
    const char *live_cluster_id;
    bool is_foreign;           /* those two differ */
    struct name_map misshapen; /* topics re-created with another partition count; text: cause */
    struct name_map topic_ids; /* text: live id of each misshapen or held topic that exists */
};

struct disaster_signs ledger_disaster_signs(struct ledger *l, const struct name_map *held,
                                            struct arena *arena);

enum ledger_records {
    LEDGER_RECORDS_LOADING,
    LEDGER_RECORDS_UNAVAILABLE, /* the store is down, and has been since the start */
    LEDGER_RECORDS_NONE,        /* of a topic that exists */
    LEDGER_RECORDS_SOME,
};

struct ledger_summary {
    enum ledger_records records;
    struct failure failure; /* for the first two of those */
    bool is_loaded;
    bool knows_deleted_topics;
    char cluster_id[LEDGER_CLUSTER_ID_MAX + 1]; /* as recorded; or empty */
    int64_t metadata_offset;                    /* as recorded; 0 if there is none */
};

struct ledger_summary ledger_summary(struct ledger *l);

/* Copies the records in the order of their names, with a cluster id that lives in the arena. */
MUST_USE bool ledger_copy_records(struct ledger *l, struct topic_baseline_list *list,
                                  struct arena *arena, struct failure *failure);

/* Waits for what other instances have committed. False if there are none, or the store is down. */
bool ledger_follow_store(struct ledger *l);

/* Waits until the scanner has looked at every topic afresh, or has failed to. */
void ledger_rescan(struct ledger *l);

/* One look at some topics. */
struct cluster_look {
    uint64_t began_ms;
    struct cluster_snapshot snapshot;
    struct cluster_facts cluster;
    bool has_cluster;               /* else the brokers' configuration was not read */
    struct failure brokers_trouble; /* if that was tried and failed; else empty */
};

/* What it shows, with inherited settings resolved. The look must be in the order of names. */
struct view cluster_look_view(const struct cluster_look *look, struct arena *arena);

/* Makes the records say what an operator was shown: those of `topics`, or all for NULL. It waits
 * for the guard lock and the store. `text` is for the audit log. On false, the command has been
 * refused. */
MUST_USE bool ledger_adopt(struct ledger *l, struct command *command,
                           const struct cluster_look *look, const struct name_map *topics,
                           const char *text);

/* Takes over a line for the audit log, which is kept with what operators did. */
void ledger_audit_line(struct ledger *l, json_t *line);
