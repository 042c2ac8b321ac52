/* holdfast gate, holdfast restore and holdfast failover. */
#include <stdio.h>

#include "base/clock.h"
#include "base/json.h"
#include "proxy/cli/commands.h"
#include "proxy/cli/ledger_commands.h"
#include "proxy/cli/terminal.h"

#define ROUTES "/api/v1/gate"

enum {
    RESTORED_PER_CALL = 8, /* few enough to show progress, and to stay within a call's time */
    STANDBY_TIMEOUT_S = 600,
};

static bool has_errors(const json_t *outcomes)
{
    for (size_t i = 0; i < json_array_size(outcomes); i++) {
        if (json_object_get(json_array_get(outcomes, i), "error") != NULL) {
            return true;
        }
    }
    return false;
}

static void print_warning(const json_t *response)
{
    if (json_object_get(response, "warning") != NULL) {
        terminal_toned_line(TONE_WARNING, "WARNING: %s", field_text(response, "warning"));
    }
}

static void print_verdicts(const json_t *response, bool with_next)
{
    const json_t *verdicts = json_object_get(response, "verdicts");
    for (size_t i = 0; i < json_array_size(verdicts); i++) {
        const json_t *verdict = json_array_get(verdicts, i);
        const json_t *problems = json_object_get(verdict, "problems");
        bool is_accepted = field_flag(verdict, "accepted");
        enum tone tone = json_array_size(problems) == 0 ? TONE_GOOD
                         : is_accepted                  ? TONE_WARNING
                                                        : TONE_BAD;
        terminal_toned_line(tone, "%-10s %s %s%s", field_text(verdict, "verdict"),
                            field_text(verdict, "kind"), field_text(verdict, "name"),
                            is_accepted ? " (accepted)" : "");
        if (field_text(verdict, "note")[0] != '\0') {
            terminal_line("           %s", field_text(verdict, "note"));
        }
        if (field_number(verdict, "newest_unix_ms") > 0) {
            char time[CLOCK_TEXT_SIZE];
            terminal_line("           its last record is of %s",
                          clock_format(field_number(verdict, "newest_unix_ms"), time));
        }
        for (size_t k = 0; k < json_array_size(problems); k++) {
            terminal_line("           %s", field_text(json_array_get(problems, k), "text"));
            if (with_next && !is_accepted) {
                terminal_line("           next: %s",
                              field_text(json_array_get(problems, k), "next"));
            }
        }
    }
}

static void print_check(json_t *response)
{
    print_verdicts(response, true);
    terminal_blank_line();
    size_t count = json_array_size(json_object_get(response, "verdicts"));
    if (!field_flag(response, "passed")) {
        terminal_line("%lld of %zu do not pass.", (long long)field_number(response, "failed"),
                      count);
        if (field_text(response, "next")[0] != '\0') {
            terminal_line("All of those have been accepted. Next, %s.",
                          field_text(response, "next"));
        }
    } else if (strcmp(field_text(response, "stage"), "held") == 0 &&
               !field_flag(response, "is_standby")) {
        terminal_line("All %zu pass. Next: holdfast gate open consumers", count);
    } else {
        terminal_line("All %zu pass.", count);
    }
}

static enum exit_code run_check(struct invocation *call)
{
    json_t *body = json_object();
    if (invocation_flag(call, "against") != NULL) {
        json_object_set_new(body, "against",
                            field_string(invocation_flag(call, "against"), SIZE_MAX / 2));
    }
    json_t *response = admin_client_post(call, ROUTES "/check", body);
    return admin_client_judge(call, response, print_check, field_flag(response, "passed"));
}

static void print_held(json_t *response)
{
    (void)response;
    terminal_line("All applications are held. Next: holdfast gate check");
}

static enum exit_code run_hold(struct invocation *call)
{
    return admin_client_show(call, ledger_command_post(call, ROUTES "/hold", json_object()),
                             print_held);
}

static void print_opened(json_t *response)
{
    print_warning(response);
    const json_t *undecided = json_object_get(response, "undecided");
    bool is_open = strcmp(field_text(response, "stage"), "all") == 0;
    terminal_line("The gate is open to %s.", field_text(response, "stage"));
    if (json_array_size(undecided) > 0) {
        terminal_line(is_open ? "These groups were undecided, and resume:"
                              : "These groups stay held until they are decided:");
    }
    for (size_t i = 0; i < json_array_size(undecided); i++) {
        const char *name = json_string_value(json_array_get(undecided, i));
        terminal_line("  %s", name != NULL ? name : "");
    }
    if (!is_open) {
        terminal_line("Next, %s.", field_text(response, "next"));
    }
}

