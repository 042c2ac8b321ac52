/* queue_json: queues and the results of commands, as the admin API shows them. Any thread. */
#pragma once

#include "base/json.h"
#include "shadow/runner/commands.h"

/* `owner` is the name of this instance, or NULL when it is alone. */
json_t *queues_json(struct runner *runner, const char *owner);

/* What the queue's operator should know, though it is no trouble; or NULL. The caller frees it. */
char *queue_note(const struct queue_summary *summary);

/* The response to a command that succeeded on this instance. */
json_t *queue_command_json(const struct queue_command *q, const char *owner);
