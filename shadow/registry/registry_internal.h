/* registry_internal: what the registry's files share. */
#pragma once

#include <pthread.h>

#include "shadow/registry/registry.h"
#include "shadow/store/store.h"

enum {
    POLICY_DIGEST_SIZE = 13
};

struct registry {
    const struct context *env;
    struct ledger *ledger;
    void (*on_change)(void *context);
    void *context;
    struct executor *executor;
    atomic_bool is_running;
    atomic_bool is_store_down;

    /* The registry's thread's. */
    struct store *store; /* NULL after a failure */
    struct store_version version;
    json_t *rows; /* as stored: {"changed_ms"}, with a "value" unless it was removed */
    uint64_t sync_ms;
    struct {
        const struct settings *settings; /* that the next two are of */
        json_t *lines;
        bool is_recorded;
        char leased[POLICY_DIGEST_SIZE];
        uint64_t compare_ms;
        struct metric *differs;
    } policy;

    pthread_mutex_t lock; /* for the rest */
    json_t *entries;
    char policy_digest[POLICY_DIGEST_SIZE];
    json_t *other_policies; /* for each digest, an instance that has it */
};

/* On the registry's thread. Returns the edit's response, or NULL with the cause in the command. */
MUST_USE json_t *registry_edit(struct registry *r, struct command *command, registry_edit_fn *edit);

/* policy_record.c */
void policy_record_init(struct registry *r);
void policy_record_step(struct registry *r);
/* Tells the other instances that this one's policy is gone. */
void policy_record_withdraw(struct registry *r);
