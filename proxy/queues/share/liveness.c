#include "proxy/queues/share/liveness.h"

#include <utlist.h>

enum {
    SESSION_TIMEOUT_MS = 45000,
    IDLE_MS = 530000, /* a little under connections.max.idle.ms, as Java has it */
    ORPHAN_CHECK_MS = 2500,
};

static uint64_t now_ms(const struct share_member *member)
{
    return member_now_ms(&member->common);
}

static bool holds_records(const struct share_session *session)
{
    const struct session_topic *topic;
    DL_FOREACH (session->topics, topic) {
        if (topic->acquired != NULL && topic->acquired->index.count > 0) {
            return true;
        }
    }
    return false;
}

static bool has_later_request(const struct share_session *orphan)
{
    const struct share_session *other;
    DL_FOREACH (orphan->member->sessions, other) {
        if (other->used_ms > orphan->orphaned_ms) {
            return true;
        }
    }
    return false;
}

/* A client that goes on sends to all of its sessions together, so one check's time is ample. */
static void check_orphan(void *context)
{
    struct share_session *session = context;
    if (session->is_passed_over || !holds_records(session)) {
        session_close(session, QUEUE_RECALLED);
        return;
    }
    session->is_passed_over = has_later_request(session);
    runner_timer_set(session->orphan_timer, ORPHAN_CHECK_MS);
}

static void on_session_conn_closed(void *context, bool by_client)
{
    struct share_session *session = context;
    const struct share_member *member = session->member;
    bool may_be_busy =
        member->heartbeats.conn != NULL || now_ms(member) - session->used_ms >= IDLE_MS;
    if (!may_be_busy || session->fetch != NULL || !holds_records(session)) {
        session_close(session, by_client ? QUEUE_DIED : QUEUE_RECALLED);
        return;
    }
    session->orphaned_ms = now_ms(member);
    session->orphan_timer =
        runner_timer_new(member->common.group->table->frontend->runner, check_orphan, session);
    runner_timer_set(session->orphan_timer, ORPHAN_CHECK_MS);
}

void liveness_note_request(struct share_session *session, struct conn_state *conn)
{
    session->used_ms = now_ms(session->member);
    session->watch.on_close = on_session_conn_closed;
    session->watch.context = session;
    close_watch_move(&session->watch, conn);
    runner_timer_free(session->orphan_timer);
    session->orphan_timer = NULL;
    session->is_passed_over = false;
}

/* Only a member that has joined is watched, so closing its last session does not free it. */
static void on_heartbeat_conn_closed(void *context, bool by_client)
{
    struct share_member *member = context;
    member->is_excused = !by_client;
    struct share_session *session, *next;
    DL_FOREACH_SAFE (member->sessions, session, next) {
        if (by_client && session->orphan_timer != NULL) {
            session_close(session, QUEUE_DIED);
        }
    }
}

/* The group's settings come with any of its queues. */
static struct share_settings settings_of(const struct share_member *member)
{
    const struct share_session *session;
    DL_FOREACH (member->sessions, session) {
        const struct session_topic *topic;
        DL_FOREACH (session->topics, topic) {
            if (topic->acquired != NULL) {
                return runner_share_settings(topic->acquired->worker.handle->queue);
            }
        }
    }
    return (struct share_settings){0};
}

int32_t liveness_note_heartbeat(struct share_member *member, struct conn_state *conn)
{
    member->is_excused = false;
    member->heartbeats.on_close = on_heartbeat_conn_closed;
    member->heartbeats.context = member;
    close_watch_move(&member->heartbeats, conn);
    struct share_settings settings = settings_of(member);
    uint64_t timeout_ms =
        settings.session_timeout_ms > 0 ? settings.session_timeout_ms : SESSION_TIMEOUT_MS;
    uint64_t interval_ms = settings.heartbeat_interval_ms > 0 ? settings.heartbeat_interval_ms
                                                              : SHARE_HEARTBEAT_INTERVAL_MS;
    runner_timer_set(member->common.timer, timeout_ms);
    /* The broker holds each against its own default for the other, which need not be ours. */
    return (int32_t)(interval_ms < timeout_ms / 2 ? interval_ms : timeout_ms / 2);
}

/* Its sessions stay, so that it may yet accept what it had. */
void liveness_on_timeout(void *context)
{
    struct share_member *member = share_member_of(context);
    const struct share_session *session;
    DL_FOREACH (member->sessions, session) {
        const struct session_topic *topic;
        DL_FOREACH (session->topics, topic) {
            if (topic->acquired != NULL && topic->acquired->index.count > 0) {
                acquired_take_back(topic->acquired,
                                   member->is_excused ? QUEUE_RECALLED : QUEUE_DIED);
            }
        }
    }
    share_member_leave(member);
}
