/* The `holdfast queue` commands: those about a whole queue, and those about single records. */
#pragma once

#include <jansson.h>

#include "proxy/cli/ledger_commands.h"

#define QUEUE_ROUTES "/api/v1/queues"
#define QUEUE_COMMAND(word) \
    .name = "queue " word, .arguments = "GROUP [TOPIC]", .kind = SUBCOMMAND_REMOTE

extern const struct subcommand_set queue_commands;
extern const struct subcommand_set queue_job_commands;

/* Sends the queue's names and the flags that were given, and shows the response. */
enum exit_code queue_command_post(struct invocation *call, const char *path,
                                  void (*print)(json_t *response));

void queue_command_print_letters(json_t *response);
