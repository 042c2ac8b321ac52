/* holdfast topics, drift and ledger. */
#include <stdio.h>

#include "base/file.h"
#include "base/json.h"
#include "proxy/cli/ledger_commands.h"
#include "proxy/cli/ledger_yaml.h"
#include "proxy/cli/terminal.h"

enum {
    IMPORT_BYTES_MAX = 24 * 1024 * 1024, /* as JSON, it must fit the admin port's limit */
};

#define CACHED_FLAG \
    .name = "cached", .help = "Show what holdfast last saw, and do not scan the cluster first."

static const char *truth(const struct invocation *call, const char *flag, bool when_given)
{
    return (invocation_flag(call, flag) != NULL) == when_given ? "true" : NULL;
}

static json_t *get_report(struct invocation *call, const char *path, const char *weak,
                          const char *deleted)
{
    const struct property query[] = {
        {"fresh", truth(call, "cached", false)},
        {"match", call->argument_count > 0 ? call->arguments[0] : NULL},
        {"weak", weak},
        {"deleted", deleted},
        {NULL, NULL},
    };
    return admin_client_get(call, path, query);
}

static void print_topics(json_t *response)
{
    const json_t *topics = json_object_get(response, "topics");
    if (json_array_size(topics) == 0) {
        terminal_line("No topics to show.");
        return;
    }
    struct grid *grid = grid_new("TOPIC\t>PARTITIONS\tPROTECTION\tWHY");
    for (size_t i = 0; i < json_array_size(topics); i++) {
        const json_t *topic = json_array_get(topics, i);
        char *concerns = ledger_command_join(json_object_get(topic, "concerns"), "; ");
        grid_cell(grid, "%s", field_text(topic, "name"));
        grid_cell(grid, "%lld", (long long)field_number(topic, "partitions"));
        grid_cell(grid, "%s%s%s", field_text(topic, "protection"),
                  field_flag(topic, "drifted") ? ", drifted" : "",
                  field_flag(topic, "held") ? ", held" : "");
        grid_cell(grid, "%s", concerns[0] != '\0' ? concerns : field_text(topic, "summary"));
        free(concerns);
    }
    grid_print(grid);
}

static enum exit_code run_topics(struct invocation *call)
{
    json_t *response =
        get_report(call, "/api/v1/topics", truth(call, "weak", true), truth(call, "deleted", true));
    return ledger_command_show(call, response, print_topics);
}

static void print_findings(const json_t *findings, bool with_since)
{
    struct grid *grid =
        grid_new(with_since ? "WHAT\tSINCE\tACTION\tCHANGE" : "ACCEPTED\tACTION\tCHANGE");
    for (size_t i = 0; i < json_array_size(findings); i++) {
        const json_t *finding = json_array_get(findings, i);
        ledger_command_cell(grid, ledger_command_resource(finding));
        if (with_since) {
            ledger_command_cell(grid, mem_string(field_text(finding, "since")));
        }
        grid_cell(grid, "%s", field_text(finding, "action"));
        grid_cell(grid, "%s", field_text(finding, "text"));
    }
    grid_print(grid);
}

static void print_drift(json_t *response)
{
    if (json_array_size(json_object_get(response, "drift")) == 0) {
        terminal_line("No drift has been seen.");
        return;
    }
    print_findings(json_object_get(response, "drift"), true);
    terminal_blank_line();
    terminal_line("Undo these in the cluster, or make them the record: "
                  "holdfast drift accept --topic NAME --reason TEXT");
}

static enum exit_code run_drift_list(struct invocation *call)
{
    json_t *response = get_report(call, "/api/v1/drift", NULL, NULL);
    bool is_clean = json_array_size(json_object_get(response, "drift")) == 0 &&
                    json_array_size(json_object_get(response, "warnings")) == 0;
    enum exit_code code = ledger_command_show(call, response, print_drift);
    return code == EXIT_OK && !is_clean && invocation_flag(call, "check") != NULL ? EXIT_FAILED
                                                                                  : code;
}

static void print_accepted(json_t *response)
{
    print_findings(json_object_get(response, "accepted"), false);
}

static enum exit_code run_drift_accept(struct invocation *call)
{
    bool all = invocation_flag(call, "all") != NULL;
    bool cluster = invocation_flag(call, "cluster") != NULL;
    if (!all && !cluster && invocation_flag(call, "topic") == NULL) {
        return invocation_error(call,
                                "say whose drift to accept, with --topic, --cluster or --all");
    }
    if (all && invocation_flag(call, "topic") != NULL) {
        return invocation_error(call,
                                "--all accepts the drift of every topic: give no --topic with it");
    }
    json_t *topics = json_array();
    for (size_t i = 0; invocation_flag_at(call, "topic", i) != NULL; i++) {
        json_array_append_new(topics, field_string(invocation_flag_at(call, "topic", i), SIZE_MAX));
    }
    json_t *body = json_pack("{s:o,s:b,s:b}", "topics", topics, "cluster", cluster, "all", all);
    return ledger_command_show(call, ledger_command_post(call, "/api/v1/drift/accept", body),
                               print_accepted);
}

static void print_ledger(json_t *response)
{
    struct buffer text = {0};
    buffer_append(&text, slice_of("# The ledger of holdfast: what each topic should be. "
                                  "`holdfast ledger import` reads it.\n"));
    ledger_yaml_write(json_object_get(response, "ledger"), &text);
    (void)fwrite(text.data, 1, text.size, stdout); /* main reports a failure to write */
    buffer_fini(&text);
}

