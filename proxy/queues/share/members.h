/*
 * members: the consumers of the share groups that holdfast runs.
 *
 * As in Kafka, heartbeats and fetches do not depend on each other. A share_member is one member id:
 * it exists while it has joined by its heartbeats, or has a session.
 *
 * Limits   65,536 members. Their subscriptions and their sessions' topics add up to 262,144.
 * Threads  The runner's.
 */
#pragma once

#include "base/wire/share_group_heartbeat.h"
#include "proxy/queues/common/queue_handle.h"

/* Our epochs lie in this range, which lets a loop tell them from a broker's. Their first byte must
 * be zero: it follows the member id in a response, and librdkafka 2.16 reads that id up to a NUL.
 */
enum {
    SHARE_MEMBER_EPOCH_FIRST = 0xf00000,
    SHARE_MEMBER_EPOCH_LAST = 0xffffff,
};

enum {
    SHARE_TOPICS_MAX = 256, /* in one subscription, or one request */
    SHARE_TOPICS_IN_ALL_MAX = 1 << 18,
    SHARE_MEMBER_ID_BYTES_MAX = 255,
};

struct share_subscription {
    char *name;
    struct uuid id;
    size_t partition_count; /* 0 while the topic does not exist */
};

struct share_member {
    struct member common;
    int32_t epoch; /* 0 unless it has joined */
    struct share_subscription *topics;
    size_t topic_count;
    uint64_t reviewed_ms;
    struct share_session *sessions;
    unsigned redirections; /* fetches cut short for other brokers' records, since it got any */
    struct close_watch heartbeats; /* while it has joined */
    bool is_excused;               /* a broker or holdfast ended their connection */
};

struct share_groups {
    struct group_table table;
    struct queue_handles handles;
    size_t topic_count;
    size_t session_count;
    size_t partition_count; /* of all sessions */
    struct metric *members;
    struct metric *refusals;
};

void share_groups_init(struct share_groups *groups, struct frontend_ctx *frontend);
/* Ends one of the group's sessions, or else one of its members. The group goes with the last. */
void share_group_end_one(const struct group *group);

/* Whether the group, which may be NULL, has a member that has joined by its heartbeats. */
bool share_group_is_active(const struct group *group);
struct share_member *share_member_find(const struct share_groups *groups, struct slice group_id,
                                       struct slice member_id);

bool share_member_id_is_usable(struct slice member_id);

/* Finds or makes one, or returns NULL at the limit. Give it a session or a subscription next, or
 * call share_member_free_if_unused. */
struct share_member *share_member_get(struct share_groups *groups, const struct queue_request *req,
                                      struct slice group_id, struct slice member_id);
/* Frees the member if it has not joined and has no session. */
void share_member_free_if_unused(struct share_member *member);

/* Joins the member with these topics, in a new epoch if they differ from those that it had. False
 * at the limit. */
MUST_USE bool share_member_subscribe(struct share_member *member,
                                     const struct metadata_topic *const *topics, size_t count);
/* Ends its membership, which may free it. */
void share_member_leave(struct share_member *member);

struct share_assignment share_member_assignment(const struct share_member *member,
                                                struct arena *arena);

/* Takes NULL. */
static inline struct share_member *share_member_of(const struct member *member)
{
    return member != NULL ? CONTAINER_OF(member, struct share_member, common) : NULL;
}

static inline struct share_groups *share_groups_of(const struct share_member *member)
{
    return CONTAINER_OF(member->common.group->table, struct share_groups, table);
}
