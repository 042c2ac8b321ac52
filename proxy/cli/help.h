/* help: what --help prints. */
#pragma once

#include <stdio.h>

#include "proxy/cli/subcommand.h"

/* The commands whose names start with `prefix`: "" for all, or such as "queue ". */
void help_overview(const char *prefix, FILE *out);

void help_command(const struct subcommand *command, FILE *out, struct arena *arena);

/* Such as "holdfast approve ID --reason TEXT [flags]". */
const char *help_usage(const struct subcommand *command, struct arena *arena);
