/* flags: all that a command takes: its own flags, those of its kind, and those of the settings. */
#pragma once

#include "proxy/cli/subcommand.h"

/* The last has no name. */
const struct subcommand_flag *flags_of(const struct subcommand *command, struct arena *arena);

/* Fills in a call, whose command is set, from the words after the command's name. On false it has
 * printed the error. */
MUST_USE bool flags_parse(struct invocation *call, char *const *words, size_t count);
