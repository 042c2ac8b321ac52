/*
 * authz: asks the broker whether it would let this client do what some items of a request ask.
 *
 * An item that it would not is rejected with the broker's own error. So a client learns nothing
 * from a refusal, and spends no approval, unless it could have made the change.
 * Kafka before 2.3 reports no rights. There a client is told of a refusal if it may describe what
 * the refusal is about, and the broker alone stops a change that is approved.
 *
 * Invariants  No probe holds the change itself, since some brokers ignore `validate_only`. Each
 *             one is harmless if it is carried out.
 */
#pragma once

#include "proxy/guard/api_table.h"
#include "proxy/relay/authz_probe.h"
#include "proxy/relay/topic_index.h"

/* The caller keeps this in the request's arena until `done` runs. */
struct authz_check {
    struct request_ctx *ctx;
    struct request_items *list; /* its selected items are asked about */
    const char *const *names;   /* for each item, the name of its resource */
    enum right_check check;
    request_ctx_event_fn *done;
    void *context;
    const bool *exists; /* for each item, whether holdfast knows of such a topic; may be NULL */

    struct topic_index topics; /* the rest is for authz.c */
    enum api_key dry_run_key;
    int16_t dry_run_version;
};

void authz_ask(struct authz_check *q);

/* Rejects the item unless the client may delete that topic, or records of it. */
void authz_check_deletion(struct item *item, const struct metadata_topic *topic);
