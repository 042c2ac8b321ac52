/* holdfast approve, override, permits and revoke. */
#include "base/json.h"
#include "policy/verdict.h"
#include "proxy/cli/ledger_commands.h"
#include "proxy/cli/terminal.h"
#include "shadow/ledger/permits.h"

static char *coverage(const json_t *permit)
{
    if (json_object_get(permit, "match") != NULL) {
        char *actions = ledger_command_join(json_object_get(permit, "actions"), ", ");
        char *text = mem_format("%s on all that matches %s", actions, field_text(permit, "match"));
        free(actions);
        return text;
    }
    const char *limit = field_text(permit, json_object_get(permit, "id") != NULL ? "text" : "to");
    char *resource = ledger_command_resource(permit);
    char *text = mem_format("%s on %s%s%s", field_text(permit, "action"), resource,
                            limit[0] != '\0' ? ": " : "", limit);
    free(resource);
    return text;
}

static char *reach(const json_t *permit)
{
    return strcmp(field_text(permit, "binds"), "instance") == 0
               ? mem_format("only instance %s", field_text(permit, "instance"))
               : mem_string("every instance on this store");
}

static void print_granted(json_t *permit)
{
    bool is_override = json_object_get(permit, "match") != NULL;
    char *covers = coverage(permit);
    if (json_object_get(permit, "requested_ttl_ms") != NULL) {
        terminal_line("Not yet in force, because it needs two names: %s", covers);
        terminal_line("Before %s, another approver must run: holdfast approve %s --reason TEXT",
                      field_text(permit, "expires"), field_text(permit, "permit"));
        free(covers);
        return;
    }
    terminal_line("%s %s", is_override ? "Letting through" : "Approved, once:", covers);
    terminal_line("It ends at %s, or with: holdfast revoke %s", field_text(permit, "expires"),
                  field_text(permit, "permit"));
    if (is_override) {
        char *whom = reach(permit);
        terminal_line("It binds %s.", whom);
        free(whom);
    } else {
        terminal_line("Now make the change.");
    }
    free(covers);
}

static enum exit_code grant(struct invocation *call, const char *path, json_t *body)
{
    uint64_t ttl_ms = 0;
    if (!invocation_duration(call, "ttl", &ttl_ms)) {
        json_decref(body);
        return EXIT_USAGE;
    }
    if (body != NULL && invocation_flag(call, "ttl") != NULL) {
        field_set_number(body, "ttl_ms", ttl_ms < INT64_MAX ? (int64_t)ttl_ms : INT64_MAX);
    }
    return ledger_command_show(call, ledger_command_post(call, path, body), print_granted);
}

static bool is_id(const char *word, size_t size)
{
    return strlen(word) == size - 1 && word[strspn(word, "0123456789abcdef")] == '\0';
}

static enum exit_code run_approve(struct invocation *call)
{
    const char *word = call->arguments[0];
    const char *to = invocation_flag(call, "to");
    const char *kind = NULL;
    size_t resources = 0;
    for (enum resource_kind k = RESOURCE_TOPIC; k <= RESOURCE_CLUSTER; k++) {
        if (invocation_flag(call, resource_kind_name(k)) != NULL) {
            kind = resource_kind_name(k);
            resources++;
        }
    }
    if (is_id(word, REFUSAL_ID_SIZE) || is_id(word, PERMIT_ID_SIZE)) {
        if (resources > 0 || to != NULL) {
            return invocation_error(
                call, "an id says exactly what is approved: give no resource and no --to with it");
        }
        return grant(call, "/api/v1/approve",
                     json_pack("{s:s}", is_id(word, PERMIT_ID_SIZE) ? "permit" : "id", word));
    }
    enum action action = ACTION_COUNT;
    if (!action_parse(slice_of(word), &action)) {
        struct buffer choices = {0};
        action_list_names(&choices);
        invocation_error(call, "\"%s\" is neither a refusal's id nor one of %s", word,
                         buffer_string(&choices));
        buffer_fini(&choices);
        return EXIT_USAGE;
    }
    if (resources != 1) {
        return invocation_error(call, "give one of --topic, --group, --broker and --cluster");
    }
    return grant(call, "/api/v1/approve",
                 json_pack("{s:s,s:s,s:s,s:s*}", "action", word, "kind", kind, "resource",
                           invocation_flag(call, kind), "to", to));
}

static enum exit_code run_override(struct invocation *call)
{
    json_t *actions = json_array();
    for (struct slice rest = slice_of(invocation_flag(call, "actions")); rest.data != NULL;) {
        json_array_append_new(
            actions, field_string(arena_string(&call->arena, slice_split(&rest, ',')), SIZE_MAX));
    }
    return grant(call, "/api/v1/override",
                 json_pack("{s:o,s:s,s:o*}", "actions", actions, "match",
                           invocation_flag(call, "match"), "emergency",
                           invocation_flag(call, "emergency") != NULL ? json_true() : NULL));
}

