/* holdfast store move. */
#include <inttypes.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json.h"
#include "proxy/cli/admin_client.h"
#include "proxy/cli/commands.h"
#include "proxy/cli/terminal.h"
#include "shadow/store/move.h"

static void show_progress(size_t spaces_done, size_t spaces)
{
    progress_show("moving", spaces_done, spaces);
}

static void print_move(json_t *result)
{
    if (field_flag(result, "was_done")) {
        terminal_line("The store %s is in Redis already. Nothing was copied.",
                      field_text(result, "id"));
    } else {
        terminal_line("Moved the store %s to Redis, with %" PRId64 " entries.",
                      field_text(result, "id"), field_number(result, "entries"));
    }
    terminal_line("Start every instance with these store settings.");
}

/* Under the lock that `serve` holds, so that none runs or starts meanwhile. */
static bool move_under_lock(const struct settings *settings, struct store_move *move,
                            struct failure *failure)
{
    const char *folder = settings->state_dir;
    if (!store_has_file(settings)) {
        return failure_set(failure, "there is no embedded store in %s", folder);
    }
    int lock = file_open_lock(folder, failure);
    if (lock < 0) {
        return false;
    }
    bool ok = (flock(lock, LOCK_EX | LOCK_NB) == 0 ||
               failure_set(failure, "a holdfast is running on %s: stop it first", folder)) &&
              store_move(settings, move, failure);
    close(lock);
    return ok;
}

static enum exit_code run_move(struct invocation *call)
{
    const struct settings *settings = invocation_load_config(call);
    if (settings == NULL) {
        return EXIT_USAGE;
    }
    if (!store_is_shared(settings)) {
        settings_release(settings);
        return invocation_error(call, "--store URL is required, or store.url in the configuration");
    }
    struct store_move move = {.copies_again = invocation_flag(call, "again") != NULL,
                              .show_progress = show_progress};
    struct failure failure;
    bool ok = move_under_lock(settings, &move, &failure);
    progress_end();
    settings_release(settings);
    if (!ok) {
        terminal_error("%s", failure.cause);
        return EXIT_FAILED;
    }
    return admin_client_show(call,
                             json_pack("{s:s, s:b, s:I, s:I, s:I}", "id", move.id, "was_done",
                                       move.was_done, "spaces", (json_int_t)move.spaces, "entries",
                                       (json_int_t)move.entries, "bytes", (json_int_t)move.bytes),
                             print_move);
}

static const struct subcommand commands[] = {
    {
        .name = "store move",
        .kind = SUBCOMMAND_CONFIGURED,
        .summary = "Move the embedded store to Redis",
        .details = "It takes the ledger, approvals, audit log, gate and queues from the state "
                   "folder of a stopped holdfast, and marks that copy as moved. If it is cut "
                   "short, run it again.",
        .flags =
            SUBCOMMAND_FLAGS({"again", .help = "Copies a store that was moved before, as it was "
                                               "then, to a Redis that has none."},
                             {"json", .help = "Prints JSON."}),
        .examples = "holdfast store move --config /etc/holdfast/holdfast.yaml --store "
                    "redis://redis.example",
        .run = run_move,
    },
};

const struct subcommand_set store_commands = {commands, COUNT_OF(commands)};
