/*
 * fetch_conn: a connection of its own on which holdfast fetches from one broker.
 *
 * Invariants  It never reconnects. After a failure it is only closed.
 * Limits      A response has the records that were asked for, or one larger batch of up to 128 MiB.
 * Threads     One at a time for each, and never a relay loop. Calls block for up to 15 s.
 */
#pragma once

#include "base/wire/records/fetch_types.h"
#include "shadow/client/client.h"

enum fetch_conn_session {
    FETCH_CONN_NO_SESSION,  /* which closes the one that is open */
    FETCH_CONN_NEW_SESSION, /* which the broker may decline */
    FETCH_CONN_SAME_SESSION,
};

struct fetch_conn_request {
    /* The first have the first claim on the room. In the same session, only those that changed. */
    const struct fetch_conn_read *reads;
    size_t count;
    int32_t wait_ms; /* for any record */
    int32_t max_bytes;
    bool uses_topic_ids; /* in place of names, in the response too */
    enum fetch_conn_session session;
    const struct fetch_conn_read *forgotten; /* that leave the same session */
    size_t forgotten_count;
};

/* A partition that it leaves out has nothing new, or the broker throttles. */
struct fetch_conn_response {
    struct fetch_conn_read *reads;
    size_t count;
    bool has_session; /* the next request may be in the same session */
};

/* This and later calls are cancelled once `stop_fd` is readable. NULL after a failure. */
MUST_USE struct fetch_conn *fetch_conn_open(const struct client *client,
                                            const struct address *broker, int stop_fd,
                                            struct failure *failure);
void fetch_conn_close(struct fetch_conn *conn);

/* From Kafka 3.1 on. Only by its id is a topic told from a deleted one that had its name. */
bool fetch_conn_knows_topic_ids(const struct fetch_conn *conn);

/* The response lives in `arena`. */
MUST_USE bool fetch_conn_fetch(struct fetch_conn *conn, const struct fetch_conn_request *request,
                               struct arena *arena, struct fetch_conn_response *response,
                               struct failure *failure);
