#include "proxy/cli/commands_queues.h"

#include <inttypes.h>

#include "base/json.h"
#include "base/units.h"
#include "proxy/cli/terminal.h"

#define LIST_COLUMNS                              \
    "GROUP\tTOPIC\tSTATE\t>WORKERS\t>READY\t>IN " \
    "FLIGHT\t>RETRYING\t>DELAYED\t>BLOCKED\t>DEAD\t>OLDEST"

static const char *age_of(const json_t *queue, char text[UNITS_TEXT_SIZE])
{
    int64_t ms = field_number(queue, "oldest_age_ms");
    return ms > 0 ? units_format_age((uint64_t)ms, text) : "-";
}

static void add_numbers(struct grid *grid, const json_t *object, const char *const *names)
{
    for (; *names != NULL; names++) {
        grid_cell(grid, "%" PRId64, field_number(object, *names));
    }
}

static void print_warnings(const json_t *queue)
{
    size_t i;
    json_t *warning;
    json_array_foreach(json_object_get(queue, "warnings"), i, warning)
    {
        terminal_line("WARNING: group %s on %s: %s", field_text(queue, "group"),
                      field_text(queue, "topic"), json_string_value(warning));
    }
    if (json_object_get(queue, "note") != NULL) {
        terminal_line("NOTE: group %s on %s: %s", field_text(queue, "group"),
                      field_text(queue, "topic"), field_text(queue, "note"));
    }
}

/* NULL for an instance that is alone. */
static const char *owner_of(const json_t *queue)
{
    return json_string_value(json_object_get(queue, "owner"));
}

static void print_queues(const json_t *queues)
{
    bool has_owners = owner_of(json_array_get(queues, 0)) != NULL;
    struct grid *grid = grid_new(has_owners ? LIST_COLUMNS "\tOWNER" : LIST_COLUMNS);
    size_t i;
    json_t *queue;
    json_array_foreach(queues, i, queue)
    {
        char age[UNITS_TEXT_SIZE];
        grid_cell(grid, "%s", field_text(queue, "group"));
        grid_cell(grid, "%s", field_text(queue, "topic"));
        grid_cell(grid, "%s", field_text(queue, "state"));
        add_numbers(grid, queue,
                    (const char *const[]){"workers", "ready", "in_flight", "retrying", "delayed",
                                          "blocked", "dead_letters", NULL});
        grid_cell(grid, "%s", age_of(queue, age));
        if (has_owners) {
            grid_cell(grid, "%s", field_text(queue, "owner"));
        }
    }
    grid_print(grid);
    json_array_foreach(queues, i, queue)
    {
        print_warnings(queue);
    }
}

static void print_list(json_t *response)
{
    const json_t *queues = json_object_get(response, "queues");
    const json_t *gaps = json_object_get(response, "warnings");
    if (json_array_size(queues) > 0) {
        print_queues(queues);
    } else if (json_array_size(gaps) == 0) {
        terminal_line("There are no queues. One begins when its first worker joins.");
    }
    for (size_t i = 0; i < json_array_size(gaps); i++) {
        terminal_line("WARNING: %s", json_string_value(json_array_get(gaps, i)));
    }
}

static enum exit_code run_list(struct invocation *call)
{
    return admin_client_show(call, admin_client_get(call, QUEUE_ROUTES, NULL), print_list);
}

static void print_figures(const json_t *queue)
{
    static const struct property figures[] = {
        {"ready", "ready"},
        {"in_flight", "in flight"},
        {"retrying", "retrying"},
        {"delayed", "delayed"},
        {"blocked", "blocked by key"},
        {"behind_transaction", "behind an open transaction"},
        {"dead_letters", "dead-lettered"},
        {"dead_letters_unwritten", "yet to be dead-lettered"},
        {"at_risk", "near retention"},
    };
    struct grid *grid = grid_new("\t>");
    for (size_t i = 0; i < COUNT_OF(figures); i++) {
        grid_cell(grid, "%s", figures[i].value);
        grid_cell(grid, "%" PRId64, field_number(queue, figures[i].name));
    }
    char age[UNITS_TEXT_SIZE];
    grid_cell(grid, "oldest record");
    grid_cell(grid, "%s", age_of(queue, age));
    const char *name;
    json_t *total;
    json_object_foreach(json_object_get(queue, "totals"), name, total)
    {
        if (json_integer_value(total) > 0) {
            grid_cell(grid, "total %s", name);
            grid_cell(grid, "%" JSON_INTEGER_FORMAT, json_integer_value(total));
        }
    }
    grid_print(grid);
}

static void print_holders(const json_t *holders)
{
    struct grid *grid = grid_new("WORKER\t>HOLDS\tOLDEST (PARTITION@OFFSET)");
    size_t i;
    json_t *holder;
    json_array_foreach(holders, i, holder)
    {
        struct buffer records = {0};
        size_t r;
        json_t *record;
        json_array_foreach(json_object_get(holder, "oldest"), r, record)
        {
            buffer_format(&records, "%s%" PRId64 "@%" PRId64, r > 0 ? " " : "",
                          field_number(record, "partition"), field_number(record, "offset"));
        }
        grid_cell(grid, "%s", field_text(holder, "name"));
        grid_cell(grid, "%" PRId64, field_number(holder, "holds"));
        grid_cell(grid, "%s", buffer_string(&records));
        buffer_fini(&records);
    }
    grid_print(grid);
}

