/*
 * forward_command: an operator's command, carried out by whichever instance owns its group.
 *
 * Commands and their results cross the peer port as JSON, of which each end reads what it knows.
 *
 * Threads  Any. A command may end on any.
 */
#pragma once

#include "base/command.h"
#include "proxy/fleet/fleet.h"
#include "shadow/runner/commands.h"

/* As runner_submit_command. If another instance executed the command, its `response` is set and
 * only `topic` and `count` are filled in. Otherwise queue_command_json() makes the response. */
void fleet_submit_command(struct fleet *fleet, struct queue_command *q);

/* Responds with {"queues": [...], "warnings": [...]}, with the queues of every instance that
 * has responded, and a warning for each that has not. */
void fleet_list_queues(struct fleet *fleet, struct command *command);
