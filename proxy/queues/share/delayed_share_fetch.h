/*
 * delayed_share_fetch: the last step of a ShareFetch. It acquires records, or parks the request
 * until there are some.
 *
 * Limits   A response holds 10,000 records and 8 MiB, or one larger record. A fetch is parked for
 *          5 s at most.
 * Threads  The runner's.
 */
#pragma once

#include "proxy/queues/share/session.h"
#include "proxy/queues/share/share_internal.h"
#include "proxy/queues/share/share_response.h"

/* A ShareFetch or a ShareAcknowledge. */
struct share_fetch_req {
    struct share_request_base base;
    struct share_request request;
    struct share_response head;
    struct share_builder builder;
    bool has_room; /* in limits.memory, for records */
    size_t syncs_open;

    struct share_session *session; /* whose `fetch` this is; NULL if it is to acquire nothing */
    struct runner_timer *timer;    /* NULL unless it is parked */
    uint64_t deadline_ms;
};

/* Writes the response and returns the request to its loop, at once or after parking it. */
void delayed_share_fetch_begin(struct share_fetch_req *fetch);

/* The fetch acquires nothing more, and completes now if it is parked. Takes NULL. */
void delayed_share_fetch_cancel(struct share_fetch_req *fetch);

/* Any thread that has the request: encodes what has been gathered as its response. */
void share_fetch_write_response(struct share_fetch_req *fetch);

extern const struct delayed_fetch_ops delayed_share_fetch_ops;
