/*
 * command_json: a command and its outcome as they cross the peer port. Members that a later release
 * adds are skipped, and a command that it adds is refused by name.
 *
 * Ownership  What is read goes into the command's arena, and a result into its `response`.
 */
#pragma once

#include <jansson.h>

#include "shadow/runner/commands.h"

json_t *command_json_encode(const struct queue_command *q);
/* On false, the command has its status and its cause. */
MUST_USE bool command_json_decode(struct queue_command *q, json_t *request);

json_t *command_json_encode_result(const struct queue_command *q, const char *owner);
void command_json_decode_result(struct queue_command *q, json_t *result_json);