static void add_permits(struct grid *grid, const char *kind, const json_t *permits)
{
    for (size_t i = 0; i < json_array_size(permits); i++) {
        const json_t *permit = json_array_get(permits, i);
        grid_cell(grid, "%s", field_text(permit, "permit"));
        grid_cell(grid, "%s%s", field_flag(permit, "emergency") ? "emergency " : "", kind);
        grid_cell(grid, "%s", field_text(permit, "expires"));
        grid_cell(grid, "%s", field_text(permit, "operator"));
        ledger_command_cell(grid, coverage(permit));
        ledger_command_cell(grid, reach(permit));
        grid_cell(grid, "%s", field_text(permit, "reason"));
    }
}

static void print_permits(json_t *response)
{
    const json_t *overrides = json_object_get(response, "overrides");
    const json_t *approvals = json_object_get(response, "approvals");
    const json_t *requests = json_object_get(response, "requests");
    if (json_array_size(overrides) + json_array_size(approvals) + json_array_size(requests) == 0) {
        terminal_line("No approval or override is in force.");
        return;
    }
    struct grid *grid = grid_new("PERMIT\tKIND\tENDS\tBY\tCOVERS\tBINDS\tREASON");
    add_permits(grid, "override", overrides);
    add_permits(grid, "approval", approvals);
    add_permits(grid, "needs a second name", requests);
    grid_print(grid);
}

static enum exit_code run_permits(struct invocation *call)
{
    return ledger_command_show(call, admin_client_get(call, "/api/v1/permits", NULL),
                               print_permits);
}

static void print_revoked(json_t *response)
{
    terminal_line("Revoked %s %s.", field_text(response, "revoked"),
                  field_text(response, "permit"));
}

static enum exit_code run_revoke(struct invocation *call)
{
    json_t *body = json_pack("{s:s}", "permit", call->arguments[0]);
    return ledger_command_show(call, ledger_command_post(call, "/api/v1/revoke", body),
                               print_revoked);
}

static const struct subcommand commands[] = {
    {
        .name = "approve",
        .arguments = "ID|ACTION",
        .kind = SUBCOMMAND_REMOTE,
        .summary = "Let one refused change through",
        .details = "With the id from a refusal, it approves exactly that change. With an action "
                   "and a resource, it approves a change before it is tried. The change spends the "
                   "approval, which comes back only if the broker certainly did not make it. With "
                   "the id of a request that needs two names, it gives the second.",
        .flags = SUBCOMMAND_FLAGS(
            {.name = "topic", .form = "NAME", .help = "The topic that the action is on."},
            {.name = "group", .form = "NAME", .help = "The group that the action is on."},
            {.name = "broker", .form = "ID", .help = "The broker that the action is on."},
            {.name = "cluster", .help = "The action is on the cluster or its defaults."},
            {.name = "to", .form = "KEY=VALUE", .help = "Approve only this new value."},
            {"reason", "TEXT", "Why, for the audit log.", .required = true},
            {.name = "ttl",
             .form = "DURATION",
             .help = "How long it waits to be used: 10m, and at most 7d."}),
        .examples = "holdfast approve 3f9a1c27be04 --reason 'agreed with billing'\n"
                    "holdfast approve shrink-retention --topic clicks --to retention.ms=1d "
                    "--reason 'too big'",
        .run = run_approve,
    },
    {
        .name = "override",
        .kind = SUBCOMMAND_REMOTE,
        .summary = "Let all changes of some kinds through, for a while",
        .details =
            "It is for emergencies, and works with the store down, the disk full and no facts "
            "about the cluster. All that it lets through is audited. It binds the whole fleet once "
            "a shared store has it, and until then only the instance that was asked.",
        .flags = SUBCOMMAND_FLAGS(
            {"match", "GLOB",
             "The topics and groups that it covers. Only '*' covers brokers and the cluster too.",
             .required = true},
            {"actions", "A,B", "The actions that it covers.", .required = true},
            {"reason", "TEXT", "Why, for the audit log.", .required = true},
            {.name = "emergency",
             .help = "Where policy.approvers is 2, takes effect with one name, and is marked so."},
            {.name = "ttl", .form = "DURATION", .help = "How long it lasts: 30m, and at most 1d."}),
        .examples = "holdfast override --match 'logs.*' --actions shrink-retention,delete-records "
                    "--reason 'disk full'",
        .run = run_override,
    },
    {
        .name = "permits",
        .kind = SUBCOMMAND_REMOTE,
        .summary = "Show the approvals and overrides that are in force",
        .examples = "holdfast permits",
        .run = run_permits,
    },
    {
        .name = "revoke",
        .arguments = "PERMIT",
        .kind = SUBCOMMAND_REMOTE,
        .summary = "End an approval or an override now",
        .flags = SUBCOMMAND_FLAGS(REASON_FLAG),
        .examples = "holdfast revoke 7c01d9e2",
        .run = run_revoke,
    },
};

const struct subcommand_set permit_commands = {commands, COUNT_OF(commands)};
