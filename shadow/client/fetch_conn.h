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

/* This and later calls are cancelled once `stop_fd` is readable. NULL after a failure. */
MUST_USE struct fetch_conn *fetch_conn_open(const struct client *client,
                                            const struct address *broker, int stop_fd,
                                            struct failure *failure);
void fetch_conn_close(struct fetch_conn *conn);

MUST_USE bool fetch_conn_fetch(struct fetch_conn *conn, const struct fetch_conn_request *request,
                               struct arena *arena, struct failure *failure);