static void print_queue(json_t *queue)
{
    terminal_line("Group %s on %s is %s.", field_text(queue, "group"), field_text(queue, "topic"),
                  field_text(queue, "state"));
    if (owner_of(queue) != NULL) {
        terminal_line("The instance %s owns it.", owner_of(queue));
    }
    print_warnings(queue);
    terminal_blank_line();
    print_figures(queue);
    terminal_blank_line();
    struct grid *grid = grid_new(">PARTITION\t>FIRST UNFINISHED\t>READ TO\t>END");
    size_t i;
    json_t *partition;
    json_array_foreach(json_object_get(queue, "partitions"), i, partition)
    {
        add_numbers(grid, partition,
                    (const char *const[]){"partition", "floor", "cursor", "end", NULL});
    }
    grid_print(grid);
    terminal_blank_line();
    if (json_array_size(json_object_get(queue, "holders")) == 0) {
        terminal_line("It has no workers.");
    } else {
        print_holders(json_object_get(queue, "holders"));
    }
}

static const char *topic_of(const struct invocation *call)
{
    return call->argument_count > 1 ? call->arguments[1] : NULL;
}

static bool add_flags(struct invocation *call, json_t *body)
{
    static const char *const numbers[] = {"partition", "offset", "limit"};
    static const char *const texts[] = {"key", "id", "cause", "state"};
    static const char *const switches[] = {"whole", "all"};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        uint64_t number = 0;
        if (!invocation_number(call, numbers[i], &number)) {
            return false;
        }
        if (invocation_flag(call, numbers[i]) != NULL) {
            field_set_number(body, numbers[i], number < INT64_MAX ? (int64_t)number : INT64_MAX);
        }
    }
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const char *text = invocation_flag(call, texts[i]);
        if (text != NULL && json_object_set_new(body, texts[i], json_string(text)) != 0) {
            invocation_error(call, "--%s is not UTF-8 text", texts[i]);
            return false;
        }
    }
    for (size_t i = 0; i < COUNT_OF(switches); i++) {
        if (invocation_flag(call, switches[i]) != NULL) {
            json_object_set_new(body, switches[i], json_true());
        }
    }
    int64_t time_ms = -1;
    if (!invocation_time(call, "since", &time_ms)) {
        return false;
    }
    if (time_ms >= 0) {
        field_set_number(body, "time_ms", time_ms);
    }
    return true;
}

enum exit_code queue_command_post(struct invocation *call, const char *path,
                                  void (*print)(json_t *response))
{
    json_t *body = json_pack("{s:s,s:s*}", "group", call->arguments[0], "topic", topic_of(call));
    if (body != NULL && !add_flags(call, body)) {
        json_decref(body);
        return EXIT_USAGE;
    }
    return ledger_command_show(call, ledger_command_post(call, path, body), print);
}

static enum exit_code run_show(struct invocation *call)
{
    if (invocation_flag(call, "dead-letters") != NULL) {
        return queue_command_post(call, QUEUE_ROUTES "/dead-letters", queue_command_print_letters);
    }
    static const char *const of_letters[] = {"offset", "limit", "key", "id", "cause", "whole"};
    for (size_t i = 0; i < COUNT_OF(of_letters); i++) {
        if (invocation_flag(call, of_letters[i]) != NULL) {
            return invocation_error(call, "--%s goes with --dead-letters", of_letters[i]);
        }
    }
    const struct property query[] = {
        {"group", call->arguments[0]}, {"topic", topic_of(call)}, {NULL, NULL}};
    return admin_client_show(call, admin_client_get(call, QUEUE_ROUTES "/show", query),
                             print_queue);
}

static void print_paused(json_t *response)
{
    terminal_line("Paused group %s on %s. Its workers may finish what they hold.",
                  field_text(response, "group"), field_text(response, "topic"));
}

static enum exit_code run_pause(struct invocation *call)
{
    return queue_command_post(call, QUEUE_ROUTES "/pause", print_paused);
}

static void print_resumed(json_t *response)
{
    terminal_line("Resumed group %s on %s.", field_text(response, "group"),
                  field_text(response, "topic"));
}

static enum exit_code run_resume(struct invocation *call)
{
    return queue_command_post(call, QUEUE_ROUTES "/resume", print_resumed);
}

static void print_replayed(json_t *response)
{
    if (field_number(response, "count") == 0) {
        terminal_line("Nothing was changed: the queue has not read past that point.");
    } else {
        terminal_line("Group %s goes back over %" PRId64 " offsets of %s.",
                      field_text(response, "group"), field_number(response, "count"),
                      field_text(response, "topic"));
    }
}

static enum exit_code run_replay(struct invocation *call)
{
    const char *since = invocation_flag(call, "since");
    if ((since != NULL) == (invocation_flag(call, "offset") != NULL)) {
        return invocation_error(call, "give either --since or --offset");
    }
    return queue_command_post(call, QUEUE_ROUTES "/replay", print_replayed);
}

