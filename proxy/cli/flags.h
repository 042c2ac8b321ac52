/* flags: what a command takes. flags.c reads that from a command line, and help.c describes it. */
#pragma once

#include <stdio.h>

#include "proxy/cli/subcommand.h"

/* Its own flags, those of its kind, and those of the settings. The last has no name. */
const struct subcommand_flag *flags_of(const struct subcommand *command, struct arena *arena);

/* Fills in a call, whose command is set, from the words after the command's name. On false it has
 * printed the error. */
MUST_USE bool flags_parse(struct invocation *call, char *const *words, size_t count);

/* The commands whose names start with `prefix`: "" for all, or such as "queue ". */
void help_overview(const char *prefix, FILE *out);

void help_command(const struct subcommand *command, FILE *out, struct arena *arena);

/* Such as "holdfast approve ID --reason TEXT [flags]". */
const char *help_usage(const struct subcommand *command, struct arena *arena);
