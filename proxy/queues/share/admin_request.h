/*
 * admin_request: an admin request on its way through the share front end.
 *
 * The broker is asked about each group and topic first, with the client's rights, and holdfast
 * shows or changes only what the broker would. It also says whether it is the group's coordinator,
 * so that one broker's port answers for each group.
 *
 * Limits   A request may name 1,000 groups, 4,096 topics and 262,144 partitions.
 * Threads  As queue_request.h.
 */
#pragma once

#include "base/wire/admin.h"
#include "proxy/queues/common/name_list.h"
#include "proxy/queues/share/share_internal.h"
#include "proxy/relay/authz_probe.h"
#include "proxy/relay/topic_index.h"
#include "shadow/runner/commands.h"

enum {
    SHARE_ADMIN_GROUPS_MAX = 1000,
    SHARE_ADMIN_COMMANDS_MAX = 4096,
    SHARE_ADMIN_PARTITIONS_MAX = 1 << 18,
};

struct share_admin_command {
    struct queue_command queued;
    struct share_admin *admin;
    struct queue_handle *handle;
    void *subject; /* the handler's */
    struct share_admin_command *next;
};

struct share_admin {
    struct share_request_base base;
    struct admin_list groups;
    struct topic_index topics;
    struct share_admin_command *commands;
    size_t command_count;
    size_t commands_open;
    struct buffer relayed; /* a request for the groups that are the broker's, if there are any */
};

/* Whether this broker can be asked about groups, and so whether it could have been offered ours. */
bool share_admin_is_possible(const struct request_ctx *ctx);

/* For a request about so many of our groups and of the broker's. False once it has ended the
 * request, because none of it is ours or too much is. */
MUST_USE bool share_admin_takes(struct request_ctx *ctx, size_t our_count, size_t their_count);

/* These ask the broker and call `next`, or abort the request if it does not answer. */
void share_admin_ask_groups(struct share_admin *admin, const struct name_list *groups,
                            queue_request_fn *next);
void share_admin_ask_topics(struct share_admin *admin, struct name_list *topics,
                            queue_request_fn *next);

/* Why the client cannot do that with the group here and now, or ERROR_NONE. */
int16_t share_admin_group_error(const struct share_admin *admin, struct slice group,
                                enum acl_operation needed);
int32_t share_admin_group_operations(const struct share_admin *admin, struct slice group);
/* A topic that was asked about. */
const struct metadata_topic *share_admin_topic(const struct share_admin *admin, struct slice name);

struct group_queues {
    struct slice group;
    struct name_list topics;
    size_t worker_count; /* of either front end, up to a second ago */
    struct arena *arena;
};

struct group_queues share_admin_queues(struct share_admin *admin, struct slice group);

/* Adds a command, whose other members the caller fills in. NULL at the limit. */
struct queue_command *share_admin_add_command(struct share_admin *admin,
                                              enum queue_command_kind kind, struct slice group,
                                              struct slice topic, void *subject);
/* Adds a command that moves a queue to the offsets of `asked`, but for the partitions that have an
 * error in `row`, which lists the same ones. Those that cannot be moved get an error there. */
void share_admin_plan_seek(struct share_admin *admin, struct slice group,
                           const struct metadata_topic *topic, const struct admin_part *asked,
                           struct admin_part *row);
/* Give a row this error unless it has one. The second does the same for each row within it. */
void share_admin_fail_row(struct admin_part *row, int16_t error_code, struct slice message);
void share_admin_fail_topic(struct admin_part *row, int16_t error_code, struct slice message);
/* The runner's thread: submits the commands, and returns the request when the last has ended. */
void share_admin_serve_commands(struct queue_request *req);
/* Frees a command's result once it has been read. Returns its error, and sets its message. */
int16_t share_admin_command_conclude(struct share_admin_command *pending, struct slice *message);

/* queue_request_respond, with the broker's response to `relayed` joined in. */
void share_admin_respond(struct share_admin *admin);
