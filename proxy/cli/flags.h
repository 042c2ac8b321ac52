/* flags: all that a command takes: its own flags, those of its kind, and those of the settings. */
#pragma once

#include "proxy/cli/subcommand.h"

struct flag {
    struct subcommand_flag about;
    const char *fallback; /* a setting's default, or NULL */
    bool is_setting;
    bool is_switch; /* a setting that is true when it has no "=VALUE" */
};

struct flag_list {
    struct flag *items;
    size_t count;
};

struct flag_list flags_of(const struct subcommand *command, struct arena *arena);

/* Fills in a call, whose command is set, from the words after the command's name. On false it has
 * printed the error. */
MUST_USE bool flags_parse(struct invocation *call, char *const *words, size_t count);