static enum exit_code run_open(struct invocation *call)
{
    json_t *body = json_pack("{s:s}", "stage", call->arguments[0]);
    return admin_client_show(call, ledger_command_post(call, ROUTES "/open", body), print_opened);
}

static void print_decided(json_t *response)
{
    print_warning(response);
    const json_t *groups = json_object_get(response, "groups");
    for (size_t i = 0; i < json_array_size(groups); i++) {
        const json_t *group = json_array_get(groups, i);
        if (json_object_get(group, "error") != NULL) {
            terminal_line("failed  %s: %s", field_text(group, "group"), field_text(group, "error"));
        } else {
            terminal_line("%-7s %s: %lld offsets were set", field_text(response, "decision"),
                          field_text(group, "group"), (long long)field_number(group, "moved"));
        }
        if (field_number(group, "unset") > 0) {
            terminal_line("        it has no offset in %lld partitions, where its own reset policy "
                          "decides; replay or skip would set them",
                          (long long)field_number(group, "unset"));
        }
    }
}

static enum exit_code run_decide(struct invocation *call)
{
    int64_t time_ms = -1;
    if (!invocation_time(call, "since", &time_ms)) {
        return EXIT_USAGE;
    }
    json_t *topics = json_array();
    for (size_t i = 0; invocation_flag_at(call, "topic", i) != NULL; i++) {
        json_array_append_new(topics,
                              field_string(invocation_flag_at(call, "topic", i), SIZE_MAX / 2));
    }
    json_t *body =
        json_pack("{s:s,s:s,s:o,s:o*}", "group", call->arguments[0], "decision", call->arguments[1],
                  "topics", topics, "time_ms", time_ms >= 0 ? json_integer(time_ms) : NULL);
    json_t *response = ledger_command_post(call, ROUTES "/decide", body);
    return admin_client_judge(call, response, print_decided,
                              !has_errors(json_object_get(response, "groups")));
}

static void print_adopted(json_t *response)
{
    print_warning(response);
    print_verdicts(response, false);
    terminal_line("Accepted as it is, with at least %lld records lost. The audit log has the list.",
                  (long long)field_number(response, "lost_records"));
    if (field_flag(response, "is_holding")) {
        terminal_line("Next: holdfast gate open %s",
                      strcmp(field_text(response, "stage"), "held") == 0 ? "consumers" : "all");
    }
}

static enum exit_code run_adopt(struct invocation *call)
{
    json_t *body =
        json_pack("{s:b}", "drop_missing", invocation_flag(call, "drop-missing") != NULL);
    return admin_client_show(call, ledger_command_post(call, ROUTES "/adopt", body), print_adopted);
}

static bool has_result(const json_t *topic, const char *result)
{
    return strcmp(field_text(topic, "result"), result) == 0;
}

static void print_topic(const json_t *topic, size_t number, size_t count)
{
    struct buffer line = {0};
    json_t *config = json_object_get(topic, "config");
    buffer_format(&line, "[%zu/%zu] %-8s %s: %lld partitions, %lld replicas", number, count,
                  field_text(topic, "result"), field_text(topic, "name"),
                  (long long)field_number(topic, "partitions"),
                  (long long)field_number(topic, "replicas"));
    for (void *i = json_object_iter(config); i != NULL; i = json_object_iter_next(config, i)) {
        buffer_format(&line, ", %s=%s", json_object_iter_key(i),
                      field_text(config, json_object_iter_key(i)));
    }
    terminal_line("%s", buffer_string(&line));
    if (json_object_get(topic, "error") != NULL) {
        terminal_line("      %s", field_text(topic, "error"));
    }
    buffer_fini(&line);
    (void)fflush(stdout);
}

static void print_restored(json_t *response)
{
    const json_t *topics = json_object_get(response, "topics");
    size_t created = 0;
    size_t missing = 0;
    size_t existing = 0;
    for (size_t i = 0; i < json_array_size(topics); i++) {
        created += has_result(json_array_get(topics, i), "created");
        missing += has_result(json_array_get(topics, i), "missing");
        existing += has_result(json_array_get(topics, i), "exists");
    }
    terminal_line("%zu %s, %zu there already, %zu could not be restored.", created + missing,
                  field_flag(response, "dry_run") ? "would be created" : "created", existing,
                  json_array_size(topics) - created - missing - existing);
    terminal_line("This restores the shape of topics, not their data: those that it creates are "
                  "empty. Next: holdfast gate check");
}

