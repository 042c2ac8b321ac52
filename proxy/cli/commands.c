/* The commands that run and check holdfast itself, and the list of all sets of commands. */
#include "proxy/cli/commands.h"
#include "proxy/cli/commands_queues.h"

static const struct subcommand commands[] = {
    {
        .name = "serve",
        .kind = SUBCOMMAND_CONFIGURED,
        .summary = "Relay clients to a cluster, guard it, and serve queues",
        .details =
            "SIGHUP reads the configuration again, and keeps the old one if the new one has a "
            "mistake. SIGTERM lets requests in flight finish, and exits.",
        .flags = SUBCOMMAND_FLAGS(
            {"take-over", .help = "Takes the ports from the holdfast that is using "
                                  "the same state folder, which then exits."}),
        .examples =
            "holdfast serve --upstream kafka-1:9092,kafka-2:9092\n"
            "holdfast serve --upstream kafka:9092 --listen 0.0.0.0:9092 --advertise gateway\n"
            "holdfast serve --config /etc/holdfast/holdfast.yaml --take-over",
        .run = serve_run,
    },
    {
        .name = "check",
        .kind = SUBCOMMAND_CONFIGURED,
        .summary = "Find the mistakes in a configuration",
        .details = "It reads the file, the environment and the flags as serve would, and connects "
                   "to nothing.",
        .flags = SUBCOMMAND_FLAGS(
            {"print",
             .help =
                 "Shows each value that was given, as it is understood, and where it came from."},
            {"skip-files", .help = "Opens none of the certificates and secrets "
                                   "that the configuration names."},
            {"json", .help = "Prints JSON."}),
        .examples = "holdfast check --config /etc/holdfast/holdfast.yaml",
        .run = check_run,
    },
    {
        .name = "doctor",
        .kind = SUBCOMMAND_CONFIGURED,
        .summary = "Find what holdfast cannot reach, log in to or read",
        .details =
            "It uses holdfast's own credentials, changes nothing, and prints the missing ACLs "
            "as kafka-acls commands. It also says which features this cluster gets, and why not "
            "the others. holdfast need not be running.",
        .flags = SUBCOMMAND_FLAGS(
            {"queue-topic", "TOPIC", .repeats = true,
             .help = "Asks for the rights of queues on this topic, not on all. May be repeated."},
            {"no-queues", .help = "Asks for none of the rights that only queues need."},
            {"principal", "NAME",
             .help = "The name to grant ACLs to, where brokers map holdfast's to another."},
            {"json", .help = "Prints JSON."}),
        .examples = "holdfast doctor --config /etc/holdfast/holdfast.yaml\n"
                    "holdfast doctor --upstream kafka:9092 --queue-topic orders",
        .run = doctor_run,
    },
    {
        .name = "status",
        .kind = SUBCOMMAND_REMOTE,
        .summary = "Show how a running holdfast is doing",
        .examples = "holdfast status\n"
                    "holdfast status --admin 127.0.0.1:9091 --json",
        .run = status_run,
    },
    {
        .name = "ready",
        .kind = SUBCOMMAND_REMOTE,
        .summary = "Succeed if clients can connect to a running holdfast",
        .details = "It asks /readyz, for health checks and start-up scripts, and needs no token.",
        .flags = SUBCOMMAND_FLAGS(
            {"wait", "DURATION", .help = "Keeps asking for so long, also while holdfast starts."}),
        .examples = "holdfast ready --wait 30s",
        .run = status_ready,
    },
    {
        .name = "completion",
        .arguments = "SHELL [WORD...]",
        .kind = SUBCOMMAND_ALONE,
        .summary = "Print the completion script for bash, zsh or fish",
        .details = "An installed holdfast has them in place already. The script gives the words "
                   "of a line, and gets the ways to go on.",
        .examples =
            "holdfast completion bash > ~/.local/share/bash-completion/completions/holdfast",
        .run = completion_run,
    },
};

static const struct subcommand_set own_commands = {commands, COUNT_OF(commands)};

const struct subcommand *subcommand_at(size_t index)
{
    static const struct subcommand_set *const sets[] = {
        &own_commands,       &ledger_commands, &audit_commands, &permit_commands, &queue_commands,
        &queue_job_commands, &gate_commands,   &token_commands, &store_commands,  NULL,
    };
    const struct subcommand_set *const *set = sets;
    for (; *set != NULL && index >= (*set)->count; set++) {
        index -= (*set)->count;
    }
    return *set != NULL ? &(*set)->commands[index] : NULL;
}
