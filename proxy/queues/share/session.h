/*
 * session: the partitions that one member fetches at one broker, and the records taken that way.
 *
 * Ownership  A session ends when it is closed or replaced, or with its connection: see liveness.h.
 * Limits     65,536 sessions, of 65,536 partitions each and 4,194,304 together.
 * Threads    The runner's.
 */
#pragma once

#include "base/wire/share_fetch.h"
#include "proxy/queues/share/acquired.h"
#include "proxy/queues/share/members.h"

enum {
    SESSION_PARTITIONS_MAX = 1 << 16
};

/* One topic of a session. */
struct session_topic {
    struct share_session *session;
    struct uuid topic_id;
    int32_t *partitions; /* sorted */
    size_t partition_count;
    struct acquired *acquired;    /* NULL unless the client may read the topic */
    struct delayed_fetch delayed; /* listed while the session's fetch is parked */
    struct session_topic *prev;
    struct session_topic *next;
};

struct share_session {
    struct share_member *member;
    int32_t node_id;
    int32_t next_epoch;
    struct session_topic *topics;
    size_t partition_count;
    struct share_fetch_req *fetch; /* the ShareFetch that may acquire records now, or NULL */
    struct close_watch watch;
    uint64_t used_ms;
    struct runner_timer *orphan_timer; /* NULL unless it has outlived its connection */
    uint64_t orphaned_ms;
    bool is_passed_over; /* since then, its member has used another session */
    struct share_session *prev;
    struct share_session *next;
};

/* The session that a request opens or continues. Its earlier fetch is cancelled. Otherwise NULL,
 * and the request has an error. */
struct share_session *session_enter(struct share_groups *groups, struct queue_request *req,
                                    const struct share_request *request);
void session_close(struct share_session *session, enum queue_leave_reason reason);

/* Takes up the partitions that a ShareFetch adds and forgets. False at a limit. */
MUST_USE bool session_update(struct share_session *session, const struct share_request *request);

/* What the member has acquired of a topic, from any of its sessions, or NULL. */
struct acquired *session_find_acquired(const struct share_session *session, struct uuid topic_id);

/* Opens the queue of the topic that has this name. */
void session_topic_attach(struct session_topic *session_topic, const char *topic);
void session_topic_detach(struct session_topic *session_topic, enum queue_leave_reason reason);

/* A filter for the records that this session can be sent of this topic. */
struct queue_filter session_topic_filter(struct session_topic *session_topic);
