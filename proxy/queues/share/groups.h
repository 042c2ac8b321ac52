/*
 * groups: the share groups that holdfast runs, and their consumers.
 *
 * As in Kafka, heartbeats and fetches do not depend on each other. A sharer is one member id: it
 * exists while it is a member by its heartbeats, or has a session.
 *
 * Limits   65,536 sharers. Their subscriptions and their sessions' topics add up to 262,144.
 * Threads  The runner's.
 */
#pragma once

#include "base/wire/share_group.h"
#include "proxy/queues/common/member_inflight.h"
#include "proxy/queues/common/queue_request.h"
#include "proxy/queues/share/delayed_fetch.h"

/* Our epochs lie in this range, which lets a loop tell them from a broker's. Their first byte must
 * be zero: it follows the member id in an answer, and librdkafka 2.16 reads that id up to a NUL. */
enum {
    SHARER_EPOCH_FIRST = 0xf00000,
    SHARER_EPOCH_LAST = 0xffffff,
};

enum {
    SHARE_TOPICS_MAX = 256, /* in one subscription, or one request */
    SHARE_TOPICS_IN_ALL_MAX = 1 << 18,
    SHARER_ID_BYTES_MAX = 255,
};

struct subscribed {
    char *name;
    struct uuid id;
    size_t partition_count; /* 0 while the topic does not exist */
};

struct sharer {
    struct team *team;
    char *id;
    char *client_id;
    char host[PEER_ADDRESS_SIZE];
    char *label; /* both, for operators */

    int32_t epoch; /* 0 unless it is a member */
    struct subscribed *topics;
    size_t topic_count;
    uint64_t reviewed_ms;
    struct runner_timer *timer;

    struct share_session *sessions;
    struct workload workload;
    UT_hash_handle hh;
};

struct team {
    struct teams *teams;
    char *id;
    struct sharer *sharers;
    size_t member_count;
    UT_hash_handle hh;
};

struct teams {
    struct supplies supplies;
    struct team *all;
    size_t sharer_count;
    size_t topic_count;
    size_t session_count;
    size_t partition_count; /* of all sessions */
    struct metric *members;
    struct metric *refusals;
};

void teams_init(struct teams *teams, const struct doorway *doorway);
/* Every session must have closed. */
void teams_fini(struct teams *teams);

struct team *teams_find(const struct teams *teams, struct slice group_id);
/* NULL unless the group has a member. */
const struct team *teams_find_active(const struct teams *teams, struct slice group_id);
struct sharer *teams_find_sharer(const struct teams *teams, struct slice group_id,
                                 struct slice member_id);

bool sharer_id_is_usable(struct slice member_id);

/* Finds or makes one, or returns NULL at the limit. Give it a session or a subscription next, or
 * call sharer_let_go. */
struct sharer *sharer_get(struct teams *teams, const struct call *call, struct slice group_id,
                          struct slice member_id);
/* Frees it if it is no member and has no session. */
void sharer_let_go(struct sharer *sharer);

/* Makes it a member with these topics, in a new epoch if they differ from those that it had. False
 * at the limit. */
MUST_USE bool sharer_subscribe(struct sharer *sharer, const struct metadata_topic *const *topics,
                               size_t count);
/* Ends its membership, which may free it. */
void sharer_resign(struct sharer *sharer);
/* Restarts a member's timeout. */
void sharer_heard(struct sharer *sharer);

struct share_assignment sharer_assignment(const struct sharer *sharer, struct arena *arena);