static enum exit_code run_export(struct invocation *call)
{
    return ledger_command_show(call, get_report(call, "/api/v1/ledger", NULL, NULL), print_ledger);
}

static size_t print_names(const json_t *response, const char *list)
{
    const json_t *names = json_object_get(response, list);
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        terminal_line("%-8s %s", list, name != NULL ? name : "");
    }
    return json_array_size(names);
}

static void print_imported(json_t *response)
{
    size_t added = print_names(response, "added");
    size_t changed = print_names(response, "changed");
    size_t dropped = print_names(response, "dropped");
    if (field_text(response, "cluster_id")[0] != '\0') {
        terminal_line("changed  the cluster's id, to %s", field_text(response, "cluster_id"));
    }
    terminal_line("%zu added, %zu changed, %zu dropped, %lld unchanged.%s", added, changed, dropped,
                  (long long)field_number(response, "unchanged"),
                  field_flag(response, "dry_run") ? " This was a dry run: the ledger is as it was."
                                                  : "");
}

static enum exit_code run_import(struct invocation *call)
{
    bool is_input = strcmp(call->arguments[0], "-") == 0;
    struct failure failure;
    struct buffer text = {0};
    struct config_errors errors = {0};
    json_t *document = NULL;
    if (file_read(is_input ? "/dev/stdin" : call->arguments[0], IMPORT_BYTES_MAX, &text,
                  &failure)) {
        document =
            ledger_yaml_read(buffer_slice(&text), is_input ? "stdin" : call->arguments[0], &errors);
    } else {
        terminal_error("%s", failure.cause);
    }
    terminal_config_errors(&errors);
    buffer_fini(&text);
    if (document == NULL) {
        terminal_error("nothing was imported");
        return EXIT_USAGE;
    }
    json_t *body = json_pack("{s:o,s:b,s:b}", "ledger", document, "dry_run",
                             invocation_flag(call, "dry-run") != NULL, "prune",
                             invocation_flag(call, "prune") != NULL);
    return ledger_command_show(call, ledger_command_post(call, "/api/v1/ledger/import", body),
                               print_imported);
}

static const struct subcommand commands[] = {
    {
        .name = "topics",
        .arguments = "[GLOB]",
        .kind = SUBCOMMAND_REMOTE,
        .summary = "Show how well each topic is protected, worst first",
        .flags = SUBCOMMAND_FLAGS(
            {.name = "weak", .help = "Leave out the topics that are sound."},
            {.name = "deleted", .help = "Show the last records of topics that no longer exist."},
            {CACHED_FLAG}),
        .examples = "holdfast topics\n"
                    "holdfast topics 'payments.*' --weak",
        .run = run_topics,
    },
    {
        .name = "drift list",
        .arguments = "[GLOB]",
        .kind = SUBCOMMAND_REMOTE,
        .summary = "Show what was weakened behind holdfast's back",
        .flags = SUBCOMMAND_FLAGS(
            {.name = "check", .help = "Exit with 1 if there is drift, or if holdfast cannot tell."},
            {CACHED_FLAG}),
        .examples = "holdfast drift list\n"
                    "holdfast drift list --check",
        .run = run_drift_list,
    },
    {
        .name = "drift accept",
        .kind = SUBCOMMAND_REMOTE,
        .summary = "Make drift the new record",
        .details =
            "It accepts what holdfast last saw, prints that, and changes nothing in the cluster.",
        .flags = SUBCOMMAND_FLAGS(
            {"topic", "GLOB", "The topics whose drift to accept.", .repeats = true},
            {.name = "cluster", .help = "Accept that the cluster has another id."},
            {.name = "all", .help = "Accept all drift."},
            {"reason", "TEXT", "Why, for the audit log.", .required = true}),
        .examples = "holdfast drift accept --topic clicks --reason 'cut to 1 d during the outage'",
        .run = run_drift_accept,
    },
    {
        .name = "ledger export",
        .arguments = "[GLOB]",
        .kind = SUBCOMMAND_REMOTE,
        .summary = "Print the ledger as YAML, for version control",
        .details =
            "The text changes only when a record does: it is sorted, and has no dates or offsets.",
        .flags = SUBCOMMAND_FLAGS({CACHED_FLAG}),
        .examples = "holdfast ledger export > ledger.yaml",
        .run = run_export,
    },
    {
        .name = "ledger import",
        .arguments = "FILE",
        .kind = SUBCOMMAND_REMOTE,
        .summary = "Replace records with those of an exported file",
        .details = "FILE may be -, for standard input. Records of other topics stay, and nothing "
                   "changes in the cluster: where that is weaker than the file, it is drift. A "
                   "file with a mistake changes nothing.",
        .flags = SUBCOMMAND_FLAGS(
            {.name = "dry-run", .help = "Only show what would change."},
            {.name = "prune",
             .help = "Also forget the deleted topics that the file does not list."},
            {.name = "reason", .form = "TEXT", .help = "Why, for the audit log."}),
        .examples = "holdfast ledger import ledger.yaml --dry-run",
        .run = run_import,
    },
};

const struct subcommand_set ledger_commands = {commands, COUNT_OF(commands)};
