/*
 * restart_check: the thread that compares the cluster with the ledger (rollback.h) when holdfast
 * starts, and whenever it has lost the whole cluster (outage_detector.h). It closes the gate if the
 * cluster has gone back.
 *
 * Until then the first request of each new connection waits, unread. Partitions that have no leader
 * are compared later: while there are any, each new connection waits for one more round, since a
 * broker that has come back is reached by new connections.
 *
 * Invariants  Clients never depend on holdfast's own access. If the store is down or the brokers do
 *             not let holdfast in, they go on after a few seconds, and the comparison follows when
 *             it can. Only a sign of loss that the brokers have yet to confirm keeps them waiting.
 * Threads     Any may call restart_check_await.
 */
#pragma once

#include "proxy/relay/gate_hook.h"
#include "shadow/gate/gate.h"

struct restart_check *restart_check_new(const struct context *env, const struct client *client,
                                        struct gate *gate);
void restart_check_start(struct restart_check *r);
void restart_check_stop(struct restart_check *r);
void restart_check_free(struct restart_check *r);

/* As a gate hook's `await_check`. Nobody waits before the start or after the stop. */
bool restart_check_await(struct restart_check *r, const struct settings *settings,
                         struct check_wait *wait);
