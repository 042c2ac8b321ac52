/* The rows of the `policy:` section. */
#include "proxy/cli/option.h"

static bool parse_mode(const char *text, void *field, struct arena *arena, struct failure *failure)
{
    (void)arena;
    bool *observe = field;
    *observe = strcmp(text, "observe") == 0;
    return *observe || strcmp(text, "enforce") == 0 ||
           failure_set(failure, "\"%s\" is not enforce or observe", text);
}

static const struct option rows[] = {
    {"policy.mode", OPTION_CUSTOM, OPTION_FIELD(struct policy_settings, observe),
     .parse = parse_mode, .form = "enforce | observe", .fallback = "enforce",
     .help = "With observe, holdfast changes nothing and records what it would have done."},
};

const struct option_table policy_options = {.rows = rows, .count = COUNT_OF(rows)};
