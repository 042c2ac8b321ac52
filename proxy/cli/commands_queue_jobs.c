/* holdfast queue find, redrive, discard, set and settings, and the list of dead letters. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/format.h"
#include "base/json.h"
#include "proxy/cli/commands_queues.h"
#include "proxy/cli/terminal.h"

static void print_bytes(const char *label, const json_t *object, const char *name)
{
    char *encoded = mem_format("%s_base64", name);
    if (json_object_get(object, encoded) != NULL) {
        terminal_line("  %-12s (base64) %s", label, field_text(object, encoded));
    } else if (json_is_string(json_object_get(object, name))) {
        terminal_line("  %-12s %s", label, field_text(object, name));
    }
    free(encoded);
}

static void print_time(const char *label, const json_t *job, const char *name)
{
    char time[CLOCK_TEXT_SIZE];
    if (field_number(job, name) > 0) {
        terminal_line("  %-12s %s", label, clock_format(field_number(job, name), time));
    }
}

static void print_job(const json_t *job)
{
    const json_t *origin = json_object_get(job, "origin");
    struct buffer title = {0};
    if (origin != NULL) {
        buffer_format(&title, "%" PRId64 "@%" PRId64, field_number(origin, "partition"),
                      field_number(origin, "offset"));
    } else {
        buffer_format(&title, "A redriven record");
    }
    buffer_format(&title, " is %s", field_text(job, "state"));
    if (field_text(job, "why")[0] != '\0') {
        buffer_format(&title, ": %s", field_text(job, "why"));
    }
    terminal_toned_line(TONE_HEADING, "%s.", buffer_string(&title));
    buffer_fini(&title);
    print_bytes("worker", job, "worker");
    print_time("due", job, "due_unix_ms");
    if (json_object_get(job, "offset") != NULL) {
        terminal_line("  %-12s at offset %" PRId64, "dead letter", field_number(job, "offset"));
    }
    print_time("written", job, "written_unix_ms");
    if (field_number(origin, "deliveries") > 0) {
        terminal_line("  %-12s %" PRId64, "deliveries", field_number(origin, "deliveries"));
    }
    print_bytes("cause", job, "cause");
    print_bytes("error", job, "error");
    print_bytes("key", job, "key");
    const json_t *headers = json_object_get(job, "headers");
    for (size_t i = 0; i < json_array_size(headers); i++) {
        const json_t *header = json_array_get(headers, i);
        char *label = mem_format("header %s", field_text(header, "name"));
        print_bytes(label, header, "value");
        free(label);
    }
    print_bytes("value", job, "value");
    if (field_flag(job, "is_cut")) {
        terminal_line("  %-12s %" PRId64 " bytes in all: add --whole", "",
                      field_number(job, "value_bytes"));
    }
}

static void print_jobs(const json_t *jobs)
{
    for (size_t i = 0; i < json_array_size(jobs); i++) {
        if (i > 0) {
            terminal_blank_line();
        }
        print_job(json_array_get(jobs, i));
    }
}

static void print_letter_table(const json_t *letters)
{
    struct grid *grid = grid_new(">OFFSET\tWRITTEN\tORIGIN\t>DELIVERIES\tCAUSE\tERROR\tKEY\tVALUE");
    for (size_t i = 0; i < json_array_size(letters); i++) {
        const json_t *letter = json_array_get(letters, i);
        const json_t *origin = json_object_get(letter, "origin");
        struct slice error = slice_of(field_text(letter, "error"));
        error = slice_split(&error, '\n');
        char time[CLOCK_TEXT_SIZE];
        grid_cell(grid, "%" PRId64, field_number(letter, "offset"));
        grid_cell(grid, "%s", clock_format(field_number(letter, "written_unix_ms"), time));
        grid_cell(grid, "%" PRId64 "@%" PRId64, field_number(origin, "partition"),
                  field_number(origin, "offset"));
        grid_cell(grid, "%" PRId64, field_number(origin, "deliveries"));
        grid_cell(grid, "%s", field_text(letter, "cause"));
        grid_cell(grid, "%.*s%s", SLICE_ARGS(error), error.size > 0 ? "" : "-");
        grid_cell(grid, "%s", field_text(letter, "key"));
        grid_cell(grid, "%s%s", field_text(letter, "value"),
                  field_flag(letter, "is_cut") ? "..." : "");
    }
    grid_print(grid);
}

void queue_command_print_letters(json_t *response)
{
    const json_t *letters = json_object_get(response, "dead_letters");
    bool is_whole = json_object_get(json_array_get(letters, 0), "headers") != NULL;
    (is_whole ? print_jobs : print_letter_table)(letters);
    if (json_object_get(response, "next") != NULL) {
        terminal_line("There may be more: add --offset %" PRId64, field_number(response, "next"));
    }
}

static void print_found(json_t *response)
{
    const json_t *jobs = json_object_get(response, "records");
    print_jobs(jobs);
    if (json_array_size(jobs) == 0) {
        terminal_line("No record matches. --since also looks before the first unfinished one.");
    }
}

static enum exit_code run_find(struct invocation *call)
{
    return queue_command_post(call, QUEUE_ROUTES "/find", print_found);
}

static void print_taken(const json_t *response, const char *verb)
{
    int64_t count = field_number(response, "count");
    terminal_line("Group %s %s %" PRId64 " dead letter%s of %s.", field_text(response, "group"),
                  verb, count, count == 1 ? "" : "s", field_text(response, "topic"));
}

static void print_redriven(json_t *response)
{
    print_taken(response, "takes back");
}

static enum exit_code run_redrive(struct invocation *call)
{
    return queue_command_post(call, QUEUE_ROUTES "/redrive", print_redriven);
}

static void print_discarded(json_t *response)
{
    print_taken(response, "has discarded");
}

static enum exit_code run_discard(struct invocation *call)
{
    return queue_command_post(call, QUEUE_ROUTES "/discard", print_discarded);
}

static void print_settings(json_t *response)
{
    const json_t *settings = json_object_get(response, "settings");
    struct grid *grid = grid_new("SETTING\tVALUE\tFROM");
    for (size_t i = 0; i < json_array_size(settings); i++) {
        const json_t *row = json_array_get(settings, i);
        const char *source = field_text(row, "source");
        grid_cell(grid, "%s", field_text(row, "name"));
        ledger_command_cell(grid, mem_string(field_text(row, "value")));
        if (json_object_get(row, "operator") != NULL) {
            grid_cell(grid, "queue set for the %s, by %s at %s", source,
                      field_text(row, "operator"), field_text(row, "time"));
        } else {
            grid_cell(grid, "%s%s", source,
                      strcmp(source, "default") == 0 ? "" : " in the configuration");
        }
    }
    grid_print(grid);
}

static enum exit_code run_settings(struct invocation *call)
{
    const struct property query[] = {
        {"group", call->arguments[0]},
        {"topic", call->argument_count > 1 ? call->arguments[1] : NULL},
        {NULL, NULL}};
    return ledger_command_show(call, admin_client_get(call, QUEUE_ROUTES "/settings", query),
                               print_settings);
}

static enum exit_code run_set(struct invocation *call)
{
    const char *topic = strchr(call->arguments[1], '=') == NULL ? call->arguments[1] : NULL;
    json_t *settings = json_object();
    for (size_t i = topic != NULL ? 2 : 1; i < call->argument_count; i++) {
        struct slice value = slice_of(call->arguments[i]);
        const char *name = arena_string(&call->arena, slice_split(&value, '='));
        if (value.data == NULL || json_object_get(settings, name) != NULL) {
            json_decref(settings);
            return invocation_error(call, "\"%s\" is not KEY=VALUE, or gives a key twice",
                                    call->arguments[i]);
        }
        json_object_set_new(settings, name, value.size > 0 ? json_text(value) : json_null());
    }
    if (json_object_size(settings) == 0) {
        json_decref(settings);
        return invocation_error(call, "KEY=VALUE is missing");
    }
    json_t *body = json_pack("{s:s,s:s*,s:o}", "group", call->arguments[0], "topic", topic,
                             "settings", settings);
    return ledger_command_show(call, ledger_command_post(call, QUEUE_ROUTES "/set", body),
                               print_settings);
}

#define LETTER_FLAGS                                                                     \
    {"offset", "N", .help = "Only the letter at this offset of the dead-letter topic."}, \
        {"key", "KEY", .help = "Only letters with this key."},                           \
        {"id", "ID", .help = "Only letters with this holdfast-id."},                     \
        {"cause", "CAUSE", .help = "Only letters with this cause, such as rejected."},   \
        {"limit", "N", .help = "At most so many, the oldest first."}, REASON_FLAG

static const struct subcommand commands[] = {
    {
        QUEUE_COMMAND("find"),
        .summary = "Find records: where each is, who holds it, and why it waits",
        .details = "It looks from each partition's first unfinished record on, and among the dead "
                   "letters. A record must match every flag.",
        .flags = SUBCOMMAND_FLAGS(
            {"key", "KEY", .help = "Records with this key."},
            {"id", "ID", .help = "Records with this holdfast-id."},
            {"offset", "N", .help = "The record at this offset of the topic."},
            {"partition", "N", .help = "Only in this partition."},
            {"state", "STATE",
             .help =
                 "unread, ready, held, in-transaction, retrying, delayed, blocked, dead-lettering, "
                 "dead-lettered or finished."},
            {"since", "TIME", .help = "Looks from this time on, also among finished records."},
            {"limit", "N", .help = "Shows at most so many; 100 unless given."},
            {"whole", .help = "Shows headers, and all of each key and value."}),
        .examples = "holdfast queue find mailers --key order-17\n"
                    "holdfast queue find mailers --state retrying",
        .run = run_find,
    },
    {
        QUEUE_COMMAND("redrive"),
        .summary = "Give a queue's dead letters back to its workers",
        .details = "They go to this group only, each with a fresh count of deliveries. Without a "
                   "flag that selects, it takes all.",
        .flags = SUBCOMMAND_FLAGS(LETTER_FLAGS),
        .examples = "holdfast queue redrive mailers --cause rejected --limit 10\n"
                    "holdfast queue redrive mailers",
        .run = run_redrive,
    },
    {
        QUEUE_COMMAND("discard"),
        .summary = "Give up dead letters for good",
        .details = "They are no longer listed, counted or redriven. Their topic keeps them until "
                   "its retention ends.",
        .flags = SUBCOMMAND_FLAGS(LETTER_FLAGS, {"all", .help = "Every dead letter of the queue."}),
        .examples = "holdfast queue discard mailers --key order-17 --reason 'refunded by hand'",
        .run = run_discard,
    },
    {
        .name = "queue set",
        .arguments = "GROUP [TOPIC] KEY=VALUE...",
        .kind = SUBCOMMAND_REMOTE,
        .summary = "Change a queue's settings while it runs",
        .details = "It takes the settings of queue_defaults. They are stored, beat the "
                   "configuration, and reach every instance within a second. Without TOPIC they "
                   "are for all of the group's queues. KEY= removes a stored value.",
        .flags = SUBCOMMAND_FLAGS(REASON_FLAG),
        .examples = "holdfast queue set mailers lease=5m rate_limit=100/s\n"
                    "holdfast queue set mailers rate_limit=",
        .run = run_set,
    },
    {
        QUEUE_COMMAND("settings"),
        .summary = "Show a queue's settings, and where each comes from",
        .examples = "holdfast queue settings mailers orders",
        .run = run_settings,
    },
};

const struct subcommand_set queue_job_commands = {commands, COUNT_OF(commands)};
