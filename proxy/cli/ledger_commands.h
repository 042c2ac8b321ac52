/* ledger_commands: what the commands about the ledger, permits, the audit log and the gate share.
 */
#pragma once

#include "proxy/cli/admin_client.h"
#include "proxy/cli/commands.h"

#define REASON_FLAG                                                         \
    {                                                                       \
        .name = "reason", .form = "TEXT", .help = "Why, for the audit log." \
    }

/* admin_client_post, with the user's name and --reason added for the audit log. */
MUST_USE json_t *ledger_command_post(struct invocation *call, const char *path, json_t *body);

/* admin_client_show, after the response's warnings have gone to standard error. */
enum exit_code ledger_command_show(struct invocation *call, json_t *response,
                                   void (*print)(json_t *response));
void ledger_command_warn(const json_t *response);

/* "topic orders", "topic orders partition 3" or "the cluster"; or "". The caller frees it. */
MUST_USE char *ledger_command_resource(const json_t *item);

/* The texts of an array with `separator` between them. The caller frees it. */
MUST_USE char *ledger_command_join(const json_t *texts, const char *separator);

/* Adds a cell, and frees its text. */
struct grid;
void ledger_command_cell(struct grid *grid, char *text);
