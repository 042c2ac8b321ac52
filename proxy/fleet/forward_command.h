/*
 * forward_command: an operator's order, carried out by whichever instance owns its group.
 *
 * Orders and their results cross the peer port as JSON, of which each end reads what it knows.
 *
 * Threads  The first two functions are for any, and call back on any. The rest is for the port.
 */
#pragma once

#include "base/command.h"
#include "proxy/fleet/fleet.h"
#include "proxy/fleet/peer_message.h"
#include "shadow/runner/commands.h"

/* As runner_give. order_json() shows the result, wherever it was made. */
void fleet_give(struct fleet *fleet, struct runner_order *order);

/* Responds with {"queues": [...], "warnings": [...]}, with the queues of every instance that
 * has answered, and a warning for each that has not. */
void fleet_list_queues(struct fleet *fleet, struct command *command);

/* Carries out an ORDER, and later calls `report` with a REPORT or MOVED. NULL if it is malformed.
 */
struct peer_command *peer_command_begin(struct fleet *fleet, struct slice text,
                                        void (*report)(void *context, const struct peer_message *m),
                                        void *context);

/* The order goes on, but `report` is not called. */
void peer_command_abandon(struct peer_command *duty);
