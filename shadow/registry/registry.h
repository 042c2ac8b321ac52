/*
 * registry: what operators set while holdfast runs, such as tokens and queues' settings.
 *
 * It is a map from names to JSON values, in one namespace of the store. Every instance keeps a
 * copy, and compares that with the store each second.
 *
 * Invariants  An entry has the time of its last change, and a removed one stays as a mark for 30
 *             days. An instance writes back what it knows to be newer than the store's. So a store
 *             that is wiped or rolled back loses no setting and revives no token, as long as one
 *             instance outlives that.
 *             While the store is down, the last copy stays in force.
 * Threads     Any may call, except for the life cycle. None waits for the store.
 */
#pragma once

#include "base/command.h"
#include "base/context.h"

struct ledger;

/* `on_change` is called on the registry's thread, after the entries have changed. */
struct registry *registry_new(const struct context *env, struct ledger *ledger,
                              void (*on_change)(void *context), void *context);
/* Reads an embedded store before it returns. */
void registry_start(struct registry *r);
void registry_stop(struct registry *r);
void registry_free(struct registry *r);

/* An object that never changes, which the caller releases. NULL until the store has been read. */
MUST_USE json_t *registry_entries(struct registry *r);

/* Runs `reply` on the mailbox's thread once the entries are as new as the store can make them. */
struct registry_refresh {
    struct executor_call call;
    struct registry *registry;
};

void registry_refresh(struct registry *r, struct registry_refresh *refresh,
                      struct mailbox *reply_to, void (*reply)(struct executor_call *call));

/* Sets and deletes members of `entries`, but changes no value in place. Returns the command's
 * response, or NULL to change nothing. It is called again if another instance came first. */
typedef json_t *registry_edit_fn(json_t *entries, struct command *command);

/* Finishes the command once its edit is in the store. */
void registry_submit(struct registry *r, struct command *command, registry_edit_fn *edit);

/* The "policy" section of the status: its digest, and the instances that have another. */
MUST_USE json_t *registry_policy_status(struct registry *r);
