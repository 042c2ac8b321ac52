/*
 * share_internal: what the share front end's handlers have in common.
 *
 * A handler ends its request. It runs on the connection's loop, apart from its functions named
 * `serve_`, which queue_request_dispatch runs on the runner's thread.
 */
#pragma once

#include "proxy/queues/share/members.h"
#include "proxy/queues/share/share.h"

struct share {
    struct frontend_ctx *frontend;
    struct share_groups groups;
};

struct share_request_base {
    struct queue_request req;
    struct share *share;
};

typedef void share_handler(struct share *share, struct request_ctx *ctx);

share_handler share_heartbeat;                           /* heartbeat.c */
share_handler share_fetch;                               /* share_fetch.c */
share_handler share_describe, share_list_groups;         /* describe.c */
share_handler share_describe_offsets;                    /* describe_offsets.c */
share_handler share_change_offsets, share_delete_groups; /* alter_offsets.c */
share_handler share_offset_commit;                       /* offset_commit.c */
share_handler share_offset_fetch;                        /* offset_fetch.c */

/* A handler's own struct of `size` bytes, zeroed, which must begin with a share_request_base. */
void *share_request_new(struct share *share, struct request_ctx *ctx, size_t size);

enum served_by {
    SERVED_BY_HOLDFAST,
    SERVED_BY_BROKER,
    SERVED_BY_UNKNOWN, /* the store has yet to say whether the group has a queue */
};

/* Whether the group has a queue, on any instance. */
bool share_has_queue(const struct share *share, struct slice group);

/* Who runs this share group. */
enum served_by share_served_by(const struct share *share, const struct request_ctx *ctx,
                               struct slice group);

/* Whether the broker or another instance is to describe the group. */
bool share_is_for_another(const struct share *share, const struct request_ctx *ctx,
                          struct slice group);

/* Whether the queues can be asked about. */
bool share_is_open(const struct share *share);

/* request_ctx_pass, unless the broker would not understand the request. */
void share_relay(struct request_ctx *ctx);
