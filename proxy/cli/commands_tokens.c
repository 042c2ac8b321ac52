/* holdfast token add, list and revoke. */
#include "base/json.h"
#include "proxy/cli/ledger_commands.h"
#include "proxy/cli/terminal.h"

#define ROUTES "/api/v1/tokens"

/* Only the token goes to standard output, so that a script can keep it. */
static void print_added(json_t *response)
{
    terminal_line("%s", field_text(response, "token"));
    terminal_error("added %s, with the role %s. The token is shown only now: give it as "
                   "HOLDFAST_TOKEN",
                   field_text(response, "name"), field_text(response, "role"));
}

static enum exit_code run_add(struct invocation *call)
{
    json_t *body =
        json_pack("{s:s,s:s}", "name", call->arguments[0], "role", invocation_flag(call, "role"));
    return admin_client_show(call, ledger_command_post(call, ROUTES "/add", body), print_added);
}

static void print_tokens(json_t *response)
{
    const json_t *tokens = json_object_get(response, "tokens");
    struct grid *grid = grid_new("NAME\tROLE\tADDED\tBY");
    for (size_t i = 0; i < json_array_size(tokens); i++) {
        const json_t *token = json_array_get(tokens, i);
        grid_cell(grid, "%s", field_text(token, "name"));
        grid_cell(grid, "%s", field_text(token, "role"));
        ledger_command_cell(grid, mem_string(field_text(token, "added")));
        ledger_command_cell(grid, mem_string(field_text(token, "added_by")));
    }
    grid_print(grid);
}

static enum exit_code run_list(struct invocation *call)
{
    return admin_client_show(call, admin_client_get(call, ROUTES, NULL), print_tokens);
}

static void print_revoked(json_t *response)
{
    terminal_line("Revoked the token %s.", field_text(response, "name"));
}

static enum exit_code run_revoke(struct invocation *call)
{
    json_t *body = json_pack("{s:s}", "name", call->arguments[0]);
    return admin_client_show(call, ledger_command_post(call, ROUTES "/revoke", body),
                             print_revoked);
}

static const struct subcommand commands[] = {
    {
        .name = "token add",
        .arguments = "NAME",
        .kind = SUBCOMMAND_REMOTE,
        .summary = "Make a token with a name and a role",
        .details = "It works on every instance of the store, and the audit log gives its name. "
                   "The store keeps only its hash.",
        .flags = SUBCOMMAND_FLAGS(
            {"role", "ROLE", "viewer, queues, approver or admin.", .required = true}, REASON_FLAG),
        .examples = "holdfast token add alice --role approver",
        .run = run_add,
    },
    {
        .name = "token list",
        .kind = SUBCOMMAND_REMOTE,
        .summary = "List the tokens' names and roles",
        .examples = "holdfast token list",
        .run = run_list,
    },
    {
        .name = "token revoke",
        .arguments = "NAME",
        .kind = SUBCOMMAND_REMOTE,
        .summary = "End a token now",
        .details = "The permits that it granted stay: see holdfast permits.",
        .flags = SUBCOMMAND_FLAGS(REASON_FLAG),
        .examples = "holdfast token revoke alice",
        .run = run_revoke,
    },
};

const struct subcommand_set token_commands = {commands, COUNT_OF(commands)};
