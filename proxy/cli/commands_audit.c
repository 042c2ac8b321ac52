/* holdfast audit. */
#include <stdio.h>
#include <unistd.h>

#include "base/format.h"
#include "base/json.h"
#include "base/shell.h"
#include "policy/action.h"
#include "proxy/cli/ledger_commands.h"
#include "proxy/cli/terminal.h"

enum {
    FOLLOW_PAUSE_US = 500 * 1000,
};

static const char *const follow_limit = "10000";

static void append_part(struct buffer *out, const json_t *line, const char *label, const char *key)
{
    if (field_text(line, key)[0] != '\0') {
        buffer_format(out, "%s%s", label, field_text(line, key));
    }
}

/* The text of a finding may quote a client's text, such as a setting's value. */
static void append_words(struct buffer *out, const json_t *line, const char *label, const char *key)
{
    if (strchr(field_text(line, key), '|') == NULL) {
        append_part(out, line, label, key);
    } else {
        buffer_format(out, "%s", label);
        shell_quote(out, field_text(line, key));
    }
}

/* A client chooses its own id, and must not be able to pass a part of it off as another field. */
static void append_field(struct buffer *out, const json_t *line, const char *label, const char *key)
{
    if (field_text(line, key)[0] != '\0') {
        buffer_format(out, " | %s ", label);
        shell_quote(out, field_text(line, key));
    }
}

static void append_what(struct buffer *out, const json_t *line)
{
    char *resource = ledger_command_resource(line);
    char *actions = ledger_command_join(json_object_get(line, "actions"), ",");
    append_part(out, line, " ", "action");
    buffer_format(out, "%s%s%s%s", actions[0] != '\0' ? " " : "", actions,
                  resource[0] != '\0' ? " " : "", resource);
    append_part(out, line, " matching ", "match");
    append_part(out, line, " to ", "to");
    append_words(out, line, ": ", "text");
    append_part(out, line, "; ", "detail");
    free(actions);
    free(resource);
}

static void print_line(const json_t *line, bool with_seq)
{
    struct buffer text = {0};
    buffer_format(&text, "%s %s", field_text(line, "time"), field_text(line, "verdict"));
    append_what(&text, line);
    if (field_number(line, "count") > 1) {
        buffer_format(&text, " | %lld times", (long long)field_number(line, "count"));
        append_part(&text, line, " until ", "last_time");
    }
    if (field_flag(line, "emergency")) {
        buffer_format(&text, " | EMERGENCY, by one name");
    }
    if (with_seq) {
        buffer_format(&text, " | seq %lld", (long long)field_number(line, "seq"));
    }
    append_field(&text, line, "operator", "operator");
    append_field(&text, line, "claiming to be", "claimed");
    append_field(&text, line, "principal", "principal");
    append_field(&text, line, "client", "client");
    append_field(&text, line, "from", "address");
    append_field(&text, line, "instance", "instance");
    append_field(&text, line, "result", "result");
    append_field(&text, line, "id", "id");
    append_field(&text, line, "permit", "permit");
    append_field(&text, line, "reason", "reason");
    append_part(&text, line, " | to let it through: ", "command");
    terminal_line("%s", buffer_string(&text));
    buffer_fini(&text);
}

static void print_lines(json_t *response)
{
    const json_t *lines = json_object_get(response, "lines");
    if (field_flag(response, "more")) {
        terminal_error("older lines match too: raise --limit, or filter");
    }
    for (size_t i = 0; i < json_array_size(lines); i++) {
        print_line(json_array_get(lines, i), false);
    }
}

static void print_lines_after(json_t *response)
{
    const json_t *lines = json_object_get(response, "lines");
    for (size_t i = 0; i < json_array_size(lines); i++) {
        print_line(json_array_get(lines, i), true);
    }
    if (field_flag(response, "more")) {
        terminal_error("newer lines match too: go on with --after %lld",
                       (long long)field_number(response, "seq"));
    }
}

static void print_summary(json_t *response)
{
    const json_t *rows = json_object_get(response, "summary");
    if (json_array_size(rows) == 0) {
        terminal_line("The audit log has no such verdicts.");
        return;
    }
    struct grid *grid = grid_new("PRINCIPAL\tVERDICT\tACTION\t>COUNT\tLAST\tCLIENTS\tRESOURCES");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        ledger_command_cell(grid, mem_string(field_text(row, "principal")));
        grid_cell(grid, "%s", field_text(row, "verdict"));
        ledger_command_cell(grid, mem_string(field_text(row, "action")));
        grid_cell(grid, "%lld", (long long)field_number(row, "count"));
        grid_cell(grid, "%s", field_text(row, "last_time"));
        ledger_command_cell(grid, ledger_command_join(json_object_get(row, "clients"), ", "));
        ledger_command_cell(grid, ledger_command_join(json_object_get(row, "resources"), ", "));
    }
    grid_print(grid);
}

