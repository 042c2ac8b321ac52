/*
 * liveness: tells a share consumer that has died from one that is busy with a long job.
 *
 * A killed consumer's connections all close at once. A busy one's sessions fall idle, and after
 * nine or ten minutes the client or the broker closes their connections too. It goes on with those
 * sessions when the job is done. So a session with records outlives its connection if its member's
 * heartbeats still have theirs, or if it had been idle for that long: Java's consumer stops its
 * heartbeats after max.poll.interval.ms, and is not dead.
 *
 * Such an orphaned session ends when its member dies, goes on without it, or holds nothing more.
 *
 * Threads  The runner's.
 */
#pragma once

#include "proxy/queues/share/session.h"

enum {
    SHARE_HEARTBEAT_INTERVAL_MS = 5000 /* unless the group sets another */
};

/* A request of this session has come on this connection. */
void liveness_note_request(struct share_session *session, struct conn_state *conn);
/* A heartbeat has. Restarts the member's timeout, and returns the time to its next heartbeat. */
int32_t liveness_note_heartbeat(struct share_member *member, struct conn_state *conn);
/* The callback of a member's timer. */
void liveness_on_timeout(void *context);
