/*
 * forward_command: an operator's command, carried out by whichever instance owns its group.
 *
 * Commands and their results cross the peer port as JSON, of which each end reads what it knows.
 *
 * Threads  The first two functions are for any, and call back on any. The rest is for the port.
 */
#pragma once

#include "base/command.h"
#include "proxy/fleet/fleet.h"
#include "proxy/fleet/peer_message.h"
#include "shadow/runner/commands.h"

/* As runner_submit_command. If another instance executed the command, its `response` is set and
 * only `topic` and `count` are filled in. Otherwise queue_command_json() makes the response. */
void fleet_submit_command(struct fleet *fleet, struct queue_command *q);

/* Responds with {"queues": [...], "warnings": [...]}, with the queues of every instance that
 * has answered, and a warning for each that has not. */
void fleet_list_queues(struct fleet *fleet, struct command *command);

/* Carries out a COMMAND, and later calls `respond` with a RESULT or MOVED. NULL if it is malformed.
 */
struct peer_command *
peer_command_begin(struct fleet *fleet, struct slice text,
                   void (*respond)(void *context, const struct peer_message *m), void *context);

/* The command goes on, but `respond` is not called. */
void peer_command_abandon(struct peer_command *p);