/* Creates the next few missing topics from `first` on, and puts their outcomes in their place. */
static bool restore_some(struct invocation *call, json_t *topics, size_t first)
{
    json_t *places = json_object();
    for (size_t i = first;
         i < json_array_size(topics) && json_object_size(places) < RESTORED_PER_CALL; i++) {
        if (has_result(json_array_get(topics, i), "missing")) {
            field_set_number(places, field_text(json_array_get(topics, i), "name"), (int64_t)i);
        }
    }
    progress_show("restoring", first, json_array_size(topics));
    json_t *response =
        ledger_command_post(call, "/api/v1/restore", json_pack("{s:O}", "topics", places));
    progress_end();
    const json_t *outcomes = json_object_get(response, "topics");
    for (size_t i = 0; i < json_array_size(outcomes); i++) {
        json_t *outcome = json_array_get(outcomes, i);
        json_array_set(topics, (size_t)field_number(places, field_text(outcome, "name")), outcome);
    }
    bool ok = response != NULL;
    json_decref(response);
    json_decref(places);
    return ok;
}

static enum exit_code run_restore(struct invocation *call)
{
    bool is_dry = invocation_flag(call, "dry-run") != NULL;
    json_t *plan = admin_client_post(call, "/api/v1/restore", json_pack("{s:b}", "dry_run", true));
    json_t *topics = json_object_get(plan, "topics");
    for (size_t i = 0; i < json_array_size(topics); i++) {
        if (!is_dry && has_result(json_array_get(topics, i), "missing") &&
            !restore_some(call, topics, i)) {
            json_decref(plan);
            return call->failure;
        }
        if (invocation_flag(call, "json") == NULL &&
            !has_result(json_array_get(topics, i), "exists")) {
            print_topic(json_array_get(topics, i), i + 1, json_array_size(topics));
        }
    }
    json_object_set_new(plan, "dry_run", json_boolean(is_dry));
    return admin_client_judge(call, plan, print_restored, !has_errors(topics));
}

static void print_failover(json_t *response)
{
    bool has_moved = field_flag(response, "moved");
    print_warning(response);
    print_verdicts(response, !has_moved);
    terminal_blank_line();
    terminal_line("%s%lld records %s lost, and at most %lld %s repeated, beside those that "
                  "consumers have not committed.",
                  field_flag(response, "is_loss_exact") ? "" : "At least ",
                  (long long)field_number(response, "lost_records"), has_moved ? "are" : "would be",
                  (long long)field_number(response, "repeated_records"),
                  has_moved ? "will be" : "would be");
    if (!field_flag(response, "is_loss_exact")) {
        terminal_line("The ledger does not know the last writes. Take each topic to have lost all "
                      "that was written after its last record above.");
    }
    if (has_moved) {
        terminal_line("holdfast has moved to cluster %s, and holds all applications. Stop "
                      "MirrorMaker. Next: holdfast gate open consumers",
                      field_text(response, "cluster_id"));
    } else if (field_text(response, "obstacle")[0] != '\0') {
        terminal_toned_line(TONE_BAD, "Nothing has moved, because of %s.",
                            field_text(response, "obstacle"));
        terminal_line(
            "See to that, or accept it with --force.%s",
            strcmp(field_text(response, "stage"), "held") == 0
                ? " The gate is held: to stay on this cluster, run holdfast gate open all."
                : "");
    } else {
        terminal_line("Nothing has moved, since this is a dry run.");
    }
}

static enum exit_code run_failover(struct invocation *call)
{
    bool is_dry = invocation_flag(call, "dry-run") != NULL;
    json_t *body =
        json_pack("{s:o,s:b,s:b}", "to", field_string(invocation_flag(call, "to"), SIZE_MAX / 2),
                  "dry_run", is_dry, "force", invocation_flag(call, "force") != NULL);
    json_t *response = ledger_command_post(call, "/api/v1/failover", body);
    return admin_client_judge(call, response, print_failover,
                              json_object_get(response, "obstacle") == NULL &&
                                  (is_dry || json_object_get(response, "warning") == NULL));
}

