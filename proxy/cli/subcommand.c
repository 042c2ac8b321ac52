#include "proxy/cli/subcommand.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/format.h"
#include "base/units.h"
#include "proxy/cli/terminal.h"
#include "proxy/config/value.h"
#include "shadow/queue/header_value.h"

const struct subcommand *subcommand_find(const char *first, const char *second)
{
    const struct subcommand *command = NULL;
    for (size_t i = 0; (command = subcommand_at(i)) != NULL; i++) {
        struct slice tail = slice_of(command->name);
        if (slice_is(slice_split(&tail, ' '), first) &&
            (tail.data == NULL || slice_is(tail, second))) {
            break;
        }
    }
    return command;
}

const char *invocation_flag_at(const struct invocation *call, const char *name, size_t index)
{
    for (size_t i = 0; i < call->flag_count; i++) {
        if (strcmp(call->flags[i].name, name) == 0 && index-- == 0) {
            return call->flags[i].value;
        }
    }
    return NULL;
}

const char *invocation_flag(const struct invocation *call, const char *name)
{
    return invocation_flag_at(call, name, 0);
}

static bool read_amount(const struct invocation *call, const char *name, enum option_type type,
                        uint64_t *amount)
{
    const char *text = invocation_flag(call, name);
    struct failure failure;
    struct option row = {.type = type, .size = sizeof *amount};
    if (text != NULL && !value_parse(&row, text, amount, NULL, &failure)) {
        invocation_error(call, "--%s: %s", name, failure.cause);
        return false;
    }
    return true;
}

bool invocation_duration(const struct invocation *call, const char *name, uint64_t *ms)
{
    return read_amount(call, name, OPTION_DURATION, ms);
}

bool invocation_number(const struct invocation *call, const char *name, uint64_t *number)
{
    return read_amount(call, name, OPTION_NUMBER, number);
}

enum exit_code invocation_error(const struct invocation *call, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct failure failure = failure_of(format, arguments);
    va_end(arguments);
    terminal_error("%s", failure.cause);
    terminal_error("see holdfast %s --help", call->command->name);
    return EXIT_USAGE;
}

bool invocation_time(const struct invocation *call, const char *name, int64_t *unix_ms)
{
    const char *text = invocation_flag(call, name);
    if (text == NULL || header_value_time(slice_of(text), unix_ms)) {
        return true;
    }
    uint64_t ago_ms = 0;
    struct failure failure;
    if (!units_parse_duration(text, &ago_ms, &failure)) {
        invocation_error(call,
                         "--%s takes a duration such as 2h, a time such as "
                         "2026-01-31T08:00:00Z, or Unix milliseconds",
                         name);
        return false;
    }
    int64_t now_ms = clock_unix_ms();
    *unix_ms = ago_ms < (uint64_t)now_ms ? now_ms - (int64_t)ago_ms : 0;
    return true;
}

struct config_input invocation_config(const struct invocation *call)
{
    const char *path = invocation_flag(call, "config");
    return (struct config_input){
        .path = path != NULL ? path : value_of_variable(environ, "HOLDFAST_CONFIG"),
        .flags = call->flags,
        .flag_count = call->flag_count,
        .only_locates = call->command->kind == SUBCOMMAND_REMOTE,
        .skips_files = invocation_flag(call, "skip-files") != NULL,
    };
}

const struct settings *invocation_load_config(const struct invocation *call)
{
    struct config_errors errors = {0};
    const struct settings *settings = config_load(invocation_config(call), &errors);
    terminal_config_errors(&errors);
    return settings;
}