static json_t *search(struct invocation *call, const char *path, const char *since_ms,
                      const char *limit, const char *after)
{
    const struct property query[] = {
        {"verdict", invocation_flag(call, "verdict")},
        {"action", invocation_flag(call, "action")},
        {"topic", invocation_flag(call, "topic")},
        {"group", invocation_flag(call, "group")},
        {"principal", invocation_flag(call, "principal")},
        {"client", invocation_flag(call, "client")},
        {"instance", invocation_flag(call, "instance")},
        {"operator", invocation_flag(call, "operator")},
        {"id", invocation_flag(call, "id")},
        {"text", invocation_flag(call, "text")},
        {"since_ms", since_ms},
        {"limit", limit},
        {"after", after},
        {"oldest", after != NULL ? "true" : NULL},
        {NULL, NULL},
    };
    return admin_client_get(call, path, query);
}

static enum exit_code follow(struct invocation *call, json_t *response)
{
    bool was_warned = false;
    char after[24] = "";
    while (response != NULL) {
        const json_t *lines = json_object_get(response, "lines");
        if (!was_warned) {
            ledger_command_warn(response);
        }
        was_warned = json_array_size(json_object_get(response, "warnings")) > 0;
        for (size_t i = 0; i < json_array_size(lines); i++) {
            if (invocation_flag(call, "json") != NULL) {
                terminal_json(json_array_get(lines, i));
            } else {
                print_line(json_array_get(lines, i), true);
            }
        }
        bool has_more = field_flag(response, "more");
        (void)snprintf(after, sizeof after, "%lld", (long long)field_number(response, "seq"));
        json_decref(response);
        if (fflush(stdout) != 0) {
            return EXIT_FAILED;
        }
        usleep(has_more ? 0 : FOLLOW_PAUSE_US);
        response = search(call, "/api/v1/audit", NULL, follow_limit, after);
    }
    if (after[0] != '\0') {
        terminal_error("to go on from here, add --after %s", after);
    }
    return call->failure;
}

static enum exit_code run_audit(struct invocation *call)
{
    uint64_t since_ms = 0;
    uint64_t limit = 0;
    uint64_t seq = 0;
    const char *after = invocation_flag(call, "after");
    enum action action = ACTION_COUNT;
    const char *action_text = invocation_flag(call, "action");
    bool follows = invocation_flag(call, "follow") != NULL;
    if (!invocation_duration(call, "since", &since_ms) ||
        !invocation_number(call, "limit", &limit) || !invocation_number(call, "after", &seq)) {
        return EXIT_USAGE;
    }
    if (action_text != NULL && !action_parse(slice_of(action_text), &action)) {
        return invocation_error(call, "\"%s\" is not an action", action_text);
    }
    const char *since = invocation_flag(call, "since") != NULL
                            ? arena_format(&call->arena, "%llu", (unsigned long long)since_ms)
                            : NULL;
    if (invocation_flag(call, "summary") != NULL) {
        if (follows || invocation_flag(call, "limit") != NULL || after != NULL) {
            return invocation_error(call,
                                    "--summary goes with neither --follow nor --limit nor --after");
        }
        return ledger_command_show(call, search(call, "/api/v1/audit/summary", since, NULL, NULL),
                                   print_summary);
    }
    json_t *response = search(call, "/api/v1/audit", since, invocation_flag(call, "limit"), after);
    return follows ? follow(call, response)
                   : ledger_command_show(call, response,
                                         after != NULL ? print_lines_after : print_lines);
}

static const struct subcommand commands[] = {
    {
        .name = "audit",
        .kind = SUBCOMMAND_REMOTE,
        .summary = "Show what was refused, let through and approved",
        .details = "It prints the newest lines that pass every filter, oldest first. Repeats of "
                   "one event are one line with a count.",
        .flags = SUBCOMMAND_FLAGS(
            {.name = "verdict",
             .form = "GLOB",
             .help = "Such as refused, would-refuse, approved, drift or acks-forced."},
            {.name = "action", .form = "ACTION", .help = "Only lines about this action."},
            {.name = "topic", .form = "GLOB", .help = "Only lines about these topics."},
            {.name = "group", .form = "GLOB", .help = "Only lines about these groups."},
            {.name = "principal", .form = "GLOB", .help = "Only what these principals did."},
            {.name = "client", .form = "GLOB", .help = "Only what clients with these ids did."},
            {.name = "instance", .form = "GLOB", .help = "Only what went through these instances."},
            {.name = "operator", .form = "GLOB", .help = "Only what was done with these tokens."},
            {.name = "text", .form = "TEXT", .help = "Only lines that have this text anywhere."},
            {.name = "after",
             .form = "SEQ",
             .help = "Starts after the line with this seq, and leaves none out. 0 is the start."},
            {.name = "id", .form = "ID", .help = "Only lines about this refusal or permit."},
            {.name = "since",
             .form = "DURATION",
             .help = "Only what happened in the last 2h, say."},
            {.name = "limit", .form = "N", .help = "How many lines: 100, and at most 10000."},
            {.name = "follow",
             .help = "Keep printing new lines. With --json, each is an object on a line."},
            {.name = "summary",
             .help = "Count by principal instead: what observe mode would refuse, and whose acks "
                     "are forced."}),
        .examples = "holdfast audit --verdict refused --since 1h\n"
                    "holdfast audit --topic 'payments.*' --follow\n"
                    "holdfast audit --summary --since 7d",
        .run = run_audit,
    },
};

const struct subcommand_set audit_commands = {commands, COUNT_OF(commands)};
