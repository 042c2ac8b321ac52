/*
 * ledger: each topic's recorded configuration, the approvals and overrides, and the audit log.
 *
 * The guard takes a request's changes through a transaction: ledger_open, then ledger_reserve if
 * any is to be forwarded, then always ledger_close. From open to close it holds a guard lock on its
 * topics, so changes to one topic are judged one after the other, by all instances that share the
 * store. A transaction about all topics waits for every other.
 *
 * Invariants  A change that the broker made is in the record before ledger_close comes back.
 *             An approval is durably spent before ledger_reserve comes back.
 * Limits      An open waits 15 s for the lock, and each look-up has a timeout. Before the start
 *             and after the stop, steps fail at once. A lock held for a minute passes to the next.
 * Threads     Any may call. Only ledger_start and ledger_stop wait for the store or the cluster.
 */
#pragma once

#include <jansson.h>

#include "base/context.h"
#include "base/mailbox.h"
#include "policy/permit.h"
#include "shadow/audit/change_outcome.h"
#include "shadow/audit/produce_counters.h"
#include "shadow/client/client.h"

struct ledger *ledger_new(const struct context *env, const struct client *client);

/* Loads the records, or from a shared store begins to. A store that fails is tried again. */
void ledger_start(struct ledger *l);

/* Ends every step and command under way. It is prompt if the client has been stopped. */
void ledger_stop(struct ledger *l);
void ledger_free(struct ledger *l);

enum {
    CHANGE_TXN_FORWARD_MS = 20 * 1000,
};

/* The caller owns this and all that it points to, and leaves both alone during a step. */
struct change_txn {
    struct task task; /* each step ends by posting this to `mailbox`, to run `resume` */
    struct mailbox *mailbox;
    void (*resume)(struct task *task);
    struct arena arena; /* for what the ledger fills in; the caller frees it after the close */
    void *ledger_state;

    /* For ledger_open: what to look up. */
    const char *const *topics; /* may repeat, and may be names that no topic can have */
    size_t topic_count;
    const struct uuid *topic_ids;
    size_t topic_id_count;
    bool all_topics;
    bool needs_cluster; /* else `live.cluster` may be left empty */
    bool needs_offsets;
    bool needs_no_facts; /* only the lock and the approvals */
    bool creates_topics; /* and does nothing else, so `live` may leave out unrecorded ones */
    bool deletes_topics;

    /*
     * From ledger_open. A topic that does not exist is missing from `live`; one that holdfast may
     * not describe is in `live.unseen`. A look-up that contradicts a change recorded moments ago
     * is repeated for a second or two, since brokers lag.
     */
    bool ok; /* of the latest step */
    struct failure failure;
    bool is_retriable; /* it failed for a cause that passes, such as other changes in its way */
    struct view live;
    struct view recorded; /* the same topics, those that are gone included */
    struct approval *approvals;
    size_t approval_count;
    uint8_t id_key[REFUSAL_KEY_SIZE]; /* a secret that lasts as long as the store */

    /* For ledger_reserve, which spends all of them or none. */
    const struct approval_use *uses;
    size_t use_count;
    uint64_t forward_by_ms; /* from it: after this monotonic time, the verdicts no longer hold */

    /* For ledger_close; the actor for ledger_reserve too. */
    struct actor actor;
    const struct change_outcome *outcomes;
    size_t change_outcome_count;
    const struct approval_use *returns; /* reserved for changes that failed or were not sent */
    size_t return_count;
};

/* Takes the lock and gathers facts. It fails if the store could not record the outcome. */
void ledger_open(struct ledger *l, struct change_txn *txn);

/* Says in the store that changes are about to be forwarded. It fails if the lock has been lost. */
void ledger_reserve(struct ledger *l, struct change_txn *txn);

/* Records the changes that were done, writes the audit log and frees the lock. After an open that
 * failed it does what it can, at once: an override or observe mode may have let changes pass. */
void ledger_close(struct ledger *l, struct change_txn *txn);

/* Copies an outcome that needed no transaction into the audit log. Repeats of one become a count.
 */
void ledger_audit(struct ledger *l, const struct actor *actor,
                  const struct change_outcome *outcome);

/* Takes over a line about something that was seen to happen, which is kept with drift. */
void ledger_audit_observation(struct ledger *l, json_t *line);

/* The overrides in force, copied into the arena. They need neither the store nor the cluster. */
size_t ledger_overrides(struct ledger *l, struct arena *arena, struct override **overrides);

/* A counter of Produce requests, which the ledger moves into the audit log from time to time. It
 * lives as long as the ledger; past a limit, further actors share one. */
struct metric *ledger_produce_counter(struct ledger *l, enum produce_counter_kind kind,
                                      const struct actor *actor);

/* What the ledger has in memory, copied into the arena, for paths that cannot wait. */
enum peek_result {
    PEEK_FOUND,
    PEEK_NO_RECORD,
    PEEK_NOT_READY, /* the records are not loaded, or there has never been a scan */
};

/* The record, with `partitions` as the scanner last saw them. */
enum peek_result ledger_peek_topic(struct ledger *l, struct slice name, struct arena *arena,
                                   struct topic_facts *topic);

/* The name of a live topic, or NULL. */
const char *ledger_peek_name(struct ledger *l, struct uuid id, struct arena *arena);

MUST_USE bool ledger_peek_cluster(struct ledger *l, struct arena *arena,
                                  struct cluster_facts *cluster);

/* Passing traffic suggests that this topic has changed or appeared: look at it soon. */
void ledger_notice(struct ledger *l, struct slice topic);

/* Why a step or a command fails before the start and after the stop. */
extern const struct failure ledger_not_running;