static void print_purged(json_t *response)
{
    terminal_line("Group %s has skipped %" PRId64 " records of %s, which stay in the topic.",
                  field_text(response, "group"), field_number(response, "count"),
                  field_text(response, "topic"));
}

static enum exit_code run_purge(struct invocation *call)
{
    return queue_command_post(call, QUEUE_ROUTES "/purge", print_purged);
}

static void print_ejected(json_t *response)
{
    terminal_line("Group %s now reads %s as a plain consumer group. Expect up to %" PRId64
                  " duplicates.",
                  field_text(response, "group"), field_text(response, "topic"),
                  field_number(response, "count"));
}

static enum exit_code run_eject(struct invocation *call)
{
    return queue_command_post(call, QUEUE_ROUTES "/eject", print_ejected);
}

static void print_deleted(json_t *response)
{
    terminal_line("Deleted the queue of group %s on %s. It had %" PRId64
                  " unfinished records, which stay in the topic.",
                  field_text(response, "group"), field_text(response, "topic"),
                  field_number(response, "count"));
}

static enum exit_code run_delete(struct invocation *call)
{
    return queue_command_post(call, QUEUE_ROUTES "/delete", print_deleted);
}

static const struct subcommand commands[] = {
    {
        .name = "queue list",
        .kind = SUBCOMMAND_REMOTE,
        .summary = "List the queues and their backlogs",
        .examples = "holdfast queue list",
        .run = run_list,
    },
    {
        QUEUE_COMMAND("show"),
        .summary = "Show a queue's figures and workers, or its dead letters",
        .details = "TOPIC is the real topic. Every queue command needs it only when the group has "
                   "several.",
        .flags = SUBCOMMAND_FLAGS(
            {"dead-letters",
             .help = "Lists those that are neither redriven nor discarded. Needs a token."},
            {"whole", .help = "Shows each letter's headers, and all of its key, value and error."},
            {"key", "KEY", .help = "Only letters with this key."},
            {"id", "ID", .help = "Only letters with this holdfast-id."},
            {"cause", "CAUSE", .help = "Only letters with this cause."},
            {"offset", "N", .help = "Starts the list at this offset of the dead-letter topic."},
            {"limit", "N", .help = "Lists at most so many; 100 unless given."}),
        .examples = "holdfast queue show mailers\n"
                    "holdfast queue show mailers orders --dead-letters",
        .run = run_show,
    },
    {
        QUEUE_COMMAND("pause"),
        .summary = "Stop handing out a queue's records",
        .details = "The queue stays paused through a restart.",
        .examples = "holdfast queue pause mailers",
        .flags = SUBCOMMAND_FLAGS(REASON_FLAG),
        .run = run_pause,
    },
    {
        QUEUE_COMMAND("resume"),
        .summary = "Hand out a paused queue's records again",
        .examples = "holdfast queue resume mailers",
        .flags = SUBCOMMAND_FLAGS(REASON_FLAG),
        .run = run_resume,
    },
    {
        QUEUE_COMMAND("replay"),
        .summary = "Deliver a queue's records again, from a time or an offset",
        .details =
            "Only this group is affected. Its workers rejoin, and what they held is delivered "
            "again too. A replay never skips a record.",
        .flags = SUBCOMMAND_FLAGS(
            {"since", "TIME",
             .help = "A duration before now, an RFC 3339 time, or Unix milliseconds."},
            {"offset", "N",
             .help = "The first offset to deliver again; 0 for all that the log has."},
            {"partition", "N", .help = "One partition, instead of all."}, REASON_FLAG),
        .examples = "holdfast queue replay mailers --since 2h\n"
                    "holdfast queue replay mailers orders --partition 3 --offset 1200",
        .run = run_replay,
    },
    {
        QUEUE_COMMAND("purge"),
        .summary = "Skip every unfinished record of a queue",
        .details = "Only this group is affected. Its workers rejoin, and may still run what they "
                   "held. Dead letters stay, and a replay brings the records back.",
        .examples = "holdfast queue purge mailers --reason 'a load test'",
        .flags = SUBCOMMAND_FLAGS(REASON_FLAG),
        .run = run_purge,
    },
    {
        QUEUE_COMMAND("eject"),
        .summary = "Hand a queue's progress to the plain consumer group",
        .details = "It commits each partition's first unfinished offset for GROUP, and deletes the "
                   "queue. Stop the workers first.",
        .examples = "holdfast queue eject mailers",
        .flags = SUBCOMMAND_FLAGS(REASON_FLAG),
        .run = run_eject,
    },
    {
        QUEUE_COMMAND("delete"),
        .summary = "Forget a queue",
        .details = "The topic and its dead letters stay. A worker that joins later starts a new "
                   "queue, which may pass over older records: see the setting `start`.",
        .examples = "holdfast queue delete mailers",
        .flags = SUBCOMMAND_FLAGS(REASON_FLAG),
        .run = run_delete,
    },
};

const struct subcommand_set queue_commands = {commands, COUNT_OF(commands)};
