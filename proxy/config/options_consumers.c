/* The rows of the `consumers:` section. */
#include "proxy/config/option.h"

enum {
    CHECK_INTERVAL_MIN_MS = 1000,
    CHECK_INTERVAL_MAX_MS = 24 * 60 * 60 * 1000,
};

static const struct option rows[] = {
    {"check_interval", OPTION_DURATION, OPTION_FIELD(struct consumer_settings, check_interval_ms),
     .fallback = "60s", .none = "off", .min = CHECK_INTERVAL_MIN_MS, .max = CHECK_INTERVAL_MAX_MS,
     .help = "How often consumer groups' offsets are compared with retention. With off, skipped "
             "records are not counted either."},
    {"ignore", OPTION_VALUES, OPTION_ARRAY(struct consumer_settings, ignored.globs, ignored.count),
     .form = "GLOB,...",
     .help = "The groups that are not watched. Without it, `console-consumer-*`."},
};

static void check_consumers(void *target, struct option_scope *scope)
{
    static const char *const consoles[] = {"console-consumer-*"};
    if (!option_given(scope, "ignore")) {
        ((struct consumer_settings *)target)->ignored =
            (struct glob_list){(const char **)consoles, COUNT_OF(consoles)};
    }
}

const struct option_table consumer_options = {rows, COUNT_OF(rows), check_consumers};