static const struct subcommand commands[] = {
    {
        .name = "gate check",
        .kind = SUBCOMMAND_REMOTE,
        .summary = "Compare the cluster with the ledger, worst first",
        .details = "It changes nothing, and exits with 1 unless everything was checked and passes.",
        .flags = SUBCOMMAND_FLAGS(
            {"against", "HOST:PORT", .help = "Checks a standby, with the same credentials."}),
        .examples = "holdfast gate check\n"
                    "holdfast gate check --against standby-1:9092",
        .run = run_check,
        .timeout_s = STANDBY_TIMEOUT_S,
    },
    {
        .name = "gate hold",
        .kind = SUBCOMMAND_REMOTE,
        .summary = "Keep all applications off the log",
        .flags =
            SUBCOMMAND_FLAGS({"reason", "TEXT", .help = "Why, for the status and the audit log."}),
        .examples = "holdfast gate hold --reason 'restoring from snapshots'",
        .run = run_hold,
    },
    {
        .name = "gate open",
        .arguments = "STAGE",
        .kind = SUBCOMMAND_REMOTE,
        .summary = "Let in consumers, then producers, then all",
        .details =
            "It needs a check that passes, or whose findings were adopted. The stage `all` "
            "also lets in connectors, resumes the undecided groups and releases held topics.",
        .flags = SUBCOMMAND_FLAGS({"reason", "TEXT", .help = "Why, for the audit log."}),
        .examples = "holdfast gate open consumers\n"
                    "holdfast gate open all",
        .run = run_open,
    },
    {
        .name = "gate decide",
        .arguments = "GROUP DECISION",
        .kind = SUBCOMMAND_REMOTE,
        .summary = "Have a held group resume, replay or skip",
        .details = "GROUP may have the wildcards * and ?, and then stands for the undecided groups "
                   "that match. The group's offsets are set at once.",
        .flags = SUBCOMMAND_FLAGS(
            {"since", "TIME",
             .help = "Replays from a duration before now, an RFC 3339 time, or Unix milliseconds."},
            {"topic", "TOPIC", .repeats = true, .help = "Replays or skips only this topic."},
            {"reason", "TEXT", "Why, for the audit log.", .required = true}),
        .examples = "holdfast gate decide billing replay --since 2h --reason 'it is idempotent'\n"
                    "holdfast gate decide '*' resume --reason 'nothing was lost'",
        .run = run_decide,
    },
    {
        .name = "gate adopt",
        .kind = SUBCOMMAND_REMOTE,
        .summary = "Accept the cluster as it is, and record what was lost",
        .details =
            "The ledger takes it for the new truth. The gate stays as it is, until it is opened.",
        .flags = SUBCOMMAND_FLAGS(
            {"drop-missing", .help = "Takes missing topics for deleted, instead of refusing."},
            {"reason", "TEXT", "Why, for the audit log.", .required = true}),
        .examples = "holdfast gate adopt --reason 'rebuilt after the fire; no copy of the data'",
        .run = run_adopt,
    },
    {
        .name = "restore",
        .kind = SUBCOMMAND_REMOTE,
        .summary = "Re-create the missing topics from the ledger, empty",
        .details = "It restores partitions, replicas and configuration, but no records. It changes "
                   "no topic that exists, and is safe to repeat.",
        .flags = SUBCOMMAND_FLAGS({"dry-run", .help = "Only shows what would be created."}),
        .examples = "holdfast restore --dry-run",
        .run = run_restore,
    },
    {
        .name = "failover",
        .kind = SUBCOMMAND_REMOTE,
        .summary = "Move all instances to a standby that MirrorMaker fills",
        .details = "It holds the gate, waits for the mirror, carries over the positions of groups "
                   "and queues, and reports what is lost and what will be repeated. The gate then "
                   "opens by its stages. Failing back is the same command.",
        .flags = SUBCOMMAND_FLAGS(
            {"to", "HOST:PORT", "A broker of the standby.", .required = true},
            {"dry-run", .help = "Only reports, and holds nothing."},
            {"force", .help = "Moves though the standby is behind, lacks topics or is weaker."},
            {"reason", "TEXT", .help = "Why, for the audit log. Only a dry run needs none."}),
        .examples = "holdfast failover --to standby-1:9092 --dry-run\n"
                    "holdfast failover --to standby-1:9092 --reason 'the primary is on fire'",
        .run = run_failover,
        .timeout_s = STANDBY_TIMEOUT_S,
    },
};

const struct subcommand_set gate_commands = {commands, COUNT_OF(commands)};
